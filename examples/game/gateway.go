package main

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/examples/internal/demoredis"
)

type gateway struct {
	id     string
	online atomic.Int64
	fights atomic.Pointer[[]rollcall.Instance]
}

func startGateway(ctx context.Context, r *demoredis.Redis, opts rollcall.Options, number, users int) (*gateway, error) {
	g := &gateway{id: fmt.Sprint("gateway-", number)}
	g.online.Store(int64(users))
	p, err := r.Process(opts)
	if err != nil {
		return nil, err
	}

	lists, err := p.Watch(ctx, "fight")
	if err != nil {
		return nil, err
	}
	g.fights.Store(new(<-lists))
	go func() {
		for list := range lists {
			g.fights.Store(&list) // a real gateway would open and close its connections here
		}
	}()

	reg, err := p.Register(ctx, rollcall.Instance{Service: "gateway", ID: g.id, Addr: fmt.Sprint("127.0.0.1:", 7000+number), Load: users})
	if err != nil {
		return nil, err
	}
	reg.OnHeartbeat(func(_ context.Context, inst *rollcall.Instance) { inst.Load = int(g.online.Load()) })
	return g, nil
}

func (g *gateway) fightServers() (ids []string) {
	for _, inst := range *g.fights.Load() {
		ids = append(ids, inst.ID)
	}
	return ids
}
