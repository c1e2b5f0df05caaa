//go:build linux

package main

import (
	"fmt"
	"math"
	"sync"

	"github.com/rollcall/rollcall/internal/test/judgesim"
)

// benchJudge runs seeded rollouts in simulated time: 20 instances, 500 calls a second, and
// steps to 1, 5 and 10 instances of 30 s each. The callers set instances aside by the real
// rules. Its figures do not depend on the machine. Where 7% or more fail anyway, no test can meet
// both targets: one that knew that rate, looked once after 500 calls and erred in 1 run of 100 would
// catch 97.7% at 5%, 93.9% at 7%, 86.5% at 10% and 64.8% at 20%. The judge looks every second, and so
// must be stricter each time.
func benchJudge() {
	runs := sized(500, 20)
	heading(fmt.Sprintf("%% of %d rollouts withdrawn, where steadily fail", runs),
		"harmless: 2 callers", "300 callers", "adds 5 points, within 500 of its calls: 2 callers", "300 callers", "at any step: 2 callers", "300 callers")
	for _, failing := range []float64{0, 0.01, 0.02, 0.05, 0.1, 0.2} {
		var percent [3][2]float64
		var cells sync.WaitGroup
		for i, callers := range []int{2, 300} {
			harmless := judgesim.Rollout{Callers: callers, Failing: failing}
			harmful := judgesim.Rollout{Callers: callers, Failing: failing, Added: 0.05}
			cells.Go(func() { percent[0][i] = 100 * harmless.Share(runs, math.MaxUint64) })
			cells.Go(func() { percent[1][i] = 100 * harmful.Share(runs, 500) })
			cells.Go(func() { percent[2][i] = 100 * harmful.Share(runs, math.MaxUint64) })
		}
		cells.Wait()
		row(fmt.Sprint(100*failing, "%"), atMost(percent[0][0], 0.99), atMost(percent[0][1], 0.99),
			atLeast(percent[1][0], 95), atLeast(percent[1][1], 95), fmt.Sprint(rounded(percent[2][0])), fmt.Sprint(rounded(percent[2][1])))
	}
}
