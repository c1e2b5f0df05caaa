package faulttest

import (
	"context"
	"net"
	"os"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// fillPools leaves idle connections in both of go-redis's pools, as an application's
// bursts do. A blocking command keeps each connection busy until all are open.
func fillPools(t *testing.T, s *redistest.Server, rdb redis.UniversalClient, each int) {
	var calls sync.WaitGroup
	for range each {
		calls.Go(func() { assert.NoError(t, rdb.BLPop(t.Context(), 0, "gate").Err()) })
		calls.Go(func() {
			pipe := rdb.Pipeline()
			pipe.BLPop(t.Context(), 0, "gate")
			assert.NoError(t, errOf(pipe.Exec(t.Context())))
		})
	}
	redistest.Until(t, "all are blocked", func() bool { return s.Number("clients", "blocked_clients:") == 2*each })
	for range 2 * each {
		s.Do("RPUSH", "gate", "open")
	}
	calls.Wait()
	require.GreaterOrEqual(t, int(rdb.PoolStats().PipelineStats.IdleConns), each)
}

func TestSilentIdleConnectionsAreGivenUpTogether(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	s, opts := redistest.Real(t), rollcall.Options{TTL: 10 * time.Second}
	writer, follower := testbed.Join(t, s, testbed.EventsOnly), testbed.Join(t, s, opts)
	b := testbed.Bind[settings](follower, "app")
	fillPools(t, s, follower.Redis, 9)

	follower.Link.BlackHole(redistest.Commands)
	follower.Link.BlackHole(redistest.PubSub)
	writer.Set("app", "mode", "live")
	redistest.Until(t, "the setting arrives", func() bool { return b.Get().Mode == "live" })
	assert.Less(t, follower.Redis.PoolStats().IdleConns, uint32(4), "dead connections are left for later calls")
}

// A managed Redis fails over by pointing its name at the replica. Connections that
// are open stay on the old master, which now refuses writes.
func TestACallerLeavesADemotedMaster(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	old, promoted := redistest.StartReplicated(t)
	var named atomic.Pointer[redistest.Server]
	named.Store(old)
	caller := testbed.On(t, redis.NewClient(&redis.Options{Addr: old.Addr, Dialer: func(_ context.Context, network, _ string) (net.Conn, error) {
		return net.Dial(network, named.Load().Addr)
	}}), rollcall.Options{TTL: ttl})
	caller.Sees("pay")
	fillPools(t, old, caller.Redis, 3)

	old.Replicated(promoted)
	promoted.Do("REPLICAOF", "NO", "ONE")
	old.Follow(promoted)
	named.Store(promoted)

	doomed := testbed.Join(t, promoted, rollcall.Options{TTL: time.Second})
	doomed.Add("pay", "crashed")
	caller.Sees("pay", "crashed")
	doomed.Crash()
	caller.Sees("pay") // nobody else is left to sweep
}

func TestTheDocsNameWhatClientNameNeeds(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../../docs/operations.md")
	require.NoError(t, err)
	rule := regexp.MustCompile("(?s)`ClientName`.{0,200}?`(\\+[^`]+)`").FindSubmatch(page)
	require.NotNil(t, rule, "the page should name the option, and then the rule that it needs")
	user, _ := documentedUser(t)
	s := redistest.Real(t, user+" "+string(rule[1]))
	direct(t, "default", func() redis.UniversalClient {
		return redis.NewClient(&redis.Options{Addr: s.Addr, Username: "rollcall", Password: "PASSWORD", ClientName: "orders"})
	}).recovers(s)
	assert.Contains(t, s.Do("CLIENT", "LIST").Val(), "name=orders")
}
