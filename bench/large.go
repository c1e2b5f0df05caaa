//go:build linux

package main

import (
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/bench/worker/work"
)

const mebibyte = 1 << 20

// An audience is one config's followers and its writer, all of one version.
type audience struct {
	followers, writer worker
	size              int
	change            work.Rewrite
}

// audience has the followers reach s at addr, and the writer directly.
func (s *server) audience(binary, addr string, size, keys, bytes int) *audience {
	f := work.Fleet{Redis: addr, Processes: size, Services: 1, Binds: true}
	a := &audience{s.worker(binary), s.worker(binary), size, work.Rewrite{Redis: s.addr, Config: f.Service(0), Keys: keys, Bytes: bytes}}
	check(a.followers.rpc.Call("Worker.Start", f, nil))
	return a
}

// rewrite writes new values, and waits until all followers have them, or for patience.
func (a *audience) rewrite(patience time.Duration) (have int, took time.Duration) {
	before, began := a.followers.usage().Changed, time.Now()
	a.change.Round++
	check(a.writer.rpc.Call("Worker.Rewrite", a.change, nil))
	for have < a.size && time.Since(began) < patience {
		time.Sleep(20 * time.Millisecond)
		have = int(a.followers.usage().Changed - before)
	}
	return have, time.Since(began)
}

func (a *audience) mustRewrite() {
	if have, took := a.rewrite(time.Minute); have < a.size {
		panic(fmt.Sprintf("only %d of %d followers have the values after %v", have, a.size, took))
	}
}

// benchLarge writes large values, with the release and with today's code, each on a
// Redis of its own. Every follower is a client with its own connections.
//
// Memory is used_memory_peak after a 4 MiB write, less used_memory before it.
//
// The throttled link is a proxy that all followers share, and that passes 100 Mbit/s
// toward them. The link's time is what one copy for each follower takes at that rate.
// The wait ends at three times that.
//
// Redis is blocked for as long as its longest command takes, by SLOWLOG, from the
// start of a rewrite until one follower has it. The figure is the median of 5 rewrites.
func benchLarge() {
	binaries := bothVersions()
	if binaries == nil {
		return
	}
	released, today := binaries[0], binaries[1]

	followers := sized(100, 10)
	heading("a 4 MiB write raises Redis's peak memory", "release, MiB", "today, MiB")
	row(fmt.Sprint(followers, " followers"), fmt.Sprintf("%.0f", peakRise(released, followers)), atMost(peakRise(today, followers), 64))

	heading("a 4 MiB write on a shared 100 Mbit/s link", "link's time", "followers that have it", "time / link's", "bytes / one copy each")
	throttled("release", released, sized(20, 3), false)
	throttled("today", today, sized(20, 3), true)

	heading("a 16 MiB config is rewritten, and Redis is blocked", "release, ms", "today, ms", "today / release")
	for _, keys := range []int{4, 9999} {
		before, now := longestBlock(released, keys), longestBlock(today, keys)
		row(fmt.Sprint(keys, " keys"), fmt.Sprintf("%.0f", before), atMost(now, 100), atMost(now/before, 1.2))
	}
}

func peakRise(binary string, followers int) (mebibytes float64) {
	s := startRedis()
	defer s.stop()
	a, admin := s.audience(binary, s.addr, followers, 1, 4*mebibyte), s.redis(redis.Options{})
	before := info(admin, "used_memory:")
	a.mustRewrite()
	return (info(admin, "used_memory_peak:") - before) / mebibyte
}

func throttled(version, binary string, followers int, hasTargets bool) {
	s := startRedis()
	defer s.stop()
	link := s.throttle(100e6 / 8)
	a, copies := s.audience(binary, link.addr, followers, 1, 4*mebibyte), followers*4*mebibyte
	ideal, before := link.timeFor(copies), link.carried.Load()
	have, took := a.rewrite(3 * ideal)
	slowdown, waste := float64(took)/float64(ideal), float64(link.carried.Load()-before)/float64(copies)
	cells := []string{ratio(slowdown, 1), ratio(waste, 1)}
	if hasTargets {
		cells = []string{atMost(slowdown, 2), atMost(waste, 1.3)}
	}
	if have < followers {
		cells[0] = "more than " + cells[0]
	}
	row(fmt.Sprintf("%s, %d followers", version, followers), fmt.Sprintf("%.1f s", ideal.Seconds()), fmt.Sprint(have), cells[0], cells[1])
}

func longestBlock(binary string, keys int) (milliseconds float64) {
	s := startRedis()
	defer s.stop()
	const forTheLimit = 4 // bytes of the config
	a, admin := s.audience(binary, s.addr, 1, keys, (16*mebibyte-forTheLimit)/keys), s.redis(redis.Options{})
	check(admin.ConfigSet(ctx, "slowlog-log-slower-than", "1000").Err())
	check(admin.ConfigSet(ctx, "slowlog-max-len", "100000").Err())
	a.mustRewrite() // so that there is something to replace
	var blocks []float64
	for range sized(5, 1) {
		check(admin.SlowLogReset(ctx).Err())
		a.mustRewrite()
		var longest time.Duration
		for _, entry := range must(admin.SlowLogGet(ctx, -1).Result()) {
			longest = max(longest, entry.Duration)
		}
		blocks = append(blocks, float64(longest)/1e6)
	}
	return percentile(blocks, 50)
}
