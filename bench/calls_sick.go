//go:build linux

package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall"
)

// An answer is how an instance treats one call.
type answer int

const (
	well        answer = iota
	hangs              // until the caller leaves
	errs               // HTTP 500, or gRPC's Internal
	unavailable        // HTTP 503, or gRPC's Unavailable
)

// An illness is the answers that an instance gives in turn.
type illness []answer

var (
	healthy   = illness{well}
	illnesses = []illness{{hangs}, {errs}, {well, unavailable}}
)

func (i illness) answers() func() answer {
	var turn atomic.Uint64
	return func() answer { return i[turn.Add(1)%uint64(len(i))] }
}

// A userCall is one call by a user, with a key of its own.
type userCall func(ctx context.Context, key string) error

// A contender is a way to balance calls over instances, which last as long as s.
type contender struct {
	name   string
	over   func(s *server, addrs []string) userCall
	judged bool // the target applies; not for a peer
}

// builtIn returns a contender for each of rollcall's balancers.
func builtIn(through func(s *server, c *rollcall.Client, keyed bool) userCall) (all []contender) {
	add := func(name string, b rollcall.Balancer, keyed bool) {
		all = append(all, contender{
			name:   "rollcall, " + name,
			judged: true,
			over:   func(s *server, addrs []string) userCall { return through(s, callerOf(s, b, addrs), keyed) },
		})
	}
	add("RoundRobin", rollcall.RoundRobin(), false)
	add("Random", rollcall.Random(), false)
	add("LeastLatency", rollcall.LeastLatency(), false)
	add("LeastLoad", rollcall.LeastLoad(), false)
	add("ConsistentHash", rollcall.ConsistentHash(), true)
	add("Prefer, for the sick one's zone", rollcall.Prefer(func(inst rollcall.Instance) bool { return inst.ID == "0" }, nil), false)
	return all
}

// callerOf returns a client that has loaded addrs, in a namespace of their own.
func callerOf(s *server, b rollcall.Balancer, addrs []string) *rollcall.Client {
	c := must(rollcall.New(s.redis(redis.Options{}), rollcall.Options{Namespace: addrs[0], Balancer: b, Logger: quiet}))
	s.cleanups = append(s.cleanups, func() { _ = c.Close() })
	for i, addr := range addrs {
		must(c.Register(ctx, rollcall.Instance{Service: service, ID: fmt.Sprint(i), Addr: addr}))
	}
	must(c.Instances(ctx, service))
	return c
}

// benchSick gives the share of 3,000 calls that fail when one of three instances is sick from the
// start. Each cell has its own instances, and gets 100 calls a second from users who hang
// up after 500 ms. HTTP calls are POSTs through a proxy: httputil.ReverseProxy for rollcall
// and Kratos; nginx with proxy_next_upstream for 500 and 503; HAProxy with observe layer7.
func benchSick() {
	sickTable([]string{"% of HTTP calls lost when one of three", "hangs", "answers 500", "answers 503 to every other call"}, startHTTP, httpContenders())
	sickTable([]string{"% of gRPC calls lost when one of three", "hangs", "answers Internal", "answers Unavailable to every other call"}, startGRPC, grpcContenders())
}

func sickTable(columns []string, start func(*server, illness) (addr string), contenders []contender) {
	s := startRedis()
	defer s.stop()
	heading(columns...)
	table := make([][]string, len(contenders))
	for _, sick := range illnesses { // a column's cells run side by side
		calls := make([]userCall, len(contenders))
		for i, c := range contenders {
			calls[i] = c.over(s, []string{start(s, sick), start(s, healthy), start(s, healthy)})
		}
		var cells sync.WaitGroup
		lost := make([]float64, len(contenders))
		for i, call := range calls {
			cells.Go(func() { lost[i] = percentLost(call) })
		}
		cells.Wait()
		for i, c := range contenders {
			cell := fmt.Sprint(rounded(lost[i]))
			if c.judged && !*short { // a short run loses as many calls, of fewer
				cell = atMost(lost[i], 1)
			}
			table[i] = append(table[i], cell)
		}
	}
	for i, c := range contenders {
		row(append([]string{c.name}, table[i]...)...)
	}
}

func percentLost(call userCall) float64 {
	const gap, patience = 10 * time.Millisecond, 500 * time.Millisecond
	total := sized(3000, 200)
	var users sync.WaitGroup
	var lost atomic.Int64
	tick := time.NewTicker(gap)
	defer tick.Stop()
	for i := range total {
		<-tick.C
		users.Go(func() {
			ctx, hangUp := context.WithCancel(ctx)
			defer hangUp()
			defer time.AfterFunc(patience, hangUp).Stop()
			if call(ctx, fmt.Sprint("user-", i)) != nil {
				lost.Add(1)
			}
		})
	}
	users.Wait()
	return 100 * float64(lost.Load()) / float64(total)
}
