package retry

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheHedgeDelayFollowsTheUsualLatency(t *testing.T) {
	const ms = time.Millisecond
	times := func(n int, took ...time.Duration) []time.Duration { return slices.Repeat(took, n) }
	for name, c := range map[string]struct {
		answers []time.Duration
		want    time.Duration
	}{
		"no answer yet":         {nil, firstDelay},
		"one answer":            {times(1, 5*ms), 8 * ms},
		"a few stalls":          {times(20, append(times(19, 2*ms), 100*ms)...), 5 * ms},
		"a slow fifth":          {times(50, 2*ms, 2*ms, 2*ms, 2*ms, 30*ms), 58 * ms},
		"it has become slower":  {append(times(500, 2*ms), times(32, 40*ms)...), 78 * ms},
		"it has become quicker": {append(times(500, 40*ms), times(140, 2*ms)...), 5 * ms},
		"microseconds":          {times(100, ms/20), ms/20 + leastMargin},
	} {
		var h HedgeDelay
		for _, took := range c.answers {
			h.Observe(took)
		}
		assert.Equal(t, c.want, h.Delay(), name)
	}
}
