package rollcall_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// savingLists returns options whose StateDir holds the services' lists as they are now.
func savingLists(t *testing.T, s *server, opts rollcall.Options, services ...string) rollcall.Options {
	opts.StateDir = t.TempDir()
	earlier := join(t, s, opts)
	for _, service := range services {
		earlier.List(service)
	}
	require.NoError(t, earlier.Close())
	return opts
}

func TestAProcessStartsWithoutRedisAndCatchesUp(t *testing.T) {
	outages := map[string]func(*redistest.Proxy){
		"refused": (*redistest.Proxy).Cut,
		"silent": func(p *redistest.Proxy) {
			p.Intercept(func(f redistest.Frame) { time.AfterFunc(3*time.Second, f.HangUp) })
		},
	}
	t.Parallel()
	for name, begin := range outages {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, s *server) {
				provider := join(t, s, steady)
				first := provider.Must(rollcall.Instance{Service: "pay", ID: "a", Addr: "127.0.0.1:1", Metadata: map[string]string{"zone": "北"}})
				n := join(t, s, savingLists(t, s, steady, "pay", "empty"))
				begin(n.Link)
				provider.Add("pay", "b")

				assert.Equal(t, []rollcall.Instance{first.Instance()}, n.List("pay"))
				require.NoError(t, errOf(n.Pick(t.Context(), "pay")))
				require.ErrorIs(t, errOf(n.Pick(t.Context(), "empty")), rollcall.ErrNoInstances)
				lists, heard := watch(t.Context(), t, n, "pay"), listen(t, n, "users")
				assert.Equal(t, []string{"a"}, testbed.IDs(testbed.Receive(t, lists)))
				reg := n.Must(rollcall.Instance{Service: "mail", ID: "own", Addr: ":8080"})
				require.ErrorContains(t, reg.Err(), "not registered yet")
				host, _, _ := net.SplitHostPort(reg.Instance().Addr)
				assert.NotEmpty(t, host)
				assert.Equal(t, 2, n.Stats().Behind)
				require.NoError(t, first.Unregister())

				n.Link.Restore()
				n.Sees("pay", "b")
				provider.Sees("mail", "own")
				assert.Equal(t, all, testbed.Receive(t, heard))
				until(t, "it has caught up", func() bool { return reg.Err() == nil && n.Stats().Behind == 0 })
			})
		})
	}
}

func TestWhatWasNotSavedForThisNamespaceAndDBFailsInAnOutage(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		join(t, s, steady).Add("pay", "a")
		opts := savingLists(t, s, steady, "pay")
		staging := opts
		staging.Namespace = "staging"
		down := redistest.NewProxy(t, s.Addr)
		down.Cut()
		on := func(db int, opts rollcall.Options) *testbed.Node {
			return testbed.On(t, redis.NewClient(&redis.Options{Addr: down.Addr, DB: db, MaxRetries: -1}), opts)
		}
		require.NoError(t, errOf(on(0, opts).Instances(t.Context(), "pay")))
		assert.Error(t, errOf(on(0, opts).Instances(t.Context(), "mail")))
		assert.Error(t, errOf(on(3, opts).Instances(t.Context(), "pay")))
		assert.Error(t, errOf(on(0, staging).Instances(t.Context(), "pay")))
	})
}

func TestAProcessStartsWhileRedisRefusesWrites(t *testing.T) {
	t.Parallel()
	s, opts := redistest.Real(t), steady
	opts.StateDir = t.TempDir()
	earlier := join(t, s, opts)
	earlier.Set("app", "limit", "20")
	testbed.Bind[settings](earlier, "app")
	require.NoError(t, earlier.Close())
	mend := s.FailToSave()

	n := join(t, s, opts)
	assert.Equal(t, 20, testbed.Bind[settings](n, "app").Get().Limit)
	reg := n.Add("pay", "a")
	require.ErrorContains(t, reg.Err(), "MISCONF")
	mend()
	join(t, s, steady).Sees("pay", "a")
	until(t, "its status is there", func() bool {
		statuses, err := n.Config("app").Status(t.Context())
		return err == nil && len(statuses) == 1
	})
}

func TestAWrongPasswordIsNoOutage(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	join(t, s, steady).Add("pay", "a")
	opts := savingLists(t, s, steady, "pay")
	n := testbed.On(t, redis.NewClient(&redis.Options{Addr: s.Addr, Username: "nobody", Password: "wrong"}), opts)
	for range 2 { // the second time, a resync has failed too
		require.ErrorContains(t, errOf(n.Pick(t.Context(), "pay")), "WRONGPASS")
		require.ErrorContains(t, errOf(n.Register(t.Context(), rollcall.Instance{Service: "pay", Addr: "127.0.0.1:2"})), "WRONGPASS")
		require.ErrorContains(t, errOf(n.OnInvalidate(t.Context(), "users", func(rollcall.Invalidation) {})), "WRONGPASS")
		n.Logs("cannot reach Redis")
	}
}

func TestASavedListOutlastsAStartBeforeTheProvidersHaveRenewed(t *testing.T) {
	testbed.Slow(t)
	each(t, func(t *testing.T, s *server) {
		provider := join(t, s, rollcall.Options{TTL: 3 * time.Second})
		provider.Add("pay", "a")
		opts := savingLists(t, s, steady, "pay")
		provider.Crash()
		s.Do("ZADD", key("leases:pay"), 1, "i:a") // as after an outage

		n := join(t, s, opts)
		assert.Equal(t, []string{"a"}, n.IDs("pay"))
		assert.Empty(t, stored(t, s, "pay"))
		n.Sees("pay") // it has had its TTL
	})
}

func TestASavedListGivesWayToRedis(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		provider := join(t, s, steady)
		replaced, left := provider.Add("pay", "a"), provider.Add("mail", "a")
		opts := savingLists(t, s, steady, "pay", "mail")
		require.NoError(t, replaced.Unregister())
		require.NoError(t, left.Unregister())
		provider.Add("pay", "b")

		n := join(t, s, opts)
		assert.Equal(t, []string{"b"}, n.IDs("pay"))
		assert.Empty(t, n.IDs("mail"))
	})
}

func TestAListIsSavedSoonAfterAChangeWithoutClose(t *testing.T) {
	t.Parallel()
	s, opts := redistest.Mini(t), steady
	opts.StateDir = t.TempDir()
	n := join(t, s, opts)
	n.Sees("pay")
	n.Add("pay", "a")
	until(t, "another process can start from it", func() bool {
		next := join(t, s, opts)
		next.Link.Cut()
		instances, _ := next.Instances(t.Context(), "pay")
		return len(instances) == 1
	})
}

func TestAStateDirThatIsUnusableHarmsNothingElse(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	join(t, s, steady).Add("pay", "a")
	damaged := savingLists(t, s, steady, "pay", "mail")
	files, err := filepath.Glob(filepath.Join(damaged.StateDir, "*"))
	require.NoError(t, err)
	for _, file := range files {
		require.NoError(t, os.Truncate(file, 40))
	}
	unwritable := steady
	unwritable.StateDir = files[0]
	for warning, opts := range map[string]rollcall.Options{"ignoring a file in StateDir": damaged, "cannot write to StateDir": unwritable} {
		n := join(t, s, opts)
		assert.Equal(t, []string{"a"}, n.IDs("pay"))
		assert.Empty(t, n.IDs("mail"))
		require.NoError(t, n.Close())
		assert.Equal(t, 1, n.Log.Count(warning))
		assert.Equal(t, 1, n.Log.Count("level=WARN"))
	}
}

func TestAFloodOfNamesLeavesFewFilesAndThenNone(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	opts := steady
	opts.StateDir = t.TempDir()
	files := func() int {
		names, err := filepath.Glob(filepath.Join(opts.StateDir, "service-*"))
		require.NoError(t, err)
		return len(names)
	}
	opts.RefreshInterval = time.Minute
	n := testbed.On(t, redistest.Real(t).Admin, opts)
	for i := range 300 {
		n.List(fmt.Sprint("host-", i))
	}
	n.Add("pay", "a")
	n.Sees("pay", "a")
	until(t, "the first are saved, and the real one", func() bool { return files() == 251 })
	n.DropUnused(time.Now().Add(time.Hour))
	n.DropUnused(time.Now().Add(2 * time.Hour))
	until(t, "only the real one is left", func() bool { return files() == 1 })
}
