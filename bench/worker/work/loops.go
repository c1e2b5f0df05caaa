//go:build linux

package work

import (
	"context"
	"log"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall"
)

// Loops names what Time can run.
var Loops = []string{"Pick, RoundRobin", "the same, through an interface", "Pick, ConsistentHash", "Begin, RoundRobin", "Begin, LeastLatency", "Get"}

// Writes names the loops that go to Redis. Time runs them too.
var Writes = []string{"Set, of a key that the writer binds", "Update of a Load"}

// Prepare registers f.Processes instances of one service, and sets up the loops on them.
func (w *Worker) Prepare(f Fleet, _ *None) error {
	for _, balancer := range []rollcall.Balancer{rollcall.RoundRobin(), rollcall.ConsistentHash(), rollcall.LeastLatency()} {
		c, err := f.connect(balancer)
		if err != nil {
			return err
		}
		w.clients = append(w.clients, c)
	}
	rotating, hashing, timing, service := w.clients[0], w.clients[1], w.clients[2], f.Service(0)
	for i := range f.Processes {
		if _, err := rotating.Register(ctx, Instance(service, i)); err != nil {
			return err
		}
	}
	reg, err := rotating.Register(ctx, Instance("updated", 0))
	if err != nil {
		return err
	}
	read, err := rollcall.Bind[Settings](ctx, rotating.Config("read"))
	if err != nil {
		return err
	}
	keyed := rollcall.WithKey(ctx, "user-1")
	pick := func(c *rollcall.Client) func(int) { return func(n int) { pickFrom(keyed, c, service, n) } }
	indirect := func(n int) { pickThrough(keyed, rotating, service, n) }
	begin := func(c *rollcall.Client) func(int) { return func(n int) { beginOn(c, service, n) } }
	get := func(n int) { total.Add(int64(sumLimits(read, n))) }
	set := func(n int) {
		for range n {
			keep(nil, rotating.Config("read").Set(ctx, "limit", strconv.Itoa(read.Get().Limit+1)))
		}
	}
	update := func(n int) {
		for range n {
			keep(nil, reg.Update(ctx, func(inst *rollcall.Instance) { inst.Load++ }))
		}
	}
	w.loops = map[string]func(int){}
	for i, loop := range []func(int){pick(rotating), indirect, pick(hashing), begin(rotating), begin(timing), get, set, update} {
		w.loops[slices.Concat(Loops, Writes)[i]] = loop
		loop(1)
	}
	return nil
}

// The loops are named functions, so that they compile as a program's code does. In a closure
// that is itself inlined, the compiler would not inline Pick.

//go:noinline
func pickFrom(ctx context.Context, c *rollcall.Client, service string, n int) {
	for range n {
		inst, err := c.Pick(ctx, service)
		keep(&inst, err)
	}
}

type picker interface {
	Pick(ctx context.Context, service string) (rollcall.Instance, error)
}

//go:noinline
func pickThrough(ctx context.Context, p picker, service string, n int) {
	for range n {
		inst, err := p.Pick(ctx, service)
		keep(&inst, err)
	}
}

//go:noinline
func beginOn(c *rollcall.Client, service string, n int) {
	for range n {
		inst, done, err := c.Begin(ctx, service)
		keep(&inst, err)
		done(nil)
	}
}

// total keeps the compiler from dropping a read.
var total atomic.Int64

// sumLimits reads four times a turn. A loop of one read is so short that its speed
// depends on where the linker puts it.
func sumLimits(b *rollcall.Binding[Settings], n int) (sum int) {
	for range n / 4 {
		sum += b.Get().Limit + b.Get().Limit + b.Get().Limit + b.Get().Limit
	}
	return sum
}

// keep makes its caller copy the whole instance.
//
//go:noinline
func keep(_ *rollcall.Instance, err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A Cost is that of one call.
type Cost struct {
	Nanoseconds, Allocations float64
	Calls                    int // made in all, with the runs that were too short
}

// Time runs a loop twice as long each time, and reports the first run of 20 ms or more.
func (w *Worker) Time(loop string, cost *Cost) error {
	const fewest = 16
	for n := fewest; ; n *= 2 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		began := time.Now()
		w.loops[loop](n)
		if took, calls := time.Since(began), float64(n); took >= 20*time.Millisecond {
			runtime.ReadMemStats(&after)
			*cost = Cost{float64(took) / calls, float64(after.Mallocs-before.Mallocs) / calls, 2*n - fewest}
			return nil
		}
	}
}
