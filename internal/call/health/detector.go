package health

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"
)

const failuresInARow = 5

// A Detector judges the instances of one service that may be called. The zero value is ready.
type Detector struct {
	KeepOutliers bool // turns the comparisons with peers off; set before use

	nextLook  atomic.Int64 // a time.Duration: when to look for overdue members again
	diverting atomic.Bool  // calls are diverted from some member
	screening atomic.Bool  // a tryout runs or an unproven member awaits its trial, so Admit must take the lock

	mu      sync.Mutex // never held while code outside this package runs
	members []*Member
	reviews uint64
	totals
	notOverdue     int   // the serving members that were not overdue at the last look
	notOverdueOpen int64 // and their calls in flight
	reviewAtTotal  int64 // the total of calls at which the first unproven member's trial is due, or 0
	goodTrials     int64 // good calls to instances that were aside, which total does not count
	tryout         tryout
	lastBad        lastBad
	recent         recentCalls
}

// Review replaces the members, brings back those whose time aside is over, and says which get
// trials and which are avoided. It returns when to review again, or 0. The Detector keeps the slice.
func (d *Detector) Review(members []*Member, now time.Duration) (next time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.scan(now) // before the list is replaced, so that the totals get the last calls of members that leave
	d.members, d.reviewAtTotal = members, 0
	d.reviews++
	// At most half may be aside for a limited reason. If the list has shrunk, some must come back.
	room, diverting := len(members)/2, false
	for _, m := range members {
		if m.listedIn == 0 {
			d.forget(m)
		}
		m.listedIn = d.reviews
		switch reason := m.Reason(); {
		case !reason.Aside():
		case now >= m.backAt:
			d.bringBack(m, Untried, now)
		case reason.limited() && room == 0:
			d.bringBack(m, TooManyAside, now)
		default:
			if reason.limited() {
				room--
			}
			due := m.trialsFrom
			if m.onTrial.Store(now >= due); now >= due {
				due = m.backAt
			}
			next = min(cmp.Or(next, due), due)
		}
		awaitsTrial := m.unproven && d.total.calls < m.trialAfterCalls
		if awaitsTrial {
			d.reviewAtTotal = min(cmp.Or(d.reviewAtTotal, m.trialAfterCalls), m.trialAfterCalls)
		}
		m.avoided.Store(awaitsTrial || m.diverted)
		diverting = diverting || m.diverted
		if !d.tryout.running {
			m.inTryout.Store(false)
		}
	}
	d.scan(now)
	d.diverting.Store(diverting)
	d.screening.Store(d.tryout.running || d.reviewAtTotal != 0)
	return next
}

// Admit reports whether a reported call that begins at now may go to m, and whether
// a Review is due. If m is aside and admitted, the call is its one trial in flight.
func (d *Detector) Admit(m *Member, now time.Duration) (admitted, review bool) {
	if !m.Reason().Aside() && !d.screening.Load() {
		return true, false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.scanIfDue(now)
	if review = d.reviewAtTotal != 0 && d.total.calls >= d.reviewAtTotal; review {
		d.reviewAtTotal = 0
	}
	switch {
	case m.Reason().Aside():
		return m.admitTrial(d.total.calls, now), review
	case d.tryout.running && m.inTryout.Load():
		return d.tryout.admit(), review
	}
	return true, review
}

// Answered judges a trial before its call ends, as at the headers of a long download. It reports
// whether a Review is due. Give that call to End with Began 0, so that it is not judged again.
func (d *Detector) Answered(m *Member, c Call) (review bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	c.Outcome = d.blame(m, c)
	return m.Reason().Aside() && d.judgeAside(m, c)
}

// EndGood is End for a good call, where that needs no lock. It reports whether it did.
func (m *Member) EndGood(took time.Duration) bool {
	if m.Reason().Aside() {
		return false
	}
	m.timeGood(took)
	m.judged.Add(1)
	return true
}

// End records the end of a call. It returns the outcome that counted, and whether
// a Review is due. After a call that went badly, Tick is due.
func (d *Detector) End(m *Member, c Call) (counted Outcome, review bool) {
	if c.Outcome == Good && m.EndGood(c.Took) {
		return Good, false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.scanIfDue(c.Ended)
	erred := c.Outcome == Erred
	if c.Outcome = d.blame(m, c); c.Outcome.bad() || erred {
		d.recent.addBad(c.Err, d.goodCalls(), c.Ended)
	}
	if erred || c.Outcome.bad() && !d.farTooLong(m, c.Took) {
		m.noteAnswer() // an error or a quick failure shows that the instance does not hang
	}

	// Calls that began before m last went aside have had their effect: they set it aside.
	// One that ends after m has come back must not count against it again.
	isEvidence := c.Outcome.bad() && !m.Reason().Aside() && c.Began >= m.trialsFrom && m.listedIn == d.reviews
	switch {
	case c.Outcome == NotSent:
		m.begun.Add(-1)
	case isEvidence:
		m.judged.Add(1)
		m.bad++
	default:
		m.ignored.Add(1)
	}
	if c.Outcome.bad() {
		m.failures.Add(1)
		m.timeBad(c.Took)
	} else if c.Outcome == Good {
		d.goodTrials++
		m.timeGood(c.Took)
	}
	if isEvidence {
		review = d.judgeServing(m, c)
		review = d.judgeInUse(c.Ended) || review
	} else if m.Reason().Aside() {
		review = d.judgeAside(m, c)
	}
	return c.Outcome, review
}

// blame returns c's outcome, or Ignored where the instance may not be at fault.
func (d *Detector) blame(m *Member, c Call) Outcome {
	switch {
	case c.Outcome == Abandoned && (d.KeepOutliers || !d.farTooLong(m, c.Took)):
		return Ignored
	case c.Outcome == Erred && c.Key != "" && !m.keys.add(c.Key, m.counts().good()):
		return Ignored
	}
	return c.Outcome
}

// judgeServing weighs a bad call on a member that serves, and reports whether that went aside.
func (d *Detector) judgeServing(m *Member, c Call) bool {
	d.visit(m, c.Ended)
	m.addCheckpoint(d.total)
	inARow, others := 0, d.peerCounts.minus(m.counted)
	if c.Outcome == Failed {
		inARow = m.failed.extend(m.seen.good())
	}
	hangs, inUse := d.hangs(m), 1+others.peers+others.limited
	halfAside := others.limited >= inUse/2
	var reason Reason
	switch {
	case c.Outcome == Unreachable:
		reason = CannotConnect
	case hangs && halfAside && m.silence.allSilent:
		// Every instance in use has hung, and the diverted calls went well on idle ones. That
		// is what a tryout would show, so the limit of half does not apply.
		reason = WorseThanIdle
	case others.limited >= len(d.members)/2:
		return false // when most fail, the cause is rarely the instances
	case m.unproven && (c.Outcome == Failed || !d.KeepOutliers):
		reason = FailsInARow // this call was the trial that it did not get while it was aside
	case inARow >= failuresInARow && (d.KeepOutliers || others.ailing <= others.peers/2):
		// Where most peers fail too, five in a row come by chance. The comparison decides then.
		reason = FailsInARow
	case !d.KeepOutliers && !halfAside && (hangs || m.isOutlier(others)):
		reason = Outlier
	default:
		return false
	}
	d.setServingAside(m, reason, c)
	d.visit(m, c.Ended) // so that a bad call which ends before the Review finds m aside
	return true
}

func (d *Detector) goodCalls() int64 { return d.total.good() + d.goodTrials }

// TickInterval is how soon a Tick is due.
const TickInterval = time.Second

// A Tick is what the passing of time has shown.
type Tick struct {
	Failing error // the last failure if most recent calls fail, and else nil
	Review  bool  // a Review is due
	Again   bool  // another Tick is due
}

// Tick draws the conclusions that no bad call prompts, such as that calls go well again.
func (d *Detector) Tick(now time.Duration) Tick {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.scan(now)
	review := d.tryout.running && d.concludeTryout(now)
	failing := d.recent.judge(d.goodCalls(), now)
	return Tick{Failing: failing, Review: review, Again: d.tryout.running || d.recent.open()}
}
