package faulttest

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/release"
	"github.com/rollcall/rollcall/internal/test/release/peer"
	"github.com/rollcall/rollcall/internal/test/release/puppet/remote"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

var (
	chaosFor  = flag.Duration("chaos", 0, "how long the chaos lasts, at least")
	chaosSeed = flag.Uint64("seed", 1, "of the chaos's operations and faults")
)

const chaosTTL = 2 * time.Second

var services = []string{"pay", "cart", "login"}

// A chaos is a fleet of both versions, on a Redis to which everything happens.
type chaos struct {
	t        *testing.T
	random   *rand.Rand // the test's goroutine owns it, and the servers' roles
	deck     []fault    // those that are still to come before any is repeated
	diary    *diary
	oracle   *oracle
	canaries *canaries
	db       rows

	master, standby *redistest.Server
	links           []*redistest.Proxy
	actors          []*actor
	released        []*releasedActor
	operator        *testbed.Node
	inspector       *redistest.Proxy // no fault touches it
}

// TestChaos has storms and calms take turns. In a storm, all processes write while
// faults strike. In a calm, all must come to agree, on values that the oracle allows.
// It goes on at least until every fault has struck.
func TestChaos(t *testing.T) {
	c, began := newChaos(t), time.Now()
	for storm := 0; !t.Failed() && (storm*faultsInAStorm < len(faults) || time.Since(began) < *chaosFor); storm++ {
		c.canaries.seeThrough(t, c.operator.Config("app"), []move{promote, abort}[storm%2])
		c.storm()
		c.calm()
	}
}

func newChaos(t *testing.T) *chaos {
	first := peer.Of(t, release.First)
	c := &chaos{t: t, random: rand.New(rand.NewPCG(*chaosSeed, 0)), diary: newDiary(t)}
	c.oracle = newOracle(c.diary)
	c.canaries = &canaries{oracle: c.oracle, diary: c.diary, byValue: map[string]*canary{}}
	config := []string{first.User, "repl-diskless-sync-delay 0"}
	c.master, c.standby = redistest.Real(t, config...), redistest.Real(t, config...)
	c.inspector = redistest.NewProxy(t, c.master.Addr)

	c.operator = testbed.On(t, peer.Dial(c.newLink().Addr), rollcall.Options{TTL: chaosTTL})
	c.operator.Set("app", "mode", "live")
	for i := range 12 {
		a := &actor{chaos: c, id: fmt.Sprint(i), ring: i % rings, link: c.newLink(), stateDir: t.TempDir()}
		t.Cleanup(a.stop)
		require.NoError(t, a.start(), "actor %s", a.id)
		c.actors = append(c.actors, a)
	}
	for i := range 3 {
		link := c.newLink()
		p := first.Start(t, peer.URL(link.Addr), rollcall.Options{TTL: chaosTTL})
		p.Bind("app")
		c.released = append(c.released, &releasedActor{Peer: p, chaos: c, link: link, id: fmt.Sprint("released-", i)})
	}
	c.calm()
	return c
}

func (c *chaos) newLink() *redistest.Proxy {
	c.links = append(c.links, redistest.NewProxy(c.t, c.master.Addr))
	return c.links[len(c.links)-1]
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

const faultsInAStorm = 4

func (c *chaos) storm() {
	storm, end := context.WithCancel(c.t.Context())
	var acting sync.WaitGroup
	defer func() {
		end()
		acting.Wait()
		for _, link := range c.links {
			link.Restore()
		}
	}()
	repeat := func(pause time.Duration, act func(*rand.Rand)) {
		random := rand.New(rand.NewPCG(c.random.Uint64(), 0))
		acting.Go(func() {
			for ; storm.Err() == nil; time.Sleep(pause) {
				act(random)
			}
		})
	}
	for _, a := range c.actors {
		repeat(30*time.Millisecond, a.act)
	}
	for _, a := range c.released {
		repeat(30*time.Millisecond, a.act)
	}
	repeat(100*time.Millisecond, func(random *rand.Rand) {
		c.canaries.step(c.operator.Config("app"), pick(random, moves), 3*callTimeout)
	})
	repeat(50*time.Millisecond, func(random *rand.Rand) { disturb(pick(random, c.links), random) })

	// The last fault is the storm's end, so that later writes do not hide what it lost.
	for range faultsInAStorm {
		time.Sleep(time.Duration(c.random.IntN(1200)) * time.Millisecond)
		c.strike()
	}
}

func (c *chaos) calm() {
	c.diary.note("calm", "")
	c.eventually(func(t *assert.CollectT, fresh *rollcall.Client) {
		c.canaries.abortTheLast(t, fresh.Config("app"), c.actors)
	})
	c.eventually(func(t *assert.CollectT, fresh *rollcall.Client) {
		for _, service := range services {
			c.agreeOnService(t, fresh, service)
		}
		for _, a := range c.actors {
			a.checkCache(t)
		}
		c.agreeOnConfig(t, fresh)
	})
	c.oracle.allAgree()
	for _, a := range c.actors {
		a.witness.settle()
	}
}

// eventually gives check a new client each time, which knows only what Redis holds.
func (c *chaos) eventually(check func(*assert.CollectT, *rollcall.Client)) {
	rdb := peer.Dial(c.inspector.Addr)
	defer func() { _ = rdb.Close() }()
	require.EventuallyWithT(c.t, func(t *assert.CollectT) {
		fresh, err := rollcall.New(rdb, testbed.EventsOnly)
		require.NoError(t, err)
		defer func() { _ = fresh.Close() }()
		check(t, fresh)
	}, redistest.Patience, 100*time.Millisecond, "seed %d", *chaosSeed)
}

func (c *chaos) agreeOnConfig(t *assert.CollectT, fresh *rollcall.Client) {
	state, err := fresh.Config("app").Read(c.t.Context())
	require.NoError(t, err)
	stored := settingsIn(state)
	require.Equal(t, "live", stored.Mode)
	require.NoError(t, c.oracle.checkWhole(stored))
	require.NoError(t, c.canaries.checkStable(stored.Trial))
	for _, a := range c.actors {
		require.NoError(t, a.witness.checkKept(stored))
		require.Equal(t, brief(stored), brief(*a.settings.Get()), "actor %s", a.id)
		require.Equal(t, state.Revision, a.settings.Revision(), "actor %s", a.id)
		require.Zero(t, a.Stats().Behind, "actor %s", a.id)
	}
	for _, a := range c.released {
		a.collect()
		require.Equal(t, brief(stored), brief(a.settings), a.id)
	}
}

// agreeOnService compares Redis with what the owners hold, and every view with Redis.
func (c *chaos) agreeOnService(t *assert.CollectT, fresh *rollcall.Client, service string) {
	stored, err := fresh.Instances(c.t.Context(), service)
	require.NoError(t, err)
	var owned []rollcall.Instance
	for _, a := range c.actors {
		view, _ := a.Instances(c.t.Context(), service)
		require.Equal(t, describe(stored), describe(view), "actor %s's view of %s", a.id, service)
		if reg := a.regs[service]; reg != nil {
			require.NoError(t, reg.Err())
			owned = append(owned, reg.Instance())
		}
	}
	for _, a := range c.released {
		var view, own []rollcall.Instance
		require.NoError(t, a.Call("Instances", remote.Request{Name: service}, &view))
		require.Equal(t, describe(stored), describe(view), "%s's view of %s", a.id, service)
		require.NoError(t, a.Call("Registered", remote.Request{Name: service}, &own))
		owned = append(owned, own...)
	}
	slices.SortFunc(owned, func(a, b rollcall.Instance) int { return strings.Compare(a.ID, b.ID) })
	for i := range stored {
		stored[i].Draining = false // an operator's drain, which owners do not show
	}
	require.Equal(t, describe(owned), describe(stored), "the owners of %s", service)
}

func describe(instances []rollcall.Instance) (lines []string) {
	for _, inst := range instances {
		lines = append(lines, fmt.Sprintln(inst.ID, inst.Load, inst.Weight, inst.Draining, inst.Started.UnixMilli()))
	}
	return lines
}

// A diary counts what happens, and shows the last of it if the test fails.
type diary struct {
	mu     sync.Mutex
	lines  []string
	counts map[string]int
}

func newDiary(t *testing.T) *diary {
	d := &diary{counts: map[string]int{}}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("\n" + strings.Join(d.lines[max(0, len(d.lines)-400):], "\n"))
		}
		t.Log("seed", *chaosSeed, d.counts)
	})
	return d
}

func (d *diary) note(what, format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.counts[what]++
	d.lines = append(d.lines, time.Now().Format("15:04:05.000 ")+what+" "+fmt.Sprintf(format, args...))
}

func (d *diary) counted(what string) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.counts[what]
}
