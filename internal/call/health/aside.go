package health

import "time"

const (
	shortestAside = time.Second
	longestAside  = 30 * time.Second
	trialsToPass  = 3
	longestTrial  = 5 * time.Second
	// forgiveAfter is how long an instance must be back for its next time aside to be the shortest.
	forgiveAfter = time.Minute
)

// callsBeforeTrial spaces trials by calls, as the time aside does by time, after
// none, one, two and more failed trials. By time alone, a caller that calls once a
// minute would spend every call that it could on a trial.
var callsBeforeTrial = [...]int64{0, 16, 64, 256}

// absence is an instance's way from going aside to coming back.
type absence struct {
	strikes         int           // times set aside without being forgiven
	trialsFrom      time.Duration // a call is a trial if it begins at this time or later
	trialAfterCalls int64         // and no trial is admitted before the group's total of calls is this
	backAt          time.Duration // when it returns untried, or when it did return
	lastTook        time.Duration // the call that set it aside, up to longestAside
	trialBegan      time.Duration // of the trial in flight, or 0
	awaited         bool          // backAt has been put off to wait for a trial's result
	passed          int           // good trials in a row
	unproven        bool          // it has returned untried, and no call has gone well since
}

func (a *absence) admitTrial(totalCalls int64, now time.Duration) bool {
	oneInFlight := a.trialBegan != 0 && now < a.trialBegan+longestTrial
	if now < a.trialsFrom || totalCalls < a.trialAfterCalls || oneInFlight {
		return false
	}
	a.trialBegan = now
	if !a.awaited {
		// Only once, or calls that last for hours would keep it on trial for hours.
		a.awaited, a.backAt = true, max(a.backAt, now+longestAside+a.lastTook)
	}
	return true
}

// judgeAside weighs a call on an instance that is aside, and reports whether a Review is due.
func (g *Group) judgeAside(r *Record, c Call) bool {
	reason := r.Reason()
	if c.Began < r.trialsFrom {
		// This is no trial, and does not lengthen the time aside. But if it shows that the
		// instance is unreachable, that no longer counts toward the half that may be aside.
		if c.Outcome == Unreachable && reason.limited() {
			r.reason.Store(uint32(CannotConnect))
			return true
		}
		return false
	}
	if c.Began == r.trialBegan {
		r.trialBegan = 0
	}
	switch {
	case c.Outcome == Good, c.Outcome == Erred && g.KeepOutliers:
		r.keys = failedKeys{}
		if r.passed++; r.passed < trialsToPass {
			r.awaited, r.backAt = false, max(r.backAt, c.Ended+longestAside)
			return false
		}
		if reason == CannotConnect {
			// Three good calls prove that it is reachable. They do not prove that an instance
			// which failed a share of its calls is well, so that one keeps its strikes.
			r.strikes = 0
		}
		g.bringBack(r, PassedTrials, c.Ended)
	case !c.Outcome.bad():
		return false
	case c.Outcome == Unreachable:
		g.setAside(r, CannotConnect, c)
	case reason == CannotConnect:
		g.setAside(r, FailsInARow, c)
	default:
		g.setAside(r, reason, c)
	}
	return true
}

// setServingAside is setAside that first forgives an instance which has long been back.
func (g *Group) setServingAside(r *Record, reason Reason, c Call) {
	if !r.unproven && c.Ended-r.backAt > forgiveAfter {
		r.strikes = 0
	}
	g.setAside(r, reason, c)
}

func (g *Group) setAside(r *Record, reason Reason, c Call) {
	trialsFrom := c.Ended + min(shortestAside<<min(r.strikes, 5), longestAside)
	r.absence = absence{
		strikes: r.strikes + 1, trialsFrom: trialsFrom, lastTook: min(c.Took, longestAside),
		trialAfterCalls: g.total.calls + callsBeforeTrial[min(r.strikes, len(callsBeforeTrial)-1)],
		backAt:          max(c.Ended+longestAside, trialsFrom+longestTrial), // with time for a trial to begin
	}
	r.onTrial.Store(false)
	r.reason.Store(uint32(reason))
}

// bringBack makes r serve again. An Untried one does so at once for calls that are
// not reported, which could never give it a trial. Reported ones wait for trialAfterCalls.
func (g *Group) bringBack(r *Record, reason Reason, now time.Duration) {
	r.absence = absence{
		strikes: r.strikes, trialsFrom: min(r.trialsFrom, now), backAt: now,
		unproven: reason == Untried, trialAfterCalls: r.trialAfterCalls,
	}
	keys := r.keys
	if g.forget(r); r.unproven {
		r.keys = keys
	}
	r.onTrial.Store(false)
	r.reason.Store(uint32(reason))
}
