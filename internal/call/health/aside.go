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

// absence is what decides when a member that is aside gets trials, and when it comes back.
type absence struct {
	strikes         int           // times set aside without being forgiven
	trialsFrom      time.Duration // a call is a trial if it begins at this time or later
	trialAfterCalls int64         // and no trial is admitted before the service's total of calls is this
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
		// Its return is put off until this trial can have ended. That happens only once,
		// or else calls that last for hours would keep it on trial for hours.
		a.awaited, a.backAt = true, max(a.backAt, now+longestAside+a.lastTook)
	}
	return true
}

// judgeAside weighs a call on an instance that is aside, and reports whether a Review is due.
func (d *Detector) judgeAside(m *Member, c Call) bool {
	reason := m.Reason()
	if c.Began < m.trialsFrom {
		// This is no trial, and does not lengthen the time aside. But if it shows that the
		// instance is unreachable, that no longer counts toward the half that may be aside.
		if c.Outcome == Unreachable && reason.limited() {
			m.reason.Store(uint32(CannotConnect))
			return true
		}
		return false
	}
	if c.Began == m.trialBegan {
		m.trialBegan = 0
	}
	switch {
	case c.Outcome == Good, c.Outcome == Erred && d.KeepOutliers:
		m.keys = failedKeys{}
		if m.passed++; m.passed < trialsToPass {
			m.awaited, m.backAt = false, max(m.backAt, c.Ended+longestAside)
			return false
		}
		if reason == CannotConnect {
			// Three good calls prove that it is reachable. They do not prove that an instance
			// which failed a share of its calls is well, so that one keeps its strikes.
			m.strikes = 0
		}
		d.bringBack(m, PassedTrials, c.Ended)
	case !c.Outcome.bad():
		return false
	case c.Outcome == Unreachable:
		d.setAside(m, CannotConnect, c)
	case reason == CannotConnect:
		d.setAside(m, FailsInARow, c)
	default:
		d.setAside(m, reason, c)
	}
	return true
}

// setServingAside is setAside that first forgives an instance which has long been back.
func (d *Detector) setServingAside(m *Member, reason Reason, c Call) {
	if !m.unproven && c.Ended-m.backAt > forgiveAfter {
		m.strikes = 0
	}
	d.setAside(m, reason, c)
}

func (d *Detector) setAside(m *Member, reason Reason, c Call) {
	trialsFrom := c.Ended + min(shortestAside<<min(m.strikes, 5), longestAside)
	m.absence = absence{
		strikes: m.strikes + 1, trialsFrom: trialsFrom, lastTook: min(c.Took, longestAside),
		trialAfterCalls: d.total.calls + callsBeforeTrial[min(m.strikes, len(callsBeforeTrial)-1)],
		backAt:          max(c.Ended+longestAside, trialsFrom+longestTrial), // with time for a trial to begin
	}
	m.diverted = false
	m.onTrial.Store(false)
	m.reason.Store(uint32(reason))
}

// bringBack makes m serve again. One that comes back Untried is unproven. It gets calls that are
// not reported at once, since those could never give it a trial. Reported calls avoid it until
// trialAfterCalls, and the first of them then stands in for the trial.
func (d *Detector) bringBack(m *Member, reason Reason, now time.Duration) {
	m.absence = absence{
		strikes: m.strikes, trialsFrom: min(m.trialsFrom, now), backAt: now,
		unproven: reason == Untried, trialAfterCalls: m.trialAfterCalls,
	}
	keys := m.keys
	if d.forget(m); m.unproven {
		m.keys = keys
	}
	m.onTrial.Store(false)
	m.reason.Store(uint32(reason))
}
