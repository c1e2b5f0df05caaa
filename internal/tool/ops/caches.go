package ops

import (
	"context"

	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/inside"
	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/store"
)

// Invalidate tells every process to drop keys from a cache or, without keys, all of it.
//
// If it fails, that is the end of it. A service's Client.Invalidate clears the whole cache
// once Redis is back, which is not what an operator who was shown an error expects.
func (o Operator) Invalidate(ctx context.Context, cache string, keys []string) error {
	err := errs.Invalid(limits.CheckInvalidation(cache, keys))
	if err == nil {
		_, err = inside.Of(o.Client).Store.Invalidate(ctx, cache, store.Invalidation{All: len(keys) == 0, Keys: keys})
	}
	return errs.Wrap(err, "cache %s", limits.Quote(cache))
}
