package lapse

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A Watch follows the lapsed instances of one service in real time, for one way of
// calling it. Set its fields before use. Its functions run one at a time, under its lock.
type Watch[I any] struct {
	Period time.Duration // between reviews, while any instance may get calls
	Log    *slog.Logger

	Calls    func() uint64 // a count that changes when the service is called
	Evidence func(instance I, lapsed time.Time) Evidence
	Renew    func(I)            // asks for new proof, and does not wait for it; may be nil
	Show     func(Selection[I]) // is called when the selection or the service's list has changed
	Changed  func()             // is told when the kept instances have changed

	stopped atomic.Bool
	latest  atomic.Pointer[Selection[I]]

	mu      sync.Mutex
	tracker tracker[I]
	calls   uint64
	timer   *time.Timer
}

// Lapse takes in instances by ID, and the number that stay listed. Call it before they
// leave the service's list, so that no call falls into a gap.
func (w *Watch[I]) Lapse(instances map[string]I, listed int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, instance := range instances {
		w.tracker.lapse(id, instance, time.Now())
	}
	w.tracker.listed = listed
	w.review(true)
}

// Listed is called after each change of the service's list. It takes the IDs that have been listed,
// those that have unregistered or that an operator has drained, and the number that are now listed.
func (w *Watch[I]) Listed(ids []string, dismissed map[string]bool, listed int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range ids {
		w.tracker.relist(id)
	}
	for id := range dismissed {
		w.tracker.dismiss(id)
	}
	w.tracker.listed = listed
	w.review(true)
}

// Review looks at the evidence now, and not only after the Period.
func (w *Watch[I]) Review() {
	if w.Open() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.review(false)
	}
}

func (w *Watch[I]) review(listChanged bool) {
	if w.stopped.Load() {
		return
	}
	now := time.Now()
	if w.Open() {
		if calls := w.Calls(); calls != w.calls {
			w.calls, w.tracker.lastCall = calls, now
		}
	}
	was, v := w.selection(), w.tracker.review(now, w.Evidence)
	w.latest.Store(&v)
	keptChanged := !sameIDs(v.Kept, was.Kept)
	if listChanged || keptChanged || !sameIDs(v.Waiting, was.Waiting) {
		w.Show(v)
	}
	if keptChanged {
		w.announce(len(was.Kept), slices.Sorted(maps.Keys(v.Kept)))
	}
	if w.tracker.keeping && w.Renew != nil {
		for _, instance := range v.Kept {
			w.Renew(instance)
		}
		for _, instance := range v.Waiting {
			w.Renew(instance)
		}
	}
	if w.timer != nil {
		w.timer.Stop()
	}
	if w.Open() {
		w.timer = time.AfterFunc(w.Period, w.Review)
	}
}

func sameIDs[I any](a, b map[string]I) bool {
	return maps.EqualFunc(a, b, func(I, I) bool { return true })
}

func (w *Watch[I]) announce(keptBefore int, kept []string) {
	w.Changed()
	switch {
	case len(kept) == 0:
		w.Log.Info("rollcall: calls go only to listed instances again")
	case keptBefore == 0:
		w.Log.Warn("rollcall: most leases have lapsed; calls go on to the instances that still answer", "ids", kept)
	default:
		w.Log.Info("rollcall: the lapsed instances that get calls have changed", "ids", kept)
	}
}

// selection returns that of the last review. It takes no lock.
func (w *Watch[I]) selection() Selection[I] {
	if v := w.latest.Load(); v != nil {
		return *v
	}
	return Selection[I]{}
}

// Open reports whether any lapsed instance gets calls, or may yet. It takes no lock.
func (w *Watch[I]) Open() bool { return !w.selection().empty() }

// Watches are those of one client. The zero value is ready.
type Watches[I any] struct {
	mu        sync.Mutex
	byService map[string][]*Watch[I] // each list is replaced, never changed
}

// Add puts w among the service's watches. stop takes it out and ends its reviews, but does
// not wait for one that is running.
func (ws *Watches[I]) Add(service string, w *Watch[I]) (stop func()) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.byService == nil {
		ws.byService = map[string][]*Watch[I]{}
	}
	ws.byService[service] = append(slices.Clone(ws.byService[service]), w)
	return func() {
		w.stopped.Store(true)
		ws.mu.Lock()
		defer ws.mu.Unlock()
		rest := slices.DeleteFunc(slices.Clone(ws.byService[service]), func(other *Watch[I]) bool { return other == w })
		if ws.byService[service] = rest; len(rest) == 0 {
			delete(ws.byService, service)
		}
	}
}

// Of returns those of one service.
func (ws *Watches[I]) Of(service string) []*Watch[I] {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return ws.byService[service]
}

// Kept returns, by service, the sorted IDs that any Watch keeps.
func (ws *Watches[I]) Kept() map[string][]string {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	kept := map[string][]string{}
	for service, watches := range ws.byService {
		instances := map[string]I{}
		for _, w := range watches {
			maps.Copy(instances, w.selection().Kept)
		}
		if len(instances) > 0 {
			kept[service] = slices.Sorted(maps.Keys(instances))
		}
	}
	return kept
}
