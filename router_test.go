package rollcall_test

import (
	"context"
	"strings"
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

const withoutRoutes = "cannot read the routes"

// splitFleet has "pay" served by a and b, and returns the client that registers them.
func splitFleet(t *testing.T, s *redistest.Server, split string) *testbed.Node {
	owner := join(t, s, testbed.Steady)
	addTagged(owner, "pay", "version", "a", "b")
	if split != "" {
		owner.Set(rollcall.RoutesConfig, "pay.split", split)
	}
	return owner
}

// seesCallers waits until there are that many for Wait to look at.
func seesCallers(t *testing.T, n *testbed.Node, callers int) {
	redistest.Until(t, "the callers are listed", func() bool {
		statuses, err := n.Config(rollcall.RoutesConfig).Status(t.Context())
		return err == nil && len(statuses) == callers
	})
}

func TestWaitOnRoutesWaitsForTheCallers(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		operator, caller := splitFleet(t, s, ""), join(t, s, eventsOnly)
		routes := operator.Config(rollcall.RoutesConfig)
		operator.List("pay") // looking makes no caller
		picksOnly(t, caller, "a", "b")
		seesCallers(t, operator, 1)

		require.NoError(t, routes.Wait(t.Context(), operator.Set(rollcall.RoutesConfig, "pay.split", "version=b 100%")))
		assert.Equal(t, []string{"b"}, pickedIDs(t.Context(), t, caller))
		assert.ErrorIs(t, routes.Wait(t.Context(), 7), rollcall.ErrInvalid)

		caller.Crash()
		revision := operator.Set(rollcall.RoutesConfig, "pay.split", "off")
		soon, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		assert.ErrorIs(t, routes.Wait(soon, revision), context.DeadlineExceeded)
	})
}

func TestWaitOnRoutesBlamesNoCallerThatStops(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	operator, caller := splitFleet(t, s, ""), join(t, s, eventsOnly)
	picksOnly(t, caller, "a", "b")
	seesCallers(t, operator, 1)
	caller.Link.DropMessages()
	revision := operator.Set(rollcall.RoutesConfig, "pay.retries", "1")
	outcome, poll := throughPolls(t, operator, func(ctx context.Context) error { return operator.Config(rollcall.RoutesConfig).Wait(ctx, revision) })
	poll()
	require.Empty(t, outcome)
	require.NoError(t, caller.Close())
	assert.NoError(t, testbed.Receive(t, outcome))
}

func TestWaitOnRoutesDoesNotTakeAFlushForTheCallersHavingStopped(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	operator, caller, waiter := splitFleet(t, s, ""), join(t, s, eventsOnly), join(t, s, eventsOnly)
	picksOnly(t, caller, "a", "b")
	seesCallers(t, operator, 1)
	caller.Crash()
	revision := operator.Set(rollcall.RoutesConfig, "pay.retries", "1")
	operator.Crash() // so that nobody writes the routes back

	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	var reads atomic.Int32
	waiter.Link.Intercept(func(f redistest.Frame) {
		if f.Is("hgetall") && strings.Contains(f.Text, "processes") {
			switch reads.Add(1) {
			case 2:
				s.Mini.FlushAll()
			case 4:
				giveUp()
			}
		}
		f.Forward()
	})
	assert.ErrorIs(t, waiter.Config(rollcall.RoutesConfig).Wait(ctx, revision), context.Canceled)
}

func TestABadStoredRouteKeepsItsLastGoodValueAndIsReported(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	operator, caller := splitFleet(t, s, "version=b 100%"), join(t, s, eventsOnly)
	routes := operator.Config(rollcall.RoutesConfig)
	picksOnly(t, caller, "b")
	seesCallers(t, operator, 1)

	bad, err := routes.Apply(t.Context(), rollcall.Change{Set: map[string]string{"pay.split": "half", "pay.mirror": "on"}, Force: true})
	require.NoError(t, err)
	err = routes.Wait(t.Context(), bad)
	assert.ErrorIs(t, err, rollcall.ErrRejected)
	assert.ErrorContains(t, err, `"half" has no share`)
	assert.NoError(t, routes.Wait(t.Context(), operator.Set(rollcall.RoutesConfig, "cart.retries", "1")), "other settings go on")
	assert.Equal(t, []string{"b"}, pickedIDs(t.Context(), t, caller))
	assert.Equal(t, 1, caller.Log.Count("a route has a bad value"))
}

func TestRoutesOutliveAFlush(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		splitFleet(t, s, "version=b 100%")
		caller := join(t, s, testbed.Steady)
		picksOnly(t, caller, "b")
		s.Do("FLUSHALL")
		redistest.Until(t, "they are written back", func() bool {
			assert.Equal(t, []string{"b"}, pickedIDs(t.Context(), t, caller))
			return caller.Log.Count("wrote it back") > 0
		})
		splitFleet(t, s, "") // the first owner would list them again only at its next heartbeat
		late := join(t, s, testbed.Steady)
		late.Sees("pay", "a", "b")
		assert.Equal(t, []string{"b"}, pickedIDs(t.Context(), t, late))
	})
}

// withoutRedis returns a client that cannot reach s until online is called.
func withoutRedis(t *testing.T, s *redistest.Server, opts rollcall.Options) (n *testbed.Node, online func()) {
	link := redistest.NewProxy(t, s.Addr)
	link.Reroute("127.0.0.1:1", nil)
	return testbed.On(t, redis.NewClient(&redis.Options{Addr: link.Addr, MaxRetries: -1}), opts), func() { link.Reroute(s.Addr, nil) }
}

func TestAnOfflineStartHasTheSavedRoutesOrSaysOnceThatItHasNone(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		split    string
		picked   []string
		warnings int
	}{{"version=b 100%", []string{"b"}, 0}, {"", []string{"a", "b"}, 1}} {
		s, opts := redistest.Mini(t), testbed.Steady
		opts.StateDir = t.TempDir()
		owner, first := splitFleet(t, s, c.split), join(t, s, opts)
		picksOnly(t, first, c.picked...)
		require.NoError(t, first.Close())

		n, online := withoutRedis(t, s, opts)
		assert.Equal(t, c.picked, pickedIDs(t.Context(), t, n))
		owner.Set(rollcall.RoutesConfig, "pay.split", "version=b 0%")
		online()
		picksOnly(t, n, "a")
		assert.Equal(t, c.warnings, n.Log.Count(withoutRoutes))
	}
}

func TestTheFirstPickAfterAFailedOneHasTheRoutes(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	splitFleet(t, s, "version=b 100%")
	n, online := withoutRedis(t, s, eventsOnly)
	_, err := n.Pick(t.Context(), "pay")
	require.Error(t, err)
	online()
	assert.Equal(t, []string{"b"}, pickedIDs(t.Context(), t, n))
	assert.Zero(t, n.Log.Count(withoutRoutes))
}

func TestTheFirstPickAfterAWrongPasswordHasTheRoutes(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	splitFleet(t, s, "version=b 100%")
	n := testbed.On(t, redis.NewClient(&redis.Options{Addr: s.Addr, Username: "late", Password: "word"}), eventsOnly)
	_, err := n.Pick(t.Context(), "pay")
	require.ErrorContains(t, err, "WRONGPASS")
	require.NoError(t, s.Do("ACL", "SETUSER", "late", "on", ">word", "+@all", "~*", "&*").Err())
	assert.Equal(t, []string{"b"}, pickedIDs(t.Context(), t, n))
}

func TestCallersWithShortDeadlinesGetTheRoutesOverASlowLink(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	splitFleet(t, s, "version=b 100%")
	n := join(t, s, eventsOnly)
	n.Link.Delay(10 * time.Millisecond)
	redistest.Until(t, "a pick gets through", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		inst, err := n.Pick(ctx, "pay")
		return err == nil && assert.Equal(t, "b", inst.ID)
	})
}

func TestACallerThatMayNotReadRoutesPicksWithoutThem(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	owner := splitFleet(t, s, "version=b 100%")
	for user, keys := range map[string][]any{"neither": {"~*:service*", "~*:leases:*", "~*:ends:*", "~*:processes"}, "no-channel": {"~*"}} {
		rights := []any{"ACL", "SETUSER", user, "on", ">word", "+@all", "resetchannels", "&*:0:[^c]*"} // all but those of configs and caches
		require.NoError(t, s.Do(append(rights, keys...)...).Err())
		n := testbed.On(t, redis.NewClient(&redis.Options{Addr: s.Addr, Username: user, Password: "word"}), eventsOnly)
		var first sync.WaitGroup
		for _, service := range []string{"cart", "stock", "mail"} {
			first.Go(func() {
				_, err := n.Instances(t.Context(), service)
				assert.NoError(t, err, user)
			})
		}
		first.Wait()
		assert.Equal(t, []string{"a", "b"}, pickedIDs(t.Context(), t, n), user)
		assert.Equal(t, 1, n.Log.Count(withoutRoutes), user)
	}
	seesCallers(t, owner, 2)
	assert.NoError(t, owner.Config(rollcall.RoutesConfig).Wait(t.Context(), 1), "nobody waits for them")
}

func TestABlockedBuildHoldsUpNoOtherServicesRoute(t *testing.T) {
	t.Parallel()
	s, blocked := redistest.Mini(t), make(chan struct{})
	defer close(blocked)
	stuck := rollcall.BalancerFunc(func(endpoints []*rollcall.Endpoint) rollcall.Picker {
		if len(endpoints) == 1 { // under the split
			<-blocked
		}
		return rollcall.Random().Build(endpoints)
	})
	owner := splitFleet(t, s, "")
	addTagged(owner, "cart", "version", "a", "b")
	n := join(t, s, rollcall.Options{TTL: eventsOnly.TTL, Balancers: map[string]rollcall.Balancer{"cart": stuck}})
	n.List("cart")
	n.List("pay")
	owner.Set(rollcall.RoutesConfig, "cart.split", "version=b 5%")
	owner.Set(rollcall.RoutesConfig, "pay.split", "version=b 100%")
	picksOnly(t, n, "b")
}
