//go:build linux

package main

import (
	"fmt"
	"sync"
	"syscall"
	"time"
)

// benchStall freezes Redis with SIGSTOP under typical processes, with the default
// maxclients. Each process counts its own connections, with the dials that are still
// going on, and the figure is the peak of the worst process. All is back when Redis has
// every lease running, and every status and subscription.
//
// The release has a Redis of its own. Its stall begins and ends a TTL later, so that the
// two fleets do not return at the same time.
func benchStall() {
	binaries := bothVersions()
	if binaries == nil {
		return
	}
	processes, frozen := sized(1000, 100), sized(30*time.Second, 12*time.Second)
	before := startSite(binaries[0], processes)
	defer before.stop()
	now := startSite(binaries[1], processes)
	defer now.stop()

	var released recovery
	var stalls sync.WaitGroup
	stalls.Go(func() {
		time.Sleep(defaultTTL)
		released = before.stall(frozen)
	})
	today := now.stall(frozen)
	stalls.Wait()

	heading(fmt.Sprintf("Redis is frozen for %v under %d processes", frozen, processes),
		"seconds until all is back", "peak connections of a process", "connections each, a TTL later", "lists that shrank")
	row("release", fmt.Sprintf("%.2f", released.seconds), fmt.Sprint(released.PeakConnections), fmt.Sprintf("%.2f", released.connections), fmt.Sprint(released.Shrunk))
	row("today", atMost(today.seconds, defaultTTL.Seconds()), atMost(float64(today.PeakConnections), 4), atMost(today.connections, 4), atMost(float64(today.Shrunk), 0))
}

func (s site) stall(frozen time.Duration) recovery {
	check(s.admin.ConfigSet(ctx, "maxclients", "10000").Err())
	check(s.process.Process.Signal(syscall.SIGSTOP))
	time.Sleep(frozen)
	check(s.process.Process.Signal(syscall.SIGCONT))
	return s.recovery(defaultTTL)
}
