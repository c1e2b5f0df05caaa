package weighted

import (
	"cmp"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync/atomic"
)

// A Rotation is round robin's order and place for one list. It starts at a random place.
type Rotation struct {
	cycle  []int32
	shares Shares // stand in for a cycle that would be too long
	step   uint64

	_     [64]byte      // keeps the counter off the cache lines that picks only read
	place atomic.Uint64 // a fraction of 2^64, which spares each pick a division
	_     [56]byte
}

// longestCycle is exceeded only by a list that is itself longer.
const longestCycle = 4096

// NewRotation interleaves the list by weight.
func NewRotation(list List) *Rotation {
	r := new(Rotation)
	r.place.Store(rand.Uint64())
	unit, total := 0, uint64(0) // unit is the weights' greatest common divisor
	for i := range list.Len() {
		weight := list.Weight(i)
		total += uint64(weight)
		for weight != 0 && weight != unit {
			unit, weight = weight, unit%weight
		}
	}
	length := total / uint64(unit)
	if length > uint64(max(longestCycle, list.Len())) {
		r.shares, r.step = NewShares(list), goldenRatio
		return r
	}

	// An entry that comes n times in the cycle takes the middle of each nth of it.
	type visit struct {
		at    float32
		index int32
	}
	visits := make([]visit, 0, length)
	for i := range list.Len() {
		n := list.Weight(i) / unit
		for k := range n {
			visits = append(visits, visit{(float32(k) + 0.5) / float32(n), int32(i)})
		}
	}
	slices.SortFunc(visits, func(a, b visit) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.index, b.index)) })
	r.cycle, r.step = make([]int32, length), math.MaxUint64/length+1
	for i, t := range visits {
		r.cycle[i] = t.index
	}
	return r
}

// Cycle returns the indexes of one pass in which each entry comes as often as its weight says.
// Go through it with Next. It is nil if that would be too long; use Spread then.
func (r *Rotation) Cycle() []int32 { return r.cycle }

// Next moves on, and returns the new position in Cycle.
func (r *Rotation) Next() uint64 {
	at, _ := bits.Mul64(r.place.Add(r.step), uint64(len(r.cycle)))
	return at
}

// Spread moves on in a Rotation without a Cycle, and returns an index.
func (r *Rotation) Spread() int { return r.shares.At(r.place.Add(r.step)) }

// A Sequence gives points that cover the range of a uint64 evenly from the start, so a
// share holds to within a few calls. Random points would need thousands, and cost more.
type Sequence struct {
	_     [64]byte // as in a Rotation
	point atomic.Uint64
	_     [56]byte
}

// NewSequence starts at a random point.
func NewSequence() *Sequence {
	s := new(Sequence)
	s.point.Store(rand.Uint64())
	return s
}

// Next is safe for concurrent use.
func (s *Sequence) Next() uint64 { return s.point.Add(goldenRatio) }

// Shares divide the range of a uint64 among a list by weight, with look-up in
// constant time (Walker's alias method): each entry has an equal column, and
// gives the part above its threshold to one other.
type Shares []struct {
	threshold uint32
	other     int32
}

// NewShares takes time in proportion to the list's length.
func NewShares(list List) Shares {
	s, need := make(Shares, list.Len()), make([]float64, list.Len())
	total := 0.0
	for i := range s {
		total += float64(list.Weight(i))
	}
	var light, heavy []int32
	for i := range s {
		s[i].other = int32(i)
		if need[i] = float64(list.Weight(i)) * float64(len(s)) / total; need[i] < 1 {
			light = append(light, int32(i))
		} else if need[i] > 1 {
			heavy = append(heavy, int32(i))
		}
	}
	for ; len(light) > 0 && len(heavy) > 0; light = light[1:] {
		l, h := light[0], heavy[0]
		s[l].threshold, s[l].other = uint32(need[l]*math.MaxUint32), h
		if need[h] -= 1 - need[l]; need[h] < 1 {
			light, heavy = append(light, h), heavy[1:]
		}
	}
	return s
}

// At returns the index whose share holds point.
func (s Shares) At(point uint64) int {
	column, height := bits.Mul64(point, uint64(len(s)))
	if uint32(height>>32) < s[column].threshold {
		return int(column)
	}
	return int(s[column].other)
}
