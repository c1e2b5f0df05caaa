package health

import (
	"math"
	"time"
)

// The comparison with peers runs at bad calls only, so that good ones cost nothing.
// Each bad call leaves a mark with the running totals of the instance and of
// all its peers. Two marks then give both sides' calls over one stretch of time,
// in which an instance that the balancer does not call has no part.
const (
	marksKept = 32

	// An outlier has at least leastBad bad calls in a stretch. They are at least
	// leastShare of its calls, and leastFactor times the peers' share.
	leastBad    = 4
	leastShare  = 0.1
	leastFactor = 2

	// An instance like its peers shows such a difference with at most these
	// chances. The first also counts the peers' calls since the instance's bad call
	// before the stretch. The second does not, so that a fault that reaches all at
	// once is not laid on the first to show it.
	chanceWithPast  = 1e-6
	chanceInStretch = 1e-3

	// chanceAmongAiling replaces chanceWithPast while peers have bad calls too. Each bad
	// call is one more draw, and where they are common an hour brings a million.
	chanceAmongAiling = 1e-8

	// calledWithin is how recently an instance must have been called to be a peer.
	calledWithin = time.Minute

	// A caller gives up late after lateFactor times the quickest instance's latency, and no sooner than leastLate.
	lateFactor = 4
	leastLate  = 100 * time.Millisecond
)

// A tally counts judged calls, the bad among them, and the calls in flight.
type tally struct{ calls, bad, open int64 }

func (t tally) plus(o tally) tally { return tally{t.calls + o.calls, t.bad + o.bad, t.open + o.open} }
func (t tally) minus(o tally) tally {
	return tally{t.calls - o.calls, t.bad - o.bad, t.open - o.open}
}
func (t tally) share() float64 { return float64(t.bad) / float64(t.calls) }

// Bad calls may end long after good ones, as long polls do. Then an instance whose
// traffic has just risen looks better than it is, and one whose traffic has fallen
// looks worse. The change in calls in flight over a stretch measures that lag.

// atWorst takes the calls that have piled up to be bad.
func (t tally) atWorst() tally { return t.plusBad(max(t.open, 0)) }

// atBest leaves out as many bad calls as were left over from before.
func (t tally) atBest() tally { return t.plusBad(max(min(t.open, 0), -t.bad)) }

func (t tally) plusBad(n int64) tally { return tally{calls: t.calls + n, bad: t.bad + n} }

func (r *Record) tally() tally { return tally{r.judged.Load(), r.bad, int64(r.InFlight())} }

// A mark holds the running totals just after a bad call.
type mark struct{ own, peers tally }

// evidence is what speaks against a serving instance.
type evidence struct {
	bad      int64
	surveyed tally         // its own calls, as of the last survey
	calledAt time.Duration // the last survey that found new calls
	marks    []mark        // the oldest first
	before   tally         // the peers' total at the bad call before marks[0]

	inARow   int   // failures
	goodThen int64 // the number of good calls at the last of them
}

// forget gives r a clean slate.
func (g *Group) forget(r *Record) {
	own := r.tally()
	r.evidence = evidence{bad: r.bad, surveyed: own, before: g.total.minus(own)}
}

// noteBad returns how many calls have now failed with no good one between, or 0 if this one was no failure.
func (r *Record) noteBad(o Outcome) int {
	if r.bad++; o != Failed {
		return 0
	}
	if good := r.judged.Load() - r.bad; good != r.goodThen {
		r.inARow, r.goodThen = 0, good
	}
	r.inARow++
	return r.inARow
}

// A census is what a survey found beside the instance in question.
type census struct {
	peers   int // serving, and being called
	ailing  int // peers that have had bad calls of late
	limited int // aside, but not as unreachable
}

// survey brings the group's total up to date.
func (g *Group) survey(suspect *Record, now time.Duration) (seen census) {
	for _, r := range g.members {
		if reason := r.Reason(); reason.Aside() {
			if reason.limited() {
				seen.limited++
			}
			continue
		}
		own := r.tally()
		if own.calls != r.surveyed.calls {
			r.calledAt = now
		}
		g.total, r.surveyed = g.total.plus(own.minus(r.surveyed)), own
		if r != suspect && r.calledAt != 0 && now-r.calledAt < calledWithin {
			if seen.peers++; r.ailing() {
				seen.ailing++
			}
		}
	}
	return seen
}

// ailing reports whether two of r's last 64 calls went badly.
func (r *Record) ailing() bool {
	return len(r.marks) >= 2 && r.surveyed.calls-r.marks[len(r.marks)-2].own.calls < 64
}

// farTooLong reports whether an abandoned call took far longer than calls do.
// The measure is the same for every instance, so that none is judged more strictly.
func (g *Group) farTooLong(c Call) bool {
	if c.Took < leastLate {
		return false
	}
	g.survey(nil, c.Ended)
	for _, r := range g.members {
		if called := r.calledAt != 0 && c.Ended-r.calledAt < calledWithin; called && c.Took > lateFactor*r.Latency() {
			return true
		}
	}
	return false
}

// mark notes the bad call that the last survey took in.
func (r *Record) mark(total tally) {
	if len(r.marks) == marksKept {
		r.before, r.marks = r.marks[0].peers, append(r.marks[:0], r.marks[1:]...)
	}
	r.marks = append(r.marks, mark{r.surveyed, total.minus(r.surveyed)})
}

// isOutlier tries each stretch from one of r's bad calls to the latest.
func (r *Record) isOutlier(seen census) bool {
	chance := chanceWithPast
	if seen.ailing > 0 {
		chance = chanceAmongAiling
	}
	last, before := r.marks[len(r.marks)-1], r.before
	for _, first := range r.marks[:max(len(r.marks)-leastBad+1, 0)] {
		own, peers := last.own.minus(first.own).atBest().plusBad(1), last.peers.minus(first.peers).atWorst()
		if own.share() >= leastShare && farWorse(own, peers, chanceInStretch) && farWorse(own, last.peers.minus(before).atWorst(), chance) {
			return true
		}
		before = first.peers
	}
	return false
}

// farWorse reports whether own is much worse than peers, and unlikely to be so
// by chance. That is the chance that the bad calls of both, dealt out at random
// among all their calls, would fall just so (the hypergeometric distribution).
func farWorse(own, peers tally, chance float64) bool {
	if peers.calls == 0 || own.share() < leastFactor*peers.share() {
		return false
	}
	return logWays(own)+logWays(peers)-logWays(own.plus(peers)) < math.Log(chance)
}

// logWays is the logarithm of the number of ways to choose the bad calls.
func logWays(t tally) float64 {
	return logFactorial(t.calls) - logFactorial(t.bad) - logFactorial(t.calls-t.bad)
}

func logFactorial(n int64) float64 {
	log, _ := math.Lgamma(float64(n + 1))
	return log
}
