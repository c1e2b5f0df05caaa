package retry

import (
	"slices"
	"time"
)

const (
	samplesKept = 128
	// samplesPerUpdate spreads the cost of sorting over several calls.
	samplesPerUpdate = 16

	// firstDelay holds until a call has been answered.
	firstDelay = 250 * time.Millisecond
	// leastMargin keeps the scheduler's jitter from hedging calls that all take the same time.
	leastMargin = 3 * time.Millisecond
)

// A HedgeDelay follows a service's usual latency: it is the p90 of recent calls, plus a
// margin as wide as the gap from their median to that p90. So a steady service is hedged
// early, and one whose latency varies is given time. A higher percentile would follow the
// very stalls that hedges are to hide. The zero value is ready, and not safe for concurrent use.
type HedgeDelay struct {
	samples []time.Duration // a ring, once it is full
	seen    int
	delay   time.Duration
}

// Observe takes in the latency of a good answer.
func (h *HedgeDelay) Observe(took time.Duration) {
	if len(h.samples) < samplesKept {
		h.samples = append(h.samples, took)
	} else {
		h.samples[h.seen%samplesKept] = took
	}
	if h.seen++; h.seen < samplesPerUpdate || h.seen%samplesPerUpdate == 0 {
		sorted := append(make([]time.Duration, 0, samplesKept), h.samples...)
		slices.Sort(sorted)
		median, p90 := sorted[len(sorted)/2], sorted[len(sorted)*9/10]
		h.delay = p90 + max(p90-median, leastMargin)
	}
}

// Delay returns how long a call waits before its hedge.
func (h *HedgeDelay) Delay() time.Duration {
	if h.seen == 0 {
		return firstDelay
	}
	return h.delay
}
