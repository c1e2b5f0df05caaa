//go:build linux

package main

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cristalhq/hedgedhttp"

	"github.com/rollcall/rollcall"
)

// routed returns a Transport of c's under a route, whose settings are as in "retries=1".
func (s *server) routed(c *rollcall.Client, settings ...string) http.RoundTripper {
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		check(c.Config(rollcall.RoutesConfig).Set(ctx, service+"."+name, value))
	}
	transport := c.Transport(nil)
	s.cleanups = append(s.cleanups, (&http.Client{Transport: transport}).CloseIdleConnections)
	return transport
}

// A getter is one contender's way to GET from its own instances, and what came of that.
type getter struct {
	name      string
	transport http.RoundTripper
	host      string

	mu     sync.Mutex
	millis []float64 // of each call
	lost   int
}

// getAll has every getter start a call after each gap, whether or not the last has ended.
// They run side by side, so that the machine's own pauses meet them all.
func getAll(getters []*getter, gap, length time.Duration) {
	var calls sync.WaitGroup
	began := time.Now()
	for i, g := range getters {
		client := &http.Client{Transport: g.transport, Timeout: 2 * time.Second}
		calls.Go(func() {
			for at := gap * time.Duration(i) / time.Duration(len(getters)); at < length; at += gap {
				time.Sleep(at - time.Since(began))
				calls.Go(func() { g.get(client) })
			}
		})
	}
	calls.Wait()
}

func (g *getter) get(client *http.Client) {
	began := time.Now()
	err := fetch(client, must(http.NewRequest(http.MethodGet, "http://"+g.host+"/", nil)), io.Discard)
	took := time.Since(began)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.millis = append(g.millis, took.Seconds()*1000); err != nil {
		g.lost++
	}
}

// within returns the milliseconds in which that share of the calls ended.
func (g *getter) within(share float64) float64 {
	slices.Sort(g.millis)
	return g.millis[int(float64(len(g.millis))*share)]
}

func millis(value float64) string { return fmt.Sprintf("%.2f ms", value) }

// freezing returns an instance that answers in 2 ms, and freezes for that long every 2 to 4 s.
// Those with one seed freeze together.
func freezing(freeze time.Duration, seed uint64, began time.Time, requests *atomic.Int64) http.Handler {
	random, freezeAt := rand.New(rand.NewPCG(seed, 0)), began
	var mu sync.Mutex
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		time.Sleep(2 * time.Millisecond)
		mu.Lock()
		for freezeAt.Equal(began) || time.Since(freezeAt) > freeze {
			freezeAt = freezeAt.Add(2*time.Second + time.Duration(random.Int64N(int64(2*time.Second))))
		}
		frozenFor := time.Since(freezeAt)
		mu.Unlock()
		if frozenFor >= 0 {
			time.Sleep(freeze - frozenFor)
		}
		_, _ = io.WriteString(w, "ok")
	})
}

// benchHedge sends 500 GETs a second to five instances that freeze now and then. Each contender has its
// own five, which freeze at the same times. hedgedhttp wraps Transport, and like it sends one hedge.
func benchHedge() {
	s := startRedis()
	defer s.stop()
	var getters []*getter
	requests, began := map[*getter]*atomic.Int64{}, time.Now()
	add := func(name string, freeze time.Duration, through func(*rollcall.Client) http.RoundTripper) *getter {
		g, count := &getter{name: name, host: service}, new(atomic.Int64)
		var addrs []string
		for seed := range uint64(5) {
			addrs = append(addrs, s.serveHTTP(freezing(freeze, seed, began, count)))
		}
		g.transport, requests[g], getters = through(callerOf(s, nil, addrs)), count, append(getters, g)
		return g
	}
	const freeze = 100 * time.Millisecond
	unrouted := func(c *rollcall.Client) http.RoundTripper { return s.routed(c) }
	add("no freezes", 0, unrouted)
	add("no hedge", freeze, unrouted)
	auto := add("hedge=auto", freeze, func(c *rollcall.Client) http.RoundTripper { return s.routed(c, "hedge=auto") })
	var peers []*getter
	for _, delay := range []time.Duration{3 * time.Millisecond, 5 * time.Millisecond, 10 * time.Millisecond, 20 * time.Millisecond} {
		peers = append(peers, add(fmt.Sprint("hedgedhttp, ", delay), freeze, func(c *rollcall.Client) http.RoundTripper {
			return must(hedgedhttp.NewRoundTripper(delay, 2, s.routed(c)))
		}))
	}
	getAll(getters, 2*time.Millisecond, sized(60*time.Second, 8*time.Second))

	best := math.Inf(1)
	for _, g := range peers {
		best = min(best, g.within(0.999))
	}
	heading("GETs to instances that freeze", "median", "p99", "p99.9", "p99.9 / hedgedhttp's best", "% more requests", "lost")
	for _, g := range getters {
		tail, more := g.within(0.999)/best, 100*(float64(requests[g].Load())/float64(len(g.millis))-1)
		tailCell, moreCell := fmt.Sprint(rounded(tail)), fmt.Sprint(rounded(more))
		if g == auto && !*short { // in a short run no two freezes need overlap
			tailCell, moreCell = atMost(tail, 0.25), atMost(more, 5)
		}
		row(g.name, millis(g.within(0.5)), millis(g.within(0.99)), millis(g.within(0.999)), tailCell, moreCell, fmt.Sprint(g.lost))
	}
}

// benchRetry sends 200 GETs a second to three instances, of which one is sick from the start. Every
// contender gives an attempt 100 ms, tries another instance after that or after a 503, and stops
// calling one that keeps failing. rollcall's caller needs no proxy.
func benchRetry() {
	s := startRedis()
	defer s.stop()
	for _, sick := range []struct {
		name    string
		illness illness
	}{{"hangs", illness{hangs}}, {"answers 503", illness{unavailable}}} {
		instances := func() []string {
			return []string{startHTTP(s, sick.illness), startHTTP(s, healthy), startHTTP(s, healthy)}
		}
		ours := &getter{name: "rollcall", host: service, transport: s.routed(callerOf(s, nil, instances()), "try-timeout=100ms", "retries=1")}
		getters := []*getter{ours}
		if installed("nginx") {
			addr := s.startNginx(instances(), "proxy_read_timeout 100ms; proxy_next_upstream error timeout http_503;")
			getters = append(getters, &getter{name: "nginx", host: addr, transport: s.tuned()})
		}
		if installed("haproxy") {
			addr := s.startHAProxy(instances(), strings.Join([]string{
				"timeout server 100ms", "retries 2", "retry-on all-retryable-errors", "option redispatch 1", haproxyObserves,
			}, "\n\t"))
			getters = append(getters, &getter{name: "haproxy", host: addr, transport: s.tuned()})
		}
		getAll(getters, 5*time.Millisecond, sized(30*time.Second, 3*time.Second))

		heading("GETs when one of three "+sick.name, "lost", "median", "p99", "p99.9", "rollcall's p99 / this")
		for _, g := range getters {
			lost, ratioCell := fmt.Sprint(g.lost), ratio(ours.within(0.99), g.within(0.99))
			if g == ours {
				lost, ratioCell = atMost(float64(g.lost), 0), ""
			} else if !*short { // in a short run the first failures are more than 1% of the calls
				ratioCell = atMost(ours.within(0.99)/g.within(0.99), 0.99)
			}
			row(g.name, lost, millis(g.within(0.5)), millis(g.within(0.99)), millis(g.within(0.999)), ratioCell)
		}
	}
}

// A versionCount is told each answer's body, which is the version of its instance.
type versionCount struct{ all, v2 atomic.Int64 }

func (c *versionCount) Write(version []byte) (int, error) {
	if c.all.Add(1); string(version) == "v2" {
		c.v2.Add(1)
	}
	return len(version), nil
}

// ReadFrom spares io.Copy its buffer of 32 KiB, which would cost more than the call.
func (c *versionCount) ReadFrom(body io.Reader) (int64, error) {
	version, err := io.ReadAll(body)
	_, _ = c.Write(version)
	return int64(len(version)), err
}

// benchSplit has 32 callers GET as fast as they can from three instances of v1 and one of v2, which is to
// get 5%. Each is a process behind Handler. The proxies split by weights, their cheapest way, and share the
// machine's cores with the rest. The contenders alternate in rounds of 250 ms; a ratio is the median of the rounds'.
func benchSplit() {
	s := startRedis()
	defer s.stop()
	addrs := s.startBackends("v1", "v1", "v1", "v2")
	weighted := func(format string) (servers []string) {
		for i, weight := range []int{19, 19, 19, 3} {
			servers = append(servers, addrs[i]+fmt.Sprintf(format, weight))
		}
		return servers
	}
	type splitter struct {
		name, host    string
		transport     http.RoundTripper
		isProxy       bool
		answers       versionCount
		rates, ratios []float64
	}
	ours := &splitter{name: "rollcall", host: service, transport: s.routed(s.rollcall(), "split=version=v2 5%")}
	all := []*splitter{ours}
	if installed("nginx") {
		all = append(all, &splitter{name: "nginx", host: s.startNginx(weighted(" weight=%d"), ""), transport: s.tuned(), isProxy: true})
	}
	if installed("haproxy") {
		all = append(all, &splitter{name: "haproxy", host: s.startHAProxy(weighted(" weight %d"), "http-reuse always"), transport: s.tuned(), isProxy: true})
	}
	var turn atomic.Uint64
	all = append(all, &splitter{name: "no proxy, and only a header added", host: service, transport: headerAdder{s.tuned(), func() string {
		n := turn.Add(1)
		if n%20 == 0 {
			return addrs[3]
		}
		return addrs[n%3]
	}}})
	for round := range sized(41, 3) {
		for _, c := range all {
			client := &http.Client{Transport: c.transport}
			rate := callRate(100, func() error {
				return fetch(client, must(http.NewRequest(http.MethodGet, "http://"+c.host+"/", nil)), &c.answers)
			})
			c.rates = append(c.rates, rate)
			c.ratios = append(c.ratios, ours.rates[round]/rate)
		}
	}

	heading("a 95/5 split", "GETs a second", "rollcall / this", "% to v2", "points off")
	for _, c := range all {
		share := 100 * float64(c.answers.v2.Load()) / float64(c.answers.all.Load())
		ratioCell, off := "", fmt.Sprint(rounded(math.Abs(share-5)))
		switch {
		case c == ours:
			off = atMost(math.Abs(share-5), 0.5)
		case c.isProxy:
			ratioCell = atLeast(median(c.ratios), 1.5)
		default:
			ratioCell = fmt.Sprint(rounded(median(c.ratios)))
		}
		row(c.name, fmt.Sprintf("%.0f", percentile(c.rates, 50)), ratioCell, fmt.Sprint(rounded(share)), off)
	}
}
