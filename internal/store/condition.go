package store

import (
	"context"

	"github.com/rollcall/rollcall/internal/errs"
)

// The console puts conditions on some writes, which the write's own script tests. They
// travel in the context, as the author does, since the public API has no argument for them.
type (
	remainingKey   struct{}
	knownCanaryKey struct{}
)

// ErrRemainingDrained refuses a drain whose [IfRemaining] does not hold.
var ErrRemainingDrained = errs.New(errs.ErrConflict, "the instance that was to remain has just been drained")

// IfRemaining names, by service, an instance that is to go on serving. SetDraining
// then gives ErrRemainingDrained if an operator has drained that instance.
func IfRemaining(ctx context.Context, ids map[string]string) context.Context {
	return context.WithValue(ctx, remainingKey{}, ids)
}

// remainingField returns the field of the service's instance that [IfRemaining] has named, or "".
func remainingField(ctx context.Context, service string) string {
	if ids, _ := ctx.Value(remainingKey{}).(map[string]string); ids[service] != "" {
		return instancePrefix + ids[service]
	}
	return ""
}

// IfNoOtherCanary makes Apply give ErrCanaryRunning if a canary runs whose ID is not
// known, which may be empty.
func IfNoOtherCanary(ctx context.Context, known string) context.Context {
	return context.WithValue(ctx, knownCanaryKey{}, known)
}
