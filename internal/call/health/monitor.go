package health

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"
)

var processStart = time.Now()

// Now is the clock of Monitors. It costs half of time.Now, which also reads the wall
// clock. The offset keeps it above 0 under testing/synctest, whose clock starts in 2000.
func Now() time.Duration { return time.Since(processStart) + 1<<62 }

// A Monitor runs a Group in real time, for one pool of endpoints of type E. Set
// its fields before use. Review and Publish take one caller at a time.
type Monitor[E any] struct {
	Service string
	InLane  bool // its endpoints are those of a lane, whose failures are not the service's
	Log     *slog.Logger
	Record  func(E) *Record              // nil for an endpoint that takes no calls
	Key     func(context.Context) string // returns a call's hash key, if it has one
	Rebuild func()                       // asks the pool to Review and Publish again

	// Both are nil for a pool that belongs to no client.
	All     *Monitors[E]
	Changed func() // is told when what is aside, called or failing has changed

	group           Group
	timer           atomic.Pointer[time.Timer] // for the group's next review
	called, stopped atomic.Bool
	ticking         atomic.Bool            // a tick is scheduled
	failing         atomic.Pointer[string] // the cause, while most recent calls fail
	records         []*Record              // at the last Review
	aside           int                    // how many were at the last Publish
}

// KeepOutliers turns the comparison with peers off.
func (m *Monitor[E]) KeepOutliers() { m.group.KeepOutliers = true }

// Lists sort endpoints by the calls that they get, and keep their order. One that is down is in none.
type Lists[E any] struct {
	Serving []E
	Aside   []E // for a call that no other can take

	// WithTrials is where a reported call looks first. If that gives no endpoint, or one
	// that Admit refuses, the call goes by Serving. It is nil if it would equal Serving.
	// It adds those on trial and leaves out those whose trial is not yet due; during a
	// tryout it has only the idle ones.
	WithTrials []E
}

// Review says where endpoints stand now, and has Rebuild called when that next changes.
func (m *Monitor[E]) Review(endpoints []E) (lists Lists[E]) {
	m.records = m.records[:0]
	up, members := make([]E, 0, len(endpoints)), make([]*Record, 0, len(endpoints))
	for _, e := range endpoints {
		if r := m.Record(e); r != nil {
			if m.records = append(m.records, r); !r.down.Load() {
				up, members = append(up, e), append(members, r)
			}
		}
	}
	clear(m.records[len(m.records):cap(m.records)])
	now := Now()
	var timer *time.Timer
	if next := m.group.Review(members, now); next != 0 {
		timer = time.AfterFunc(next-now, m.Rebuild)
	}
	m.replaceTimer(timer)

	// A call that ends during this loop may change a Reason. Each is read once, so
	// that its endpoint is in exactly one of Serving and Aside.
	lists.Serving = up[:0]
	tryout := slices.ContainsFunc(members, func(r *Record) bool { return r.inTryout.Load() })
	for i, e := range up {
		r := members[i]
		aside := r.Reason().Aside()
		first := r.getsReportedCalls(aside, tryout)
		if differs := first == aside; differs && lists.WithTrials == nil {
			lists.WithTrials = append(make([]E, 0, len(up)), lists.Serving...)
		}
		if lists.WithTrials != nil && first {
			lists.WithTrials = append(lists.WithTrials, e)
		}
		if aside {
			lists.Aside = append(lists.Aside, e)
		} else {
			lists.Serving = append(lists.Serving, e)
		}
	}
	return lists
}

// getsReportedCalls reports whether r belongs in Lists.WithTrials.
func (r *Record) getsReportedCalls(aside, tryout bool) bool {
	switch {
	case tryout:
		return !aside && r.inTryout.Load()
	case aside:
		return r.OnTrial()
	}
	return !r.resting.Load()
}

func (m *Monitor[E]) replaceTimer(timer *time.Timer) {
	if old := m.timer.Swap(timer); old != nil {
		old.Stop()
	}
}

// Admit reports whether a reported call that begins at now may go to r, which is in Lists.WithTrials.
func (m *Monitor[E]) Admit(r *Record, now time.Duration) bool {
	admitted, review := m.group.Admit(r, now)
	if review {
		m.Rebuild()
	}
	return admitted
}

// keepTicking schedules a tick, unless one is scheduled.
func (m *Monitor[E]) keepTicking() {
	if !m.ticking.Load() && !m.ticking.Swap(true) {
		time.AfterFunc(TickInterval, m.tick)
	}
}

func (m *Monitor[E]) tick() {
	m.ticking.Store(false) // first, so that a call that fails from here on schedules the next
	if m.Stopped() {
		return
	}
	t := m.group.Tick(Now())
	if t.Again {
		m.keepTicking()
	}
	if t.Review {
		m.Rebuild()
	}
	if wasFailing := m.failing.Load() != nil; m.All != nil && wasFailing != (t.Failing != nil) {
		var cause *string
		if t.Failing != nil {
			cause = new(Cause(t.Failing))
		}
		m.failing.Store(cause)
		m.Changed()
	}
}

// Publish puts the endpoints of the last Review in All, and logs those that
// have gone aside or come back.
func (m *Monitor[E]) Publish(endpoints []E) {
	if m.All == nil {
		return
	}
	m.All.list(m, endpoints)
	aside, changed := 0, false
	for _, r := range m.records {
		if changed = r.announce(m.Log) || changed; r.announced.Aside() {
			aside++
		}
	}
	if changed || aside != m.aside { // one that was aside may have left
		m.aside = aside
		m.Changed()
	}
}

// announce logs a move aside or back, and reports whether the cause has changed.
func (r *Record) announce(log *slog.Logger) bool {
	was, cause := r.announced, r.cause()
	r.announced = cause
	switch {
	case cause.Aside() && !was.Aside():
		log.Warn("rollcall: an instance is set aside", "id", r.id, "addr", r.addr, "reason", cause.String())
	case !cause.Aside() && was.Aside():
		if was == Disconnected && r.connectedAgain {
			cause = Connected
		}
		log.Info("rollcall: an instance is back", "id", r.id, "addr", r.addr, "reason", cause.String())
	}
	return cause != was && (cause.Aside() || was.Aside())
}

// AwaitsFirstCall reports whether NoteCall has anything left to do.
func (m *Monitor[E]) AwaitsFirstCall() bool { return m.All != nil && !m.called.Load() }

// NoteCall counts the service among the called.
func (m *Monitor[E]) NoteCall() {
	if !m.called.Swap(true) {
		m.All.noteCalled(m)
		m.Changed()
	}
}

// Stop is for when the client no longer follows the service.
func (m *Monitor[E]) Stop() {
	m.stopped.Store(true)
	m.replaceTimer(nil)
	if wasCalled := m.All.forget(m); wasCalled {
		m.Changed()
	}
}

// Stopped reports whether Stop has been called.
func (m *Monitor[E]) Stopped() bool { return m.stopped.Load() }

func (m *Monitor[E]) hooked() bool { return m.All != nil && m.All.hooks.Load() != nil }
