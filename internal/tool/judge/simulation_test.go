//go:build !race

// The simulation runs on one goroutine, so the race detector would only slow it.

package judge_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/internal/test/judgesim"
)

func TestChanceSeldomWithdrawsAChangeAndFivePointsOfFailuresDo(t *testing.T) {
	for _, callers := range []int{2, 300} {
		assert.Zero(t, judgesim.Rollout{Callers: callers, Failing: 0.2}.Share(15, math.MaxUint64), "%d callers", callers)
		assert.GreaterOrEqual(t, judgesim.Rollout{Callers: callers, Failing: 0.01, Added: 0.05}.Share(100, 500), 0.95, "%d callers", callers)
	}
}
