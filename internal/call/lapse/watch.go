package lapse

import (
	"log/slog"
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
	Changed  func()             // is told when Kept has changed

	stopped atomic.Bool
	open    atomic.Bool // the selection is not empty
	kept    atomic.Pointer[[]string]

	mu      sync.Mutex
	tracker tracker[I]
	shown   Selection[I]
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

// Listed follows each change of the service's list. It takes the IDs that have been
// listed, and those that have unregistered or that an operator has drained.
func (w *Watch[I]) Listed(ids, dismissed []string, listed int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range ids {
		w.tracker.relist(id)
	}
	for _, id := range dismissed {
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
	was, v := w.shown, w.tracker.review(now, w.Evidence)
	w.shown = v
	w.open.Store(len(v.Kept)+len(v.Waiting) > 0)
	keptChanged := !slices.Equal(v.keptIDs, was.keptIDs)
	if listChanged || keptChanged || !slices.Equal(v.waitingIDs, was.waitingIDs) {
		w.Show(v)
	}
	if keptChanged {
		w.announce(was.keptIDs, v.keptIDs)
	}
	if v.majority && w.Renew != nil {
		for _, instance := range slices.Concat(v.Kept, v.Waiting) {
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

func (w *Watch[I]) announce(was, kept []string) {
	w.kept.Store(&kept)
	w.Changed()
	switch {
	case len(kept) == 0:
		w.Log.Info("rollcall: calls go only to listed instances again")
	case len(was) == 0:
		w.Log.Warn("rollcall: most leases have lapsed; calls go on to the instances that still answer", "ids", kept)
	default:
		w.Log.Info("rollcall: the lapsed instances that get calls have changed", "ids", kept)
	}
}

// Open reports whether any lapsed instance gets calls, or may yet. It takes no lock.
func (w *Watch[I]) Open() bool { return w.open.Load() }

// Kept returns the sorted IDs of the lapsed instances that get calls. It takes no lock.
func (w *Watch[I]) Kept() []string {
	if kept := w.kept.Load(); kept != nil {
		return *kept
	}
	return nil
}

// Stop ends the reviews. It does not wait for one that is running.
func (w *Watch[I]) Stop() { w.stopped.Store(true) }

// Watches are those of one client. The zero value is ready.
type Watches[I any] struct {
	mu        sync.Mutex
	byService map[string][]*Watch[I] // each list is replaced, never changed
}

// Add has Of return w, until stop, which also stops it.
func (ws *Watches[I]) Add(service string, w *Watch[I]) (stop func()) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.byService == nil {
		ws.byService = map[string][]*Watch[I]{}
	}
	ws.byService[service] = append(slices.Clone(ws.byService[service]), w)
	return func() {
		w.Stop()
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

// Kept returns, by service, the sorted IDs that any Watch keeps. It is nil if there are none.
func (ws *Watches[I]) Kept() (kept map[string][]string) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for service, watches := range ws.byService {
		var ids []string
		for _, w := range watches {
			ids = append(ids, w.Kept()...)
		}
		if len(ids) == 0 {
			continue
		}
		if kept == nil {
			kept = map[string][]string{}
		}
		slices.Sort(ids)
		kept[service] = slices.Compact(ids)
	}
	return kept
}
