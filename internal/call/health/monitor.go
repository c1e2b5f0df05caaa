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

// A Monitor runs a Detector in real time, for one pool of endpoints of type E. Set
// its fields before use. Review and Publish take one caller at a time.
type Monitor[E any] struct {
	Service string
	InLane  bool // its endpoints are those of a lane, whose failures are not the service's
	Log     *slog.Logger
	Member  func(E) *Member              // nil for an endpoint that takes no calls
	Key     func(context.Context) string // returns a call's hash key, if it has one
	Rebuild func()                       // asks the pool to Review and Publish again

	// Both are nil for a pool that belongs to no client.
	All     *Monitors[E]
	Changed func() // is told when what is aside, called or failing has changed

	detector        Detector
	timer           atomic.Pointer[time.Timer] // for the next Review
	called, stopped atomic.Bool
	ticking         atomic.Bool            // a tick is scheduled
	failing         atomic.Pointer[string] // the cause, while most recent calls fail
	members         []*Member              // at the last Review
	aside           int                    // how many were at the last Publish
}

// KeepOutliers turns the comparisons with peers off.
func (mon *Monitor[E]) KeepOutliers() { mon.detector.KeepOutliers = true }

// Lists sort endpoints by the calls that they get, and keep their order. One that is down is in none.
type Lists[E any] struct {
	Serving []E
	Aside   []E // for a call that no other can take

	// WithTrials is where a reported call looks first. If that gives no endpoint, or one
	// that Admit refuses, the call goes by Serving. It is nil if it would equal Serving.
	// It adds those on trial, and leaves out those that are avoided. During a tryout it has
	// only the idle ones.
	WithTrials []E

	// Diverting says that WithTrials lacks an endpoint which is overdue, and may well be healthy.
	// It is false during a tryout, since the overdue endpoint is not idle and would be left out anyway.
	Diverting bool
}

// Review sorts endpoints into Lists, and has Rebuild called when time alone will change those.
func (mon *Monitor[E]) Review(endpoints []E) Lists[E] {
	mon.members = make([]*Member, 0, len(endpoints))
	up, members := make([]E, 0, len(endpoints)), make([]*Member, 0, len(endpoints))
	for _, e := range endpoints {
		if m := mon.Member(e); m != nil {
			if mon.members = append(mon.members, m); !m.down.Load() {
				up, members = append(up, e), append(members, m)
			}
		}
	}
	now := Now()
	var timer *time.Timer
	if next := mon.detector.Review(members, now); next != 0 {
		timer = time.AfterFunc(next-now, mon.Rebuild)
	}
	mon.replaceTimer(timer)

	lists := Lists[E]{Serving: up[:0], WithTrials: make([]E, 0, len(up))}
	tryout, differ := slices.ContainsFunc(members, func(m *Member) bool { return m.inTryout.Load() }), false
	for i, e := range up {
		// A call that ends during this loop may change the Reason. It is read once,
		// so that the endpoint is in exactly one of Serving and Aside.
		aside := members[i].Reason().Aside()
		if aside {
			lists.Aside = append(lists.Aside, e)
		} else {
			lists.Serving = append(lists.Serving, e)
		}
		if members[i].getsReportedCalls(aside, tryout) {
			lists.WithTrials = append(lists.WithTrials, e)
		}
		differ = differ || len(lists.WithTrials) != len(lists.Serving)
	}
	lists.Diverting = !tryout && mon.detector.diverting.Load()
	if !differ {
		lists.WithTrials = nil
	}
	return lists
}

// getsReportedCalls reports whether m belongs in Lists.WithTrials.
func (m *Member) getsReportedCalls(aside, tryout bool) bool {
	switch {
	case tryout:
		return !aside && m.inTryout.Load()
	case aside:
		return m.OnTrial()
	}
	return !m.avoided.Load()
}

func (mon *Monitor[E]) replaceTimer(timer *time.Timer) {
	if old := mon.timer.Swap(timer); old != nil {
		old.Stop()
	}
}

// Admit reports whether a reported call that begins at now may go to m, which is in Lists.WithTrials.
func (mon *Monitor[E]) Admit(m *Member, now time.Duration) bool {
	admitted, review := mon.detector.Admit(m, now)
	if review {
		mon.Rebuild()
	}
	return admitted
}

// keepTicking schedules a tick, unless one is scheduled.
func (mon *Monitor[E]) keepTicking() {
	if !mon.ticking.Load() && !mon.ticking.Swap(true) {
		time.AfterFunc(TickInterval, mon.tick)
	}
}

func (mon *Monitor[E]) tick() {
	mon.ticking.Store(false) // first, so that a call that fails from here on schedules the next
	if mon.Stopped() {
		return
	}
	t := mon.detector.Tick(Now())
	if t.Again {
		mon.keepTicking()
	}
	if t.Review {
		mon.Rebuild()
	}
	if wasFailing := mon.failing.Load() != nil; mon.All != nil && wasFailing != (t.Failing != nil) {
		var cause *string
		if t.Failing != nil {
			cause = new(Cause(t.Failing))
		}
		mon.failing.Store(cause)
		mon.Changed()
	}
}

// Publish puts the endpoints of the last Review in All, and logs those that
// have gone aside or come back.
func (mon *Monitor[E]) Publish(endpoints []E) {
	if mon.All == nil {
		return
	}
	mon.All.list(mon, endpoints)
	aside, changed := 0, false
	for _, m := range mon.members {
		if changed = m.announce(mon.Log) || changed; m.announced.Aside() {
			aside++
		}
	}
	if changed || aside != mon.aside { // one that was aside may have left
		mon.aside = aside
		mon.Changed()
	}
}

// announce logs a move aside or back, and reports whether the cause has changed.
func (m *Member) announce(log *slog.Logger) bool {
	was, cause := m.announced, m.cause()
	m.announced = cause
	switch {
	case cause.Aside() && !was.Aside():
		log.Warn("rollcall: an instance is set aside", "id", m.id, "addr", m.addr, "reason", cause.String())
	case !cause.Aside() && was.Aside():
		if was == Disconnected && m.connectedAgain {
			cause = Connected
		}
		log.Info("rollcall: an instance is back", "id", m.id, "addr", m.addr, "reason", cause.String())
	}
	return cause != was && (cause.Aside() || was.Aside())
}

// AwaitsFirstCall reports whether NoteCall has anything left to do.
func (mon *Monitor[E]) AwaitsFirstCall() bool { return mon.All != nil && !mon.called.Load() }

// NoteCall counts the service among the called.
func (mon *Monitor[E]) NoteCall() {
	if !mon.called.Swap(true) {
		mon.All.noteCalled(mon)
		mon.Changed()
	}
}

// Stop is for when the client no longer follows the service.
func (mon *Monitor[E]) Stop() {
	mon.stopped.Store(true)
	mon.replaceTimer(nil)
	if wasCalled := mon.All.forget(mon); wasCalled {
		mon.Changed()
	}
}

// Stopped reports whether Stop has been called.
func (mon *Monitor[E]) Stopped() bool { return mon.stopped.Load() }

func (mon *Monitor[E]) hooked() bool { return mon.All != nil && len(mon.All.currentHooks()) > 0 }
