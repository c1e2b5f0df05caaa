package faulttest

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
)

// A fault strikes Redis or the fleet.
type fault struct {
	name string
	// An invalidation is lost with a process that still owes it, or if Redis goes back
	// before a follower has heard of it. The operator then clears the caches.
	losesInvalidations bool
	strike             func(*chaos)
}

var faults = []fault{
	{"restart from a recent snapshot", true, func(c *chaos) {
		c.master.Do("SAVE")
		c.letWritesPass()
		c.master.Restart()
	}},
	{"restart from an old snapshot", true, func(c *chaos) {
		c.master.Restart()
		c.oracle.configLost() // the snapshot may be of an earlier epoch
	}},
	{"failover", true, func(c *chaos) { c.failOver(0) }},
	{"failover with two masters", true, func(c *chaos) { c.failOver(300 * time.Millisecond) }},
	{"failover to which only new connections go", true, (*chaos).demote},
	{"frozen", false, func(c *chaos) {
		defer c.master.Freeze()()
		time.Sleep(chaosTTL/2 + time.Duration(c.random.Int64N(int64(chaosTTL))))
	}},
	{"outage, in which processes restart", true, (*chaos).restartInAnOutage},
	{"a process restarts", true, func(c *chaos) { require.NoError(c.t, pick(c.random, c.actors).restart()) }},
	{"FLUSHALL", false, func(c *chaos) {
		c.master.Do("FLUSHALL")
		c.oracle.configLost()
	}},
	{"eviction", false, func(c *chaos) {
		for _, key := range slices.Sorted(slices.Values(c.master.Keys())) {
			if c.random.IntN(4) == 0 {
				c.diary.note("evicted", "%s", key)
				c.master.Do("DEL", key)
				if key == "rollcall:{default}:config:app" {
					c.oracle.configLost()
				}
			}
		}
	}},
	{"scripts and subscribers are dropped", false, func(c *chaos) {
		c.master.Do("SCRIPT", "FLUSH")
		c.master.Do("CLIENT", "KILL", "TYPE", "pubsub")
	}},
}

func (c *chaos) strike() {
	if len(c.deck) == 0 {
		c.deck = slices.Clone(faults)
		c.random.Shuffle(len(c.deck), func(i, j int) { c.deck[i], c.deck[j] = c.deck[j], c.deck[i] })
	}
	next := c.deck[0]
	c.deck = c.deck[1:]
	c.diary.note(next.name, "")
	next.strike(c)
	c.diary.note("struck", "")
	if next.losesInvalidations {
		c.eventually(func(t *assert.CollectT, fresh *rollcall.Client) {
			require.NoError(t, fresh.InvalidateAll(c.t.Context(), "rows"))
		})
	}
}

func (c *chaos) letWritesPass() { time.Sleep(time.Duration(100+c.random.IntN(500)) * time.Millisecond) }

// failOver promotes a replica that has missed the last writes, and whose clock
// differs. For the time of the overlap, half of the fleet stays on the old master.
func (c *chaos) failOver(overlap time.Duration) {
	c.swapMasters(func(clock *redistest.Clock) {
		for i, link := range c.random.Perm(len(c.links)) {
			if i == len(c.links)/2 {
				time.Sleep(overlap)
			}
			c.links[link].Reroute(c.master.Addr, clock)
		}
	})
}

// demote is a failover in which the old master keeps its connections, refuses writes
// and replicates nothing. It lasts until today's processes have left it by themselves.
func (c *chaos) demote() {
	c.swapMasters(func(clock *redistest.Clock) {
		c.standby.Demote()
		for _, link := range c.links {
			link.Redirect(c.master.Addr, clock)
		}
		for _, a := range c.released { // which would keep their subscriptions there
			a.link.Reroute(c.master.Addr, clock)
		}
		redistest.Until(c.t, "the old master has no subscriber", func() bool {
			return len(c.standby.Admin.PubSubChannels(c.t.Context(), "*").Val()) == 0
		})
		for _, link := range c.links { // for idle connections, since it is the next to be promoted
			link.Reroute(c.master.Addr, clock)
		}
	})
}

// swapMasters swaps the servers' roles, and has move lead the fleet to the new master.
func (c *chaos) swapMasters(move func(*redistest.Clock)) {
	c.standby.Follow(c.master)
	c.standby.Do("REPLICAOF", "NO", "ONE")
	c.letWritesPass()

	clock := &redistest.Clock{Ahead: time.Duration(c.random.IntN(10_000)-5000) * time.Millisecond}
	c.diary.note("new master", "its clock is %v ahead", clock.Ahead)
	oldMasterHasGone := c.oracle.addMaster(clock.Ahead)
	defer oldMasterHasGone()
	c.master, c.standby = c.standby, c.master
	c.inspector.Reroute(c.master.Addr, clock)
	move(clock)
}

func (c *chaos) restartInAnOutage() {
	c.master.Do("SAVE")
	c.letWritesPass()
	c.master.Kill()
	defer c.master.Restart()
	var restarting sync.WaitGroup
	failures := make([]error, len(c.actors))
	for _, i := range c.random.Perm(len(c.actors))[:4] {
		restarting.Go(func() { failures[i] = c.actors[i].restartWithoutRedis() })
	}
	restarting.Wait()
	require.NoError(c.t, errors.Join(failures...))
}

// disturb changes the weather on one process's network.
func disturb(link *redistest.Proxy, random *rand.Rand) {
	switch random.IntN(12) {
	case 0:
		link.Cut()
	case 1:
		link.BlackHole(redistest.Connections(random.IntN(3)))
	case 2:
		link.DropMessages()
	case 3:
		link.Delay(time.Duration(random.IntN(100)) * time.Millisecond)
	default:
		link.Restore()
	}
}
