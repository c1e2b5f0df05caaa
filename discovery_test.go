package rollcall_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func watch(ctx context.Context, t *testing.T, n *testbed.Node, service string) <-chan []rollcall.Instance {
	t.Helper()
	lists, err := n.Watch(ctx, service)
	require.NoError(t, err)
	return lists
}

func nextIDs(t *testing.T, lists <-chan []rollcall.Instance) []string {
	t.Helper()
	return testbed.IDs(testbed.Receive(t, lists))
}

func TestEventsCarryTheChange(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n, caller := join(t, s, eventsOnly), join(t, s, eventsOnly)
		n.Add("pay", "b")
		caller.Sees("pay", "b")
		reg := n.Add("pay", "a")
		caller.Sees("pay", "a", "b")
		require.NoError(t, reg.Unregister())
		caller.Sees("pay", "b")
		assert.EqualValues(t, 1, caller.Stats().Snapshots)
		assert.EqualValues(t, 2, caller.Stats().Events)
	})
}

func TestTheOnlyInstanceLeaves(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n, caller := join(t, s, eventsOnly), join(t, s, eventsOnly)
		reg := n.Add("pay", "a")
		caller.Sees("pay", "a")
		require.NoError(t, reg.Unregister())
		caller.Sees("pay")
		_, err := caller.Pick(t.Context(), "pay")
		require.ErrorIs(t, err, rollcall.ErrNoInstances)
		assert.EqualError(t, err, `rollcall: service "pay": no instances`)
		services, err := caller.Services(t.Context())
		require.NoError(t, err)
		assert.Empty(t, services)
	})
}

func TestACrashedInstanceLeavesEveryList(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		join(t, s, steady).Add("pay", "a")
		doomed, caller := join(t, s, brief), join(t, s, steady)
		doomed.Add("pay", "b")
		doomed.Add("solo", "c")
		caller.Sees("solo", "c")
		lists := watch(t.Context(), t, caller, "pay")
		until(t, "Watch has both", func() bool { return len(nextIDs(t, lists)) == 2 })

		doomed.Crash()
		assert.Equal(t, []string{"a"}, nextIDs(t, lists))
		caller.Sees("solo")
		assert.ErrorIs(t, errOf(caller.Pick(t.Context(), "solo")), rollcall.ErrNoInstances)
	})
}

func TestAFirstLoadSkipsLeasesThatNobodySwept(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	n := join(t, s, steady)
	n.Add("pay", "a")
	n.Crash()
	s.Mini.SetTime(time.Now().Add(time.Hour))
	assert.Empty(t, stored(t, s, "pay"))
}

func TestWatch(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n, caller := join(t, s, eventsOnly), join(t, s, eventsOnly)
		ctx, cancel := context.WithCancel(t.Context())
		first := watch(ctx, t, caller, "pay")
		assert.Empty(t, nextIDs(t, first))
		cancel()
		assert.Nil(t, testbed.Receive(t, first), "closed")

		slow := watch(t.Context(), t, caller, "pay")
		for _, id := range []string{"c", "a", "b"} {
			n.Must(rollcall.Instance{Service: "pay", ID: id, Addr: "127.0.0.1:1", Metadata: map[string]string{"zone": "x"}})
		}
		caller.Sees("pay", "a", "b", "c")
		require.NoError(t, caller.Refresh(t.Context()))
		list := testbed.Receive(t, slow)
		assert.Equal(t, []string{"a", "b", "c"}, testbed.IDs(list), "a slow reader gets the latest")
		list[0].Metadata["zone"] = "the reader's own copy"
		assert.Equal(t, "x", caller.List("pay")[0].Metadata["zone"])

		require.NoError(t, caller.Refresh(t.Context()))
		assert.Empty(t, slow, "nothing has changed")
	})
}

func TestListsAreRightWhenEveryMessageIsLost(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n, checking, refreshing := join(t, s, steady), join(t, s, steady), join(t, s, eventsOnly)
		reg := n.Add("pay", "a")
		for _, caller := range []*testbed.Node{checking, refreshing} {
			caller.Sees("pay", "a")
			caller.Link.DropMessages()
		}
		n.Add("pay", "b")
		require.NoError(t, reg.Unregister())
		checking.Sees("pay", "b")

		require.Equal(t, []string{"a"}, refreshing.IDs("pay"))
		require.NoError(t, refreshing.Refresh(t.Context()))
		assert.Equal(t, []string{"b"}, refreshing.IDs("pay"))
	})
}

func TestTheLastListIsServedThroughAnOutage(t *testing.T) {
	testbed.Slow(t)
	each(t, func(t *testing.T, s *server) {
		n, caller := join(t, s, brief), join(t, s, brief)
		n.Add("pay", "a")
		caller.Sees("pay", "a")
		caller.Link.Cut()
		until(t, "it is cut off", func() bool { return !caller.Stats().Connected })
		n.Crash()
		join(t, s, steady).Sees("pay")
		until(t, "Redis has forgotten it", func() bool { return len(s.Keys()) == 0 })
		assert.Equal(t, []string{"a"}, caller.IDs("pay"))
		require.Error(t, errOf(caller.Pick(t.Context(), "never-loaded")))

		caller.Link.Restore()
		caller.Sees("pay")
		assert.ErrorIs(t, errOf(caller.Pick(t.Context(), "never-loaded")), rollcall.ErrNoInstances)
	})
}

func TestLeasesThatLapseWhileWritesAreRefusedGetTimeToReturn(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	s := redistest.Real(t)
	n, caller := join(t, s, rollcall.Options{TTL: 3 * time.Second}), join(t, s, steady)
	reg := n.Add("pay", "a")
	caller.Sees("pay", "a")
	mend := s.FailToSave()
	until(t, "the lease has lapsed", func() bool { return reg.Err() != nil })
	assert.ErrorContains(t, reg.Err(), "MISCONF")
	caller.Exchanges(5)

	n.Link.Cut() // so that the caller's sweep would come first
	mend()
	caller.Exchanges(5)
	assert.Equal(t, []string{"a"}, caller.IDs("pay"))
}

func TestAServiceLoadsWhileWritesAreRefused(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	join(t, s, rollcall.Options{TTL: time.Hour}).Add("pay", "a")
	s.FailToSave()
	inst, err := join(t, s, steady).Pick(t.Context(), "pay")
	require.NoError(t, err)
	assert.Equal(t, "a", inst.ID)
}

func TestAfterALossInstancesStayButAnUnregisterCounts(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n, caller := join(t, s, eventsOnly), join(t, s, steady)
		n.Add("pay", "a")
		reg := n.Add("pay", "b")
		caller.Sees("pay", "a", "b")
		s.Do("FLUSHALL")
		require.NoError(t, caller.Refresh(t.Context()))
		assert.Equal(t, []string{"a", "b"}, caller.IDs("pay"))
		require.NoError(t, reg.Unregister())
		caller.Sees("pay", "a")
	})
}

func TestBadDataInRedisHidesNoGoodInstance(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n, caller := join(t, s, steady), join(t, s, steady)
		n.Add("pay", "a")
		s.Do("HSET", key("service:pay"),
			"i:garbage", "\xff\x00", "stray", "x",
			"i:json", "L 1 owner 0 1 0 1000 {",
			"i:weight", `L 1 owner 0 1 0 1000 {"addr":"h:1","weight":-5}`,
			"i:addr", `L 1 owner 0 1 0 1000 {"addr":"h\r\nX: y:1","weight":1}`,
			"i:later", `L 1 owner 0 1 0 60000 {"addr":"h:1","weight":1,"field_of_a_later_release":[1]}`)
		assert.Equal(t, []string{"a", "later"}, caller.IDs("pay"))

		for _, message := range []string{"hello", "", "3:abc3:def", "99999999999999999999:"} {
			s.Do("PUBLISH", key("0:service:pay"), message)
		}
		n.Add("pay", "b")
		caller.Sees("pay", "a", "b", "later")

		// A resync may have brought that list ahead of the messages.
		caller.Sees("barrier") // its subscription is confirmed behind every earlier message
		require.NoError(t, caller.Refresh(t.Context()))
		assert.Equal(t, 1, caller.Log.Count("corrupt record"))
		assert.Equal(t, 1, caller.Log.Count("foreign message"))

		s.Do("SET", key("service:wrong"), "a string")
		require.ErrorContains(t, errOf(caller.Pick(t.Context(), "wrong")), "WRONGTYPE")
		assert.ErrorContains(t, errOf(n.Register(t.Context(), rollcall.Instance{Service: "wrong", Addr: "127.0.0.1:1"})), "WRONGTYPE")
	})
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, steady)
		for _, kind := range []string{"service", "config", "cache"} {
			s.Do("HSET", key(kind+":other"), "v", "2.whatever")
		}
		for name, call := range calls(n.Client) {
			if !slices.Contains([]string{"Services", "Configs", "Refresh"}, name) {
				assert.ErrorContains(t, call(t.Context()), "format 2", name)
			}
		}
		assert.Len(t, s.Keys(), 3)
	})
}

func TestBeginLoadsTheServiceAndTakesFeedback(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly)
		n.Add("pay", "a")
		n.Add("pay", "b")
		// The time aside is short, so look at what the balancer is given instead of at later picks.
		built := make(chan int, 16)
		caller := join(t, s, rollcall.Options{TTL: eventsOnly.TTL, Balancer: rollcall.BalancerFunc(func(endpoints []*rollcall.Endpoint) rollcall.Picker {
			built <- len(endpoints)
			return rollcall.RoundRobin().Build(endpoints)
		})})
		inst, done, err := caller.Begin(t.Context(), "pay")
		require.NoError(t, err)
		assert.Contains(t, []string{"a", "b"}, inst.ID)
		assert.Equal(t, 2, testbed.Receive(t, built))
		done(rollcall.ErrUnreachable)
		assert.Equal(t, 1, testbed.Receive(t, built))

		for service, want := range map[string]error{"mail": rollcall.ErrNoInstances, "": rollcall.ErrInvalid} {
			_, done, err = caller.Begin(t.Context(), service)
			require.ErrorIs(t, err, want)
			assert.NotPanics(t, func() { done(nil) })
		}
	})
}
