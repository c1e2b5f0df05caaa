//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall"
)

var quiet = slog.New(slog.DiscardHandler)

func benchRestart() {
	heading("a follower during a rolling restart", "CPU", "allocated", "peak heap")
	small, large := rollingRestart(1000), rollingRestart(10_000)
	for i, u := range [][3]float64{small, large} {
		row([]string{"1,000 instances", "10,000 instances"}[i], fmt.Sprintf("%.0f ms", u[0]/1e6), fmt.Sprintf("%.1f MB", u[1]/1e6), fmt.Sprintf("%.1f MB", u[2]/1e6))
	}
	row("growth", ratio(large[0], small[0]), ratio(large[1], small[1]), ratio(large[2], small[2]))
}

// rollingRestart drains, unregisters and replaces 500 instances a second, and
// returns what that cost a follower in another process.
func rollingRestart(size int) (usage [3]float64) {
	s := startRedis()
	defer s.stop()
	c, regs := s.rollcall(), make([]*rollcall.Registration, size)
	for i := range regs {
		regs[i] = must(c.Register(ctx, instance(service, i)))
	}
	follower := child(must(os.Executable()), "as-follower", s.addr)
	stdin, stdout := must(follower.StdinPipe()), bufio.NewReader(must(follower.StdoutPipe()))
	check(follower.Start())
	must(stdout.ReadString('\n'))

	began := time.Now()
	for i, reg := range regs {
		time.Sleep(time.Until(began.Add(time.Duration(i) * 2 * time.Millisecond)))
		check(reg.Update(ctx, func(inst *rollcall.Instance) { inst.Draining = true }))
		check(reg.Unregister())
		must(c.Register(ctx, instance(service, size+i)))
	}
	time.Sleep(200 * time.Millisecond) // for the last list
	check(stdin.Close())
	must(fmt.Fscan(stdout, &usage[0], &usage[1], &usage[2]))
	check(follower.Wait())
	return usage
}

// runFollower follows the service until its input ends, and prints what it used meanwhile.
func runFollower(addr string) {
	c := must(rollcall.New(redis.NewClient(&redis.Options{Addr: addr}), rollcall.Options{}))
	must(c.Pick(ctx, service))
	used := func() (cpu int64, memory runtime.MemStats) {
		var usage syscall.Rusage
		check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		runtime.ReadMemStats(&memory)
		return usage.Utime.Nano() + usage.Stime.Nano(), memory
	}
	cpuBefore, before := used()
	fmt.Println("ready")
	must(io.Copy(io.Discard, os.Stdin))
	cpuAfter, after := used()
	fmt.Println(cpuAfter-cpuBefore, after.TotalAlloc-before.TotalAlloc, after.HeapSys)
}
