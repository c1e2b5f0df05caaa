package faulttest

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/redistest"
	"github.com/rollcall/rollcall/internal/testbed"
)

var (
	chaosFor  = flag.Duration("chaos", 5*time.Second, "how long the chaos lasts")
	chaosSeed = flag.Uint64("seed", 1, "of the chaos's operations and faults")
)

var services = []string{"pay", "cart", "login"}

// rows stand for a database that the actors cache.
type rows [8]atomic.Int64

// An actor is one client of the chaos.
type actor struct {
	*testbed.Node
	id       string
	settings *rollcall.Binding[settings]
	regs     map[string]*rollcall.Registration // by service
	db       *rows

	mu    sync.Mutex
	cache map[string]int64
}

func newActor(t *testing.T, s *redistest.Server, id string, db *rows) *actor {
	a := &actor{
		Node: testbed.Join(t, s, rollcall.Options{TTL: 2 * time.Second}), id: id, db: db,
		regs: map[string]*rollcall.Registration{}, cache: map[string]int64{},
	}
	a.Set("app", "mode", "live")
	a.settings = testbed.Bind[settings](a.Node, "app")
	_, err := a.settings.Observe(func(now *settings) error {
		assert.Equal(t, "live", now.Mode)
		return nil
	})
	require.NoError(t, err)
	_, err = a.OnInvalidate(t.Context(), "rows", func(inv rollcall.Invalidation) {
		a.mu.Lock()
		defer a.mu.Unlock()
		maps.DeleteFunc(a.cache, func(key string, _ int64) bool { return inv.All || slices.Contains(inv.Keys, key) })
	})
	require.NoError(t, err)
	for _, service := range services {
		a.List(service)
	}
	return a
}

// act makes one call. Any may fail: what counts is the state at the end.
func (a *actor) act(random *rand.Rand) {
	ctx, cancel := context.WithTimeout(context.Background(), 300*time.Millisecond)
	defer cancel()
	service, row := services[random.IntN(len(services))], random.IntN(len(a.db))
	switch reg, op := a.regs[service], random.IntN(12); {
	case op == 0:
		_ = a.Config("app").Set(ctx, "round", fmt.Sprint(random.Int32()))
	case op == 1:
		_, _ = a.Config("app").Apply(ctx, rollcall.Change{Delete: []string{"round"}})
	case op == 2:
		a.db[row].Add(1)
		_ = a.Invalidate(ctx, "rows", fmt.Sprint(row))
	case op == 3:
		_ = a.SetDraining(ctx, service, fmt.Sprint(random.IntN(20)), random.IntN(2) == 0)
	case op <= 7:
		a.mu.Lock()
		defer a.mu.Unlock()
		a.cache[fmt.Sprint(row)] = a.db[row].Load()
	case reg == nil || op == 8: // over its own earlier registration too
		if next, err := a.Register(ctx, rollcall.Instance{Service: service, ID: a.id, Addr: "127.0.0.1:1"}); err == nil || reg != nil {
			if a.regs[service] = next; reg != nil {
				_ = reg.Unregister()
			}
		}
	case op == 9:
		_ = reg.Unregister()
		delete(a.regs, service)
	default:
		_ = reg.Update(ctx, setLoad(random.Int()))
	}
}

func strike(s *redistest.Server, link *redistest.Proxy, random *rand.Rand) {
	switch fault := random.IntN(60); {
	case fault == 0:
		s.Restart()
	case fault == 1:
		s.Do("FLUSHALL")
	case fault == 2:
		s.Do("SCRIPT", "FLUSH")
	case fault == 3:
		s.Do("CLIENT", "KILL", "TYPE", "pubsub")
	case fault < 10:
		if keys := slices.Sorted(slices.Values(s.Keys())); len(keys) > 0 {
			s.Do("DEL", keys[random.IntN(len(keys))])
		}
	case fault < 15:
		link.Cut()
	case fault < 20:
		link.BlackHole(redistest.Connections(random.IntN(3)))
	case fault < 25:
		link.DropMessages()
	case fault < 30:
		link.Delay(time.Duration(random.IntN(100)) * time.Millisecond)
	default:
		link.Restore()
	}
}

func TestChaos(t *testing.T) {
	s, db := redistest.Real(t), new(rows)
	actors := make([]*actor, 20)
	for i := range actors {
		actors[i] = newActor(t, s, fmt.Sprint(i), db)
	}
	chaos, end := context.WithTimeout(t.Context(), *chaosFor)
	var acting sync.WaitGroup
	defer acting.Wait()
	defer end()
	for i, a := range actors {
		acting.Go(func() {
			for random := rand.New(rand.NewPCG(*chaosSeed, uint64(i))); chaos.Err() == nil; time.Sleep(20 * time.Millisecond) {
				a.act(random)
			}
		})
	}
	for random := rand.New(rand.NewPCG(*chaosSeed, 99)); chaos.Err() == nil; time.Sleep(30 * time.Millisecond) {
		strike(s, actors[random.IntN(len(actors))].Link, random)
	}
	for _, a := range actors {
		a.Link.Restore()
	}
	acting.Wait()

	require.EventuallyWithT(t, func(c *assert.CollectT) {
		fresh, err := rollcall.New(s.Admin, testbed.EventsOnly)
		require.NoError(c, err)
		defer func() { _ = fresh.Close() }()
		for _, service := range services {
			checkService(c, fresh, actors, service)
		}
		state, err := fresh.Config("app").Read(t.Context())
		require.NoError(c, err)
		assert.Equal(c, "live", state.Entries["mode"].Value)
		for _, a := range actors {
			assert.Equal(c, state.Entries["round"].Value, fmt.Sprint(a.settings.Get().Round))
			assert.Equal(c, state.Revision, a.settings.Revision())
			a.mu.Lock()
			for row := range db {
				if cached, ok := a.cache[fmt.Sprint(row)]; ok {
					assert.Equal(c, db[row].Load(), cached, "actor %s has a stale row", a.id)
				}
			}
			a.mu.Unlock()
		}
	}, redistest.Patience, 100*time.Millisecond, "seed %d", *chaosSeed)
}

// checkService compares Redis with what the owners hold, and every view with Redis.
func checkService(c *assert.CollectT, fresh *rollcall.Client, actors []*actor, service string) {
	stored, err := fresh.Instances(context.Background(), service)
	require.NoError(c, err)
	owned := []rollcall.Instance{}
	for _, a := range actors {
		view, _ := a.Instances(context.Background(), service)
		require.Equal(c, stored, view, "actor %s's view of %s", a.id, service)
		if reg := a.regs[service]; reg != nil {
			require.NoError(c, reg.Err())
			owned = append(owned, reg.Instance())
		}
	}
	slices.SortFunc(owned, func(a, b rollcall.Instance) int { return strings.Compare(a.ID, b.ID) })
	for i := range stored {
		stored[i].Draining = false // an operator's drain, which owners do not show
	}
	assert.Equal(c, owned, stored)
}
