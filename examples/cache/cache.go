package main

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/rollcall/rollcall"
)

// A Cache is a loading cache that stays in step with those of other processes.
type Cache[V any] struct {
	rc      *rollcall.Client
	name    string
	load    otter.LoaderFunc[int64, V]
	current atomic.Pointer[otter.Cache[int64, V]]
}

// NewCache returns a cache that listens for invalidations until rc closes.
func NewCache[V any](ctx context.Context, rc *rollcall.Client, name string, load otter.LoaderFunc[int64, V]) (*Cache[V], error) {
	c := &Cache[V]{rc: rc, name: name, load: load}
	c.clear()
	if _, err := rc.OnInvalidate(ctx, name, c.drop); err != nil {
		return nil, err
	}
	return c, nil
}

// Get returns the cached value, or loads it.
func (c *Cache[V]) Get(ctx context.Context, id int64) (V, error) {
	return c.current.Load().Get(ctx, id, c.load)
}

// Changed drops id in every process. Call it after the database has the new value.
func (c *Cache[V]) Changed(ctx context.Context, id int64) error {
	return c.rc.Invalidate(ctx, c.name, strconv.FormatInt(id, 10))
}

func (c *Cache[V]) drop(inv rollcall.Invalidation) {
	if inv.All {
		c.clear()
	}
	for _, key := range inv.Keys {
		if id, err := strconv.ParseInt(key, 10, 64); err == nil {
			c.current.Load().Invalidate(id) // it also discards a load in flight
		}
	}
}

// clear swaps the cache. Otter's InvalidateAll would keep the result of a load
// in flight, which may have read the old value; here that lands in the old cache.
func (c *Cache[V]) clear() {
	c.current.Store(otter.Must(&otter.Options[int64, V]{
		MaximumSize:      10_000,
		ExpiryCalculator: otter.ExpiryWriting[int64, V](10 * time.Minute), // covers a writer that dies before Changed
	}))
}
