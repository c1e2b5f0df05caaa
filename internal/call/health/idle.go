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
	inUse, idle       tally
}

// lastBad holds, for each of a group's last bad calls, the number of good calls before it. The latest is last.
type lastBad struct {
	goodThen [6]int64
	count    int
}

// add takes a bad call, and reports whether it makes failuresInARow, and whether half or more of the last calls were bad.
func (l *lastBad) add(good int64) (inARow, half bool) {
	const kept = len(l.goodThen)
	copy(l.goodThen[:], l.goodThen[1:])
	l.goodThen[kept-1], l.count = good, min(l.count+1, kept)
	return l.count >= failuresInARow && l.goodThen[kept-failuresInARow] == good, l.count == kept && good-l.goodThen[0] < int64(kept)
}

// admit lets every other call through, so that the instances in use are tried meanwhile too.
func (p *tryout) admit() bool {
	if p.offered++; p.offered%2 == 0 || p.admitted == mostTryoutCalls {
		return false
	}
	p.admitted++
	return true
}

func (p *tryout) add(r *Record, calls tally) {
	if r.inTryout.Load() {
		p.idle = p.idle.plus(calls)
	} else {
		p.inUse = p.inUse.plus(calls)
	}
}

// verdict reports whether the tryout is over and, if so, whether calls should move to the idle ones.
func (p *tryout) verdict(now time.Duration) (over, move bool) {
	notIdle := p.idle.calls+p.idle.open > p.admitted // the balancer gives them calls by itself
	inUseRecovered := p.inUse.calls >= 2*leastBad && p.inUse.share() < goesBadly
	idleFailToo := p.idle.bad >= leastBad && leastFactor*p.idle.share() > p.inUse.share()
	switch took := now - p.began; {
	case notIdle, inUseRecovered, idleFailToo:
		return true, false
	case p.idle.good() >= trialsToPass && p.inUse.bad >= leastBad && farWorse(p.inUse, p.idle.atWorst(), chanceInTryout):
		return true, true
	default:
		return took >= longestTryout || took >= idleAfter && p.inUse.calls >= enoughCalls, false
	}
}

// judgeInUse weighs a bad call against all the instances in use, and reports whether a Review is due.
func (g *Group) judgeInUse(now time.Duration) (review bool) {
	inARow, half := g.lastBad.add(g.total.good())
	switch {
	case g.tryout.running:
		return g.concludeTryout(now)
	case g.KeepOutliers, g.tryout.began != 0 && now-g.tryout.began < idleAfter:
		return false
	case inARow, half && g.allInUseFail(now):
		return g.beginTryout(now)
	}
	return false
}

// allInUseFail looks at every member, so it says no without looking until there have been as many calls again.
func (g *Group) allInUseFail(now time.Duration) bool {
	if g.total.calls < g.lookAgainAt {
		return false
	}
	g.lookAgainAt = g.total.calls + int64(len(g.members))
	return !slices.ContainsFunc(g.members, func(r *Record) bool {
		return !r.Reason().Aside() && g.called(r, idleAfter, now) && !r.ailing()
	})
}

// beginTryout starts a tryout if there are idle members. But if calls have moved before, it brings them back.
func (g *Group) beginTryout(now time.Duration) (review bool) {
	g.tryout = tryout{began: now}
	for _, r := range g.members {
		if r.Reason() == WorseThanIdle {
			g.bringBack(r, OthersNoBetter, now)
			review = true
		}
	}
	if review {
		return true
	}
	for _, r := range g.members {
		idle := !r.Reason().Aside() && !g.called(r, idleAfter, now) && r.InFlight() == 0
		r.inTryout.Store(idle)
		r.beforeTryout = r.seen
		g.tryout.running = g.tryout.running || idle
	}
	return g.tryout.running
}

// concludeTryout ends the running tryout if it is over, and reports whether it was.
func (g *Group) concludeTryout(now time.Duration) bool {
	over, move := g.tryout.verdict(now)
	if move {
		for _, r := range g.members {
			during := r.seen.minus(r.beforeTryout)
			doesWell, isNew := during.calls > 0 && during.bad == 0 && !r.ailing(), r.calledAt == 0 && r.InFlight() == 0
			if !r.Reason().Aside() && !r.inTryout.Load() && !doesWell && !isNew {
				g.setServingAside(r, WorseThanIdle, Call{Ended: now})
			}
		}
	}
	if g.tryout.running = !over; over {
		g.lastBad = lastBad{}
	}
	return over
}
