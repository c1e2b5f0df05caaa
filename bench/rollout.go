//go:build linux

package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/bench/worker/work"
)

// benchRollout times Check, and a canary for all from StartCanary until Wait returns,
// with 100 bindings and with 1,000. Each binding has a client of its own, and each
// fleet a worker and a Redis of its own. The fleets take turns, and the figures are
// medians. A turn that ends without every binding, as a check does on a machine that is
// too busy, counts as endless, and the last column says how many did.
func benchRollout() {
	const limit = 15 // for ten times the bindings
	small := startBound(sized(100, 10))
	defer small.stop()
	large := startBound(sized(1000, 100))
	defer large.stop()

	heading("until all have answered", fmt.Sprint(small.bindings, " bindings"), fmt.Sprint(large.bindings, " bindings"), "ratio", "turns cut short")
	compare := func(name string, run func(boundFleet, rollcall.Change) (time.Duration, int)) {
		var took [2][]float64
		cutShort := 0
		for round := range sized(7, 3) {
			change := rollcall.Change{Set: map[string]string{"limit": strconv.Itoa(round + 1)}}
			for i, fleet := range []boundFleet{small, large} {
				time.Sleep(500 * time.Millisecond) // for the reports that follow the last turn
				elapsed, answers := run(fleet, change)
				sample := float64(elapsed.Microseconds())
				if answers != fleet.bindings {
					sample = math.Inf(1)
					cutShort++
				}
				took[i] = append(took[i], sample)
			}
		}
		few, many := percentile(took[0], 50), percentile(took[1], 50)
		if math.IsInf(few+many, 1) {
			panic(fmt.Sprint(name, ": ", cutShort, " turns were cut short; the fleets need the machine to themselves"))
		}
		row(name, micros(few), micros(many), atMost(many/few, limit), strconv.Itoa(cutShort))
	}
	compare("Check", boundFleet.timeCheck)
	compare("StartCanary and Wait", boundFleet.timeCanary)
}

// A boundFleet is processes that bind one config, and their Redis.
type boundFleet struct {
	*server
	config   *rollcall.Config // an operator's
	bindings int
}

func startBound(bindings int) boundFleet {
	s, fleet := startRedis(), work.Fleet{Processes: bindings, Services: 1, Binds: true}
	s.fleet(today(), fleet)
	return boundFleet{s, s.rollcall().Config(fleet.Service(0)), bindings}
}

func (f boundFleet) timeCheck(change rollcall.Change) (took time.Duration, answers int) {
	began := time.Now()
	verdicts := must(f.config.Check(ctx, change))
	took = time.Since(began)
	return took, len(slices.DeleteFunc(verdicts, func(v rollcall.Verdict) bool { return !v.Answered }))
}

func (f boundFleet) timeCanary(change rollcall.Change) (took time.Duration, answers int) {
	began := time.Now()
	canary := must(f.config.StartCanary(ctx, change, rollcall.Target{Percent: 100}))
	check(canary.Wait(ctx))
	took = time.Since(began)
	statuses := must(f.config.Status(ctx))
	check(canary.Abort(ctx))
	return took, len(slices.DeleteFunc(statuses, func(s rollcall.BindingStatus) bool { return !s.Canary }))
}
