//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/bench/worker/work"
)

// sameSpeed is the target for "no slower". It allows for the noise between two processes.
const sameSpeed = 1.05

// benchRelease has three workers take turns at each loop: the release, today's code,
// and today's with a StateDir.
func benchRelease() {
	binaries := bothVersions()
	if binaries == nil {
		return
	}
	s := startRedis()
	defer s.stop()
	saving, used := stateDir()
	var workers []worker
	for i, options := range []map[string]string{{}, {}, saving} {
		options["Namespace"] = fmt.Sprint(i)
		w := s.worker(binaries[min(i, 1)])
		check(w.rpc.Call("Worker.Prepare", work.Fleet{Redis: s.addr, Options: options, Processes: 100, Services: 1}, nil))
		workers = append(workers, w)
	}

	heading("100 instances", "release", "today", "today / release", "with a StateDir / without", "allocations: release", "today", "with a StateDir")
	for _, loop := range work.Loops {
		var times, allocations [3][]float64
		for range sized(21, 5) {
			for i, w := range workers {
				var cost work.Cost
				check(w.rpc.Call("Worker.Time", loop, &cost))
				times[i], allocations[i] = append(times[i], cost.Nanoseconds), append(allocations[i], cost.Allocations)
			}
		}
		took := func(i int) float64 { return median(times[i]) }
		over := func(i, j int) float64 { return medianRatio(times[i], times[j]) }
		allocated := func(i int) float64 { return math.Round(median(allocations[i])) }
		row(loop, ns(took(0)), ns(took(1)), atMost(over(1, 0), sameSpeed), atMost(over(2, 1), sameSpeed),
			fmt.Sprint(allocated(0)), atMost(allocated(1), allocated(0)), atMost(allocated(2), allocated(1)))
	}
	workers[2].close()
	used()
}

// benchWrite has three workers take turns at writes, one after another, each on a Redis
// of its own: the release, today's code, and today's built with a script that records no change.
func benchWrite() {
	binaries := bothVersions()
	if binaries == nil {
		return
	}
	var workers []worker
	var admins []*redis.Client
	for _, binary := range append(binaries, withoutRecord()) {
		s := startRedis()
		defer s.stop()
		w := s.worker(binary)
		check(w.rpc.Call("Worker.Prepare", work.Fleet{Redis: s.addr, Processes: 1, Services: 1}, nil))
		workers, admins = append(workers, w), append(admins, s.redis(redis.Options{}))
	}
	heading("a write's call", "release", "today", "today / release", "with the record of changes / without", "the same in CPU, with Redis's", "in scripts: release", "today")
	for _, loop := range work.Writes {
		var times, cpu, inScripts [3][]float64
		for range sized(61, 11) {
			for i, w := range workers {
				var cost work.Cost
				spent := func() float64 { return redisCPU(admins[i]) + w.usage().CPU.Seconds() }
				before, spentBefore := info(admins[i], scriptTime), spent()
				check(w.rpc.Call("Worker.Time", loop, &cost))
				times[i] = append(times[i], cost.Nanoseconds)
				cpu[i] = append(cpu[i], (spent()-spentBefore)/float64(cost.Calls))
				inScripts[i] = append(inScripts[i], (info(admins[i], scriptTime)-before)/float64(cost.Calls))
			}
		}
		row(loop, ns(median(times[0])), ns(median(times[1])), fmt.Sprintf("%.2f", medianRatio(times[1], times[0])),
			atMost(medianRatio(times[1], times[2]), 1.1), atMost(medianRatio(cpu[1], cpu[2]), 1.1), micros(median(inScripts[0])), micros(median(inScripts[1])))
	}
}

// withoutRecord builds today's worker with a stub in the place of _changes.lua.
func withoutRecord() (binary string) {
	stub, overlay := filepath.Join(scratch, "stub.lua"), filepath.Join(scratch, "overlay.json")
	check(os.WriteFile(stub, []byte("table.remove(KEYS) table.remove(ARGV) local function recordChange() end\n"), 0o600))
	replace := map[string]string{must(filepath.Abs("../internal/store/lua/_changes.lua")): stub}
	check(os.WriteFile(overlay, must(json.Marshal(map[string]any{"Replace": replace})), 0o600))
	binary = filepath.Join(scratch, "without-record")
	check(child("go", "build", "-buildvcs=false", "-overlay", overlay, "-o", binary, "./worker").Run())
	return binary
}

func median(samples []float64) float64 { return percentile(slices.Clone(samples), 50) }

// medianRatio takes each ratio within a round, since the machine's speed drifts.
func medianRatio(a, b []float64) float64 {
	ratios := make([]float64, len(a))
	for round := range a {
		ratios[round] = a[round] / b[round]
	}
	return median(ratios)
}
