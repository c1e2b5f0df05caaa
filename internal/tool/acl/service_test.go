package acl_test

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/internal/tool/snapshot"
)

// A shop is a process of the user "service", beside an operator of the user "pipeline".
type shop struct {
	*bed
	service, pipeline *testbed.Node
	orders            *rollcall.Config // the pipeline's
	binding           *rollcall.Binding[settings]
}

func openShop(t *testing.T, b *bed, opts rollcall.Options) *shop {
	s := &shop{bed: b, service: b.join("service", opts), pipeline: b.join("pipeline", testbed.Steady)}
	s.orders = s.pipeline.Config("orders")
	b.join("default", testbed.EventsOnly).Set("company", "region", "eu")
	s.pipeline.Set("orders", "limit", "20", "password", "hunter2")
	var err error
	s.binding, err = bindOrders(t, s.service)
	require.NoError(t, err)
	_, err = s.binding.Observe(func(now *settings) error {
		assert.NotEqual(t, 10, now.Limit, "it fell back to a default")
		assert.Equal(t, "eu", now.Region)
		return nil
	})
	require.NoError(t, err)
	return s
}

// sets writes as soon as Redis takes it, and waits until the service has it.
func (s *shop) sets(key, value string) {
	s.t.Helper()
	var revision int64
	redistest.Until(s.t, "the write is made", func() bool {
		var err error
		revision, err = s.orders.Apply(s.t.Context(), rollcall.Change{Set: map[string]string{key: value}})
		return err == nil
	})
	redistest.Until(s.t, "the service reports it", func() bool {
		statuses, _ := s.orders.Status(s.t.Context())
		return len(statuses) == 1 && statuses[0].Revision >= revision
	})
	require.NoError(s.t, s.orders.Wait(s.t.Context(), revision))
}

// lacks waits until the service reports that Redis lacks those keys of "orders".
func (s *shop) lacks(keys ...string) {
	s.t.Helper()
	redistest.Until(s.t, "the service reports that Redis lacks "+strings.Join(keys, " "), func() bool {
		processes, _ := s.pipeline.Processes(s.t.Context())
		return slices.ContainsFunc(processes, func(p rollcall.Process) bool {
			return p.Serves["pay"] != nil && slices.Equal(keys, p.Lacking["orders"])
		})
	})
}

func (s *shop) stored(key string) string {
	return s.master.Admin.HGet(s.t.Context(), prefix+"config:orders", "k:"+key).Val()
}

var briskly = rollcall.Options{TTL: 4 * time.Second, RefreshInterval: 50 * time.Millisecond}

func TestAllThatAServiceDoesIsAllowed(t *testing.T) {
	onBoth(t, func(t *testing.T, b *bed) {
		s, ctx := openShop(t, b, testbed.Steady), t.Context()
		assert.Equal(t, settings{Limit: 20, Region: "eu", Password: "hunter2"}, *s.binding.Get())
		s.callsByItsRoute()

		invalidations := make(chan rollcall.Invalidation, 10)
		_, err := s.service.OnInvalidate(ctx, "users", func(inv rollcall.Invalidation) { invalidations <- inv })
		require.NoError(t, err)
		require.NoError(t, b.join("service", testbed.Steady).Invalidate(ctx, "users", "7"))
		assert.Equal(t, []string{"7"}, testbed.Receive(t, invalidations).Keys)

		table := strings.Repeat("0123456789abcdef", 40_000) // more chunks than one reply has
		for _, large := range []string{"", table} {
			_, err = s.orders.Check(ctx, rollcall.Change{Set: map[string]string{"limit": "-1", "table": large}})
			assert.ErrorContains(t, err, "limit is negative")
		}
		s.sets("table", table)
		assert.True(t, s.binding.Get().Table == table)
		assert.NotContains(t, b.master.Keys(), prefix+"pieces:orders", "it stores no chunks")

		canary, err := s.orders.StartCanary(ctx, rollcall.Change{Set: map[string]string{"limit": "30", "table": table + "!"}}, rollcall.Target{Percent: 100})
		require.NoError(t, err)
		require.NoError(t, canary.Wait(ctx))
		assert.Equal(t, 30, s.binding.Get().Limit)
		require.NoError(t, errOf(canary.Promote(ctx)))
		canary, err = s.orders.StartCanary(ctx, rollcall.Change{Set: map[string]string{"limit": "40"}}, rollcall.Target{Percent: 100})
		require.NoError(t, err)
		require.NoError(t, canary.Wait(ctx))
		s.sets("limit", "50") // which ends the canary
		assert.Equal(t, 50, s.binding.Get().Limit)

		state, err := s.orders.Read(ctx)
		require.NoError(t, err)
		assert.True(t, state.Entries["password"].Secret, "by its declaration")
		assert.False(t, b.master.Admin.HExists(ctx, prefix+"config:orders", "s:password").Val(), "it marks nothing")
		states, err := s.service.Config("orders").Watch(ctx)
		require.NoError(t, err)
		assert.True(t, testbed.Receive(t, states).Entries["password"].Secret)

		assert.NoError(t, errOf(s.service.Processes(ctx)))
		assert.NoError(t, s.service.Refresh(ctx))
		assert.NoError(t, s.service.Close())
		assert.NoError(t, s.orders.Delete(ctx, ""))
		assert.Empty(t, b.denials())
		assert.NotContains(t, s.service.Log.String(), "WARN")
	})
}

// callsByItsRoute has the service register, and call itself under a route, while the pipeline counts the calls.
func (s *shop) callsByItsRoute() {
	t, ctx := s.t, s.t.Context()
	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()
	s.service.Must(rollcall.Instance{Service: "pay", ID: "v1", Addr: web.Listener.Addr().String()})
	dark := s.service.Must(rollcall.Instance{Service: "pay", ID: "v2", Addr: web.Listener.Addr().String(), Metadata: map[string]string{"version": "v2"}})
	s.pipeline.Set(rollcall.RoutesConfig, "pay.split", "version=v2 0%")
	for range 10 {
		picked, err := s.service.Pick(ctx, "pay")
		require.NoError(t, err)
		assert.Equal(t, "v1", picked.ID)
	}

	base := &http.Transport{DialContext: new(net.Dialer).DialContext}
	defer base.CloseIdleConnections()
	client := &http.Client{Transport: s.service.Transport(base)}
	load := testbed.StartLoad(t, 1, func() error {
		resp, err := client.Get("http://pay/")
		if err != nil {
			return err
		}
		return resp.Body.Close()
	})
	redistest.Until(t, "the calls are counted", func() bool {
		traffic, err := s.pipeline.Traffic(ctx, "pay", 100*time.Millisecond)
		require.NoError(t, err)
		return traffic.Instances["v1"].Calls > 0
	})
	assert.Empty(t, load.Stop())
	assert.NoError(t, s.pipeline.SetDraining(ctx, "pay", "v2", true))
	assert.NoError(t, dark.Unregister())
}

func TestAServiceKeepsWhatRedisLosesAndTakesLaterWrites(t *testing.T) {
	testbed.Slow(t)
	onBoth(t, func(t *testing.T, b *bed) {
		s := openShop(t, b, briskly)
		s.service.Add("pay", "a")

		b.failOver(func() { s.sets("limit", "30") })
		s.lacks("limit")
		s.service.Logs("may not write them back")
		assert.Equal(t, "20", s.stored("limit"))
		s.sets("table", "after the failover")
		assert.Equal(t, settings{Limit: 30, Region: "eu", Table: "after the failover", Password: "hunter2"}, *s.binding.Get())
		s.sets("limit", "20") // no revision, but a later write
		s.lacks()
		redistest.Until(t, "the service has it", func() bool { return s.binding.Get().Limit == 20 })

		b.master.Do("FLUSHALL")
		s.lacks("limit", "password", "table")
		assert.NotContains(t, b.master.Keys(), prefix+"config:orders")
		b.join("service", briskly).Sees("pay", "a")
		assert.ErrorContains(t, errOf(bindOrders(t, b.join("service", briskly))), "neither in Redis nor saved")

		s.sets("limit", "40")
		require.NoError(t, errOf(s.orders.Apply(t.Context(), rollcall.Change{Delete: []string{"table"}})))
		s.lacks("password")
		assert.Equal(t, settings{Limit: 40, Region: "eu", Password: "hunter2"}, *s.binding.Get())
		assert.ErrorIs(t, errOf(s.orders.Check(t.Context(), rollcall.Change{Set: map[string]string{"limit": "-1"}})), rollcall.ErrRejected)
		assert.NoError(t, s.binding.Err())

		canary, err := s.orders.StartCanary(t.Context(), rollcall.Change{Set: map[string]string{"password": "on trial"}}, rollcall.Target{Percent: 100})
		require.NoError(t, err)
		s.sets("limit", "50")
		redistest.Until(t, "a canary on a key that Redis lacks goes on", func() bool { return s.binding.Get().Password == "on trial" })
		require.NoError(t, errOf(canary.Promote(t.Context())))
		s.lacks()
	})
}

func TestAKeeperWritesBackInTheServicesPlace(t *testing.T) {
	onBoth(t, func(t *testing.T, b *bed) {
		s, opts := openShop(t, b, briskly), briskly
		s.service.Add("pay", "a")
		opts.StateDir = t.TempDir()
		client := b.join("keeper", opts)
		keeper, err := snapshot.NewKeeper(client.Client, opts.StateDir, slog.New(slog.DiscardHandler))
		require.NoError(t, err)
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { keeper.Run(ctx) })
		defer running.Wait()
		defer stop()
		redistest.Until(t, "the keeper follows both configs", func() bool { return client.Stats().Snapshots >= 2 })

		b.failOver(func() {
			s.sets("limit", "30")
			require.NoError(t, client.Refresh(ctx))
		})
		redistest.Until(t, "the lost write is back", func() bool { return s.stored("limit") == "30" })
		s.lacks()

		b.master.Do("FLUSHALL")
		redistest.Until(t, "a new process can start", func() bool {
			newcomer := b.join("service", briskly)
			defer func() { _ = newcomer.Close() }()
			binding, err := bindOrders(t, newcomer)
			return err == nil && assert.Equal(t, *s.binding.Get(), *binding.Get())
		})
		assert.True(t, b.master.Admin.HExists(ctx, prefix+"config:orders", "s:password").Val(), "a secret stays one without its declaration")
		assert.Empty(t, b.denials())
	})
}

func TestAServiceStartsOnlyOnAConfigOrASavedCopy(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	b, opts := alone(t), testbed.Steady
	opts.StateDir = t.TempDir()
	err := errOf(rollcall.Bind[settings](t.Context(), b.join("service", opts).Config("orders")))
	assert.ErrorContains(t, err, "neither in Redis nor saved in a StateDir, and the Redis user may not create it")
	assert.NotContains(t, b.master.Keys(), prefix+"config:orders")

	s := openShop(t, b, opts)
	require.NoError(t, s.service.Close())
	b.master.Do("FLUSHALL")
	for range 2 { // what it has merged in memory is saved as well
		restarted := b.join("service", opts)
		binding, err := bindOrders(t, restarted)
		require.NoError(t, err)
		assert.Equal(t, settings{Limit: 20, Region: "eu", Password: "hunter2"}, *binding.Get())
		restarted.Logs("may not write them back")
		require.NoError(t, restarted.Close())
	}

	s.pipeline.Set("orders", "limit", "30")
	require.NoError(t, s.orders.Delete(t.Context(), ""))
	assert.ErrorContains(t, errOf(bindOrders(t, b.join("service", opts))), "neither in Redis nor saved", "it was deleted")
	assert.Empty(t, b.denials())
}
