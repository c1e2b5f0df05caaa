package feed

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

// A Feed keeps a view equal to Redis. One goroutine takes events, the replies to
// this client's own writes and snapshots, in order.
type Feed struct {
	hub   *Hub
	name  store.Feed
	view  View
	life  context.Context
	end   context.CancelFunc
	leave func() // unsubscribes from its channel

	// Guarded by Hub.mu.
	users       int
	unusedSince time.Time

	ready      chan struct{} // closed when the first load has ended
	loadErr    error         // set before that
	resumed    bool          // from saved state; set before that too
	version    atomic.Pointer[store.Version]
	behind     atomic.Bool               // it has resumed from saved state, or its last load failed
	catchingUp atomic.Pointer[time.Time] // when the running load began, after the first
	inbox      inbox
	wake       task.Signal

	// Owned by the goroutine.
	requests      []*request
	stale         bool      // a snapshot is needed
	failures      int       // of loads, in a row
	nextLoad      time.Time // the retry after a failure, or when the view wants a snapshot; zero for neither
	trouble       link.Trouble
	warnedForeign bool
}

func newFeed(h *Hub, name store.Feed, view View) *Feed {
	f := &Feed{
		hub: h, name: name, view: view, ready: make(chan struct{}), wake: task.NewSignal(),
		trouble: link.Trouble{Failed: "cannot read from Redis; serving what is known", Recovered: "reading from Redis works again"},
	}
	f.life, f.end = context.WithCancel(h.link.Life)
	f.version.Store(new(store.Version))
	return f
}

// View returns the feed's view.
func (f *Feed) View() View { return f.view }

// Version returns how far the view has got.
func (f *Feed) Version() store.Version { return *f.version.Load() }

func (f *Feed) isBehind() bool {
	began := f.catchingUp.Load()
	isSlow := began != nil && time.Since(*began) > f.hub.link.CallTimeout()
	return (f.behind.Load() || isSlow) && !f.unused()
}

// isReady reports whether the first load has ended.
func (f *Feed) isReady() bool {
	select {
	case <-f.ready:
		return true
	default:
		return false
	}
}

// unused reports whether f is the hub's Implicit feed, and known never to have been written.
func (f *Feed) unused() bool {
	return f.name == f.hub.Implicit && f.Version() == store.Version{} && !f.resumed
}

// Wake has the view's Flush called soon.
func (f *Feed) Wake() { f.wake.Raise() }

func (f *Feed) post(m mail) {
	f.inbox.add(m)
	f.wake.Raise()
}

func (f *Feed) run() {
	defer f.view.Close()
	if err := f.start(); err != nil {
		f.loadErr = cmp.Or(context.Cause(f.hub.link.Life), err)
	} else {
		f.view.Flush(true)
	}
	f.hub.mu.Lock()
	f.unusedSince = time.Now() // so that callers who gave up during the load find it loaded when they try again
	if f.loadErr != nil {
		f.hub.remove(f) // the next caller starts afresh
	}
	f.hub.mu.Unlock()
	close(f.ready)
	if f.loadErr != nil {
		return
	}

	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-f.wake:
		case <-timer.C:
		case <-f.life.Done():
			return
		}
		next := f.work()
		left, ended := f.hub.linger(f)
		if ended {
			return
		}
		if next = task.Sooner(next, left); next > 0 {
			timer.Reset(next)
		}
	}
}

// start loads the view or, in an outage, lets it resume from saved state.
func (f *Feed) start() error {
	resume := f.view.Saved()
	if resume == nil {
		return f.firstLoad(f.life)
	}
	err := f.hub.link.Try(f.life, f.firstLoad)
	if !errors.Is(err, link.ErrOutage) {
		return err
	}
	resume()
	f.resumed = true
	f.stale = true
	f.behind.Store(true)
	f.hub.link.Log.Warn("rollcall: starting without Redis", string(f.name.Kind), f.name.Name, "error", err)
	return nil
}

// FirstLoadTimeout bounds each call of a first load, which has one attempt, and whose callers may have no deadline.
const FirstLoadTimeout = 10 * time.Second

// firstLoad subscribes first, so that no write falls between the snapshot and the
// events. If pub/sub is merely down, it goes on: the periodic resync stands in.
func (f *Feed) firstLoad(ctx context.Context) error {
	if err := f.hub.Barrier(ctx); errors.Is(err, store.ErrChannelDenied) {
		return err
	}
	return f.load(ctx, FirstLoadTimeout)
}

// work handles all that is waiting. It returns how soon it wants another call, or 0.
func (f *Feed) work() time.Duration {
	f.readInbox()
	requests := f.requests
	f.requests = nil
	loadDue := !f.nextLoad.IsZero() && !time.Now().Before(f.nextLoad)
	if loadDue || slices.ContainsFunc(requests, func(r *request) bool { return r.reload }) {
		f.stale = true
	}
	if !f.stale {
		f.awaitEvents(requests)
	}

	var err error
	if backingOff := f.failures > 0 && !loadDue && len(requests) == 0; f.stale && !backingOff {
		err = f.catchUp()
	}
	next := f.view.Flush(slices.ContainsFunc(requests, func(r *request) bool { return r.awaited }))
	for _, r := range requests {
		r.done <- err
	}
	if !f.nextLoad.IsZero() {
		return task.Sooner(next, max(time.Until(f.nextLoad), 1))
	}
	return next
}

// readInbox applies the waiting events. Once some have been dropped, or the view
// is too slow for them, it skips the rest: the snapshot supersedes them all.
func (f *Feed) readInbox() {
	all, skip := f.inbox.empty()
	deadline := time.Now().Add(f.hub.subscriber.pongTimeout())
	for _, m := range all {
		skip = skip || f.inbox.overflowed.Load() || time.Now().After(deadline)
		if m.event != "" && !skip {
			f.receive(m)
		}
		if m.request != nil {
			f.requests = append(f.requests, m.request)
		}
	}
	f.stale = f.stale || skip
}

// receive applies an event that continues the version and drops one that the feed
// has had. Any other calls for a snapshot.
func (f *Feed) receive(m mail) {
	event, err := store.DecodeEvent(m.event)
	if err != nil {
		if !f.warnedForeign {
			f.hub.link.Log.Warn("rollcall: ignoring a foreign message", string(f.name.Kind), f.name.Name, "error", err)
		}
		f.warnedForeign, f.stale = true, true
		return
	}
	current := f.Version()
	alreadyHad := event.After == current || event.After.Epoch == current.Epoch && event.After.Counter < current.Counter
	switch {
	case alreadyHad:
	case event.Before != current:
		f.stale = f.stale || !m.own // a reply may only have overtaken the events before it
	case current == store.Version{}:
		// Every first event of a feed follows the zero version. This one may be a late
		// arrival from a feed of the same name that has since been deleted.
		f.stale = true
	case f.view.Apply(event):
		after := event.After // a copy: a pointer into event would move every event to the heap
		f.version.Store(&after)
		f.hub.Events.Add(1)
	default:
		f.stale = true
	}
}

// awaitEvents gives the events that lead to the requested versions time to arrive, since a reply
// on the command connection often overtakes them. If they do not, the feed needs a snapshot.
func (f *Feed) awaitEvents(requests []*request) {
	unreached := func(r *request) bool { return !r.reachedBy(f.Version()) }
	if !slices.ContainsFunc(requests, unreached) {
		return
	}
	l, subscriber := f.hub.link, f.hub.subscriber
	patience := min(l.RefreshInterval/10, l.CallTimeout())
	if f.view.LoadsDoHarm() {
		patience = subscriber.pongTimeout()
	}
	f.view.Flush(false)
	heard := subscriber.barrier(f.life, patience) == nil
	f.readInbox()
	if i := slices.IndexFunc(requests, unreached); i >= 0 {
		if heard && !f.stale && requests[i].target.Epoch == f.Version().Epoch {
			subscriber.missedEvent()
		}
		f.stale = true
	}
}

// catchUp reads a snapshot, and plans the next attempt if that fails.
func (f *Feed) catchUp() error {
	l := f.hub.link
	done := l.Enqueue()
	began := time.Now()
	f.catchingUp.Store(&began)
	// The first attempt is short, in case its connection is dead; later ones
	// leave time for a large snapshot on a slow link.
	err := f.load(f.life, l.CallTimeout()<<min(f.failures, 4))
	done()
	defer f.catchingUp.Store(nil)
	// The resync logs an outage, once for all feeds. So a feed logs only what fails while Redis answers.
	redisAnswers := store.Refused(err) || l.Contact.Connected() && l.Contact.Last().After(began)
	if err == nil || redisAnswers {
		f.trouble.Note(l, err, string(f.name.Kind), f.name.Name)
	}
	f.behind.Store(err != nil)
	if err != nil {
		f.failures++
		f.nextLoad = time.Now().Add(task.Backoff(f.failures, max(l.RefreshInterval, time.Second)))
		return err
	}
	f.stale, f.failures = false, 0
	return nil
}

func (f *Feed) load(ctx context.Context, timeout time.Duration) error {
	loaded, err := f.view.Load(store.WithCallTimeout(ctx, timeout), f.Version())
	if err != nil {
		return err
	}
	f.version.Store(&loaded.Version) // also if Redis has gone back, since its next event follows this version
	if !f.unused() {
		f.hub.Snapshots.Add(1)
	}
	f.nextLoad = time.Time{}
	if loaded.ReloadIn > 0 {
		f.nextLoad = time.Now().Add(loaded.ReloadIn)
	}
	return nil
}
