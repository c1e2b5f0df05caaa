package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/examples/internal/demoredis"
)

// A shop is the fleet that the console shows. Each instance is a process of its own.
type shop struct {
	redis   *demoredis.Redis
	opened  time.Time
	hosts   int // that have been started
	running sync.WaitGroup
}

type shopService struct {
	name      string
	instances int
	calls     []string                                      // for each request that it gets
	bind      func(context.Context, *rollcall.Client) error // nil without a config
}

// Each stands after those that it calls.
var shopServices = []shopService{
	{name: "users", instances: 2},
	{name: "stock", instances: 2},
	{name: "pay", instances: 3, bind: binder[paySettings]("pay")},
	{name: "search", instances: 2, calls: []string{"stock"}},
	{name: "orders", instances: 3, calls: []string{"stock", "pay"}, bind: binder[checkoutSettings]("checkout")},
	{name: "gateway", instances: 2, calls: []string{"orders", "search", "users"}},
}

const (
	sickly             = "pay-2"
	sickFor, sickEvery = 20 * time.Second, 45 * time.Second
	betweenVisits      = 25 * time.Millisecond
)

func shopOptions(labels map[string]string) rollcall.Options {
	return rollcall.Options{Namespace: "shop", Labels: labels, Logger: options.Logger}
}

// open starts the fleet and its visitors, which run until ctx ends.
func (s *shop) open(ctx context.Context) error {
	s.opened = time.Now()
	visitors, err := s.redis.Process(shopOptions(map[string]string{"host": "visitors"}))
	if err != nil {
		return err
	}
	if err := writeSettings(ctx, visitors.Client); err != nil {
		return err
	}
	for _, service := range shopServices {
		for n := 1; n <= service.instances; n++ {
			if err := s.start(ctx, service, n, stableBuild); err != nil {
				return err
			}
		}
	}
	if err := s.startNewBuilds(ctx, visitors.Client); err != nil {
		return err
	}
	client := &http.Client{Transport: visitors.Transport(nil)}
	s.running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(betweenVisits) {
			call(ctx, client, "gateway")
		}
	})
	return startCanary(ctx, visitors.Client)
}

func (s *shop) start(ctx context.Context, service shopService, n int, version string) error {
	id, zone := fmt.Sprint(service.name, "-", n), []string{"b", "a"}[n%2]
	s.hosts++
	p, err := s.redis.Process(shopOptions(map[string]string{"host": fmt.Sprintf("vm-%02d", s.hosts), "zone": zone}))
	if err != nil {
		return err
	}
	if service.bind != nil {
		if err := service.bind(ctx, p.Client); err != nil {
			return err
		}
	}
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	client := &http.Client{Transport: p.Transport(nil)}
	var served atomic.Int64
	s.serve(ctx, ln, p.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if n := served.Add(1); version == builds["bad"] && n%3 == 0 {
			http.Error(w, "nil pointer dereference", http.StatusInternalServerError)
			return
		}
		if id == sickly && time.Since(s.opened)%sickEvery < sickFor {
			http.Error(w, "the disk is full", http.StatusInternalServerError)
			return
		}
		for _, callee := range service.calls {
			call(r.Context(), client, callee)
		}
	})))
	reg, err := p.Register(ctx, rollcall.Instance{
		Service: service.name, ID: id, Addr: ln.Addr().String(), Metadata: map[string]string{"zone": zone, "version": version},
	})
	if err == nil {
		reg.OnHeartbeat(func(_ context.Context, inst *rollcall.Instance) { inst.Load = int(served.Swap(0)) })
	}
	return err
}

// call ignores a failure: the console shows what the client makes of it.
func call(ctx context.Context, client *http.Client, service string) {
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+service+"/", nil) // the URL is well formed
	if resp, err := client.Do(req); err == nil {
		_, _ = io.Copy(io.Discard, resp.Body)
		_ = resp.Body.Close()
	}
}
