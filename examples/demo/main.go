// Command demo shows rollcall's main job in a few seconds: servers register, a
// caller spreads requests over them, a setting changes, a bad value is refused, a
// canary is promoted, one server leaves and one crashes. With -console it keeps a
// small fleet under load instead, serves the console, and releases a good or a bad
// build on request, until it is interrupted.
// It uses the Redis in REDIS_URL, or an embedded miniredis.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/examples/internal/demoredis"
)

func main() {
	console := flag.Bool("console", false, "keep a small fleet under load, and serve the console")
	flag.Parse()
	if !*console {
		demoredis.Main(run)
		return
	}
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	demoredis.Main(func(_ context.Context, r *demoredis.Redis, out io.Writer) error {
		return runConsole(interrupted, r, os.Stdin, out)
	})
}

// A short TTL, so that the crash shows soon. The demo does its own reporting.
var options = rollcall.Options{Namespace: "demo", TTL: 3 * time.Second, Logger: slog.New(slog.DiscardHandler)}

func onHost(host string) rollcall.Options {
	opts := options
	opts.Labels = map[string]string{"host": host}
	return opts
}

func run(ctx context.Context, r *demoredis.Redis, out io.Writer) error {
	p, err := r.Process(options)
	if err != nil {
		return err
	}
	c := &caller{Process: p, say: log.New(out, "", 0), http: &http.Client{Transport: p.Transport(nil)}}
	defer c.http.CloseIdleConnections()
	cfg := c.Config("greeter")
	if err := clearEarlierRun(ctx, cfg); err != nil {
		return err
	}

	c.say.Printf("Using %s.\n\n1. Three HTTP servers register as \"greeter\".", r.Name)
	servers := map[string]*server{}
	for _, id := range []string{"a", "b", "c"} {
		if servers[id], err = startServer(ctx, r, id); err != nil {
			return err
		}
		defer servers[id].crash()
	}
	if err := errors.Join(c.awaitList(ctx, 3), c.callSixTimes(ctx)); err != nil {
		return err
	}

	c.say.Println("\n2. The setting \"greeting\" changes to \"Bonjour\".")
	revision, err := cfg.Apply(ctx, rollcall.Change{Set: map[string]string{"greeting": "Bonjour"}})
	if err != nil {
		return err
	}
	if err := errors.Join(cfg.Wait(ctx, revision), c.callSixTimes(ctx)); err != nil {
		return err
	}

	c.say.Println("\n3. An empty greeting is checked first. The servers refuse it, so it is never written.")
	if err := c.checkBadValue(ctx, cfg); err != nil {
		return err
	}

	c.say.Println("\n4. \"Hola\" is tried on server c alone, as a canary, and then promoted.")
	if err := c.tryAndPromote(ctx, cfg); err != nil {
		return err
	}

	c.say.Println("\n5. Server a drains, shuts down and unregisters.")
	if err := errors.Join(servers["a"].leave(ctx), c.awaitList(ctx, 2), c.callSixTimes(ctx)); err != nil {
		return err
	}

	c.say.Println("\n6. Server b crashes. It is still listed, and calls go around it.")
	servers["b"].crash()
	crashed := time.Now()
	if err := errors.Join(c.callSixTimes(ctx), c.awaitList(ctx, 1)); err != nil {
		return err
	}
	c.say.Printf("   b expired %.1fs after the crash (the TTL is %v)", time.Since(crashed).Seconds(), options.TTL)
	return servers["c"].process.Close()
}

// clearEarlierRun resets the setting and its canary, and lets an earlier run's crashed servers
// expire: for up to a TTL they count as running, and Wait would fail on them.
func clearEarlierRun(ctx context.Context, cfg *rollcall.Config) error {
	if _, err := cfg.Apply(ctx, rollcall.Change{Delete: []string{"greeting"}}); err != nil {
		return err
	}
	canary, err := cfg.Canary(ctx)
	if canary != nil {
		err = canary.Abort(ctx)
	}
	if err != nil {
		return err
	}
	return demoredis.Until(ctx, "another run's servers are gone", func() bool {
		running, err := cfg.Status(ctx)
		return err == nil && len(running) == 0
	})
}

type caller struct {
	*demoredis.Process
	say  *log.Logger
	http *http.Client
}

func (c *caller) checkBadValue(ctx context.Context, cfg *rollcall.Config) error {
	var verdicts []rollcall.Verdict
	var err error
	for ask := true; ask; { // on a busy machine a server may miss a check, which waits only a second
		verdicts, err = cfg.Check(ctx, rollcall.Change{Set: map[string]string{"greeting": ""}})
		ask = ctx.Err() == nil && slices.ContainsFunc(verdicts, func(v rollcall.Verdict) bool { return !v.Answered })
	}
	if !errors.Is(err, rollcall.ErrRejected) {
		return errors.Join(errors.New("the empty greeting was not refused"), err)
	}
	for _, verdict := range verdicts {
		c.say.Printf("   %s: %s", verdict.Host, verdict.Error)
	}
	return nil
}

func (c *caller) tryAndPromote(ctx context.Context, cfg *rollcall.Config) error {
	change := rollcall.Change{Set: map[string]string{"greeting": "Hola"}}
	canary, err := cfg.StartCanary(ctx, change, rollcall.Target{Labels: map[string]string{"host": "c"}})
	if err != nil {
		return err
	}
	if err := errors.Join(canary.Wait(ctx), c.callSixTimes(ctx)); err != nil {
		return err
	}
	revision, err := canary.Promote(ctx)
	if err != nil {
		return err
	}
	c.say.Println("   promoted")
	return errors.Join(cfg.Wait(ctx, revision), c.callSixTimes(ctx))
}

// awaitList prints the list once it has that length.
func (c *caller) awaitList(ctx context.Context, length int) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lists, err := c.Watch(ctx, "greeter")
	if err != nil {
		return err
	}
	for list := range lists {
		if len(list) == length {
			for _, inst := range list {
				c.say.Printf("   listed: %s at %s", inst.ID, inst.Addr)
			}
			return nil
		}
	}
	return fmt.Errorf("waiting for %d instances: %w", length, ctx.Err())
}

func (c *caller) callSixTimes(ctx context.Context) error {
	replies := map[string]int{}
	for range 6 {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://greeter/", nil)
		if err != nil {
			return err
		}
		resp, err := c.http.Do(req)
		if err != nil {
			return err
		}
		reply, err := io.ReadAll(resp.Body)
		if err := errors.Join(err, resp.Body.Close()); err != nil {
			return err
		}
		replies[string(reply)]++
	}
	for _, reply := range slices.Sorted(maps.Keys(replies)) {
		c.say.Printf("   GET http://greeter/ -> %q, %d times", reply, replies[reply])
	}
	return nil
}
