//go:build linux

package main

import (
	"fmt"
	"math"
	"math/big"
	"sync"

	"github.com/rollcall/rollcall/internal/test/judgesim"
)

// benchJudge runs seeded rollouts in simulated time: 20 instances, 500 calls a second, and
// steps to 1, 5 and 10 instances of 30 s each. The callers set instances aside by the real
// rules. Its figures do not depend on the machine.
func benchJudge() {
	const added, within = 0.05, 500
	runs := sized(2000, 20)
	heading(fmt.Sprintf("%% of %d rollouts withdrawn, where steadily fail", runs),
		"harmless: 2 callers", "300 callers", "adds 5 points, within 500 of its calls: 2 callers", "300 callers", "the most that any test could", "at any step: 2 callers", "300 callers")
	for _, failing := range []float64{0, 0.01, 0.02, 0.05, 0.1, 0.2} {
		var percent [3][2]float64
		var cells sync.WaitGroup
		for i, callers := range []int{2, 300} {
			harmless := judgesim.Rollout{Callers: callers, Failing: failing}
			harmful := judgesim.Rollout{Callers: callers, Failing: failing, Added: added}
			cells.Go(func() { percent[0][i] = 100 * harmless.Share(runs, math.MaxUint64) })
			cells.Go(func() { percent[1][i] = 100 * harmful.Share(runs, within) })
			cells.Go(func() { percent[2][i] = 100 * harmful.Share(runs, math.MaxUint64) })
		}
		cells.Wait()
		row(fmt.Sprint(100*failing, "%"), atMost(percent[0][0], 0.99), atMost(percent[0][1], 0.99),
			atLeast(percent[1][0], 95), atLeast(percent[1][1], 95), fmt.Sprintf("%.1f", 100*bestPower(within, failing, added, 0.01)),
			fmt.Sprint(rounded(percent[2][0])), fmt.Sprint(rounded(percent[2][1])))
	}
}

// bestPower returns how often the best possible test sees that the share of failures in so many
// calls has risen by added, if it may be wrong about a share falseAlarms of harmless changes. By the
// Neyman-Pearson lemma, that test knows the steady share, counts once at the end, and rejects the
// highest counts. At the count where its allowance runs out, it rejects a fitting part at random.
func bestPower(calls int, steady, added, falseAlarms float64) (power float64) {
	for failures := calls; failures >= 0; failures-- {
		ifHarmless, ifHarmful := binomial(calls, failures, steady), binomial(calls, failures, steady+added)
		if ifHarmless > falseAlarms {
			return power + ifHarmful*falseAlarms/ifHarmless
		}
		power, falseAlarms = power+ifHarmful, falseAlarms-ifHarmless
	}
	return power
}

// binomial returns the chance of exactly k failures in n calls, each of which fails with chance p.
func binomial(n, k int, p float64) float64 {
	ways, _ := new(big.Int).Binomial(int64(n), int64(k)).Float64()
	return ways * math.Pow(p, float64(k)) * math.Pow(1-p, float64(n-k))
}
