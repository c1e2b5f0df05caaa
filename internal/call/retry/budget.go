package retry

import (
	"math"
	"time"
)

const (
	// share is what retries and hedges may add to the calls. In a chain of three
	// services that all retry, the load on the last then grows by less than double.
	share = 0.2
	// reserve lets a caller that has made few calls retry all the same.
	reserve = 10
	// memory is how long a call or a retry counts: its part of the balance decays with this time constant.
	memory = 10 * time.Second
)

// A Budget limits the retries and hedges that one client sends to one service. Times
// are offsets on any monotonic clock. The zero value is ready, and not safe for concurrent use.
type Budget struct {
	balance float64 // below zero while it draws on the reserve
	asOf    time.Duration
}

func (b *Budget) decay(now time.Duration) {
	if now > b.asOf {
		b.balance *= math.Exp(-float64(now-b.asOf) / float64(memory))
		b.asOf = now
	}
}

// Earn counts a call.
func (b *Budget) Earn(now time.Duration) {
	b.decay(now)
	b.balance += share
}

// Spend counts a retry or a hedge, and reports whether there was room for it.
func (b *Budget) Spend(now time.Duration) bool {
	b.decay(now)
	if b.balance-1 < -reserve {
		return false
	}
	b.balance--
	return true
}

// OnReserve reports whether more has been spent of late than the calls have earned.
func (b *Budget) OnReserve() bool { return b.balance < 0 }
