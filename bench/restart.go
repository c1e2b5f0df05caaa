//go:build linux

package main

import (
	"fmt"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/bench/worker/work"
)

func benchRestart() {
	if bothVersions() == nil {
		return
	}
	heading("a follower during a rolling restart", "CPU", "allocated", "peak heap", "CPU / the release's", "CPU with a StateDir / without")
	small, large := rollingRestart(sized(500, 200)), rollingRestart(sized(5000, 2000))
	row("growth", ratio(large.CPU.Seconds(), small.CPU.Seconds()),
		ratio(float64(large.Allocated), float64(small.Allocated)), ratio(float64(large.PeakHeap), float64(small.PeakHeap)), "", "")
}

// rollingRestart drains, unregisters and replaces 500 instances a second under three
// followers, each a process: today's, the release's, and today's with a StateDir. It
// returns what that cost the first.
func rollingRestart(size int) work.Usage {
	s := startRedis()
	defer s.stop()
	fleet := work.Fleet{Processes: 1, Services: 1, Follows: 1}
	c, regs := s.rollcall(), make([]*rollcall.Registration, size)
	for i := range regs {
		regs[i] = must(c.Register(ctx, instance(fleet.Service(0), i)))
	}
	plain, earlier := s.fleet(today(), fleet), s.fleet(must(released()), fleet)
	options, used := stateDir()
	fleet.Options = options
	saving := s.fleet(today(), fleet)
	plainBefore, earlierBefore, savingBefore := plain.usage(), earlier.usage(), saving.usage()

	began := time.Now()
	for i, reg := range regs {
		time.Sleep(time.Until(began.Add(time.Duration(i) * 2 * time.Millisecond)))
		check(reg.Update(ctx, func(inst *rollcall.Instance) { inst.Draining = true }))
		check(reg.Unregister())
		must(c.Register(ctx, instance(fleet.Service(0), size+i)))
	}
	time.Sleep(200 * time.Millisecond) // for the last list
	plain.close()
	earlier.close()
	saving.close() // so that the last save counts
	used()

	usage := plain.usage()
	usage.CPU, usage.Allocated = usage.CPU-plainBefore.CPU, usage.Allocated-plainBefore.Allocated
	row(fmt.Sprint(size, " instances"), fmt.Sprint(usage.CPU.Milliseconds(), " ms"), fmt.Sprintf("%.1f MB", float64(usage.Allocated)/1e6),
		fmt.Sprintf("%.1f MB", float64(usage.PeakHeap)/1e6), ratio(usage.CPU.Seconds(), (earlier.usage().CPU-earlierBefore.CPU).Seconds()),
		atMost((saving.usage().CPU-savingBefore.CPU).Seconds()/usage.CPU.Seconds(), 1.2))
	return usage
}
