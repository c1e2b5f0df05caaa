package health

import (
	"sync"
	"sync/atomic"
	"time"
)

const failuresInARow = 5

// A Group holds the instances of one service that may be called. The zero value is ready.
type Group struct {
	KeepOutliers bool // turns the comparison with peers off; set before use

	touched atomic.Pointer[Record] // the head of the list of those to survey
	gated   atomic.Bool            // Admit has work to do for serving members too: a tryout runs, or one is resting

	mu      sync.Mutex // never held while code outside this package runs
	members []*Record
	reviews uint64
	totals
	restEnds    int64 // the total of calls at which the first resting member's trial is due, or 0
	goodTrials  int64 // the good calls that total lacks, since their instance was aside
	tryout      tryout
	lastBad     lastBad
	lookAgainAt int64 // the total of calls from which allInUseFail may look at the members
	recent      recentCalls
}

// Review makes members the group, and moves each on to where it stands at now.
// It returns when to review again, or 0. The group keeps the slice.
func (g *Group) Review(members []*Record, now time.Duration) (next time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.surveyTouched(now) // while those that are leaving still count
	g.members, g.restEnds = members, 0
	g.reviews++
	room := len(members) / 2 // the list may have shrunk since they went aside
	for _, r := range members {
		if r.listedIn == 0 {
			r.group.Store(g)
			g.forget(r)
		}
		r.listedIn = g.reviews
		switch reason := r.Reason(); {
		case !reason.Aside():
		case now >= r.backAt:
			g.bringBack(r, Untried, now)
		case reason.limited() && room == 0:
			g.bringBack(r, TooManyAside, now)
		default:
			if reason.limited() {
				room--
			}
			due := r.trialsFrom
			if r.onTrial.Store(now >= due); now >= due {
				due = r.backAt
			}
			if next == 0 || due < next {
				next = due
			}
		}
		resting := r.unproven && g.total.calls < r.trialAfterCalls
		if r.resting.Store(resting); resting && (g.restEnds == 0 || r.trialAfterCalls < g.restEnds) {
			g.restEnds = r.trialAfterCalls
		}
		if !g.tryout.running {
			r.inTryout.Store(false)
		}
	}
	g.surveyAll(now)
	g.gated.Store(g.tryout.running || g.restEnds != 0)
	return next
}

// Admit reports whether a reported call that begins at now may go to r, and whether
// a Review is due. If r is aside and admitted, the call is its one trial in flight.
func (g *Group) Admit(r *Record, now time.Duration) (admitted, review bool) {
	if !r.Reason().Aside() && !g.gated.Load() {
		return true, false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.survey(now)
	if review = g.restEnds != 0 && g.total.calls >= g.restEnds; review {
		g.restEnds = 0
	}
	switch {
	case r.Reason().Aside():
		return r.admitTrial(g.total.calls, now), review
	case g.tryout.running && r.inTryout.Load():
		return g.tryout.admit(), review
	}
	return true, review
}

// Answered settles a trial before its call ends, as at the headers of a long
// download. It reports whether a Review is due. Give End that call with Began 0.
func (g *Group) Answered(r *Record, c Call) (review bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	c.Outcome = g.blame(r, c)
	return r.Reason().Aside() && g.judgeAside(r, c)
}

// EndGood is End for a good call, where that needs no lock. It reports whether it did.
func (r *Record) EndGood(took time.Duration) bool {
	if r.Reason().Aside() {
		return false
	}
	r.timeGood(took)
	r.judged.Add(1)
	r.touch()
	return true
}

// End records the end of a call. It returns the outcome that counted, and whether
// a Review is due. After a call that went badly, Tick is due.
func (g *Group) End(r *Record, c Call) (counted Outcome, review bool) {
	if c.Outcome == Good && r.EndGood(c.Took) {
		return Good, false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.survey(c.Ended)
	erred := c.Outcome == Erred
	if c.Outcome = g.blame(r, c); c.Outcome.bad() || erred {
		g.recent.addBad(c.Err, g.goodCalls(), c.Ended)
	}

	// Calls that began before r last went aside have had their effect: they set it aside.
	// One that ends after r has come back must not count against it again.
	isEvidence := c.Outcome.bad() && !r.Reason().Aside() && c.Began >= r.trialsFrom && r.listedIn == g.reviews
	switch {
	case c.Outcome == NotSent:
		r.begun.Add(-1)
	case isEvidence:
		r.judged.Add(1)
		r.bad++
	default:
		r.ignored.Add(1)
	}
	if c.Outcome.bad() {
		r.failures.Add(1)
		r.timeBad(c.Took)
	} else if c.Outcome == Good {
		g.goodTrials++
		r.timeGood(c.Took)
	}
	if isEvidence {
		review = g.judgeServing(r, c)
		review = g.judgeInUse(c.Ended) || review
	} else if r.Reason().Aside() {
		review = g.judgeAside(r, c)
	}
	g.visit(r, c.Ended)
	return c.Outcome, review
}

// blame returns c's outcome, or Ignored where the instance may not be at fault.
func (g *Group) blame(r *Record, c Call) Outcome {
	switch {
	case c.Outcome == Abandoned && (g.KeepOutliers || !g.farTooLong(r, c)):
		return Ignored
	case c.Outcome == Erred && c.Key != "" && !r.keys.add(c.Key, r.tally().good()):
		return Ignored
	}
	return c.Outcome
}

// judgeServing weighs a bad call, and reports whether r went aside.
func (g *Group) judgeServing(r *Record, c Call) bool {
	g.visit(r, c.Ended)
	r.mark(g.total)
	inARow, others := 0, g.census.minus(r.counted)
	if c.Outcome == Failed {
		inARow = r.failed.extend(r.seen.good())
	}
	var reason Reason
	switch {
	case c.Outcome == Unreachable:
		reason = CannotConnect
	case others.limited >= len(g.members)/2:
		return false // when most fail, the cause is rarely the instances
	case r.unproven && (c.Outcome == Failed || !g.KeepOutliers):
		reason = FailsInARow // this call was the trial that it did not get while it was aside
	case inARow >= failuresInARow && (g.KeepOutliers || others.ailing <= others.peers/2):
		// Where most peers fail too, five in a row come by chance. The comparison decides then.
		reason = FailsInARow
	case !g.KeepOutliers && others.limited < (1+others.peers+others.limited)/2 && (g.hangs(r, c) || r.isOutlier(others)):
		reason = Outlier
	default:
		return false
	}
	g.setServingAside(r, reason, c)
	return true
}

func (g *Group) goodCalls() int64 { return g.total.good() + g.goodTrials }

// TickInterval is how soon a Tick is due.
const TickInterval = time.Second

// A Tick is what the passing of time has shown.
type Tick struct {
	Failing error // the last failure if most recent calls fail, and else nil
	Review  bool  // a Review is due
	Again   bool  // another Tick is due
}

// Tick draws the conclusions that no bad call prompts, such as that calls go well again.
func (g *Group) Tick(now time.Duration) Tick {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.survey(now)
	review := g.tryout.running && g.concludeTryout(now)
	failing := g.recent.judge(g.goodCalls(), now)
	return Tick{Failing: failing, Review: review, Again: g.tryout.running || g.recent.open()}
}
