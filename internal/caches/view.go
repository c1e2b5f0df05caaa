package caches

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/feed"
	"github.com/rollcall/rollcall/internal/store"
)

// A Handler is told to drop keys or, if all, everything.
type Handler func(keys []string, all bool)

// A view passes a cache's invalidations to its handlers. Redis does not keep them, so after
// a gap in the events the handlers are told to drop everything.
type view struct {
	set  *Set
	name string

	missed bool // a load has found a gap; owned by the feed's goroutine

	mu       sync.Mutex
	handlers []*Handler // replaced, never changed
}

func (v *view) add(fn *Handler) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.handlers = append(slices.Clip(v.handlers), fn)
}

func (v *view) remove(fn *Handler) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.handlers = slices.DeleteFunc(slices.Clone(v.handlers), func(other *Handler) bool { return other == fn })
}

func (v *view) run(keys []string, all bool) {
	v.mu.Lock()
	handlers := v.handlers
	v.mu.Unlock()
	for _, fn := range handlers {
		if err := errs.Contain(func() error { (*fn)(slices.Clone(keys), all); return nil }); err != nil {
			v.set.link.Log.Error("rollcall: an invalidation handler panicked", "cache", v.name, "error", err)
		}
	}
}

func (*view) LoadsDoHarm() bool { return true }

// Saved lets a cache start in an outage, although nothing of it is saved. When Redis
// is back, Load finds a new version, and the handlers drop everything.
func (v *view) Saved() (resume func()) {
	if !v.set.startsInOutage {
		return nil
	}
	return func() {}
}

func (v *view) Load(ctx context.Context, current store.Version) (feed.Loaded, error) {
	version, err := v.set.store.OpenCache(ctx, v.name)
	v.missed = v.missed || err == nil && version != current
	return feed.Loaded{Version: version}, err
}

func (v *view) Apply(event store.Event) bool {
	if inv := store.DecodeInvalidation(event.Change); inv.Origin != v.set.origin {
		v.run(inv.Keys, inv.All)
	}
	return true
}

// Flush clears the cache after a gap. Load does not, since a slow handler would hold up the queue of snapshots.
func (v *view) Flush(bool) time.Duration {
	if v.missed {
		v.missed = false
		v.run(nil, true) // after a first load there is no handler yet
	}
	return 0
}

func (*view) Close() {}
