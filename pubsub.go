package rollcall

import (
	"context"
	"errors"

	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/limits"
)

// An Invalidation tells a local cache what to drop: Keys or, if All, everything.
type Invalidation struct {
	Keys []string
	All  bool
}

// OnInvalidate calls fn for every invalidation of cache, from any client, until
// stop. A client that has missed one, as during an outage, gets All once it finds
// out. fn must return promptly and may be called concurrently; its panic is
// logged. stop does not wait for a running call. With a StateDir, OnInvalidate
// succeeds while Redis is down, and fn gets All when it is back.
func (c *Client) OnInvalidate(ctx context.Context, cache string, fn func(Invalidation)) (stop func(), err error) {
	if fn == nil {
		err = errors.New("the handler is nil")
	}
	if err := c.checkOpen(limits.CheckName("cache", cache), err); err != nil {
		return func() {}, wrapCache(err, cache)
	}
	stop, err = c.caches.Follow(ctx, cache, func(keys []string, all bool) { fn(Invalidation{Keys: keys, All: all}) })
	return stop, wrapCache(err, cache)
}

// Invalidate tells every client's handlers of cache to drop keys, of at most
// 1 MiB together. Without keys it does nothing. This client's own handlers run
// once, before it returns, even if Redis is down. It then returns the error, and
// sends one InvalidateAll when Redis is back. If ctx ends first, it returns that
// error, and the invalidation is still sent.
func (c *Client) Invalidate(ctx context.Context, cache string, keys ...string) error {
	if err := c.checkOpen(limits.CheckInvalidation(cache, keys)); err != nil || len(keys) == 0 {
		return wrapCache(err, cache)
	}
	return wrapCache(c.caches.Invalidate(ctx, cache, keys), cache)
}

// InvalidateAll is Invalidate for the whole cache.
func (c *Client) InvalidateAll(ctx context.Context, cache string) error {
	if err := c.checkOpen(limits.CheckName("cache", cache)); err != nil {
		return wrapCache(err, cache)
	}
	return wrapCache(c.caches.Invalidate(ctx, cache, nil), cache)
}

func wrapCache(err error, cache string) error { return errs.Wrap(err, "cache %s", limits.Quote(cache)) }
