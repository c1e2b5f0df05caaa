package health

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/errs"
)

// Monitors are all those of one client: what it may call, what it has
// called, and who wants to hear of each call. The zero value is ready.
type Monitors[E any] struct {
	hooks atomic.Pointer[[]*hook[E]] // never changed, only replaced; nil for none

	mu     sync.Mutex          // never held while code outside this package runs
	lists  map[*Monitor[E]][]E // those that are not empty
	called map[string]struct{} // services that have been picked from, not only listed or watched
}

type hook[E any] struct {
	fn       func(ctx context.Context, endpoint E, took time.Duration, err error)
	panicked atomic.Bool // so that it is logged once
}

// Hook has fn called at the end of each Attempt, until stop.
func (all *Monitors[E]) Hook(fn func(ctx context.Context, endpoint E, took time.Duration, err error)) (stop func()) {
	added := &hook[E]{fn: fn}
	all.editHooks(func(hooks []*hook[E]) []*hook[E] { return append(hooks, added) })
	return func() {
		all.editHooks(func(hooks []*hook[E]) []*hook[E] {
			return slices.DeleteFunc(hooks, func(h *hook[E]) bool { return h == added })
		})
	}
}

func (all *Monitors[E]) editHooks(edit func([]*hook[E]) []*hook[E]) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if hooks := edit(slices.Clone(all.currentHooks())); len(hooks) == 0 {
		all.hooks.Store(nil)
	} else {
		all.hooks.Store(&hooks)
	}
}

func (all *Monitors[E]) currentHooks() []*hook[E] {
	if hooks := all.hooks.Load(); hooks != nil {
		return *hooks
	}
	return nil
}

func (all *Monitors[E]) tell(ctx context.Context, log *slog.Logger, endpoint E, took time.Duration, err error) {
	for _, h := range all.currentHooks() {
		failure := errs.Contain(func() error {
			h.fn(ctx, endpoint, took, err)
			return nil
		})
		if failure != nil && !h.panicked.Swap(true) {
			log.Error("rollcall: an OnCall function panicked", "error", failure)
		}
	}
}

func (all *Monitors[E]) list(m *Monitor[E], endpoints []E) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(endpoints) == 0 || m.Stopped() {
		delete(all.lists, m)
		return
	}
	if all.lists == nil {
		all.lists = map[*Monitor[E]][]E{}
	}
	all.lists[m] = endpoints
}

// Each calls fn with the endpoints of every pool. A service may have several pools.
func (all *Monitors[E]) Each(fn func(service string, endpoint E)) {
	all.mu.Lock()
	lists := maps.Clone(all.lists)
	all.mu.Unlock()
	for m, endpoints := range lists {
		for _, e := range endpoints {
			fn(m.Service, e)
		}
	}
}

func (all *Monitors[E]) noteCalled(m *Monitor[E]) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.called == nil {
		all.called = map[string]struct{}{}
	}
	if !m.Stopped() {
		all.called[m.Service] = struct{}{}
	}
}

func (all *Monitors[E]) forget(m *Monitor[E]) (wasCalled bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	_, wasCalled = all.called[m.Service]
	delete(all.lists, m)
	delete(all.called, m.Service)
	return wasCalled
}

// mostWithoutInstances keeps a flood of names that are no service, as a gateway
// may pass on, from crowding the real ones out of a process's bounded record.
const mostWithoutInstances = 100

// Called returns the services that have been picked from, sorted.
func (all *Monitors[E]) Called() []string {
	all.mu.Lock()
	called, hasInstances := slices.Collect(maps.Keys(all.called)), map[string]bool{}
	for m := range all.lists {
		hasInstances[m.Service] = true
	}
	all.mu.Unlock()
	slices.Sort(called)
	var kept []string
	without := 0
	for _, service := range called {
		if !hasInstances[service] {
			without++
		}
		if hasInstances[service] || without <= mostWithoutInstances {
			kept = append(kept, service)
		}
	}
	return kept
}
