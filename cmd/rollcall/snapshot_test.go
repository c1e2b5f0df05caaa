package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

type podSettings struct {
	Limit int    `config:"limit" default:"10"`
	Table string `config:"table" default:""`
}

// podInOutage starts from dir, and cannot reach Redis.
func podInOutage(t *testing.T, s *redistest.Server, dir string) *testbed.Node {
	n := testbed.Join(t, s, rollcall.Options{StateDir: dir})
	n.Link.Cut()
	return n
}

func TestAProcessStartsFromASnapshotWhileRedisIsDown(t *testing.T) {
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		n, table := testbed.Join(t, s, testbed.EventsOnly), strings.Repeat("large ", 50_000)
		n.Add("pay", "a")
		n.Add("pay", "drained")
		require.NoError(t, n.Add("pay", "left").Unregister())
		n.Add("pay", "lapsed")
		sh.ok("drain", "pay", "drained")
		want := n.List("pay")[:1]
		s.Do("ZADD", "rollcall:{default}:leases:pay", time.Now().Add(-time.Hour).UnixMilli(), "i:lapsed")
		n.Set("../a/b", "limit", "20", "table", table)
		testbed.Bind[podSettings](n, "all defaults")

		dir := filepath.Join(t.TempDir(), "new")
		assert.JSONEq(t, `{
			"services": [{"name": "pay", "instances": 2}],
			"configs": [{"name": "../a/b", "revision": 1}, {"name": "all defaults", "revision": 0}]
		}`, sh.ok("--json", "snapshot", dir))
		files, err := os.ReadDir(dir)
		require.NoError(t, err)
		for _, file := range files {
			info, err := file.Info()
			require.NoError(t, err)
			assert.EqualValues(t, 0o600, info.Mode(), "a plain, private file")
		}

		pod := podInOutage(t, s, dir)
		list := pod.List("pay")
		require.Equal(t, []string{"a", "drained"}, testbed.IDs(list))
		assert.Equal(t, want, list[:1])
		assert.True(t, list[1].Draining)
		assert.True(t, *testbed.Bind[podSettings](pod, "../a/b").Get() == podSettings{20, table})
		assert.Equal(t, 10, testbed.Bind[podSettings](pod, "all defaults").Get().Limit)
		assert.Equal(t, 3, pod.Stats().Behind)
	})
}

func TestALaterSnapshotDropsWhatHasGoneButNotWhatRedisLost(t *testing.T) {
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		n, dir := testbed.Join(t, s, testbed.EventsOnly), t.TempDir()
		gone := n.Add("gone", "a")
		for _, name := range []string{"changed", "deleted", "lost"} {
			n.Set(name, "limit", "20")
		}
		sh.ok("snapshot", dir)
		require.NoError(t, gone.Unregister())
		n.Set("changed", "limit", "21")
		require.NoError(t, n.Config("deleted").Delete(t.Context(), ""))
		s.Do("DEL", "rollcall:{default}:config:lost")
		for range 2 {
			r := sh.run("snapshot", dir)
			assert.Equal(t, result{
				stdout: "KIND    NAME     SAVED\nconfig  changed  revision 2\nconfig  lost     revision 1\n",
				stderr: "Redis has lost config \"lost\"; the earlier snapshot's copy stays\n",
			}, r)
		}

		pod := podInOutage(t, s, dir)
		assert.Empty(t, pod.List("gone"))
		assert.Equal(t, 21, testbed.Bind[podSettings](pod, "changed").Get().Limit)
		assert.Equal(t, 20, testbed.Bind[podSettings](pod, "lost").Get().Limit)
		_, err := rollcall.Bind[podSettings](t.Context(), pod.Config("deleted"))
		assert.Error(t, err)
	})
}

func TestASnapshotIsWrittenBackToAnEmptyRedis(t *testing.T) {
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		dir := t.TempDir()
		testbed.Join(t, s, testbed.EventsOnly).Set("app", "limit", "20")
		sh.ok("snapshot", dir)
		s.Do("FLUSHALL")
		sh.fails(exitFailure, "nothing was saved: the namespace has no services and no configs", "snapshot", dir)

		pod := testbed.Join(t, s, rollcall.Options{StateDir: dir})
		assert.Equal(t, 20, testbed.Bind[podSettings](pod, "app").Get().Limit)
		assert.Equal(t, "20\n", sh.ok("config", "get", "app", "limit"))
	})
}

func TestASnapshotThatCannotBeTakenSaysWhyAndWritesNothing(t *testing.T) {
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		n, dir := testbed.Join(t, s, testbed.EventsOnly), t.TempDir()
		n.Add("pay", "a")
		n.Set("app", "limit", "20")
		sh.fails(exitUsage, "usage: rollcall snapshot DIR", "snapshot")
		sh.fails(exitUsage, "the directory's name is empty", "snapshot", "")
		file := filepath.Join(t.TempDir(), "file")
		require.NoError(t, os.WriteFile(file, nil, 0o600))
		sh.fails(exitFailure, "cannot save in "+file, "snapshot", file)

		s.Do("ZADD", "rollcall:{default}:leases:pay", 1, "i:a")
		sh.fails(exitFailure, "nothing was saved: most instances' leases have lapsed", "snapshot", dir)
		s.Do("ZADD", "rollcall:{default}:services", 1, "pay") // now the command's own connecting sweeps it
		sh.fails(exitFailure, "nothing was saved: most instances' leases have lapsed", "snapshot", dir)
		n.Sees("pay")
		n.Add("pay", "a")

		s.Do("HSET", "rollcall:{default}:config:app", "v", "2.a.1.a")
		sh.fails(exitFailure, `nothing was saved: config "app"`, "snapshot", dir)
		n.Link.Cut()
		shell{t: t, url: n.Link.Addr}.fails(exitFailure, "cannot use Redis", "snapshot", dir)
		files, err := os.ReadDir(dir)
		require.NoError(t, err)
		assert.Empty(t, files)
	})
}
