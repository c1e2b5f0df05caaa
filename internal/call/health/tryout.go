package health

import (
	"slices"
	"time"
)

// A balancer or a route may keep some instances idle, as one that prefers a zone does.
// If all the instances in use then fail, none of them is an outlier, since they are
// each other's only peers. So a tryout sends every other call to the idle ones. If those
// do well while the others go on failing, the others are set aside, and the balancer
// falls back on what is left. A balancer that refuses the idle ones gives them no call.
const (
	// idleAfter is how long an instance must have had no call to be idle, and the least time between tryouts.
	idleAfter = 5 * time.Second

	// goesBadly is the least share of bad calls for which the instances in use are left.
	goesBadly = 1.0 / 3

	mostTryoutCalls = 32
	chanceInTryout  = 1e-4

	// A tryout without a result ends after idleAfter and enoughCalls, or after longestTryout.
	enoughCalls   = 64
	longestTryout = 30 * time.Minute
)

// A tryout compares the instances in use with the idle ones, over the same stretch of time.
type tryout struct {
	began             time.Duration
	running           bool
	offered, admitted int64 // calls for the idle ones
	inUse, idle       counts
}

// lastBad tells when a tryout is called for. It holds the service's totals at some of its last bad calls, oldest first.
type lastBad []counts

// add reports whether the last failuresInARow calls or more were all bad, and whether half of a longer run were.
func (l *lastBad) add(total counts) (inARow, half bool) {
	for _, earlier := range *l {
		since := total.minus(earlier).plusBad(1)
		inARow = inARow || since.bad >= failuresInARow && since.good() == 0
		half = half || since.bad > failuresInARow && since.good() < since.bad
	}
	if len(*l) == failuresInARow {
		*l = slices.Delete(*l, 0, 1)
	}
	*l = append(*l, total)
	return inARow, half
}

// admit lets every other call through, so that the instances in use are tried meanwhile too.
func (t *tryout) admit() bool {
	if t.offered++; t.offered%2 == 0 || t.admitted == mostTryoutCalls {
		return false
	}
	t.admitted++
	return true
}

func (t *tryout) add(m *Member, calls counts) {
	if m.inTryout.Load() {
		t.idle = t.idle.plus(calls)
	} else {
		t.inUse = t.inUse.plus(calls)
	}
}

// result reports whether the tryout is over and, if so, whether calls should move to the idle ones.
func (t *tryout) result(now time.Duration) (over, move bool) {
	notIdle := t.idle.calls+t.idle.open > t.admitted // the balancer gives them calls by itself
	inUseRecovered := t.inUse.calls >= 2*leastBad && t.inUse.share() < goesBadly
	idleFailToo := t.idle.bad >= leastBad && leastFactor*t.idle.share() > t.inUse.share()
	switch took := now - t.began; {
	case notIdle, inUseRecovered, idleFailToo:
		return true, false
	case t.idle.good() >= trialsToPass && t.inUse.bad >= leastBad && farWorse(t.inUse, t.idle.atWorst(), chanceInTryout):
		return true, true
	default:
		return took >= longestTryout || took >= idleAfter && t.inUse.calls >= enoughCalls, false
	}
}

// judgeInUse weighs a bad call against all the instances in use, and reports whether a Review is due.
func (d *Detector) judgeInUse(now time.Duration) (review bool) {
	if d.badSinceScan++; d.badSinceScan > 1 {
		// Since the last scan, the totals have gained the bad calls but not the good ones.
		// They would look worse than they are, so only the first bad call after a scan is weighed.
		return false
	}
	inARow, half := d.lastBad.add(d.total)
	switch {
	case d.tryout.running:
		return d.concludeTryout(now)
	case d.KeepOutliers, d.tryout.began != 0 && now-d.tryout.began < idleAfter:
		return false
	case inARow, half && d.peerCounts.wellInUse == 0:
		return d.beginTryout(now)
	}
	return false
}

// beginTryout starts a tryout if there are idle members. But if an earlier one has moved
// the calls to the members that now fail, it brings back those that it set aside.
func (d *Detector) beginTryout(now time.Duration) (review bool) {
	d.scan(now)
	d.tryout = tryout{began: now}
	for _, m := range d.members {
		if m.Reason() == WorseThanIdle {
			d.bringBack(m, OthersNoBetter, now)
			review = true
		}
	}
	if review {
		return true
	}
	for _, m := range d.members {
		idle := !m.Reason().Aside() && !d.called(m, idleAfter, now) && m.InFlight() == 0
		m.inTryout.Store(idle)
		m.beforeTryout = m.seen
		d.tryout.running = d.tryout.running || idle
	}
	return d.tryout.running
}

// concludeTryout ends the running tryout if it is over, and reports whether it was.
func (d *Detector) concludeTryout(now time.Duration) bool {
	over, move := d.tryout.result(now)
	if move {
		d.scan(now)
		for _, m := range d.members {
			during := m.seen.minus(m.beforeTryout)
			doesWell, isNew := during.calls > 0 && during.bad == 0 && !m.ailing(), m.calledAt == 0 && m.InFlight() == 0
			if !m.Reason().Aside() && !m.inTryout.Load() && !doesWell && !isNew {
				d.setServingAside(m, WorseThanIdle, Call{Ended: now})
			}
		}
	}
	if d.tryout.running = !over; over {
		d.lastBad = nil
	}
	return over
}
