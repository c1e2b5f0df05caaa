//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall"
)

// info returns a number from INFO, or 0 where there is none yet.
func info(rdb *redis.Client, prefix string) float64 {
	found := regexp.MustCompile(`(?m)^` + prefix + `([\d.]+)`).FindStringSubmatch(must(rdb.Info(ctx, "all").Result()))
	if found == nil {
		return 0
	}
	return must(strconv.ParseFloat(found[1], 64))
}

// stolen is the machine's steal time. Redis times calls by the wall clock, so it counts there.
func stolen() time.Duration {
	ticks := strings.Fields(string(must(os.ReadFile("/proc/stat"))))[8]
	return time.Duration(must(strconv.Atoi(ticks))) * 10 * time.Millisecond
}

const publishes = "cmdstat_publish:calls="

func benchScale() {
	const services = 1000
	instances, duration := sized(100_000, 10_000), sized(20*time.Second, 5*time.Second)
	s := startRedis()
	defer s.stop()
	admin := s.redis(redis.Options{})
	check(admin.ConfigSet(ctx, "slowlog-log-slower-than", "1000").Err())
	check(admin.ConfigSet(ctx, "slowlog-max-len", "100000").Err())
	callTimes := func() string {
		var longest time.Duration
		for _, entry := range must(admin.SlowLogGet(ctx, -1).Result()) {
			if !strings.EqualFold(entry.Args[0], "slowlog") {
				longest = max(longest, entry.Duration)
			}
		}
		const scripts = "latency_percentiles_usec_evalsha:.*" // since Redis 7
		times := fmt.Sprintf("%.1f, %.1f, %.1f ms", info(admin, scripts+"p50=")/1e3, info(admin, scripts+`p99\.9=`)/1e3, longest.Seconds()*1e3)
		check(admin.Do(ctx, "SLOWLOG", "RESET").Err())
		check(admin.ConfigResetStat(ctx).Err())
		return times
	}
	empty, stolenBefore := info(admin, "used_memory:"), stolen()

	// Each client has one instance of every service.
	owners, links := make([]*rollcall.Client, instances/services), make([]*redis.Client, instances/services)
	for i := range owners {
		links[i] = s.redis(redis.Options{PoolSize: 2})
		owners[i] = must(rollcall.New(links[i], rollcall.Options{Logger: quiet}))
	}
	perSecond(instances, func(i int) {
		must(owners[(i-1)/services].Register(ctx, instance(fmt.Sprint("service-", i%services), i)))
	})
	follower := s.rollcall()
	listed := func() (n int) {
		for i := range services {
			n += len(must(follower.Instances(ctx, fmt.Sprint("service-", i))))
		}
		return n
	}
	listed()
	cpuBefore := redisCPU(admin)
	time.Sleep(duration)

	heading(fmt.Sprintf("%d instances in %d services, %v", instances, services, duration), "")
	row("listed at the end", fmt.Sprint(listed()))
	row("events beyond the registrations (an expiry is one)", fmt.Sprint(info(admin, publishes)-float64(instances)))
	row("Redis CPU", fmt.Sprintf("%.0f%% of a core", 100*(redisCPU(admin)-cpuBefore)/duration.Seconds()))
	row("a call's time in Redis: p50, p99.9, longest", callTimes())
	// Only now, since callTimes has emptied the slow log, which counts as used memory.
	row("Redis memory for each", fmt.Sprintf("%.0f bytes", (info(admin, "used_memory:")-empty)/float64(instances)))

	for i, owner := range owners {
		_, _ = links[i].Close(), owner.Close()
	}
	for listed() > 0 {
		time.Sleep(time.Second)
	}
	row("the same, while all crash at once and are swept", callTimes())
	row("CPU time that the hypervisor withheld meanwhile", (stolen() - stolenBefore).String())
}

// A meter counts a client's traffic. go-redis makes one write for each call.
type meter struct{ writes, received atomic.Int64 }

type meteredConn struct {
	net.Conn
	*meter
}

func (c meteredConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func (c meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.received.Add(int64(n))
	return n, err
}

func (s *server) metered() (*rollcall.Client, *meter) {
	m := new(meter)
	return s.rollcallOn(s.redis(redis.Options{Dialer: func(_ context.Context, network, addr string) (net.Conn, error) {
		conn, err := net.Dial(network, addr)
		return meteredConn{conn, m}, err
	}}), rollcall.Options{}), m
}

var tableParses atomic.Int64

type table []struct{ Name string }

func (t *table) UnmarshalJSON(text []byte) error {
	tableParses.Add(1)
	return json.Unmarshal(text, (*[]struct{ Name string })(t))
}

func benchTable() {
	s := startRedis()
	defer s.stop()
	cfg, item := s.rollcall().Config("app"), `{"Name":"`+strings.Repeat("x", 52)+`"}`
	check(cfg.Set(ctx, "items.json", "["+strings.Repeat(item+",", 4<<20/64-2)+item+"]"))
	c, m := s.metered()
	b := must(rollcall.Bind[struct {
		Items table `config:"items.json"`
		Limit int   `config:"limit" default:"0"`
	}](ctx, c.Config("app")))

	heading("a follower of a config with a 4 MiB table", "bytes received", "table parses")
	report := func(step string) { row(step, fmt.Sprint(m.received.Swap(0)), fmt.Sprint(tableParses.Swap(0))) }
	report("Bind")
	check(cfg.Set(ctx, "limit", "1"))
	for b.Get().Limit != 1 {
		time.Sleep(time.Millisecond)
	}
	report("another key changes")
	check(c.Refresh(ctx))
	report("a catch-up, as after a lost event")
}
