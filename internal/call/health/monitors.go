package health

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// Monitors joins the Monitors of one client. It knows the endpoints that the client may call, the
// services that it has called, and the hooks that hear of each call. The zero value is ready.
type Monitors[E any] struct {
	// CalledChanged, if set before use, is told when a service joins or leaves the
	// called. It runs under mu, which keeps those in order, and must not block.
	CalledChanged func(service string, called bool)

	hooks atomic.Pointer[[]*hook[E]] // never changed, only replaced

	mu     sync.Mutex          // never held while user code runs
	lists  map[*Monitor[E]][]E // those that are not empty
	called map[string]struct{} // services that have been picked from, not only listed or watched
}

func (all *Monitors[E]) list(mon *Monitor[E], endpoints []E) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(endpoints) == 0 || mon.Stopped() {
		delete(all.lists, mon)
		return
	}
	if all.lists == nil {
		all.lists = map[*Monitor[E]][]E{}
	}
	all.lists[mon] = endpoints
}

// Each calls fn with the endpoints of every pool. A service may have several pools.
func (all *Monitors[E]) Each(fn func(service string, endpoint E)) {
	all.mu.Lock()
	lists := maps.Clone(all.lists)
	all.mu.Unlock()
	for mon, endpoints := range lists {
		for _, e := range endpoints {
			fn(mon.Service, e)
		}
	}
}

func (all *Monitors[E]) noteCalled(mon *Monitor[E]) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.called == nil {
		all.called = map[string]struct{}{}
	}
	if _, wasCalled := all.called[mon.Service]; !wasCalled && !mon.Stopped() {
		all.called[mon.Service] = struct{}{}
		all.tellCalled(mon.Service, true)
	}
}

func (all *Monitors[E]) forget(mon *Monitor[E]) (wasCalled bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	_, wasCalled = all.called[mon.Service]
	delete(all.lists, mon)
	delete(all.called, mon.Service)
	if wasCalled {
		all.tellCalled(mon.Service, false)
	}
	return wasCalled
}

func (all *Monitors[E]) tellCalled(service string, called bool) {
	if all.CalledChanged != nil {
		all.CalledChanged(service, called)
	}
}

// Failing returns the services that fail most of the recent calls, each with a [Cause]. It is never nil.
func (all *Monitors[E]) Failing() map[string]string {
	all.mu.Lock()
	defer all.mu.Unlock()
	failing := map[string]string{}
	for mon := range all.lists {
		if cause := mon.failing.Load(); cause != nil && !mon.InLane {
			failing[mon.Service] = max(failing[mon.Service], *cause) // the same one each time, if it has several pools
		}
	}
	return failing
}

// mostWithoutInstances limits how many called services without an instance are reported. A gateway
// may pass on any name, and a flood of those would crowd the real ones out of what the process stores.
const mostWithoutInstances = 100

// Called returns the services that have been picked from, sorted.
func (all *Monitors[E]) Called() []string {
	all.mu.Lock()
	called, hasInstances := slices.Collect(maps.Keys(all.called)), map[string]bool{}
	for mon := range all.lists {
		hasInstances[mon.Service] = true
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
