//go:build linux

package work

import (
	"context"
	"log/slog"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall"
)

// RoutedLoops names what Time can run after PrepareRoutes. The release ignores the route.
var RoutedLoops = []string{"no route", "no route, under WithKey", "a split and near", "a split and near, under WithKey"}

// PrepareRoutes registers f.Processes instances of two services, of two versions in three
// zones, and gives one of them a route. The caller's zone is too small to keep all its calls.
func (w *Worker) PrepareRoutes(f Fleet, _ *None) error {
	c, err := rollcall.New(redis.NewClient(&redis.Options{Addr: f.Redis}), rollcall.Options{
		Namespace: f.Options["Namespace"], Labels: map[string]string{"zone": "0"}, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	w.clients = append(w.clients, c)
	for i := range f.Processes {
		for _, service := range []string{"plain", "routed"} {
			inst := Instance(service, i)
			inst.Metadata["version"], inst.Metadata["zone"] = strconv.Itoa(min(i%10, 1)), strconv.Itoa((i%9+3)/4)
			if service == "plain" {
				inst.Metadata["zone"] = strconv.Itoa(i % 3) // it is the caller's own service
			}
			if _, err := c.Register(ctx, inst); err != nil {
				return err
			}
		}
	}
	route := rollcall.Change{Set: map[string]string{"routed.split": "version=0 5%", "routed.near": "zone"}}
	if _, err := c.Config("rollcall.routes").Apply(ctx, route); err != nil {
		return err
	}
	w.loops = map[string]func(int){}
	for i, name := range RoutedLoops {
		service, ctx := []string{"plain", "routed"}[i/2], []context.Context{ctx, rollcall.WithKey(ctx, "user-1")}[i%2]
		w.loops[name] = func(n int) {
			for range n {
				inst, err := c.Pick(ctx, service)
				keep(&inst, err)
			}
		}
		w.loops[name](1)
	}
	return nil
}
