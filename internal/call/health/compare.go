package health

import (
	"time"

	"github.com/rollcall/rollcall/internal/chance"
)

// The comparison with peers runs only when a call goes badly, so that good calls
// cost nothing. Each bad call leaves a mark, which holds the running totals of the
// instance and of all its peers. The difference between two marks is then both
// sides' calls over the same stretch of time.
const (
	marksKept = 32

	// An outlier has at least leastBad bad calls in a stretch. They are at least
	// leastShare of its calls, and leastFactor times the peers' share.
	leastBad    = 4
	leastShare  = 0.1
	leastFactor = 2

	// The difference must also be too large for chance, by two tests. The first adds
	// the peers' calls since the instance's previous bad call, which gives it more to
	// go by. The second leaves those out: when a fault reaches all instances at once,
	// the peers' good past would put the blame on the first instance to show it.
	chanceWithPast  = 1e-6
	chanceInStretch = 1e-3

	// chanceAmongAiling replaces chanceWithPast while peers have bad calls too. The test
	// runs at every bad call, and a million tests an hour would pass 1e-6 by chance.
	chanceAmongAiling = 1e-8

	// A caller gives up late after lateFactor times the quickest instance's latency, and no sooner than leastLate.
	lateFactor = 4
	leastLate  = 100 * time.Millisecond

	// An instance hangs with at least leastBehind calls unanswered, and that many for each that its peers have in flight.
	leastBehind = 8
)

// A tally counts judged calls, the bad among them, and the calls in flight.
type tally struct{ calls, bad, open int64 }

func (t tally) plus(o tally) tally { return tally{t.calls + o.calls, t.bad + o.bad, t.open + o.open} }
func (t tally) minus(o tally) tally {
	return tally{t.calls - o.calls, t.bad - o.bad, t.open - o.open}
}
func (t tally) good() int64    { return t.calls - t.bad }
func (t tally) share() float64 { return float64(t.bad) / float64(t.calls) }

// Bad calls may end long after good ones, as long polls do. Then an instance whose
// traffic has just risen looks better than it is, and one whose traffic has fallen
// looks worse. The change in calls in flight over a stretch measures that lag.

// atWorst takes the calls that have piled up to be bad.
func (t tally) atWorst() tally { return t.plusBad(max(t.open, 0)) }

// atBest takes a fall in the calls in flight to be bad calls that began before the stretch, and leaves them out.
func (t tally) atBest() tally { return t.plusBad(max(min(t.open, 0), -t.bad)) }

func (t tally) plusBad(n int64) tally { return tally{calls: t.calls + n, bad: t.bad + n} }

func (r *Record) tally() tally { return tally{r.judged.Load(), r.bad, int64(r.InFlight())} }

// A mark holds the running totals just after a bad call.
type mark struct{ own, peers tally }

// evidence is what speaks against a serving instance.
type evidence struct {
	bad    int64
	marks  []mark // the oldest first
	before tally  // the peers' total at the bad call before marks[0]
	failed streak
	keys   failedKeys
}

// A streak counts bad calls with no good one between them.
type streak struct {
	length   int
	goodThen int64 // the number of good calls at the last of them
}

// extend adds a bad call, given the number of good calls so far, and returns the length.
func (s *streak) extend(good int64) int {
	if good != s.goodThen {
		*s = streak{goodThen: good}
	}
	s.length++
	return s.length
}

// forget drops the evidence against r, and counts its calls anew from now.
func (g *Group) forget(r *Record) {
	own := r.tally()
	r.evidence = evidence{bad: r.bad, before: g.total.minus(own)}
	r.seen, r.calledAt = own, 0
}

// ailing reports whether two of r's last 64 calls went badly.
func (r *Record) ailing() bool {
	return len(r.marks) >= 2 && r.seen.calls-r.marks[len(r.marks)-2].own.calls < 64
}

// farTooLong reports whether a call on r took far longer than calls do. The measure is
// the same for every instance, so that none is judged more strictly. While no call
// has gone well there is none, and it goes by whether calls are piling up.
func (g *Group) farTooLong(r *Record, c Call) bool {
	if g.quickest == 0 {
		return c.Took >= longestTrial || c.Took >= leastLate && r.InFlight() >= leastBad
	}
	return c.Took >= leastLate && c.Took > lateFactor*g.quickest
}

// hangs reports whether r has left a row of calls unanswered for long, while its peers have
// hardly any in flight. Waiting for several of those calls to end would lose as many more.
func (g *Group) hangs(r *Record, c Call) bool {
	return c.Behind >= leastBehind && g.farTooLong(r, c) && leastBehind*(g.total.open-r.seen.open) <= c.Behind
}

// mark notes the bad call that the last survey took in.
func (r *Record) mark(total tally) {
	if len(r.marks) == marksKept {
		r.before, r.marks = r.marks[0].peers, append(r.marks[:0], r.marks[1:]...)
	}
	r.marks = append(r.marks, mark{r.seen, total.minus(r.seen)})
}

// isOutlier tries each stretch from one of r's bad calls to the latest.
func (r *Record) isOutlier(seen census) bool {
	limit := chanceWithPast
	if seen.ailing > 0 {
		limit = chanceAmongAiling
	}
	last, before := r.marks[len(r.marks)-1], r.before
	for _, first := range r.marks[:max(len(r.marks)-leastBad+1, 0)] {
		own, peers := last.own.minus(first.own).atBest().plusBad(1), last.peers.minus(first.peers).atWorst()
		if own.share() >= leastShare && farWorse(own, peers, chanceInStretch) && farWorse(own, last.peers.minus(before).atWorst(), limit) {
			return true
		}
		before = first.peers
	}
	return false
}

// farWorse reports whether own is much worse than peers, and less likely than limit to be so by chance.
func farWorse(own, peers tally, limit float64) bool {
	return peers.calls > 0 && own.share() >= leastFactor*peers.share() && chance.Exactly(own.sample(), peers.sample()) < limit
}

func (t tally) sample() chance.Sample { return chance.Sample{Calls: t.calls, Failures: t.bad} }
