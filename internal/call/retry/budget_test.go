package retry

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func spendAll(b *Budget, now time.Duration) (spent int) {
	for b.Spend(now) {
		spent++
	}
	return spent
}

func TestTheBudgetIsAFifthOfRecentCallsAndAReserve(t *testing.T) {
	for name, c := range map[string]struct {
		calls int
		later time.Duration
		want  int
	}{
		"no calls":        {0, 0, 10},
		"a burst":         {1001, 0, 210},
		"an hour earlier": {1001, time.Hour, 10},
	} {
		var b Budget
		for range c.calls {
			b.Earn(time.Second)
		}
		assert.False(t, b.OnReserve(), name)
		assert.Equal(t, c.want, spendAll(&b, time.Second+c.later), name)
		assert.True(t, b.OnReserve(), name)
	}
}

func TestWhenEveryCallFailsAFifthAreRetried(t *testing.T) {
	var b Budget
	retried := 0
	for now := range time.Duration(60_000) { // a minute at 1,000 calls a second
		b.Earn(now * time.Millisecond)
		retried += spendAll(&b, now*time.Millisecond)
	}
	assert.InDelta(t, 12_000+10+60, retried, 10, "the reserve comes back at one a second")
}
