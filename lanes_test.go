package rollcall_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func addInLane(n *testbed.Node, lane, id string) *rollcall.Registration {
	return n.Must(rollcall.Instance{Service: "pay", ID: id, Addr: "127.0.0.1:1", Lane: lane})
}

func TestOnlyALanesCallsReachIt(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		n := join(t, s, eventsOnly)
		ordinary, anns := n.Add("pay", "main"), addInLane(n, " ann ", "anns")
		addInLane(n, "bob", "bobs")
		in := func(lane string) context.Context { return rollcall.WithLane(t.Context(), lane) }
		assert.Equal(t, []string{"main"}, pickedIDs(in("ann"), t, n), "lanes are off")
		assert.Len(t, n.Health(), 1)

		n.Set(rollcall.RoutesConfig, "*.lanes", "on")
		for lane, want := range map[string]string{"": "main", "ann": "anns", "bob": "bobs", "cy": "main"} {
			assert.Equal(t, []string{want}, pickedIDs(in(lane), t, n), lane)
		}
		assert.Len(t, n.Health(), 3)
		require.NoError(t, anns.Update(t.Context(), func(i *rollcall.Instance) { i.Draining = true }))
		assert.Equal(t, []string{"main"}, pickedIDs(in("ann"), t, n))

		require.NoError(t, ordinary.Unregister())
		for _, lane := range []string{"", "ann"} {
			_, err := n.Pick(in(lane), "pay")
			assert.ErrorIs(t, err, rollcall.ErrNoInstances, "not even as a last resort")
		}
		n.Set(rollcall.RoutesConfig, "pay.lanes", "off")
		assert.Empty(t, n.Health())
	})
}

func TestOnlyWatchAllListsLanes(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	owner, n := join(t, s, eventsOnly), join(t, s, eventsOnly)
	ordinary, err := n.Watch(t.Context(), "pay")
	require.NoError(t, err)
	all, err := n.WatchAll(t.Context(), "pay")
	require.NoError(t, err)
	assert.Empty(t, testbed.Receive(t, ordinary))
	assert.Empty(t, testbed.Receive(t, all))

	reg := addInLane(owner, "ann", "anns")
	assert.Equal(t, []rollcall.Instance{reg.Instance()}, testbed.Receive(t, all))
	assert.False(t, reg.Instance().Draining)
	assert.Empty(t, n.List("pay"))
	owner.Add("pay", "main")
	assert.Equal(t, []string{"main"}, testbed.IDs(testbed.Receive(t, ordinary)), "a lane's change sends nothing")

	_, err = owner.Register(t.Context(), rollcall.Instance{Service: "pay", Addr: "127.0.0.1:2", Lane: "a\nb"})
	assert.ErrorIs(t, err, rollcall.ErrInvalid)
}

func TestAFailingLaneShowsItsErrorsAndHarmsNoOtherCall(t *testing.T) {
	t.Parallel()
	n := join(t, redistest.Mini(t), eventsOnly)
	n.Set(rollcall.RoutesConfig, "pay.lanes", "on")
	n.Add("pay", "good")
	n.Add("pay", "sick")
	for _, lane := range []string{"ann", "bob"} {
		addInLane(n, lane, lane)
		for range 20 {
			endCallTo(rollcall.WithLane(t.Context(), lane), t, n, lane, errFailed)
		}
	}
	for range 5 {
		endCallTo(t.Context(), t, n, "sick", errFailed)
	}
	assert.Equal(t, []string{"good"}, pickedIDs(t.Context(), t, n))

	anns := rollcall.WithLane(t.Context(), "ann")
	assert.Equal(t, []string{"ann"}, pickedIDs(anns, t, n))
	endCallTo(anns, t, n, "ann", rollcall.ErrUnreachable)
	assert.Equal(t, []string{"good"}, pickedIDs(anns, t, n), "a crashed one is as good as gone")
	redistest.Until(t, "it gets a trial", func() bool {
		inst, done, err := n.Begin(anns, "pay")
		done(nil)
		return err == nil && inst.ID == "ann"
	})
}

type mainBuild struct {
	Limit int `config:"limit" default:"1"`
}

type branchBuild struct {
	Limit uint8 `config:"limit" default:"2"`
}

func TestAProcessThatServesOnlyLanesHasNoSayInAChange(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		ordinary, branch := join(t, s, eventsOnly), join(t, s, eventsOnly)
		config, large := ordinary.Config("pay"), rollcall.Change{Set: map[string]string{"limit": "1000"}}
		main := testbed.Bind[mainBuild](ordinary, "pay")
		limit := testbed.Bind[branchBuild](branch, "pay")
		_, err := config.Check(t.Context(), large)
		require.ErrorIs(t, err, rollcall.ErrInvalid, "until it has registered, it is a build as any")

		addInLane(branch, "ann", "anns")
		var verdicts []rollcall.Verdict
		redistest.Until(t, "the change passes", func() bool {
			verdicts, err = config.Check(t.Context(), large)
			return err == nil
		})
		assert.Contains(t, fmt.Sprint(verdicts), "serves only lanes, would keep its old values")

		k, err := config.StartCanary(t.Context(), rollcall.Change{Set: map[string]string{"limit": "7"}}, rollcall.Target{Percent: 100})
		require.NoError(t, err)
		require.NoError(t, k.Wait(t.Context()))
		require.NoError(t, branch.Refresh(t.Context()))
		assert.Equal(t, []int{7, 2}, []int{main.Get().Limit, int(limit.Get().Limit)})
		require.NoError(t, k.Abort(t.Context()))
		assert.NoError(t, config.Wait(t.Context(), ordinary.Set("pay", "limit", "1000")))

		require.NoError(t, main.Close())
		require.NoError(t, branch.Close())
		state, err := config.Read(t.Context())
		require.NoError(t, err)
		assert.Equal(t, "1", state.Entries["limit"].Default, "it is not the newest build, also after both have stopped")
	})
}
