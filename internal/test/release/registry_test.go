package release_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/release/peer"
	"github.com/rollcall/rollcall/internal/test/release/puppet/remote"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func aProcessRecordIsNeitherSweptNorMistaken(t *testing.T, b *bed) {
	n := b.node(rollcall.Options{TTL: time.Hour, Labels: map[string]string{"zone": "a"}})
	n.Add("pay", "new")
	sweeper, doomed := b.released(testbed.Steady), b.released(rollcall.Options{TTL: time.Second})
	doomed.Add("pay", "old")
	sweeper.Sees("pay", "new", "old")
	listed := func() []rollcall.Process {
		processes, err := n.Processes(t.Context())
		require.NoError(t, err)
		return processes
	}
	redistest.Until(t, "the process is listed", func() bool { return len(listed()) == 1 && len(listed()[0].Serves) == 1 })
	before := listed()

	doomed.Crash()
	sweeper.Sees("pay", "new")
	assert.Equal(t, before, listed())
	assert.Equal(t, []string{"pay"}, peer.Ask[[]string](sweeper, "Names", remote.Request{}))
	logNoWarning(t, sweeper)
}

func aWarmUpIsFollowed(t *testing.T, b *bed) {
	caller := b.released(testbed.EventsOnly)
	caller.Sees("cart")
	b.node(rollcall.Options{TTL: time.Hour, WarmUp: time.Second}).Add("cart", "a")
	redistest.Until(t, "it has its full weight", func() bool {
		list := caller.List("cart")
		return len(list) == 1 && list[0].Weight == 100
	})

	b.node(testbed.EventsOnly).Add("pay", "warm")
	b.node(rollcall.Options{TTL: time.Hour, WarmUp: time.Hour}).Add("pay", "cold")
	caller.Sees("pay", "cold", "warm")
	assert.Equal(t, 10, caller.List("pay")[0].Weight)
	keys := remote.Request{Name: "pay"}
	for i := range 1000 {
		keys.Keys = append(keys.Keys, fmt.Sprint("user-", i))
	}
	picks := peer.Ask[[]string](caller, "Pick", keys)
	assert.Equal(t, picks, peer.Ask[[]string](b.today(testbed.EventsOnly), "Pick", keys))
	assert.InDelta(t, 1000*100/110, len(slices.DeleteFunc(picks, func(id string) bool { return id == "cold" })), 40)
	logNoWarning(t, caller)
}

// A released follower does not ask for its cache to be kept, as today's do.
func aFollowedCacheIsKeptAndNotCleared(t *testing.T, b *bed) {
	follower, n := b.released(testbed.Steady), b.node(testbed.EventsOnly)
	follower.Do("OnInvalidate", remote.Request{Name: "users"})
	const index = "rollcall:{default}:caches"
	b.Do("ZADD", index, 1, "users") // as when a client of today's last followed it long ago
	sweeper := store.New(n.Redis, "default", store.Host{Life: t.Context(), Tasks: new(task.Group), Replied: func() {}, Failed: func(error) {}})
	require.NoError(t, sweeper.ExpireCaches(t.Context(), nil))
	assert.Greater(t, b.Admin.ZScore(t.Context(), index, "users").Val(), float64(time.Now().UnixMilli()))

	require.NoError(t, n.Invalidate(t.Context(), "users", "1"))
	redistest.Until(t, "it arrives", func() bool { return len(follower.Report().Invalidations) > 0 })
	assert.Equal(t, []rollcall.Invalidation{{Keys: []string{"1"}}}, follower.Report().Invalidations)
	logNoWarning(t, follower)
}
