// Package weighted shares choices out by weight: IDs and weights go in, and
// indexes come out. Choosing takes no lock and allocates nothing.
package weighted

import (
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

// A List is what to choose from. It is not empty, and its weights are positive.
type List interface {
	Len() int
	ID(i int) string
	Weight(i int) int
}

// A Memo keeps what was made for the last few lists, so that a change to
// anything but IDs and weights does not start it afresh. The zero value is ready.
type Memo[T any] struct {
	entries atomic.Pointer[[]memoEntry[T]] // the latest first
}

type memoEntry[T any] struct {
	fingerprint uint64
	made        T
}

// memoEntries covers the lists that one instance can be first in: those of its side of
// a split and of its zone, each with and without the instances on trial, and one for a retry.
const memoEntries = 5

// Recall returns what it has for the same IDs and weights, or else calls create.
func (m *Memo[T]) Recall(list List, create func(List) T) T {
	var fingerprint uint64
	for i := range list.Len() {
		fingerprint = mix(fingerprint^xxhash.Sum64String(list.ID(i))) + uint64(list.Weight(i))
	}
	var entries []memoEntry[T]
	if stored := m.entries.Load(); stored != nil {
		entries = *stored
	}
	for _, entry := range entries {
		if entry.fingerprint == fingerprint {
			return entry.made
		}
	}
	made := create(list)
	m.entries.Store(new(append([]memoEntry[T]{{fingerprint, made}}, entries[:min(len(entries), memoEntries-1)]...)))
	return made
}

// goldenRatio is 2^64 divided by the golden ratio. Its multiples cover the range of a uint64
// more evenly than those of any other number.
const goldenRatio = 0x9e3779b97f4a7c15

// mix is SplitMix64's finalizer: each bit of x changes about half the result.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
