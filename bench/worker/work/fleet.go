//go:build linux

// Package work is what a worker does. It may use only the released API.
package work

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall"
)

var ctx = context.Background()

// A Fleet is a number of simulated processes, each with its own go-redis client and
// the defaults of both libraries. They are dealt in turn to the services, and each
// service has a config of its own name.
type Fleet struct {
	Redis   string
	Options map[string]string // fields of rollcall.Options, by name, since the release lacks some

	Processes, Services int
	First               int  // the number of its first process, if it is part of a larger fleet
	Registers           bool // one instance of its service
	ReportsLoad         bool // a new one at each heartbeat
	Binds               bool // its service's config
	Follows             int  // that many services, from its own onward
	Watches             bool // those, for Usage.Shrunk
}

// Service names the service of a process.
func (f Fleet) Service(process int) string {
	return fmt.Sprint("service-", (f.First+process)%f.Services)
}

// Instance returns a typical instance, whose address depends on i.
func Instance(service string, i int) rollcall.Instance {
	return rollcall.Instance{
		Service: service, Addr: fmt.Sprintf("10.%d.%d.%d:8080", i>>16, i>>8&255, i&255),
		Metadata: map[string]string{"zone": "eu-west-1a", "version": "1.42.0"},
	}
}

// Settings is what processes bind.
type Settings struct {
	Limit int `config:"limit" default:"0"`
}

// None is the argument or reply of a method that has none.
type None = struct{}

// A Worker takes one call at a time.
type Worker struct {
	clients         []*rollcall.Client
	connections     []connectionCounter // of each client that Start has made
	loops           map[string]func(n int)
	shrunk, changed atomic.Int64
}

func (f Fleet) connect(balancer rollcall.Balancer, hooks ...redis.Hook) (*rollcall.Client, error) {
	opts := rollcall.Options{Balancer: balancer, Logger: slog.New(slog.DiscardHandler)}
	fields, _ := json.Marshal(f.Options)
	if err := json.Unmarshal(fields, &opts); err != nil {
		return nil, err
	}
	rdb := redis.NewClient(&redis.Options{Addr: f.Redis})
	for _, hook := range hooks {
		rdb.AddHook(hook)
	}
	return rollcall.New(rdb, opts)
}

// Start returns when all of the fleet runs. All register before any follows.
func (w *Worker) Start(f Fleet, _ *None) error {
	w.clients, w.connections = make([]*rollcall.Client, f.Processes), make([]connectionCounter, f.Processes)
	for _, step := range []func(Fleet, int) error{w.provide, w.follow} {
		var lanes sync.WaitGroup
		failures := make([]error, 8)
		for lane := range failures {
			lanes.Go(func() {
				for i := lane; i < f.Processes && failures[lane] == nil; i += len(failures) {
					failures[lane] = step(f, i)
				}
			})
		}
		lanes.Wait()
		if err := errors.Join(failures...); err != nil {
			return err
		}
	}
	return nil
}

func (w *Worker) provide(f Fleet, i int) (err error) {
	if w.clients[i], err = f.connect(nil, &w.connections[i]); err != nil || !f.Registers {
		return err
	}
	reg, err := w.clients[i].Register(ctx, Instance(f.Service(i), f.First+i))
	if err == nil && f.ReportsLoad {
		reg.OnHeartbeat(func(_ context.Context, inst *rollcall.Instance) { inst.Load++ })
	}
	return err
}

func (w *Worker) follow(f Fleet, i int) error {
	c := w.clients[i]
	for next := range f.Follows {
		if _, err := c.Pick(ctx, f.Service(i+next)); err != nil {
			return err
		}
		if f.Watches {
			lists, err := c.Watch(ctx, f.Service(i+next))
			if err != nil {
				return err
			}
			go w.countShrinks(lists)
		}
	}
	if !f.Binds {
		return nil
	}
	binding, err := rollcall.Bind[Settings](ctx, c.Config(f.Service(i)))
	if err != nil {
		return err
	}
	first := *binding.Get()
	_, err = binding.Observe(func(now *Settings) error {
		if *now != first {
			w.changed.Add(1)
		}
		return nil
	})
	return err
}

func (w *Worker) countShrinks(lists <-chan []rollcall.Instance) {
	last := 0
	for list := range lists {
		if len(list) < last {
			w.shrunk.Add(1)
		}
		last = len(list)
	}
}

// Close closes the clients.
func (w *Worker) Close(None, *None) (err error) {
	for _, c := range w.clients {
		err = errors.Join(err, c.Close())
	}
	return err
}

// Usage counts from the worker's start.
type Usage struct {
	CPU                 time.Duration
	Allocated, PeakHeap uint64
	Shrunk              int64 // watched lists that got shorter
	Changed             int64 // settings that differed from their binding's first
	PeakConnections     int   // of the process that has had the most
}

// Usage reads the counters.
func (w *Worker) Usage(_ None, usage *Usage) error {
	var cpu syscall.Rusage
	var memory runtime.MemStats
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &cpu)
	runtime.ReadMemStats(&memory)
	*usage = Usage{time.Duration(cpu.Utime.Nano() + cpu.Stime.Nano()), memory.TotalAlloc, memory.HeapSys, w.shrunk.Load(), w.changed.Load(), 0}
	for i := range w.connections {
		usage.PeakConnections = max(usage.PeakConnections, w.connections[i].add(0))
	}
	return err
}
