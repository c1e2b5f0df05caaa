package judge

import (
	"fmt"
	"math"
	"time"

	"github.com/rollcall/rollcall/internal/chance"
	"github.com/rollcall/rollcall/internal/store"
)

const (
	// fewCalls are too few to compare with.
	fewCalls = 30

	// Clearly more failures are at least failureFactor times the share, and leastExcess
	// more. Chance must explain them with less than chanceLimit, but see failureTest.
	failureFactor = 1.2
	leastExcess   = 0.001
	chanceLimit   = 1e-4

	// The tried instances are too slow if their mean is slowFactor times the usual one, and
	// leastDelay more, in slowSamplesInARow samples of at least sampleCalls calls. Callers report
	// only sums, so a single stalled call can make one sample slow, but not several running.
	slowFactor        = 3
	leastDelay        = 10 * time.Millisecond
	slowSamplesInARow = 5
	sampleCalls       = 20
)

type calls store.Tally

func (c calls) plus(o calls) calls { return calls(store.Tally(c).Plus(store.Tally(o))) }

func (c calls) minus(o calls) calls {
	return calls{Calls: c.Calls - o.Calls, Failures: c.Failures - o.Failures, TotalTime: c.TotalTime - o.TotalTime}
}

func (c calls) share() float64      { return float64(c.Failures) / float64(max(c.Calls, 1)) }
func (c calls) mean() time.Duration { return c.TotalTime / time.Duration(max(c.Calls, 1)) }

func (c calls) sample() chance.Sample {
	return chance.Sample{Calls: int64(c.Calls), Failures: int64(min(c.Failures, c.Calls))}
}

func (c calls) String() string {
	if c.Calls == 0 {
		return "no call"
	}
	count, cause := fmt.Sprint(c.Calls, " calls"), ""
	if c.Calls == 1 {
		count = "1 call"
	}
	if c.Failures > 0 && c.LastError != "" {
		cause = ", last with " + c.LastError
	}
	return fmt.Sprintf("%s (%.1f%% failed%s; mean %.1fms)", count, 100*c.share(), cause, c.mean().Seconds()*1000)
}

// failsMore reports whether c has clearly more failures than reference.
func failsMore(c, reference calls) bool { return exceeds(c, reference, leastExcess, chanceLimit) }

// exceeds reports whether c's share of failures is higher by excess, and less likely than limit to be so by chance.
func exceeds(c, reference calls, excess, limit float64) bool {
	enough := c.share() >= max(failureFactor*reference.share(), reference.share()+excess)
	return enough && chance.AtLeast(c.sample(), reference.sample()) < limit
}

// A failureTest looks at the failures after every window, and each look may blame a harmless
// change. That may happen to 1 rollout in 100. Spread evenly over all looks, this allowance would
// leave each too strict to see a few points of failures in a service that fails often anyway.
// So nearly all of it is spent on one main look (a Haybittle-Peto boundary). The looks before that
// catch gross harm early, and those after it have enough calls to be stricter still.
type failureTest struct {
	windows      uint64 // in this step
	mainLookDone bool   // in this rollout
}

const (
	// The main look is the last that is sure to come before a step has had mainLookCalls.
	mainLookCalls  = 500
	mainLookChance = 0.009 // which leaves a tenth of the allowance for all the other looks
	laterChance    = 1e-5

	// mainLookExcess spares services that seldom fail the main look's risk: chance
	// does not add so much to their failures, and the strict looks see less than that.
	mainLookExcess = 0.02
)

// add takes the step's calls after one more window, and reports whether the tried ones fail clearly more often.
func (t *failureTest) add(tried, reference calls) bool {
	t.windows++
	if t.mainLookDone {
		return exceeds(tried, reference, leastExcess, laterChance)
	}
	busyWindow := 3 * tried.Calls / (2 * t.windows) // half as much again as the mean
	t.mainLookDone = tried.Calls+busyWindow > mainLookCalls
	return failsMore(tried, reference) || t.mainLookDone && exceeds(tried, reference, mainLookExcess, mainLookChance)
}

// chanceOfAside is about the chance that the tried calls, failing as often as those of
// reference, have the five failures in a row for which a caller sets an instance aside.
func chanceOfAside(tried, reference calls) float64 {
	return math.Pow(reference.share(), 5) * float64(max(tried.Calls, fewCalls))
}

// A latencyTest counts the samples in a row in which the tried calls were slow.
type latencyTest struct {
	tried, others calls // in the sample that is being filled
	slowSamples   int
}

// add takes a window's calls, and reports whether the tried are too slow. A sample is not
// slow if the others were so at the same time.
func (t *latencyTest) add(tried, others, reference calls) bool {
	t.tried, t.others = t.tried.plus(tried), t.others.plus(others)
	if t.tried.Calls >= sampleCalls {
		usual := max(reference.mean(), t.others.mean())
		if reference.Calls > 0 && t.tried.mean() >= max(slowFactor*usual, usual+leastDelay) {
			*t = latencyTest{slowSamples: t.slowSamples + 1}
		} else {
			*t = latencyTest{}
		}
	}
	return t.slowSamples >= slowSamplesInARow
}
