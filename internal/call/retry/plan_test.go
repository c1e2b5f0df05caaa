package retry

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhatFollowsAnAttempt(t *testing.T) {
	for name, c := range map[string]struct {
		repeatable bool
		retries    int
		results    []Result
		steps      []Step
	}{
		"a good answer":                          {true, 2, []Result{Good}, []Step{Stop}},
		"a 500 is not retried":                   {true, 2, []Result{Erred}, []Step{Stop}},
		"a call that is over":                    {true, 2, []Result{Final}, []Step{Stop}},
		"a 503 without retries":                  {true, 0, []Result{Unavailable}, []Step{Stop}},
		"one retry":                              {true, 1, []Result{Unavailable, Unavailable}, []Step{Retry, Stop}},
		"two retries":                            {true, 2, []Result{Unavailable, Unavailable, Unavailable}, []Step{Retry, Retry, Stop}},
		"a try-timeout needs no retries":         {true, 0, []Result{TimedOut, TimedOut, TimedOut}, []Step{Retry, Retry, Stop}},
		"three sends of any kind":                {true, 2, []Result{Broken, TimedOut, Unavailable}, []Step{Failover, Retry, Stop}},
		"what did not run is no send":            {true, 0, []Result{Broken, Broken, NotRun, Broken}, []Step{Failover, Failover, Failover, Stop}},
		"a POST moves on only if it did not run": {false, 2, []Result{NotRun, Broken}, []Step{Failover, Stop}},
		"a POST is not retried":                  {false, 2, []Result{Unavailable}, []Step{Stop}},
		"a POST that times out":                  {false, 2, []Result{TimedOut}, []Step{Stop}},
		"ten attempts":                           {false, 0, slices.Repeat([]Result{NotRun}, 10), append(slices.Repeat([]Step{Failover}, 9), Stop)},
	} {
		p := Plan{Repeatable: c.repeatable, Retries: c.retries}
		var steps []Step
		for _, result := range c.results {
			require.True(t, p.Begin(), name)
			steps = append(steps, p.After(result))
		}
		assert.Equal(t, c.steps, steps, name)
	}
}

func TestReplaysAndHedgesShareTheThreeSends(t *testing.T) {
	p := Plan{Repeatable: true}
	assert.True(t, p.Begin(), "the first attempt")
	assert.True(t, p.Begin(), "its hedge")
	assert.True(t, p.TakeSend(), "a replay")
	assert.False(t, p.TakeSend())
	assert.Equal(t, Stop, p.After(Broken))
}
