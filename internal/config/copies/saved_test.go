package copies_test

import (
	"io/fs"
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

const week = 7 * 24 * time.Hour

// start is a process with a state directory.
func start(t *testing.T, s *server, dir string) *node {
	opts := steady
	opts.StateDir = dir
	return join(t, s, opts)
}

// startCutOff is one that cannot reach Redis.
func startCutOff(t *testing.T, s *server, dir string) *node {
	n := start(t, s, dir)
	n.Link.Cut()
	return n
}

// saveLimit returns the state directory of a process that has set the limit and ended.
func saveLimit(t *testing.T, s *server, limit string) (dir string) {
	dir = t.TempDir()
	n := start(t, s, dir)
	bind(n)
	n.Set("app", "limit", limit)
	require.NoError(t, n.Close())
	return dir
}

// bindError ends the process, as a failed Bind would.
func bindError(t *testing.T, n *node) error {
	_, err := rollcall.Bind[settings](t.Context(), n.Config("app"))
	_ = n.Close() // it fails if Redis is down
	return err
}

func files(t *testing.T, dir string) (paths []string) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

type newerSettings struct {
	Limit int    `config:"limit" default:"10"`
	Token string `config:"token,secret" default:""`
}

func TestAProcessStartsOnSavedValuesWhileRedisIsDown(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		dir, operator := saveLimit(t, s, "20"), join(t, s, eventsOnly)
		operator.Set("app", "limit", "21")

		n := startCutOff(t, s, dir)
		b, newer := bind(n), testbed.Bind[newerSettings](n, "app")
		assert.Equal(t, []int{20, 20}, []int{b.Get().Limit, newer.Get().Limit})
		assert.EqualValues(t, 1, b.Revision())
		assert.Equal(t, 1, n.Stats().Behind)
		_, err := rollcall.Bind[settings](t.Context(), n.Config("never saved"))
		require.Error(t, err)

		n.Link.Restore()
		limitBecomes(t, b, 21)
		until(t, "it has caught up, marked its secret and reported", func() bool {
			statuses, err := operator.Config("app").Status(t.Context())
			marked := s.Admin.HExists(t.Context(), key("config:app"), "s:token").Val()
			return err == nil && len(statuses) == 2 && marked && n.Stats().Behind == 0
		})
	})
}

func TestAWatchStartsOnSavedValues(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		dir := t.TempDir()
		n := start(t, s, dir)
		watch(t, n)
		n.Set("app", "a", "1")
		want := n.Read("app")
		require.NoError(t, n.Close())
		assert.Equal(t, want, testbed.Receive(t, watch(t, startCutOff(t, s, dir))))
	})
}

func TestAWrongPasswordIsNoOutage(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	dir := saveLimit(t, s, "20")
	n := testbed.On(t, redis.NewClient(&redis.Options{Addr: s.Addr, Username: "nobody", Password: "wrong"}), rollcall.Options{StateDir: dir})
	assert.ErrorContains(t, bindError(t, n), "WRONGPASS")
}

func TestAProcessThatRejectsTheRevisionStartsOnSavedValues(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		dir := t.TempDir()
		n := start(t, s, dir)
		bind(n)
		testbed.Bind[newerSettings](n, "app") // which takes a negative limit
		n.Set("app", "limit", "20")
		bad := n.Set("app", "limit", "-1")
		require.NoError(t, n.Close())

		assert.Equal(t, 20, bind(startCutOff(t, s, dir)).Get().Limit)
		n = start(t, s, dir)
		b := bind(n)
		assert.Equal(t, 20, b.Get().Limit)
		require.ErrorIs(t, b.Err(), rollcall.ErrRejected)
		require.ErrorIs(t, n.Config("app").Wait(t.Context(), bad), rollcall.ErrRejected)
		assert.Equal(t, map[string]string{"limit": "-1"}, testbed.Values(n.Read("app")), "nothing is written back")
	})
}

func TestAStaleCopyOnlyServesThroughAnOutage(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	dir := saveLimit(t, s, "20")
	join(t, s, eventsOnly).Set("app", "limit", "-1")
	s.Mini.SetTime(time.Now().Add(week + time.Hour))
	require.ErrorIs(t, bindError(t, start(t, s, dir)), rollcall.ErrRejected)

	s.Do("FLUSHALL")
	s.Mini.SetTime(time.Now().Add(week + 2*time.Hour))
	n := startCutOff(t, s, dir)
	b := bind(n)
	assert.Equal(t, 20, b.Get().Limit)
	n.Link.Restore()
	limitBecomes(t, b, 10)
	assert.Empty(t, testbed.Values(n.Read("app")))
}

func TestASnapshotKeepsACopyFresh(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	dir := saveLimit(t, s, "20")
	n := start(t, s, dir)
	bind(n)
	s.Mini.SetTime(time.Now().Add(week - time.Hour))
	refresh(t, n)
	require.NoError(t, n.Close())

	s.Do("FLUSHALL")
	s.Mini.SetTime(time.Now().Add(week + time.Hour))
	assert.Equal(t, 20, bind(start(t, s, dir)).Get().Limit)
}

func TestAFreshCopyIsWrittenBack(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator := join(t, s, eventsOnly)
		operator.Set("app", "limit", "19")
		rewind := backUp(t, s)
		dir := saveLimit(t, s, "20")
		for _, lose := range []func(){rewind, func() { s.Do("FLUSHALL") }} {
			lose()
			operator.Set("app", "greeting", time.Now().String())
			n := start(t, s, dir)
			assert.Equal(t, 20, bind(n).Get().Limit)
			assert.Equal(t, "20", testbed.Values(operator.Read("app"))["limit"])
			require.NoError(t, n.Close())
		}
	})
}

func TestACopyOfAnotherRedisIsDropped(t *testing.T) {
	t.Parallel()
	for name, cloned := range map[string]bool{"unrelated": false, "restored from one backup": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			staging, production := redistest.Real(t), redistest.Real(t)
			join(t, staging, eventsOnly).Set("app", "greeting", "staging")
			if cloned {
				production.Do("RESTORE", key("config:app"), 0, staging.Do("DUMP", key("config:app")).Val())
			}
			operator := join(t, production, eventsOnly)
			operator.Set("app", "greeting", "production")
			dir := saveLimit(t, staging, "666")

			n := start(t, production, dir)
			assert.Equal(t, settings{10, 2 * time.Second, "production"}, *bind(n).Get())
			assert.Equal(t, 1, n.Log.Count("another Redis"))
			require.NoError(t, n.Close())
			assert.Equal(t, map[string]string{"greeting": "production"}, testbed.Values(operator.Read("app")))
			assert.Equal(t, "production", bind(startCutOff(t, production, dir)).Get().Greeting)
		})
	}
}

func TestTheCopyOfADeletedConfigIsNotUsed(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		dir, operator := saveLimit(t, s, "20"), join(t, s, eventsOnly)
		require.NoError(t, operator.Config("app").Delete(t.Context(), ""))
		operator.Set("app", "limit", "-1")
		require.ErrorIs(t, bindError(t, start(t, s, dir)), rollcall.ErrRejected)
		unset(t, operator, "limit")
		assert.Equal(t, 10, bind(start(t, s, dir)).Get().Limit)
	})
}

func TestADamagedCopyHarmsNothing(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		dir := saveLimit(t, s, "20")
		require.NoError(t, os.Truncate(files(t, dir)[0], 100))
		require.Error(t, bindError(t, startCutOff(t, s, dir)))
		n := start(t, s, dir)
		assert.Equal(t, 20, bind(n).Get().Limit)
		require.NoError(t, n.Close())
		assert.Equal(t, 1, n.Log.Count("level=WARN"))
		assert.Equal(t, 20, bind(startCutOff(t, s, dir)).Get().Limit)
	})
}
