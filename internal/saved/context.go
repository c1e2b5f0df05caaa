package saved

import "context"

type suppressedKey struct{}

// Suppress is for the calls of a reader that only looks, as the console does. The
// services that they follow are not saved, unless another caller follows them too.
func Suppress(ctx context.Context) context.Context {
	return context.WithValue(ctx, suppressedKey{}, true)
}

// Suppressed reports whether ctx stems from Suppress.
func Suppressed(ctx context.Context) bool { return ctx.Value(suppressedKey{}) != nil }
