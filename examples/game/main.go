// Command game is a game cluster in one process. Two server groups share a
// Redis. In each, gateways report their users online and watch the fight
// servers, and a login server sends each player to the emptiest gateway.
package main

import (
	"context"
	"io"
	"log"
	"slices"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/examples/internal/demoredis"
)

func main() { demoredis.Main(run) }

func run(ctx context.Context, r *demoredis.Redis, out io.Writer) error {
	say := log.New(out, "", 0)
	if err := runGroup(ctx, r, say, "game-europe", 40, 10); err != nil {
		return err
	}
	return runGroup(ctx, r, say, "game-asia", 0, 0, 100) // Europe keeps running meanwhile
}

// runGroup starts a server group with a gateway for each number of users.
func runGroup(ctx context.Context, r *demoredis.Redis, say *log.Logger, name string, usersOnline ...int) error {
	opts := rollcall.Options{Namespace: name, TTL: 3 * time.Second}
	gateways := map[string]*gateway{}
	for i, users := range usersOnline {
		g, err := startGateway(ctx, r, opts, i+1, users)
		if err != nil {
			return err
		}
		gateways[g.id] = g
	}

	// A fight server starts later, and every gateway learns of it.
	fight, err := r.Process(opts)
	if err != nil {
		return err
	}
	if _, err := fight.Register(ctx, rollcall.Instance{Service: "fight", ID: name + "-arena", Addr: "127.0.0.1:7100"}); err != nil {
		return err
	}
	for _, g := range gateways {
		if err := demoredis.Until(ctx, "it knows a fight server", func() bool { return len(g.fightServers()) > 0 }); err != nil {
			return err
		}
	}

	// LeastLoad counts its own picks, so a burst between two reports spreads out.
	opts.Balancers = map[string]rollcall.Balancer{"gateway": rollcall.LeastLoad()}
	login, err := r.Process(opts)
	if err != nil {
		return err
	}
	var arrivals []*gateway
	for range 50 {
		emptiest, err := login.Pick(ctx, "gateway")
		if err != nil {
			return err
		}
		arrivals = append(arrivals, gateways[emptiest.ID])
	}
	for _, g := range arrivals {
		g.online.Add(1) // the player connects
	}

	var list []rollcall.Instance
	err = demoredis.Until(ctx, "the gateways have reported", func() bool {
		list, _ = login.Instances(ctx, "gateway") // it is loaded, so this cannot fail
		return !slices.ContainsFunc(list, func(i rollcall.Instance) bool { return i.Load != int(gateways[i.ID].online.Load()) })
	})
	say.Printf("%s had %v users online, and 50 players logged in:", name, usersOnline)
	for _, inst := range list {
		say.Printf("  %s reports %d users and knows fight servers %v", inst.ID, inst.Load, gateways[inst.ID].fightServers())
	}
	return err
}
