package rollcall_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

type server = redistest.Server

var (
	each, until, join         = redistest.Each, redistest.Until, testbed.Join
	steady, eventsOnly, brief = testbed.Steady, testbed.EventsOnly, testbed.Brief
)

// key names a key of the default namespace.
func key(name string) string { return "rollcall:{default}:" + name }

func errOf[T any](_ T, err error) error { return err }

func TestNewRefusesBadOptions(t *testing.T) {
	t.Parallel()
	rdb := redistest.Mini(t).Admin
	for cause, opts := range map[string]rollcall.Options{
		"brace":              {Namespace: "a{b}"},
		"control character":  {Namespace: "a\nb"},
		"the least is 100ms": {TTL: 10}, // meant as seconds
		"RefreshInterval":    {RefreshInterval: -time.Second},
	} {
		_, err := rollcall.New(rdb, opts)
		require.ErrorIs(t, err, rollcall.ErrInvalid)
		assert.ErrorContains(t, err, cause)
	}
	ring := redis.NewRing(&redis.RingOptions{})
	defer func() { _ = ring.Close() }()
	assert.ErrorContains(t, errOf(rollcall.New(ring, rollcall.Options{})), "Ring")
	assert.ErrorIs(t, errOf(rollcall.New(nil, rollcall.Options{})), rollcall.ErrInvalid)
	assert.ErrorIs(t, errOf(rollcall.New((*redis.Client)(nil), rollcall.Options{})), rollcall.ErrInvalid)
}

func TestAnUnusedClientDoesNoIO(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	n := join(t, s, brief)
	n.Config("app")
	assert.Equal(t, rollcall.Stats{}, n.Stats())
	require.NoError(t, n.Close())
	assert.Zero(t, s.Mini.TotalConnectionCount())
}

// calls has one call of each kind that needs Redis.
func calls(c *rollcall.Client) map[string]func(context.Context) error {
	cfg := c.Config("other")
	return map[string]func(context.Context) error{
		"Register": func(ctx context.Context) error {
			return errOf(c.Register(ctx, rollcall.Instance{Service: "other", Addr: "127.0.0.1:1"}))
		},
		"SetDraining": func(ctx context.Context) error { return c.SetDraining(ctx, "other", "a", true) },
		"Pick":        func(ctx context.Context) error { return errOf(c.Pick(ctx, "other")) },
		"Instances":   func(ctx context.Context) error { return errOf(c.Instances(ctx, "other")) },
		"Watch":       func(ctx context.Context) error { return errOf(c.Watch(ctx, "other")) },
		"Services":    func(ctx context.Context) error { return errOf(c.Services(ctx)) },
		"Refresh":     c.Refresh,
		"Configs":     func(ctx context.Context) error { return errOf(c.Configs(ctx)) },
		"Bind":        func(ctx context.Context) error { return errOf(rollcall.Bind[settings](ctx, cfg)) },
		"Set":         func(ctx context.Context) error { return cfg.Set(ctx, "limit", "1") },
		"Read":        func(ctx context.Context) error { return errOf(cfg.Read(ctx)) },
		"History":     func(ctx context.Context) error { return errOf(cfg.History(ctx)) },
		"Rollback":    func(ctx context.Context) error { return errOf(cfg.PlanRollback(ctx, 0)) },
		"Status":      func(ctx context.Context) error { return errOf(cfg.Status(ctx)) },
		"Wait":        func(ctx context.Context) error { return cfg.Wait(ctx, 0) },
		"Invalidate":  func(ctx context.Context) error { return c.Invalidate(ctx, "other", "k") },
		"OnInvalidate": func(ctx context.Context) error {
			return errOf(c.OnInvalidate(ctx, "other", func(rollcall.Invalidation) {}))
		},
	}
}

func TestCloseEndsEverythingButTheRedisClient(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n, other := join(t, s, steady), join(t, s, eventsOnly)
		reg := n.Add("pay", "a")
		other.Sees("pay", "a")
		n.Set("app", "limit", "7")
		b := testbed.Bind[settings](n, "app")
		lists, err := n.Watch(t.Context(), "pay")
		require.NoError(t, err)
		stats := n.Stats()
		assert.True(t, stats.Connected)
		assert.Equal(t, []int{1, 1, 1}, []int{stats.Registrations, stats.Services, stats.Bindings})

		require.NoError(t, n.Close())
		require.NoError(t, n.Close())

		other.Sees("pay")
		for range lists { //nolint:revive // until it closes
		}
		for name, call := range calls(n.Client) {
			assert.ErrorIs(t, call(t.Context()), rollcall.ErrClosed, name)
		}
		assert.ErrorIs(t, errOf(n.Pick(t.Context(), "pay")), rollcall.ErrClosed)
		assert.ErrorIs(t, reg.Err(), rollcall.ErrClosed)
		assert.NoError(t, reg.Unregister())
		assert.Equal(t, 7, b.Get().Limit)
		assert.ErrorIs(t, b.Err(), rollcall.ErrClosed)
		assert.NoError(t, b.Close())
		assert.Empty(t, status(t, other, "app"))
		assert.NoError(t, n.Redis.Ping(t.Context()).Err())
	})
}

// Not parallel: it counts the process's goroutines.
func TestNoGoroutineOutlivesClose(t *testing.T) {
	s := redistest.Mini(t)
	s.Do("PING")
	before := goleak.IgnoreCurrent()
	c, err := rollcall.New(s.Admin, steady)
	require.NoError(t, err)
	for i := range 200 {
		require.ErrorIs(t, errOf(c.Pick(t.Context(), fmt.Sprint("unknown-", i))), rollcall.ErrNoInstances)
	}
	for _, call := range calls(c) {
		_ = call(t.Context()) // only what they start matters
	}
	assert.Greater(t, c.Stats().Services, 200)
	require.NoError(t, c.Close())
	goleak.VerifyNone(t, before, goleak.IgnoreAnyFunction("github.com/alicebob/miniredis/v2/server.(*Server).servePeer"),
		goleak.IgnoreAnyFunction("github.com/alicebob/miniredis/v2/server.(*Server).servePeer.func2"))
}

func TestCallsEndWithTheirContextWhileGoRedisHangs(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	link := redistest.NewProxy(t, redistest.Mini(t).Addr)
	n := testbed.On(t, redis.NewClient(&redis.Options{Addr: link.Addr, ReadTimeout: -1, PoolSize: 100}), eventsOnly)
	reg, b := n.Add("pay", "a"), testbed.Bind[settings](n, "app")
	n.Add("pay", "b")
	link.BlackHole(redistest.Everything)
	defer link.Cut()

	ended := make(chan error)
	for name, call := range calls(n.Client) {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		go func() { ended <- call(ctx) }()
		assert.ErrorIs(t, testbed.Receive(t, ended), context.DeadlineExceeded, name)
		cancel()
	}
	for _, end := range []func() error{reg.Unregister, b.Close, n.Close} {
		go func() { ended <- end() }()
		assert.ErrorIs(t, testbed.Receive(t, ended), context.DeadlineExceeded)
	}
}

func TestAnOutageDoesNotFloodTheLog(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	n := join(t, redistest.Mini(t), brief)
	for i := range 20 {
		n.Add(fmt.Sprint("service-", i), "a")
		n.Sees(fmt.Sprint("service-", i), "a")
	}
	testbed.Bind[settings](n, "app")
	n.Link.Intercept(redistest.Frame.HangUp)
	lines, failed := n.Log.Count("level=WARN"), n.Stats().HeartbeatErrors // on a busy machine, some have failed already
	until(t, "heartbeats have failed often", func() bool { return n.Stats().HeartbeatErrors >= failed+12 })

	assert.LessOrEqual(t, n.Log.Count("level=WARN")-lines, 4, "one line for each loop")
	assert.False(t, n.Stats().Connected)
	n.Link.Restore()
	until(t, "it is connected", func() bool { return n.Stats().Connected && n.Stats().Reconnects > 0 })
}

func TestNamespacesAndDatabasesNeverSeeEachOther(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		var nodes []*testbed.Node
		var bindings []*rollcall.Binding[settings]
		var heard []chan rollcall.Invalidation
		for _, place := range []struct {
			namespace string
			db        int
		}{{"a", 0}, {"a", 1}, {"a:1", 0}, {"A", 0}} {
			n := testbed.On(t, redis.NewClient(&redis.Options{Addr: s.Addr, DB: place.db}), rollcall.Options{Namespace: place.namespace, TTL: time.Hour})
			n.Sees("pay")
			nodes, bindings, heard = append(nodes, n), append(bindings, testbed.Bind[settings](n, "app")), append(heard, listen(t, n, "users"))
		}
		for i, n := range nodes {
			n.Add("pay", fmt.Sprint(i))
			n.Set("app", "limit", fmt.Sprint(i))
			require.NoError(t, n.Invalidate(t.Context(), "users", fmt.Sprint(i)))
		}
		for i, n := range nodes {
			n.Sees("barrier") // its subscription is confirmed behind every earlier message
			assert.Equal(t, []string{fmt.Sprint(i)}, n.IDs("pay"))
			assert.Equal(t, i, bindings[i].Get().Limit)
			assert.Equal(t, []rollcall.Invalidation{{Keys: []string{fmt.Sprint(i)}}}, drain(heard[i]))
			assert.LessOrEqual(t, n.Stats().Snapshots, uint64(5), "a stranger's event would have caused one")
		}
	})
}

func TestAnIdleClientIsQuiet(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	n := join(t, redistest.Real(t), rollcall.Options{TTL: time.Second})
	for i := range 100 {
		n.Add(fmt.Sprint("service-", i), "a")
		n.Sees(fmt.Sprint("service-", i), "a")
	}
	n.Exchanges(4)
	var resyncs, requests, messages atomic.Int64
	n.Link.Intercept(func(f redistest.Frame) {
		if inTheSameTrip := f.Is("hget") || f.Is("zmscore") || f.Is("zadd"); f.Request && !inTheSameTrip {
			requests.Add(1)
		} else if f.IsMessage() {
			messages.Add(1)
		} else if f.Is("hget") && strings.Contains(f.Text, "service:service-0") {
			resyncs.Add(1)
		}
		f.Forward()
	})
	until(t, "it has made ten resyncs", func() bool { return resyncs.Load() >= 10 })
	// On a busy machine, heartbeats and the process's record may go apart from a resync.
	assert.LessOrEqual(t, requests.Load(), 5*resyncs.Load(), "whatever the number of services")
	assert.Zero(t, messages.Load())
}
