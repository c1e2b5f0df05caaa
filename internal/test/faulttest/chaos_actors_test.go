package faulttest

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/release/peer"
	"github.com/rollcall/rollcall/internal/test/release/puppet/remote"
)

// callTimeout bounds each call in a storm. Any may fail: what counts is the state in the calm.
const callTimeout = 300 * time.Millisecond

// rows stand for a database that the actors cache.
type rows [8]atomic.Int64

// An actor is a host that runs one process of today's version after another.
type actor struct {
	*chaos
	id       string
	ring     int // see ringTargets
	link     *redistest.Proxy
	stateDir string

	acting sync.Mutex // held for an act or a restart; guards the running process
	*rollcall.Client
	rdb      *redis.Client
	settings *rollcall.Binding[remote.Settings]
	witness  *witness
	regs     map[string]*rollcall.Registration // by service

	mu    sync.Mutex
	cache map[string]int64
}

// Write takes the process's warnings.
func (a *actor) Write(line []byte) (int, error) {
	_, message, _ := strings.Cut(strings.TrimSpace(string(line)), "msg=")
	if strings.Contains(message, "config") || strings.Contains(message, " ID") {
		a.diary.note("warning", "of actor %s: %s", a.id, message)
	}
	return len(line), nil
}

// start needs Redis, or what an earlier process has saved.
func (a *actor) start() error {
	ctx, cancel := context.WithTimeout(context.Background(), redistest.Patience)
	defer cancel()
	a.rdb, a.regs, a.cache = peer.Dial(a.link.Addr), map[string]*rollcall.Registration{}, map[string]int64{}
	a.witness = a.oracle.newWitness(a.id)
	var err error
	a.Client, err = rollcall.New(a.rdb, rollcall.Options{
		TTL: chaosTTL, StateDir: a.stateDir, Labels: ringLabels(a.ring),
		Logger: slog.New(slog.NewTextHandler(a, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	if err != nil {
		return err
	}
	if a.settings, err = rollcall.Bind[remote.Settings](ctx, a.Config("app")); err != nil {
		return err
	}
	witness := a.witness
	_, err = a.settings.Observe(func(now *remote.Settings) error {
		assert.NoError(a.t, witness.sees(*now))
		assert.NoError(a.t, a.canaries.seenBy(witness, a.ring, now.Trial))
		return nil
	})
	if err != nil {
		return err
	}
	_, err = a.OnInvalidate(ctx, "rows", func(inv rollcall.Invalidation) {
		a.mu.Lock()
		defer a.mu.Unlock()
		maps.DeleteFunc(a.cache, func(key string, _ int64) bool { return inv.All || slices.Contains(inv.Keys, key) })
	})
	if err != nil {
		return err
	}
	for _, service := range services {
		if _, err := a.Instances(ctx, service); err != nil {
			return err
		}
	}
	return nil
}

// stop ends the process without a word to Redis.
func (a *actor) stop() { _, _ = a.rdb.Close(), a.Close() }

func (a *actor) restart() error {
	a.acting.Lock()
	defer a.acting.Unlock()
	a.diary.note("restarted", "actor %s", a.id)
	a.stop()
	if err := a.start(); err != nil {
		return fmt.Errorf("actor %s: %w", a.id, err)
	}
	return nil
}

// restartWithoutRedis checks that the new process has the stable values of the old one.
func (a *actor) restartWithoutRedis() error {
	old := a.witness
	if err := a.restart(); err != nil {
		return err
	}
	saved := *a.settings.Get()
	assert.NoError(a.t, old.checkKept(saved), "what was saved")
	assert.NoError(a.t, a.canaries.checkStable(saved.Trial), "what actor %s saved", a.id)
	return nil
}

func (a *actor) act(random *rand.Rand) {
	a.acting.Lock()
	defer a.acting.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	service, row := pick(random, services), random.IntN(len(a.db))
	switch reg, op := a.regs[service], random.IntN(24); {
	case op == 0:
		if state, err := a.Config("app").Read(ctx); err == nil {
			a.oracle.overwrite(a.id, false, state, random, func(change rollcall.Change) error { return errOf(a.Config("app").Apply(ctx, change)) })
		}
	case op <= 2:
		a.db[row].Add(1)
		_ = a.Invalidate(ctx, "rows", fmt.Sprint(row))
	case op == 3:
		_ = a.SetDraining(ctx, service, a.oracle.instanceID(pick(random, a.actors).id), random.IntN(2) == 0)
	case op <= 16:
		a.mu.Lock()
		defer a.mu.Unlock()
		a.cache[fmt.Sprint(row)] = a.db[row].Load()
	case reg == nil || op == 17: // over its own earlier registration too
		inst := rollcall.Instance{Service: service, ID: a.oracle.instanceID(a.id), Addr: "127.0.0.1:1"}
		if next, err := a.Register(ctx, inst); err == nil || reg != nil {
			if a.regs[service] = next; reg != nil {
				_ = reg.Unregister()
			}
		}
	case op == 18:
		_ = reg.Unregister()
		delete(a.regs, service)
	default:
		_ = reg.Update(ctx, setLoad(random.IntN(1000)))
	}
}

func (a *actor) checkCache(t *assert.CollectT) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for row := range a.db {
		if cached, ok := a.cache[fmt.Sprint(row)]; ok {
			require.Equal(t, a.db[row].Load(), cached, "actor %s has a stale row", a.id)
		}
	}
}

// A releasedActor is a process of the released version. It may go back with Redis,
// so it is no witness.
type releasedActor struct {
	*peer.Peer
	*chaos
	id         string
	registered int // instances so far, each with an ID of its own
	settings   remote.Settings
	link       *redistest.Proxy
}

// collect goes through what its observer has got since the last time.
func (a *releasedActor) collect() {
	var seen []remote.Settings
	assert.NoError(a.t, a.Call("TakeSettings", remote.Request{}, &seen))
	for _, a.settings = range seen {
		assert.NoError(a.t, a.canaries.checkStable(a.settings.Trial), a.id)
	}
}

func (a *releasedActor) act(random *rand.Rand) {
	a.collect()
	inst := rollcall.Instance{Service: services[a.registered%len(services)], ID: fmt.Sprint(a.id, "-", a.registered), Addr: "127.0.0.1:1", Load: random.IntN(1000)}
	moveOn := func() {
		_ = a.Call("Unregister", remote.Request{Instance: inst}, nil)
		a.registered++
	}
	switch op := random.IntN(24); {
	case op == 0:
		var state rollcall.ConfigState
		if a.Call("Read", remote.Request{Name: "app", Timeout: callTimeout}, &state) == nil {
			a.oracle.overwrite(a.id, true, state, random, func(change rollcall.Change) error {
				return a.Call("Apply", remote.Request{Name: "app", Change: change, Timeout: callTimeout}, nil)
			})
		}
	case op == 1:
		moveOn()
	case op <= 5:
		// In the release, an attempt that failed can come back after a failover and take the ID from its retry.
		if a.Call("Register", remote.Request{Instance: inst, Timeout: callTimeout}, nil) != nil {
			moveOn()
		}
	}
}
