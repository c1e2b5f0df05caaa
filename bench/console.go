//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/rollcallui"
)

func benchConsole() {
	benchOpenPages()
	benchServicePage()
}

// A watchedFleet is a Redis with a fleet that stays silent, so that all of its work is for the console.
type watchedFleet struct {
	*server
	admin   *redis.Client
	console *httptest.Server
	traffic *meter
}

// silent makes a client that sends no heartbeat and no resync while it is measured.
func (s *server) silent() *rollcall.Client {
	return s.rollcallOn(s.redis(redis.Options{PoolSize: 4}), rollcall.Options{TTL: time.Hour})
}

const watchedProcesses, watchedServices, watchedConfigs = 100, 20, 5

func startWatchedFleet() watchedFleet {
	f := watchedFleet{server: startRedis()}
	for i := range watchedProcesses {
		c := f.silent()
		must(c.Register(ctx, instance(fmt.Sprint("service-", i%watchedServices), i)))
		must(c.Pick(ctx, fmt.Sprint("service-", i%watchedServices/2)))
		must(rollcall.Bind[struct {
			Limit int `config:"limit" default:"1"`
		}](ctx, c.Config(fmt.Sprint("config-", i%watchedConfigs))))
	}
	c, traffic := f.metered()
	f.admin, f.console, f.traffic = f.redis(redis.Options{}), httptest.NewServer(rollcallui.New(c, rollcallui.Options{})), traffic
	f.cleanups = append(f.cleanups, f.console.Close)
	return f
}

// A pageCost is what Redis does in each second.
type pageCost struct{ calls, bytes, cpu float64 }

// watch keeps so many pages open, of the routes in turn. They are opened over a second, so that their updates fall at all moments.
func (f watchedFleet) watch(routes []string, pages int, duration time.Duration) pageCost {
	var open sync.WaitGroup
	defer open.Wait()
	ctx, closePages := context.WithCancel(ctx)
	defer closePages()
	for i := range pages {
		resp := must(http.DefaultClient.Do(must(http.NewRequestWithContext(ctx, http.MethodGet, f.console.URL+"/events/"+routes[i%len(routes)], nil))))
		if resp.StatusCode != http.StatusOK {
			panic(resp.Status)
		}
		open.Go(func() {
			_, _ = io.Copy(io.Discard, resp.Body) // until closePages
			_ = resp.Body.Close()
		})
		time.Sleep(time.Second / time.Duration(pages))
	}
	calls, bytes, cpu := f.traffic.writes.Load(), f.traffic.received.Load(), redisCPU(f.admin)
	time.Sleep(duration)
	seconds := duration.Seconds()
	return pageCost{
		float64(f.traffic.writes.Load()-calls) / seconds, float64(f.traffic.received.Load()-bytes) / seconds, (redisCPU(f.admin) - cpu) / seconds,
	}
}

// benchOpenPages keeps a page's stream open once, and then 100 times, on one console
// with 100 processes, 20 services and 5 configs. It counts the writes and the bytes
// received on the console's connections to Redis, and reads Redis's CPU time.
func benchOpenPages() {
	duration := sized(4*time.Second, 3*time.Second)
	f := startWatchedFleet()
	defer f.stop()
	heading(fmt.Sprint("open pages on 100 processes, ", duration), "Redis calls a second: 1 page", "100 pages", "ratio of calls", "of bytes", "of Redis's CPU")
	every := []string{"", "processes", "configs", "changes", "caches"}
	for i := range watchedServices {
		every = append(every, fmt.Sprint("service?name=service-", i))
	}
	for i := range watchedConfigs {
		every = append(every, fmt.Sprint("config?name=config-", i), fmt.Sprint("history?name=config-", i))
	}
	for _, page := range []struct {
		name   string
		routes []string
	}{
		{"the overview", []string{""}},
		{"a service, with its traffic", []string{"service?name=service-0"}},
		{"the events", []string{"changes"}},
		{"a config", []string{"config?name=config-0"}},
		{"every page there is, against each once", every},
	} {
		one, many := f.watch(page.routes, len(page.routes), duration), f.watch(page.routes, 100, duration)
		row(page.name, fmt.Sprintf("%.1f", one.calls), fmt.Sprintf("%.1f", many.calls),
			atMost(many.calls/one.calls, 2), atMost(many.bytes/one.bytes, 2), ratio(many.cpu, one.cpu))
	}
}

// benchServicePage has the handler answer a service's page, for 1,000 and for 10,000
// instances in turn. Each answer takes the list that the client follows, and shows 100 rows.
func benchServicePage() {
	s := startRedis()
	defer s.stop()
	owner := s.silent()
	for _, size := range []int{1000, 10_000} {
		perSecond(size, func(i int) {
			inst := instance(fmt.Sprint("service-", size), i)
			inst.Load, inst.Metadata = i*7919%1000, map[string]string{"zone": fmt.Sprint("zone-", i%3)}
			must(owner.Register(ctx, inst))
		})
	}
	console := rollcallui.New(s.rollcall(), rollcallui.Options{})
	render := func(size int, query string) float64 {
		response, began := httptest.NewRecorder(), time.Now()
		console.ServeHTTP(response, httptest.NewRequest(http.MethodGet, fmt.Sprint("/service?name=service-", size, query), nil))
		if response.Code != http.StatusOK {
			panic(response.Body.String())
		}
		return time.Since(began).Seconds() * 1e3
	}

	heading("a service's page, p50", "1,000 instances", "10,000", "ratio")
	for _, view := range []struct{ name, query string }{{"as it opens", ""}, {"searched, and sorted by load", "&q=zone-1&sort=load"}} {
		var small, large []float64
		for range sized(200, 20) {
			small, large = append(small, render(1000, view.query)), append(large, render(10_000, view.query))
		}
		a, b := percentile(small, 50), percentile(large, 50)
		row(view.name, fmt.Sprintf("%.1f ms", a), fmt.Sprintf("%.1f ms", b), atMost(b/a, 15))
	}
}
