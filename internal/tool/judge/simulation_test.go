//go:build !race

// The simulation runs on one goroutine, so the race detector would only slow it.

package judge_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/internal/test/judgesim"
)

// The benchmark has enough runs to measure the rates. These few would show a judge that is far from them.
func TestChanceSeldomWithdrawsAChangeAndFivePointsOfFailuresDo(t *testing.T) {
	for _, callers := range []int{2, 300} {
		assert.LessOrEqual(t, judgesim.Rollout{Callers: callers, Failing: 0.2}.Share(10, math.MaxUint64), 0.1, "%d callers", callers)
		assert.GreaterOrEqual(t, judgesim.Rollout{Callers: callers, Failing: 0.05, Added: 0.05}.Share(60, 500), 0.88, "%d callers", callers)
	}
}
