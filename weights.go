package rollcall

import (
	"cmp"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

// A rotation is round robin's order and place for one list of IDs and weights.
type rotation struct {
	order  []int32 // one exact cycle of indexes; nil if that would be too long
	shares shares  // used instead, in steps of goldenRatio

	_    [64]byte // keeps the counter off the cache lines that picks only read
	turn atomic.Uint64
	_    [56]byte
}

// goldenRatio is 2^64 divided by it. Its multiples spread more evenly than any other's.
const goldenRatio = 0x9e3779b97f4a7c15

func newRotation(endpoints []*Endpoint) *rotation {
	r := new(rotation)
	r.turn.Store(rand.Uint64())
	unit, total := 0, uint64(0)
	for _, e := range endpoints {
		weight := usableWeight(e.Weight)
		total += uint64(weight)
		for weight != 0 && weight != unit {
			unit, weight = weight, unit%weight
		}
	}
	length := total / uint64(unit)
	if length > uint64(max(4096, len(endpoints))) {
		r.shares = newShares(endpoints)
		return r
	}

	// An instance with n turns takes the middle of each nth of the cycle.
	type turn struct {
		at    float32
		index int32
	}
	turns := make([]turn, 0, length)
	for i, e := range endpoints {
		n := usableWeight(e.Weight) / unit
		for k := range n {
			turns = append(turns, turn{(float32(k) + 0.5) / float32(n), int32(i)})
		}
	}
	slices.SortFunc(turns, func(a, b turn) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.index, b.index)) })
	r.order = make([]int32, len(turns))
	for i, t := range turns {
		r.order[i] = t.index
	}
	return r
}

// shares divide the range of a uint64 among endpoints by weight, with look-up in
// constant time (Walker's alias method): each endpoint has an equal column, and
// gives the part above its threshold to one other.
type shares []struct {
	threshold uint32
	other     int32
}

func newShares(endpoints []*Endpoint) shares {
	total := 0.0
	for _, e := range endpoints {
		total += float64(usableWeight(e.Weight))
	}
	s, need := make(shares, len(endpoints)), make([]float64, len(endpoints))
	var light, heavy []int32
	for i, e := range endpoints {
		s[i].other = int32(i)
		if need[i] = float64(usableWeight(e.Weight)) * float64(len(s)) / total; need[i] < 1 {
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

func (s shares) at(point uint64) int {
	column, height := bits.Mul64(point, uint64(len(s)))
	if uint32(height>>32) < s[column].threshold {
		return int(column)
	}
	return int(s[column].other)
}

// A memo keeps a balancer's state for the last few lists that it was built on.
// It lives with a list's first endpoint, because one Balancer serves many
// services and Build is not told which.
type memo[T any] struct {
	entries atomic.Pointer[[]memoEntry[T]]
}

type memoEntry[T any] struct {
	list  uint64
	state T
}

// recall returns the state last made for the same IDs and weights, or makes it.
func recall[T any](endpoints []*Endpoint, memoOf func(*health) *memo[T], newState func([]*Endpoint) T) T {
	if endpoints[0].health == nil {
		return newState(endpoints)
	}
	var list uint64
	for _, e := range endpoints {
		list = mix(list^xxhash.Sum64String(e.ID)) + uint64(e.Weight)
	}
	m := memoOf(endpoints[0].health)
	var entries []memoEntry[T]
	if stored := m.entries.Load(); stored != nil {
		entries = *stored
	}
	for _, entry := range entries {
		if entry.list == list {
			return entry.state
		}
	}
	state := newState(endpoints)
	m.entries.Store(new(append([]memoEntry[T]{{list, state}}, entries[:min(len(entries), 2)]...)))
	return state
}

// mix is SplitMix64's finalizer: each bit of x changes about half the result.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
