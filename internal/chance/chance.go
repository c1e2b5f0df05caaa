// Package chance tells how likely it is that one of two sets of calls has so many of
// the failures by chance alone: that is, if all their failures were dealt out at random
// among all their calls (the hypergeometric distribution).
package chance

import "math"

// A Sample is a number of calls, and how many of them failed.
type Sample struct{ Calls, Failures int64 }

// Exactly returns the chance that a gets just as many failures as it has.
func Exactly(a, b Sample) float64 {
	return math.Exp(logWays(a) + logWays(b) - logWays(Sample{a.Calls + b.Calls, a.Failures + b.Failures}))
}

// AtLeast returns the chance that a gets as many or more (Fisher's exact test, one-sided).
// It is for an a with the greater share of failures, where the terms of the sum fall quickly.
func AtLeast(a, b Sample) (sum float64) {
	for ; a.Failures <= a.Calls && b.Failures >= 0; a.Failures, b.Failures = a.Failures+1, b.Failures-1 {
		term := Exactly(a, b)
		if sum += term; term <= sum*1e-6 {
			break
		}
	}
	return sum
}

// logWays is the logarithm of the number of ways to choose the failures.
func logWays(s Sample) float64 {
	return logFactorial(s.Calls) - logFactorial(s.Failures) - logFactorial(s.Calls-s.Failures)
}

func logFactorial(n int64) float64 {
	log, _ := math.Lgamma(float64(n + 1))
	return log
}
