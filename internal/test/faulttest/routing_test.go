package faulttest

import (
	"fmt"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// getsInvalidationsOneByOne fails if the follower clears its whole cache instead.
func getsInvalidationsOneByOne(t *testing.T, sender, follower *testbed.Node) {
	got := make(chan rollcall.Invalidation, 1000)
	_, err := follower.OnInvalidate(t.Context(), "users", func(inv rollcall.Invalidation) { got <- inv })
	require.NoError(t, err)
	for i := range 50 {
		require.NoError(t, sender.Invalidate(t.Context(), "users", fmt.Sprint(i)))
		require.NoError(t, follower.Refresh(t.Context())) // a resync, just behind the event
		require.Equal(t, rollcall.Invalidation{Keys: []string{fmt.Sprint(i)}}, testbed.Receive(t, got))
	}
}

func TestAClusterClientThatReadsFromReplicasBehavesAsOnTheMaster(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	user, forCluster := documentedUser(t)
	c := redistest.StartCluster(t, user+forCluster)
	c.AwaitListedReplicas()
	for shard, replica := range c.Replicas {
		detach(c.Masters[shard], replica) // so that whatever is read there is stale
	}
	for name, options := range map[string]redis.ClusterOptions{
		"ReadOnly": {ReadOnly: true}, "RouteRandomly": {RouteRandomly: true}, "RouteByLatency": {RouteByLatency: true},
	} {
		t.Run(name, func(t *testing.T) {
			join := func() *testbed.Node {
				options := options
				options.Addrs, options.Username, options.Password = c.Addrs(), "rollcall", "PASSWORD"
				return testbed.On(t, redis.NewClusterClient(&options), rollcall.Options{Namespace: name, TTL: testbed.EventsOnly.TTL})
			}
			writer := join()
			writer.Set("app", "mode", "live")
			writer.Add("pay", "a")
			var follower *testbed.Node
			for range 6 { // two of the options choose by chance
				follower = join()
				assert.Equal(t, "live", testbed.Bind[settings](follower, "app").Get().Mode)
				assert.Equal(t, []string{"a"}, follower.IDs("pay"))
			}
			getsInvalidationsOneByOne(t, writer, follower)
			for _, replica := range c.Replicas {
				assert.Empty(t, replica.Do("PUBSUB", "CHANNELS", "*{"+name+"}*").Val())
			}

			c.Masters[c.Shard(name)].Do("FLUSHALL")
			assert.Equal(t, "live", testbed.Bind[settings](join(), "app").Get().Mode, "it waits for the write-back")
		})
	}
}

func TestASentinelClientThatRoutesRandomlyHearsItsOwnDB(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	s := redistest.StartSentinel(t)
	// For that option go-redis makes a cluster client, which selects the DB as it connects.
	routed := testbed.On(t, redis.NewFailoverClusterClient(&redis.FailoverOptions{
		MasterName: redistest.MasterName, SentinelAddrs: []string{s.Addr}, RouteRandomly: true, DB: 3,
	}), testbed.EventsOnly)
	plain := testbed.On(t, redis.NewClient(&redis.Options{Addr: s.Master.Addr, DB: 3}), testbed.EventsOnly)
	routed.Sees("pay")
	plain.Sees("cart")
	testbed.Join(t, s.Master, testbed.EventsOnly).Add("pay", "in DB 0")
	plain.Add("pay", "a")
	routed.Add("cart", "b")
	routed.Sees("pay", "a")
	plain.Sees("cart", "b")
	getsInvalidationsOneByOne(t, plain, routed)
}
