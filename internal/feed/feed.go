package feed

import (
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
	hub    *Hub
	name   store.Feed
	view   View
	policy Policy
	life   context.Context
	end    context.CancelFunc
	leave  func() // unsubscribes from its channel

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
	goals         []*goal
	stale         bool      // a snapshot is needed
	retryAt       time.Time // of a snapshot that failed
	reloadAt      time.Time // of one that the view has asked for; zero for none
	failures      int
	trouble       link.Trouble
	warnedForeign bool
}

func newFeed(h *Hub, name store.Feed, view View) *Feed {
	f := &Feed{
		hub: h, name: name, view: view, policy: view.Policy(), ready: make(chan struct{}), wake: task.NewSignal(),
		trouble: link.Trouble{Failed: "cannot read from Redis; serving what is known", Recovered: "reading from Redis works again"},
	}
	f.life, f.end = context.WithCancel(h.link.Life)
	f.version.Store(new(store.Version))
	return f
}

// Name says what the feed follows.
func (f *Feed) Name() store.Feed { return f.name }

// View returns the feed's view.
func (f *Feed) View() View { return f.view }

// Version returns how far the view has got.
func (f *Feed) Version() store.Version { return *f.version.Load() }

// Behind reports whether the view is served from saved state, or fails or is slow to catch up.
func (f *Feed) Behind() bool {
	began := f.catchingUp.Load()
	return (f.behind.Load() || began != nil && time.Since(*began) > f.hub.link.CallTimeout()) && !f.unused()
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
	if f.loadErr = f.start(); f.loadErr != nil {
		if cause := context.Cause(f.hub.link.Life); cause != nil {
			f.loadErr = cause
		}
		f.hub.remove(f) // the next caller starts afresh
		close(f.ready)
		return
	}
	f.view.Flush(true)
	f.hub.mu.Lock()
	f.unusedSince = time.Now() // callers that gave up get the whole linger to come back
	f.hub.mu.Unlock()
	close(f.ready)

	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-f.wake:
		case <-timer.C:
		case <-f.life.Done():
			return
		}
		next := f.step()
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
	var resume func()
	if r, ok := f.view.(Resumer); ok {
		resume = r.Saved()
	}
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

// firstLoadTimeout bounds a first load, whose callers may have no deadline.
const firstLoadTimeout = 10 * time.Second

// firstLoad subscribes first, so that no write falls between the snapshot and the
// events. If pub/sub is merely down, it goes on: the periodic resync stands in.
func (f *Feed) firstLoad(ctx context.Context) error {
	if err := f.hub.Barrier(ctx); errors.Is(err, store.ErrChannelDenied) {
		return err
	}
	return f.load(ctx, firstLoadTimeout)
}

// step handles all that is waiting. It returns how soon it wants another call, or 0.
func (f *Feed) step() time.Duration {
	f.readInbox()
	goals := f.goals
	f.goals = nil
	reloadDue := !f.reloadAt.IsZero() && !time.Now().Before(f.reloadAt)
	if reloadDue || slices.ContainsFunc(goals, func(g *goal) bool { return g.reload }) {
		f.stale = true
	}
	if !f.stale {
		f.awaitEvents(goals)
	}

	var err error
	if f.stale && (len(goals) > 0 || !time.Now().Before(f.retryAt)) {
		err = f.catchUp()
	}
	next := f.view.Flush(slices.ContainsFunc(goals, func(g *goal) bool { return g.awaited }))
	for _, g := range goals {
		g.done <- err
	}
	switch {
	case f.stale:
		return task.Sooner(next, max(time.Until(f.retryAt), 1))
	case !f.reloadAt.IsZero():
		return task.Sooner(next, max(time.Until(f.reloadAt), 1))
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
		if m.goal != nil {
			f.goals = append(f.goals, m.goal)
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
		f.stale = f.stale || !m.own
	case current == store.Version{}:
		// A feed's first event names no earlier version, so it could be a late
		// copy from a feed that has since been deleted.
		f.stale = true
	case f.view.Apply(event):
		after := event.After // a copy: a pointer into event would move every event to the heap
		f.version.Store(&after)
		f.hub.Events.Add(1)
	default:
		f.stale = true
	}
}

// awaitEvents gives the events behind goals time to arrive, since a reply on the
// command connection often overtakes them. It marks the feed stale if they do not.
func (f *Feed) awaitEvents(goals []*goal) {
	unreached := func(g *goal) bool { return !g.reachedBy(f.Version()) }
	if !slices.ContainsFunc(goals, unreached) {
		return
	}
	l, subscriber := f.hub.link, &f.hub.subscriber
	patience := min(l.RefreshInterval/10, l.CallTimeout())
	if f.policy.LoadsDoHarm {
		patience = subscriber.pongTimeout()
	}
	f.view.Flush(false)
	heard := subscriber.barrier(f.life, patience) == nil
	f.readInbox()
	if i := slices.IndexFunc(goals, unreached); i >= 0 {
		if heard && !f.stale && goals[i].target.Epoch == f.Version().Epoch {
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
	// The resync reports an outage, once for all feeds.
	if onlyThisFeed := store.Refused(err) || l.Contact.Connected() && l.Contact.Last().After(began); err == nil || onlyThisFeed {
		f.trouble.Note(l, err, string(f.name.Kind), f.name.Name)
	}
	f.behind.Store(err != nil)
	if err != nil {
		f.failures++
		f.retryAt = time.Now().Add(task.Backoff(f.failures, max(l.RefreshInterval, time.Second)))
		return err
	}
	f.stale, f.failures, f.retryAt = false, 0, time.Time{}
	return nil
}

func (f *Feed) load(ctx context.Context, timeout time.Duration) error {
	if !f.policy.SelfTimed {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	version, err := f.view.Load(ctx, f.Version())
	if err != nil {
		return err
	}
	f.version.Store(&version) // also if Redis has gone back, since its next event follows this version
	if !f.unused() {
		f.hub.Snapshots.Add(1)
	}
	f.reloadAt = time.Time{}
	if r, ok := f.view.(Reloader); ok {
		if wait := r.ReloadIn(); wait > 0 {
			f.reloadAt = time.Now().Add(wait)
		}
	}
	return nil
}
