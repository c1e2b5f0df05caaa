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
		nexts      []Next
	}{
		"a good answer":                          {true, 2, []Result{Good}, []Next{Stop}},
		"a 500 is not retried":                   {true, 2, []Result{Erred}, []Next{Stop}},
		"a call that is over":                    {true, 2, []Result{Final}, []Next{Stop}},
		"a 503 without retries":                  {true, 0, []Result{Unavailable}, []Next{Stop}},
		"one retry":                              {true, 1, []Result{Unavailable, Unavailable}, []Next{Retry, Stop}},
		"two retries":                            {true, 2, []Result{Unavailable, Unavailable, Unavailable}, []Next{Retry, Retry, Stop}},
		"a try-timeout needs no retries":         {true, 0, []Result{TimedOut, TimedOut, TimedOut}, []Next{Retry, Retry, Stop}},
		"three sends of any kind":                {true, 2, []Result{Broken, TimedOut, Unavailable}, []Next{Failover, Retry, Stop}},
		"what did not run is no send":            {true, 0, []Result{Broken, Broken, NotRun, Broken}, []Next{Failover, Failover, Failover, Stop}},
		"a POST moves on only if it did not run": {false, 2, []Result{NotRun, Broken}, []Next{Failover, Stop}},
		"a POST is not retried":                  {false, 2, []Result{Unavailable}, []Next{Stop}},
		"a POST that times out":                  {false, 2, []Result{TimedOut}, []Next{Stop}},
		"ten attempts":                           {false, 0, slices.Repeat([]Result{NotRun}, 10), append(slices.Repeat([]Next{Failover}, 9), Stop)},
	} {
		p := Plan{Repeatable: c.repeatable, Retries: c.retries}
		var nexts []Next
		for _, result := range c.results {
			require.True(t, p.Begin(), name)
			nexts = append(nexts, p.After(result))
		}
		assert.Equal(t, c.nexts, nexts, name)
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
