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

// A Ledger joins the Monitors of one client: what it may call, what it has
// called, and who wants to hear of each call. The zero value is ready.
type Ledger[E any] struct {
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
func (l *Ledger[E]) Hook(fn func(ctx context.Context, endpoint E, took time.Duration, err error)) (stop func()) {
	added := &hook[E]{fn: fn}
	l.editHooks(func(hooks []*hook[E]) []*hook[E] { return append(hooks, added) })
	return func() {
		l.editHooks(func(hooks []*hook[E]) []*hook[E] {
			return slices.DeleteFunc(hooks, func(h *hook[E]) bool { return h == added })
		})
	}
}

func (l *Ledger[E]) editHooks(edit func([]*hook[E]) []*hook[E]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if hooks := edit(slices.Clone(l.currentHooks())); len(hooks) == 0 {
		l.hooks.Store(nil)
	} else {
		l.hooks.Store(&hooks)
	}
}

func (l *Ledger[E]) currentHooks() []*hook[E] {
	if hooks := l.hooks.Load(); hooks != nil {
		return *hooks
	}
	return nil
}

func (l *Ledger[E]) tell(ctx context.Context, log *slog.Logger, endpoint E, took time.Duration, err error) {
	for _, h := range l.currentHooks() {
		failure := errs.Contain(func() error {
			h.fn(ctx, endpoint, took, err)
			return nil
		})
		if failure != nil && !h.panicked.Swap(true) {
			log.Error("rollcall: an OnCall function panicked", "error", failure)
		}
	}
}

func (l *Ledger[E]) list(m *Monitor[E], endpoints []E) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(endpoints) == 0 || m.Stopped() {
		delete(l.lists, m)
		return
	}
	if l.lists == nil {
		l.lists = map[*Monitor[E]][]E{}
	}
	l.lists[m] = endpoints
}

// Each calls fn with the endpoints of every pool. A service may have several pools.
func (l *Ledger[E]) Each(fn func(service string, endpoint E)) {
	l.mu.Lock()
	lists := maps.Clone(l.lists)
	l.mu.Unlock()
	for m, endpoints := range lists {
		for _, e := range endpoints {
			fn(m.Service, e)
		}
	}
}

func (l *Ledger[E]) noteCalled(m *Monitor[E]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.called == nil {
		l.called = map[string]struct{}{}
	}
	if !m.Stopped() {
		l.called[m.Service] = struct{}{}
	}
}

func (l *Ledger[E]) forget(m *Monitor[E]) (wasCalled bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, wasCalled = l.called[m.Service]
	delete(l.lists, m)
	delete(l.called, m.Service)
	return wasCalled
}

// mostWithoutInstances keeps a flood of names that are no service, as a gateway
// may pass on, from crowding the real ones out of a process's bounded record.
const mostWithoutInstances = 100

// Called returns the services that have been picked from, sorted.
func (l *Ledger[E]) Called() []string {
	l.mu.Lock()
	called, hasInstances := slices.Collect(maps.Keys(l.called)), map[string]bool{}
	for m := range l.lists {
		hasInstances[m.Service] = true
	}
	l.mu.Unlock()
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
