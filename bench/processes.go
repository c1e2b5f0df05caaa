//go:build linux

package main

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/bench/worker/work"
)

const defaultTTL = 10 * time.Second

// A site is a Redis with a fleet of typical processes. Each has one instance and one
// config, and follows ten services of ten instances.
type site struct {
	*server
	workers []worker
	fleet   work.Fleet
	admin   *redis.Client
}

// perWorker bounds the processes that share a Go heap. A garbage collection of a
// larger one can hold them all up, which real processes do not do to each other.
const perWorker = 1000

func startSite(binary string, processes int) site {
	s := site{server: startRedis()}
	s.admin = s.redis(redis.Options{PoolSize: 1})
	s.fleet = work.Fleet{Processes: processes, Services: processes / 10, Registers: true, Binds: true, Follows: 10, Watches: true}
	writer := s.redis(redis.Options{})
	c := s.rollcallOn(writer, rollcall.Options{})
	for i := range s.fleet.Services {
		check(c.Config(s.fleet.Service(i)).Set(ctx, "limit", "7"))
	}
	check(c.Close())
	check(writer.Close())
	for part := s.fleet; part.First < processes; part.First += perWorker {
		part.Processes = min(perWorker, processes-part.First)
		s.workers = append(s.workers, s.server.fleet(binary, part))
	}
	return s
}

// usage sums up the workers' CPU, shrunk lists and changed settings.
func (s site) usage() (sum work.Usage) {
	for _, w := range s.workers {
		u := w.usage()
		sum.CPU, sum.Shrunk, sum.Changed = sum.CPU+u.CPU, sum.Shrunk+u.Shrunk, sum.Changed+u.Changed
		sum.PeakConnections = max(sum.PeakConnections, u.PeakConnections)
	}
	return sum
}

// connections leaves out the admin's.
func (s site) connections() float64 {
	return float64(must(strconv.Atoi(must(s.admin.InfoMap(ctx, "clients").Result())["Clients"]["connected_clients"]))-1) / float64(s.fleet.Processes)
}

// redisCPU is in seconds.
func redisCPU(admin *redis.Client) float64 {
	return info(admin, "used_cpu_sys:") + info(admin, "used_cpu_user:")
}

// An idleCost is that of a whole site, in each second.
type idleCost struct{ redisCPU, clientCPU, roundTrips, commands float64 }

// idle measures the sites over the same stretch of time.
func idle(duration time.Duration, sites ...site) []idleCost {
	read := func(s site) idleCost {
		return idleCost{redisCPU(s.admin), s.usage().CPU.Seconds(), info(s.admin, "total_reads_processed:"), info(s.admin, "total_commands_processed:")}
	}
	time.Sleep(defaultTTL / 2) // for what processes do once, after their start
	costs := make([]idleCost, len(sites))
	for i, s := range sites {
		costs[i] = read(s)
	}
	time.Sleep(duration)
	for i, s := range sites {
		from, to, t := costs[i], read(s), duration.Seconds()
		costs[i] = idleCost{(to.redisCPU - from.redisCPU) / t, (to.clientCPU - from.clientCPU) / t, (to.roundTrips - from.roundTrips) / t, (to.commands - from.commands) / t}
	}
	return costs
}

// compareIdle prints the costs of two sites, and the second's over the first's, which
// for Redis's CPU should be at most cpuLimit.
func compareIdle(duration time.Duration, a, b site, cpuLimit float64) {
	costs := idle(duration, a, b)
	x, y := costs[0], costs[1]
	compare := func(measure, format string, a, b float64) {
		row(measure, fmt.Sprintf(format, a), fmt.Sprintf(format, b), ratio(b, a))
	}
	m, n := float64(a.fleet.Processes), float64(b.fleet.Processes)
	row("Redis CPU, of one core", fmt.Sprintf("%.1f%%", 100*x.redisCPU), fmt.Sprintf("%.1f%%", 100*y.redisCPU), atMost(y.redisCPU/x.redisCPU, cpuLimit))
	compare("a process's own CPU, a second", "%.0f µs", 1e6*x.clientCPU/m, 1e6*y.clientCPU/n)
	compare("its round trips a second", "%.2f", x.roundTrips/m, y.roundTrips/n)
	compare("its commands a second, with those in scripts", "%.1f", x.commands/m, y.commands/n)
	row("its connections", fmt.Sprintf("%.2f", a.connections()), atMost(b.connections(), 2), "")
	compare("its share of Redis's memory", "%.0f KB", info(a.admin, "used_memory:")/1e3/m, info(b.admin, "used_memory:")/1e3/n)
	row("lists that shrank (a false expiry)", fmt.Sprint(a.usage().Shrunk), atMost(float64(b.usage().Shrunk), 0), "")
}

func benchProcesses() {
	binaries := bothVersions()
	if binaries == nil {
		return
	}
	processes, duration := sized(1000, 300), sized(30*time.Second, 10*time.Second)
	before := startSite(binaries[0], processes)
	defer before.stop()
	now := startSite(binaries[1], processes)
	defer now.stop()
	heading(fmt.Sprintf("%d idle processes, %v", processes, duration), "release", "today", "today / release")
	compareIdle(duration, before, now, 1.1)
}

func benchGrowth() {
	processes, duration := sized(1000, 100), sized(20*time.Second, 10*time.Second)
	small := startSite(today(), processes)
	defer small.stop()
	large := startSite(today(), 4*processes)
	defer large.stop()
	heading(fmt.Sprint("idle processes, ", duration), fmt.Sprint(processes), fmt.Sprint(4*processes), "growth")
	compareIdle(duration, small, large, 4)
}

func benchOutage() {
	binaries, processes := bothVersions(), sized(1000, 300)
	if binaries == nil {
		return
	}
	heading(fmt.Sprintf("Redis is killed and returns empty under %d processes", processes),
		"seconds until all is back", "peak connections of a process", "lists that shrank", "settings that changed")
	before, now := outage(binaries[0], processes), outage(binaries[1], processes)
	row("release", fmt.Sprintf("%.2f", before.seconds), fmt.Sprint(before.PeakConnections), fmt.Sprint(before.Shrunk), fmt.Sprint(before.Changed))
	row("today", atMost(now.seconds, defaultTTL.Seconds()), atMost(float64(now.PeakConnections), 4), atMost(float64(now.Shrunk), 0), atMost(float64(now.Changed), 0))
	row("today / release", atMost(now.seconds/before.seconds, sameRecovery), "", "", "")
}

// sameRecovery is the target for "no worse". Two recoveries of one version differ by
// this much, since the last process returns after a random backoff.
const sameRecovery = 1.2

func outage(binary string, processes int) recovery {
	s := startSite(binary, processes)
	defer s.stop()
	time.Sleep(defaultTTL / 2)
	s.restartAfter(2 * time.Second)
	// Callers keep a vanished instance for a TTL, so a list could shrink only after that.
	return s.recovery(defaultTTL + defaultTTL/2)
}

// A recovery is how a site came through an outage.
type recovery struct {
	work.Usage
	seconds     float64 // from Redis's return until it was whole; infinite if it never was
	connections float64 // for each process, at the end
}

// recovery watches a site whose Redis has just returned, for that long.
func (s site) recovery(duration time.Duration) recovery {
	r, returned := recovery{seconds: math.Inf(1)}, time.Now()
	for ; time.Since(returned) < duration; time.Sleep(100 * time.Millisecond) {
		if math.IsInf(r.seconds, 1) && s.whole() {
			r.seconds = time.Since(returned).Seconds()
		}
	}
	r.Usage, r.connections = s.usage(), s.connections()
	return r
}

// whole reports whether Redis has every lease running, and every setting, status and config subscription.
// It reads the keys itself, since a client would help to repair them.
func (s site) whole() bool {
	const prefix = "rollcall:{default}:"
	each := int64(s.fleet.Processes / s.fleet.Services)
	now := strconv.FormatInt(time.Now().UnixMilli(), 10)
	for i := range s.fleet.Services {
		name, pipe := s.fleet.Service(i), s.admin.Pipeline()
		channel := prefix + "0:config:" + name
		leases, statuses := pipe.ZCount(ctx, prefix+"leases:"+name, now, "+inf"), pipe.HLen(ctx, prefix+"statuses:"+name)
		limit, followers := pipe.HMGet(ctx, prefix+"config:"+name, "k:limit"), pipe.PubSubNumSub(ctx, channel)
		must(pipe.Exec(ctx))
		if leases.Val() < each || statuses.Val() < each || limit.Val()[0] != "7" || followers.Val()[channel] < each {
			return false
		}
	}
	return true
}

func benchLoad() {
	const followers = 20
	instances, duration := sized(200, 50), sized(10*time.Second, 7*time.Second)
	measure := func(instances int) (inRedis, inFollower float64) {
		s := startRedis()
		defer s.stop()
		admin := s.redis(redis.Options{})
		s.fleet(today(), work.Fleet{Processes: instances, Services: 1, Registers: true, ReportsLoad: true})
		following := s.fleet(today(), work.Fleet{Processes: followers, Services: 1, Follows: 1})
		time.Sleep(defaultTTL / 3)
		redisBefore, before, published := redisCPU(admin), following.usage(), info(admin, publishes)
		time.Sleep(duration)
		inRedis = 100 * (redisCPU(admin) - redisBefore) / duration.Seconds()
		inFollower = 100 * (following.usage().CPU - before.CPU).Seconds() / followers / duration.Seconds()
		row(fmt.Sprint(instances, " instances"), fmt.Sprintf("%.0f", (info(admin, publishes)-published)/duration.Seconds()),
			fmt.Sprintf("%.1f%%", inRedis), fmt.Sprintf("%.2f%%", inFollower))
		return inRedis, inFollower
	}
	heading("a new Load at each heartbeat, 20 followers", "events a second", "Redis CPU, of one core", "a follower's")
	redisSmall, followerSmall := measure(instances)
	redisLarge, followerLarge := measure(10 * instances)
	row("growth", "", atMost(redisLarge/redisSmall, 15), atMost(followerLarge/followerSmall, 15))
}
