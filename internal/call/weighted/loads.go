package weighted

import (
	"math/rand/v2"
	"sync/atomic"
	"time"
)

// Loads are a list in which to find the least load for its weight.
type Loads []Load

// A Load is what an entry last reported, and the picks since then.
type Load struct {
	Reported, PerWeight float64
	Recent              *RecentPicks
}

// RecentPicks counts the picks that a reported load may not show yet. A new load
// starts a new count. An instance whose load stays the same sends no report, so
// the count also starts again after recentPicksKept. The zero value is ready.
type RecentPicks struct{ count, expiry atomic.Int64 }

const recentPicksKept = 10 * time.Second

// add reports false if another pick got in since seen was read.
func (r *RecentPicks) add(seen int64, now time.Duration) bool {
	if seen == 0 {
		r.expiry.Store(int64(now + recentPicksKept))
	}
	return r.count.CompareAndSwap(seen, seen+1)
}

// Pick returns the index of the least loaded entry, and counts that pick. now is on any monotonic clock.
func (l Loads) Pick(now time.Duration) int {
	for {
		var best int
		var least float64
		var seen int64
		var expired bool
		// Ties go to a random one, or all clients would choose the same.
		for n, i := 0, rand.IntN(len(l)); n < len(l); n, i = n+1, i+1 {
			if i == len(l) {
				i = 0
			}
			load := &l[i]
			picks := load.Recent.count.Load()
			expired = expired || picks != 0 && int64(now) > load.Recent.expiry.Load()
			if cost := (load.Reported + float64(picks) + 1) * load.PerWeight; n == 0 || cost < least {
				best, least, seen = i, cost, picks
			}
		}
		if expired {
			// Reset all counts together. An entry that was reset alone would get every pick until it had caught up.
			for _, load := range l {
				load.Recent.count.Store(0)
			}
		} else if l[best].Recent.add(seen, now) {
			return best
		}
	}
}
