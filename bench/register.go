//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	etcd "go.etcd.io/etcd/client/v3"

	"github.com/rollcall/rollcall"
)

// perSecond has 64 workers do count jobs.
func perSecond(count int, job func(i int)) float64 {
	var next atomic.Int64
	var wg sync.WaitGroup
	began := time.Now()
	for range 64 {
		wg.Go(func() {
			for i := int(next.Add(1)); i <= count; i = int(next.Add(1)) {
				job(i)
			}
		})
	}
	wg.Wait()
	return float64(count) / time.Since(began).Seconds()
}

func benchRegister() {
	type registry struct {
		name    string
		start   func() *server
		connect func(*server) (register func(rollcall.Instance))
	}
	registries := []registry{{"Register", startRedis, func(s *server) func(rollcall.Instance) {
		c := s.rollcall()
		return func(inst rollcall.Instance) { must(c.Register(ctx, inst)) }
	}}, {"etcd grant and put", startEtcd, func(s *server) func(rollcall.Instance) {
		c := s.etcd()
		return func(inst rollcall.Instance) {
			must(c.Put(ctx, inst.Service+"/"+inst.Addr, string(must(json.Marshal(inst))), etcd.WithLease(must(c.Grant(ctx, 10)).ID)))
		}
	}}}
	if consulBinary() != "" {
		registries = append(registries, registry{"Consul catalog", startConsul, func(s *server) func(rollcall.Instance) { return s.consul().register }})
	}
	round := func(r registry) float64 {
		s := r.start()
		defer s.stop()
		register := r.connect(s)
		return perSecond(sized(10_000, 3000), func(i int) { register(instance(fmt.Sprint("service-", i%100), i)) })
	}
	rates := make([][]float64, len(registries))
	for range sized(3, 1) {
		for i, r := range registries {
			rates[i] = append(rates[i], round(r))
		}
	}
	heading("64 workers", "registrations a second", "Register / this")
	for i, r := range registries {
		ours, theirs := percentile(rates[0], 50), percentile(rates[i], 50)
		lead := ratio(ours, theirs)
		if i > 0 {
			lead = atLeast(ours/theirs, 1)
		}
		row(r.name, fmt.Sprintf("%.0f", theirs), lead)
	}
}
