package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func entriesOf(t *testing.T, n *testbed.Node, config string) map[string]rollcall.Entry {
	t.Helper()
	state, err := n.Config(config).Read(t.Context())
	require.NoError(t, err)
	return state.Entries
}

func TestRestorePutsASnapshotBackAndOverwritesNothingNewer(t *testing.T) {
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		n, dir, table := testbed.Join(t, s, testbed.EventsOnly), t.TempDir(), strings.Repeat("large ", 50_000)
		n.Set("app", "kept", "old", "changed", "old", "unset", "old", "table", table)
		sh.ok("config", "set", "app", "password=hunter2", "--secret", "password")
		n.Set("deleted", "a", "1")
		sh.ok("snapshot", dir)
		assert.Equal(t, 2, strings.Count(sh.ok("restore", dir), "Redis has the same or newer"))

		s.Do("FLUSHALL")
		n.Set("app", "changed", "new")
		_, err := n.Config("app").Apply(t.Context(), rollcall.Change{Delete: []string{"unset"}})
		require.NoError(t, err)
		n.Set("deleted", "b", "1")
		require.NoError(t, n.Config("deleted").Delete(t.Context(), ""))

		want := `[
			{"name": "app", "outcome": "restored", "revision": 3, "keys": ["kept", "password", "table"]},
			{"name": "deleted", "outcome": "deleted", "revision": 2, "keys": []}
		]`
		assert.JSONEq(t, want, sh.ok("--json", "restore", dir, "--dry-run"))
		assert.Contains(t, sh.ok("restore", dir, "--dry-run"), "would restore kept, password, table")
		assert.Len(t, entriesOf(t, n, "app"), 1, "a dry run writes nothing")

		assert.JSONEq(t, want, sh.ok("--json", "restore", dir))
		entries := entriesOf(t, n, "app")
		assert.Len(t, entries, 4)
		assert.Equal(t, []string{"old", "new", "hunter2"}, []string{entries["kept"].Value, entries["changed"].Value, entries["password"].Value})
		assert.True(t, entries["table"].Value == table)
		assert.True(t, entries["password"].Secret)
		assert.Empty(t, entriesOf(t, n, "deleted"))
		assert.NotContains(t, sh.ok("restore", dir), "restored")
	})
}

func TestRestoreMarksWhatWasSecretByDeclaration(t *testing.T) {
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		n, dir := testbed.Join(t, s, testbed.EventsOnly), t.TempDir()
		n.Set("shared", "table", "hunter2")
		_, err := n.Config("own").Apply(t.Context(), rollcall.Change{Secrets: []string{"table"}})
		require.NoError(t, err)
		_, err = rollcall.BindWith[podSettings](t.Context(), n.Config("own"), rollcall.BindOptions{Shared: []*rollcall.Config{n.Config("shared")}})
		require.NoError(t, err)
		require.NoError(t, n.Close())
		sh.ok("snapshot", dir)
		s.Do("FLUSHALL")
		sh.ok("restore", dir)
		exported := sh.ok("config", "export", "shared")
		assert.Contains(t, exported, "table")
		assert.NotContains(t, exported, "hunter2")
	})
}

func TestRestoreSaysWhatItCannotUse(t *testing.T) {
	t.Parallel()
	staging, production, dir := redistest.Mini(t), redistest.Mini(t), t.TempDir()
	sh := shell{t: t, url: "redis://" + production.Addr}
	sh.ok("config", "set", "foreign", "a=production")
	source := shell{t: t, url: "redis://" + staging.Addr}
	for _, name := range []string{"damaged", "foreign", "good"} {
		source.ok("config", "set", name, "a=from "+name)
	}
	source.ok("snapshot", dir)
	files, err := filepath.Glob(filepath.Join(dir, "config-*"))
	require.NoError(t, err)
	for _, file := range files {
		if content, _ := os.ReadFile(file); strings.Contains(string(content), "from damaged") {
			require.NoError(t, os.WriteFile(file, content[:len(content)-1], 0o600))
		}
	}

	sh.fails(exitUsage, "name is empty", "restore", "")
	sh.fails(exitFailure, "no readable snapshot", "restore", filepath.Join(dir, "absent"))
	sh.fails(exitFailure, `of namespace "other" in DB 0`, "-n", "other", "restore", dir)
	table := sh.fails(exitFailure, "some configs cannot be restored", "restore", dir).stdout
	assert.Regexp(t, `(?s)damaged .*unreadable or damaged.*foreign .*of another Redis.*good .*restored a`, table)
	assert.Contains(t, sh.ok("config", "export", "foreign"), "production")
	assert.Contains(t, sh.ok("config", "export", "good"), "from good")
}
