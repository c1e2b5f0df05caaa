//go:build linux

package main

import (
	"context"
	"fmt"

	"github.com/rollcall/rollcall"
)

// benchFailing gives the CPU time of a Begin and its done while every call to a service fails,
// for 10 instances and for 1,000, once each instance has failed 20 times.
func benchFailing() {
	heading("ns of CPU for a call, while all", "10 instances", "1,000", "ratio")
	for _, kind := range []struct {
		name string
		err  error
	}{{"answer 500", rollcall.ErrInternal}, {"time out", context.DeadlineExceeded}, {"are unreachable", rollcall.ErrUnreachable}} {
		few, many := failingCallCost(10, kind.err), failingCallCost(1000, kind.err)
		row(kind.name, fmt.Sprintf("%.0f", few), fmt.Sprintf("%.0f", many), atMost(many/few, 2))
	}
}

func failingCallCost(size int, outcome error) (ns float64) {
	pool, list := rollcall.NewPool(nil), make([]rollcall.Instance, size)
	for i := range list {
		list[i] = instance(service, i)
	}
	pool.Set(list)
	defer pool.Set(nil)
	fail := func(calls int) {
		for range calls {
			_, done, err := pool.Begin(ctx)
			check(err)
			done(outcome)
		}
	}
	fail(20 * size)
	calls, before := sized(2_000_000, 200_000), ownCPU()
	fail(calls)
	return float64(ownCPU()-before) / float64(calls)
}
