//go:build linux

package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	etcd "go.etcd.io/etcd/client/v3"

	"github.com/rollcall/rollcall"
)

// scriptTime is where INFO has the microseconds that scripts have taken.
const scriptTime = `cmdstat_evalsha:calls=\d+,usec=`

// A route carries numbers from a writer to followers, each with a client of its own.
type route struct {
	name     string
	scripted bool
	write    func(n int)
	follow   func(got func(n int))
}

func routes(r, e *server) []route {
	writer, etcdWriter, publisher := r.rollcall(), e.etcd(), r.redis(redis.Options{})
	reg := must(writer.Register(ctx, instance(service, 0)))
	return []route{{
		"etcd watch", false, func(n int) { must(etcdWriter.Put(ctx, "limit", strconv.Itoa(n))) },
		func(got func(int)) {
			responses := e.etcd().Watch(ctx, "limit", etcd.WithCreatedNotify())
			<-responses
			go func() {
				for response := range responses {
					for _, event := range response.Events {
						got(must(strconv.Atoi(string(event.Kv.Value))))
					}
				}
			}()
		},
	}, {
		"config: Set to Observe", true, func(n int) { check(writer.Config("app").Set(ctx, "limit", strconv.Itoa(n))) },
		func(got func(int)) {
			must(must(rollcall.Bind[settings](ctx, r.rollcall().Config("app"))).Observe(func(s *settings) error {
				got(s.Limit)
				return nil
			}))
		},
	}, {
		"registry: Update to Watch", true, func(n int) { check(reg.Update(ctx, func(i *rollcall.Instance) { i.Load = n })) },
		func(got func(int)) {
			lists := must(r.rollcall().Watch(ctx, service))
			go func() {
				for list := range lists {
					if len(list) > 0 {
						got(list[0].Load)
					}
				}
			}()
		},
	}, {
		"bare PUBLISH", false, func(n int) { check(publisher.Publish(ctx, "limit", n).Err()) },
		func(got func(int)) {
			sub := r.redis(redis.Options{}).Subscribe(ctx, "limit")
			must(sub.Receive(ctx))
			r.cleanups = append(r.cleanups, func() { _ = sub.Close() })
			go func() {
				for message, err := sub.ReceiveMessage(ctx); err == nil; message, err = sub.ReceiveMessage(ctx) {
					got(must(strconv.Atoi(message.Payload)))
				}
			}()
		},
	}}
}

func benchSpread() {
	consulBinary() // so that a line about it stands before the table
	heading("from a write's call until a follower has it", "followers", "p50", "p99", "p50 / etcd's", "p50 / Consul's", "in scripts")
	spread(1, sized(1000, 200))
	spread(100, sized(300, 100))
}

// spread has the routes take turns, 100 writes at a time. A write follows 1ms
// after the last follower had the one before. rollcall's p50 should be ahead of each peer's.
func spread(followers, writes int) {
	r, e := startRedis(), startEtcd()
	defer r.stop()
	defer e.stop()
	all, arrivals := routes(r, e), make(chan time.Time, followers)
	if consulBinary() != "" {
		c := startConsul()
		defer c.stop()
		all = append(all, consulRoute(c))
	}
	for _, route := range all {
		for range followers {
			route.follow(func(n int) {
				if n > 0 {
					arrivals <- time.Now()
				}
			})
		}
	}
	samples, inScripts, admin := make([][]float64, len(all)), make([]float64, len(all)), r.redis(redis.Options{})
	for first := 1; first <= writes; first += 100 {
		for i, route := range all {
			time.Sleep(250 * time.Millisecond) // for what the last route does after a write
			scriptsBefore := info(admin, scriptTime)
			for n := first; n < first+100; n++ {
				began := time.Now()
				route.write(n)
				for range followers {
					samples[i] = append(samples[i], float64((<-arrivals).Sub(began))/1e3)
				}
				time.Sleep(time.Millisecond)
			}
			inScripts[i] += (info(admin, scriptTime) - scriptsBefore) / float64(writes)
		}
	}
	for i, route := range all {
		p50 := percentile(samples[i], 50)
		over := func(peer int) string {
			if route.scripted {
				return atMost(p50/percentile(samples[peer], 50), 1)
			}
			return ratio(p50, percentile(samples[peer], 50))
		}
		scripts, toConsul := "", ""
		if consulBinary() != "" {
			toConsul = over(len(all) - 1)
		}
		if route.scripted {
			scripts = micros(inScripts[i])
		}
		row(route.name, fmt.Sprint(followers), micros(p50), micros(percentile(samples[i], 99)), over(0), toConsul, scripts)
	}
}
