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
	// more. Chance must explain them with less than chanceLimit. That is far below 1 in
	// 100 because the test is made after every window of every step.
	failureFactor = 1.2
	leastExcess   = 0.001
	chanceLimit   = 1e-4

	// Several times the latency is slowFactor times the mean, and leastDelay more, in
	// slowBatchesInARow batches of at least batchCalls calls. Callers report only sums, in
	// which one stalled call can look like that; it cannot in several batches running.
	slowFactor        = 3
	leastDelay        = 10 * time.Millisecond
	slowBatchesInARow = 5
	batchCalls        = 20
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
func failsMore(c, reference calls) bool {
	enough := c.share() >= max(failureFactor*reference.share(), reference.share()+leastExcess)
	return enough && chance.AtLeast(c.sample(), reference.sample()) < chanceLimit
}

// chanceOfAside is about the chance that the tried calls, failing as often as those of
// reference, have the five failures in a row for which a caller sets an instance aside.
func chanceOfAside(tried, reference calls) float64 {
	return math.Pow(reference.share(), 5) * float64(max(tried.Calls, fewCalls))
}

// A latencyTest counts the batches in a row in which the tried calls were slow.
type latencyTest struct {
	tried, others calls // in the open batch
	slowBatches   int
}

// add takes a window's calls, and reports whether the tried are too slow. A batch is not
// slow if the others were so at the same time.
func (t *latencyTest) add(tried, others, reference calls) bool {
	t.tried, t.others = t.tried.plus(tried), t.others.plus(others)
	if t.tried.Calls >= batchCalls {
		usual := max(reference.mean(), t.others.mean())
		if reference.Calls > 0 && t.tried.mean() >= max(slowFactor*usual, usual+leastDelay) {
			*t = latencyTest{slowBatches: t.slowBatches + 1}
		} else {
			*t = latencyTest{}
		}
	}
	return t.slowBatches >= slowBatchesInARow
}
