package health

import (
	"hash/maphash"
	"slices"

	"github.com/rollcall/rollcall/internal/chance"
)

// The comparison with peers runs only when a call goes badly, so that good calls
// cost nothing. Each bad call leaves a checkpoint, which holds the running totals of
// the instance and of all its peers. The difference between two checkpoints is then
// the calls of both over the same stretch of time.
const (
	checkpointsKept = 32
	ailingWithin    = 64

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
)

// Bad calls may end long after good ones, as long polls do. Then an instance whose
// traffic has just risen looks better than it is, and one whose traffic has fallen
// looks worse. The change in calls in flight over a stretch measures that lag.

// atWorst takes the calls that have piled up to be bad.
func (c counts) atWorst() counts { return c.plusBad(max(c.open, 0)) }

// atBest leaves out one bad call for each call fewer in flight, since those may have begun before the stretch.
func (c counts) atBest() counts { return c.plusBad(max(min(c.open, 0), -c.bad)) }

func (c counts) plusBad(n int64) counts { return counts{calls: c.calls + n, bad: c.bad + n} }

// A checkpoint holds the running totals just after a bad call.
type checkpoint struct{ own, peers counts }

// evidence is what speaks against a serving instance.
type evidence struct {
	bad         int64
	checkpoints []checkpoint // the oldest first
	before      counts       // the peers' total at the bad call before checkpoints[0]
	failed      streak
	keys        failedKeys
	silence     silence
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

// forget drops the evidence against m, and counts its calls anew from now.
func (d *Detector) forget(m *Member) {
	own := m.counts()
	m.evidence = evidence{bad: m.bad, before: d.total.minus(own)}
	m.seen, m.calledAt = own, 0
}

// ailing reports whether two of m's last ailingWithin calls went badly.
func (m *Member) ailing() bool {
	return len(m.checkpoints) >= 2 && m.seen.calls-m.checkpoints[len(m.checkpoints)-2].own.calls < ailingWithin
}

// addCheckpoint notes the bad call that the last visit took in.
func (m *Member) addCheckpoint(total counts) {
	if len(m.checkpoints) == checkpointsKept {
		m.before, m.checkpoints = m.checkpoints[0].peers, append(m.checkpoints[:0], m.checkpoints[1:]...)
	}
	m.checkpoints = append(m.checkpoints, checkpoint{m.seen, total.minus(m.seen)})
}

// isOutlier tries each stretch from one of m's bad calls to the latest.
func (m *Member) isOutlier(others peerCounts) bool {
	limit := chanceWithPast
	if others.ailing > 0 {
		limit = chanceAmongAiling
	}
	last, before := m.checkpoints[len(m.checkpoints)-1], m.before
	for _, first := range m.checkpoints[:max(len(m.checkpoints)-leastBad+1, 0)] {
		own, peers := last.own.minus(first.own).atBest().plusBad(1), last.peers.minus(first.peers).atWorst()
		if own.share() >= leastShare && farWorse(own, peers, chanceInStretch) && farWorse(own, last.peers.minus(before).atWorst(), limit) {
			return true
		}
		before = first.peers
	}
	return false
}

// farWorse reports whether own is much worse than peers, and less likely than limit to be so by chance.
func farWorse(own, peers counts, limit float64) bool {
	return peers.calls > 0 && own.share() >= leastFactor*peers.share() && chance.Exactly(own.sample(), peers.sample()) < limit
}

func (c counts) sample() chance.Sample { return chance.Sample{Calls: c.calls, Failures: c.bad} }

// Under a hash key, an error of the instance's own may be the key's fault: the key
// would fail anywhere, and setting its owner aside would only move it to the next.
// So such errors count once an instance fails most of several different keys.
const (
	manyKeys = 4
	keysKept = 16
)

var keySeed = maphash.MakeSeed()

// failedKeys are the different keys that an instance has failed of late.
type failedKeys struct {
	hashes   []uint64
	goodThen int64 // the number of its good calls at the first of them
}

// add takes a key that has failed, given the number of the instance's good calls so
// far. It reports whether the instance is at fault.
func (k *failedKeys) add(key string, good int64) bool {
	if len(k.hashes) == 0 || good-k.goodThen > int64(len(k.hashes)) { // most have gone well since the first
		k.hashes, k.goodThen = k.hashes[:0], good
	}
	if hash := maphash.String(keySeed, key); len(k.hashes) < keysKept && !slices.Contains(k.hashes, hash) {
		k.hashes = append(k.hashes, hash)
	}
	return len(k.hashes) >= manyKeys
}
