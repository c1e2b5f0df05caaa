package rollcall_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// addTagged registers instances of service, each with the first letter of its ID as that Metadata.
func addTagged(n *testbed.Node, service, key string, ids ...string) (regs []*rollcall.Registration) {
	for _, id := range ids {
		regs = append(regs, n.Must(rollcall.Instance{Service: service, ID: id, Addr: "127.0.0.1:1", Metadata: map[string]string{key: id[:1]}}))
	}
	return regs
}

// A route's shares hold to within a few picks, and so do those of RoundRobin.
const (
	sharePicks    = 1000
	pickTolerance = 0.03
)

// sharesOf returns, by ID, the share of a client's picks of "pay".
func sharesOf(ctx context.Context, t *testing.T, n *testbed.Node) map[string]float64 {
	t.Helper()
	shares := map[string]float64{}
	for range sharePicks {
		inst, err := n.Pick(ctx, "pay")
		if err != nil {
			t.Fatal(err)
		}
		shares[inst.ID] += 1.0 / sharePicks
	}
	return shares
}

func pickedIDs(ctx context.Context, t *testing.T, n *testbed.Node) []string {
	t.Helper()
	return slices.Sorted(maps.Keys(sharesOf(ctx, t, n)))
}

// picksOnly waits until n's picks of "pay" go to exactly ids.
func picksOnly(t *testing.T, n *testbed.Node, ids ...string) {
	t.Helper()
	redistest.Until(t, fmt.Sprint("picks go to ", ids), func() bool { return slices.Equal(ids, pickedIDs(t.Context(), t, n)) })
}

// endCallTo begins calls to "pay" until one goes to id, and ends that one with outcome.
func endCallTo(ctx context.Context, t *testing.T, n *testbed.Node, id string, outcome error) {
	t.Helper()
	for range 1000 {
		inst, done, err := n.Begin(ctx, "pay")
		require.NoError(t, err)
		if inst.ID == id {
			done(outcome)
			return
		}
		done(rollcall.ErrNotSent)
	}
	t.Fatal(id, "is not picked")
}

func TestASplitHoldsFromTheFirstPickAndChangesLive(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		operator, caller := join(t, s, eventsOnly), join(t, s, eventsOnly)
		addTagged(operator, "pay", "version", "a1", "a2", "b1")
		operator.Set(rollcall.RoutesConfig, "pay.split", "version=b 0%")
		assert.Equal(t, []string{"a1", "a2"}, pickedIDs(t.Context(), t, caller))

		caller.Set(rollcall.RoutesConfig, "pay.split", "version = b  80 %")
		assert.InDeltaMapValues(t, map[string]float64{"a1": 0.1, "a2": 0.1, "b1": 0.8}, sharesOf(t.Context(), t, caller), pickTolerance)
		operator.Set(rollcall.RoutesConfig, "pay.split", "version=b 100%")
		picksOnly(t, caller, "b1")
		require.NoError(t, operator.Config(rollcall.RoutesConfig).Delete(t.Context(), ""))
		picksOnly(t, caller, "a1", "a2", "b1")
		assert.NotContains(t, caller.Log.String(), "WARN")
	})
}

func TestNoCallFailsWhenASideOfASplitCannotServe(t *testing.T) {
	t.Parallel()
	notB := rollcall.Only(func(i rollcall.Instance) bool { return i.ID != "b" }, nil)
	for name, lose := range map[string]func(*testing.T, *testbed.Node, *rollcall.Registration){
		"scaled to nothing": func(t *testing.T, _ *testbed.Node, reg *rollcall.Registration) { require.NoError(t, reg.Unregister()) },
		"draining": func(t *testing.T, n *testbed.Node, _ *rollcall.Registration) {
			require.NoError(t, n.SetDraining(t.Context(), "pay", "b", true))
		},
		"unreachable": func(t *testing.T, n *testbed.Node, _ *rollcall.Registration) {
			endCallTo(t.Context(), t, n, "b", rollcall.ErrUnreachable)
		},
		"not accepted": nil,
	} {
		t.Run(name, func(t *testing.T) {
			opts := eventsOnly
			if lose == nil {
				opts.Balancer = notB
			}
			n := join(t, redistest.Mini(t), opts)
			regs := addTagged(n, "pay", "version", "a", "b", "c")
			n.Set(rollcall.RoutesConfig, "pay.split", "version=b 50%, version=c 0%")
			if n.List("pay"); lose != nil {
				lose(t, n, regs[1])
			}
			assert.Equal(t, []string{"a"}, pickedIDs(t.Context(), t, n))
			require.NoError(t, regs[0].Unregister())
			assert.Equal(t, []string{"c"}, pickedIDs(t.Context(), t, n), "a side at 0% comes last")
		})
	}
}

func TestASideAtZeroGetsNoHedgeButSavesACallThatWouldFail(t *testing.T) {
	t.Parallel()
	n := join(t, redistest.Mini(t), eventsOnly)
	old, _ := serve(t, n, "old", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			hangs(w, r)
		}
	})
	_, withdrawn := serve(t, n, "withdrawn", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "withdrawn") })
	require.NoError(t, withdrawn.Update(t.Context(), func(i *rollcall.Instance) { i.Metadata["version"] = "b" }))
	n.Set(rollcall.RoutesConfig, "pay.split", "version=b 0%", "pay.hedge", "1ms", "pay.timeout", "200ms")
	client := httpClient(t, n, nil)
	_, err := send(t.Context(), client, http.MethodGet, "http://pay/slow", nil)
	assert.ErrorIs(t, err, context.DeadlineExceeded)

	n.Set(rollcall.RoutesConfig, "pay.timeout", "off")
	old.Close()
	reply, err := send(t.Context(), client, http.MethodGet, "http://pay/", nil)
	require.NoError(t, err)
	assert.Equal(t, "withdrawn", reply)
}

func TestASideAtZeroGetsNoHedgeUnderAnyBalancerNorWhileItIsAside(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		balancer string
		aside    bool
	}{"a hash looks for the key's next owner": {"consistent-hash", false}, "it is aside": {"round-robin", true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := join(t, redistest.Mini(t), eventsOnly)
			serve(t, n, "old", hangs)
			_, withdrawn := serve(t, n, "withdrawn", func(http.ResponseWriter, *http.Request) {})
			require.NoError(t, withdrawn.Update(t.Context(), func(i *rollcall.Instance) { i.Metadata["version"] = "b" }))
			if c.aside {
				endCallTo(t.Context(), t, n, "withdrawn", rollcall.ErrUnreachable)
			}
			n.Set(rollcall.RoutesConfig, "pay.split", "version=b 0%", "pay.balancer", c.balancer, "pay.hedge", "1ms", "pay.timeout", "200ms")
			_, err := send(t.Context(), httpClient(t, n, nil), http.MethodGet, "http://pay/", nil)
			assert.ErrorIs(t, err, context.DeadlineExceeded)
		})
	}
}

func TestAKeyStaysOnItsSideInEveryProcessAndZone(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	here := join(t, s, rollcall.Options{TTL: eventsOnly.TTL, Labels: map[string]string{"zone": "x"}})
	there := join(t, s, rollcall.Options{TTL: eventsOnly.TTL, Labels: map[string]string{"zone": "y"}})
	for _, id := range []string{"ax", "ay", "bx", "by"} {
		here.Must(rollcall.Instance{Service: "pay", ID: id, Addr: "127.0.0.1:1", Metadata: map[string]string{"version": id[:1], "zone": id[1:]}})
	}
	here.Set(rollcall.RoutesConfig, "pay.split", "version=b 30%", "*.near", "zone", "*.balancer", "consistent-hash")
	shares := map[string]float64{}
	for i := range 5000 {
		ctx := rollcall.WithKey(t.Context(), fmt.Sprint("user-", i))
		one, _ := here.Pick(ctx, "pay")
		other, _ := there.Pick(ctx, "pay")
		require.Equal(t, one.ID, other.ID)
		shares[one.ID] += 1.0 / 5000
	}
	assert.InDeltaMapValues(t, map[string]float64{"ax": 0.35, "ay": 0.35, "bx": 0.15, "by": 0.15}, shares, pickTolerance)
	assert.Equal(t, []string{"ay", "by"}, pickedIDs(t.Context(), t, there), "without a key, calls stay near")
	assert.Equal(t, "user", rollcall.KeyFromContext(rollcall.WithKey(t.Context(), "user")))
}

func TestASmallZoneGetsNoMoreThanItsShare(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	others, n := join(t, s, eventsOnly), join(t, s, rollcall.Options{TTL: eventsOnly.TTL, Labels: map[string]string{"zone": "a"}})
	addTagged(others, "pay", "zone", "a", "b1", "b2", "b3", "b4", "c1", "c2", "c3", "c4")
	others.Set(rollcall.RoutesConfig, "pay.near", "zone")
	keepsLocal := func(share float64) {
		redistest.Until(t, fmt.Sprint(share, " stays in the zone"), func() bool {
			got := sharesOf(t.Context(), t, n)["a"]
			return got > share-pickTolerance && got < share+pickTolerance
		})
	}
	keepsLocal(1.0 / 3) // of the third of all calls that it takes to be from here
	addTagged(n, "cart", "zone", "a")
	keepsLocal(1.0 / 9) // its own service is only here
	addTagged(others, "cart", "zone", "b1", "b2", "b3", "b4", "c1", "c2", "c3", "c4")
	picksOnly(t, n, "a")
}

func TestARoutesBalancerIsForCallersThatNameNone(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	plain := join(t, s, eventsOnly)
	addTagged(plain, "pay", "zone", "a", "b")
	plain.Set(rollcall.RoutesConfig, "pay.balancer", "ConsistentHash")
	keyed := rollcall.WithKey(t.Context(), "user")
	assert.Len(t, pickedIDs(keyed, t, plain), 1)
	for _, opts := range []rollcall.Options{{Balancer: rollcall.RoundRobin()}, {Balancers: map[string]rollcall.Balancer{"pay": rollcall.Random()}}} {
		assert.Len(t, pickedIDs(keyed, t, join(t, s, opts)), 2)
	}
}

func TestAnAdaptersPoolFollowsTheRoute(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	p := join(t, s, eventsOnly).NewPool("pay", nil)
	p.Set([]rollcall.Instance{{ID: "a"}, {ID: "b", Metadata: map[string]string{"version": "b"}}})
	join(t, s, eventsOnly).Set(rollcall.RoutesConfig, "pay.split", "version=b 100%")
	redistest.Until(t, "the split holds", func() bool { return slices.Equal([]string{"b"}, inUse(t, p)) })
}

func TestABadRouteIsRefusedAndNothingIsWritten(t *testing.T) {
	t.Parallel()
	routes := join(t, redistest.Mini(t), eventsOnly).Config(rollcall.RoutesConfig)
	change := rollcall.Change{Set: map[string]string{"pay.retries": "1", "pay.timout": "2s"}}
	_, err := routes.Apply(t.Context(), change)
	assert.ErrorIs(t, err, rollcall.ErrInvalid)
	assert.ErrorContains(t, err, `did you mean "timeout"?`)
	_, err = routes.Check(t.Context(), change)
	assert.ErrorIs(t, err, rollcall.ErrInvalid)
	_, err = routes.StartCanary(t.Context(), rollcall.Change{Set: map[string]string{"pay.retries": "1"}}, rollcall.Target{Percent: 10})
	assert.ErrorContains(t, err, "routes take no canary")
	_, err = routes.Apply(t.Context(), rollcall.Change{Set: map[string]string{"pay.retries": "1"}, Secrets: []string{"pay.retries"}, Force: true})
	assert.ErrorContains(t, err, "cannot be secret")
	state, err := routes.Read(t.Context())
	require.NoError(t, err)
	assert.Zero(t, state.Revision)
}

func TestARollbackLeavesSplitsAlone(t *testing.T) {
	t.Parallel()
	n := join(t, redistest.Mini(t), eventsOnly)
	first := n.Set(rollcall.RoutesConfig, "pay.split", "version=b 50%", "pay.retries", "1")
	n.Set(rollcall.RoutesConfig, "pay.split", "version=b 0%", "cart.split", "version=b 0%", "pay.retries", "2", "pay.hedge", "auto")
	back, err := n.Config(rollcall.RoutesConfig).PlanRollback(t.Context(), first)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"pay.retries": "1"}, back.Set)
	assert.Equal(t, []string{"pay.hedge"}, back.Delete)
}

func TestWatchRouteSendsOnlyChangesToItsService(t *testing.T) {
	t.Parallel()
	n := join(t, redistest.Mini(t), eventsOnly)
	ctx, stop := context.WithCancel(t.Context())
	settings, err := n.WatchRoute(ctx, "pay")
	require.NoError(t, err)
	assert.Empty(t, testbed.Receive(t, settings))
	n.Set(rollcall.RoutesConfig, "cart.retries", "2")
	n.Set(rollcall.RoutesConfig, "pay.retries", " 1", "*.timeout", "2 S")
	assert.Equal(t, map[string]string{"pay.retries": "1", "*.timeout": "2s"}, testbed.Receive(t, settings))
	stop()
	assert.Nil(t, testbed.Receive(t, settings))
}
