package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestExportedYAMLReadsBackTheSame(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		n.Set("app", "a.b", "007", "no", "no", "empty", "", "null", "null", "text", " x\r\ny\n\n", "lines", "a\nb\n", "table", `{"a": [1, 2]}`, "esc", "\x1b[2J")
		file := filepath.Join(t.TempDir(), "app.yaml")
		assert.Empty(t, sh.ok("config", "export", "app", "--output", file))
		sh.ok("config", "import", "copy", file)
		assert.Equal(t, sh.ok("config", "export", "app"), sh.ok("config", "export", "copy"))
		sh.with(sh.ok("config", "export", "app", "--format", "yaml")).ok("config", "diff", "app", "-", "--format", "yaml")
		sh.fails(exitUsage, "not properties", "config", "export", "app", "--format", "properties")
		sh.fails(exitFailure, "not a regular file", "config", "export", "app", "--output", t.TempDir())
	})
}

func holds(t *testing.T, path, want string) {
	t.Helper()
	redistest.Until(t, "the file holds "+want, func() bool {
		text, _ := os.ReadFile(path)
		return string(text) == want
	})
}

func TestAWatchedExportKeepsAPrivateFileCurrent(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		n.Set("app", "a", "1")
		dir := filepath.Join(t.TempDir(), "run")
		file := filepath.Join(dir, "app.yaml")
		sh.fails(exitFailure, "cannot write", "config", "export", "app", "--watch", "--output", file)
		require.NoError(t, os.Mkdir(dir, 0o700))
		watch := sh.start("config", "export", "app", "--watch", "--output", file)
		holds(t, file, "a: 1\n")
		first, err := os.Stat(file)
		require.NoError(t, err)
		assert.EqualValues(t, 0o600, first.Mode())

		n.Set("app", "a", "2")
		holds(t, file, "a: 2\n")
		second, err := os.Stat(file)
		require.NoError(t, err)
		assert.False(t, os.SameFile(first, second), "it was written in place")

		require.NoError(t, os.Rename(dir, dir+".away"))
		n.Set("app", "a", "3")
		watch.notes("revision 3 is not exported")
		require.NoError(t, os.Rename(dir+".away", dir))
		holds(t, file, "a: 3\n")

		watch.interrupt()
		watch.ends(0)
		left, err := os.ReadDir(dir)
		require.NoError(t, err)
		assert.Len(t, left, 1)
	})
}

func TestAWatchedExportKeepsItsValuesThroughAWipe(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		n.Set("app", "a", "1")
		watch := sh.start("config", "export", "app", "--watch", "--format", "yaml")
		redistest.Until(t, "the first export", func() bool { return watch.stdout.Count("a: 1") == 1 })
		require.NoError(t, n.Redis.FlushAll(t.Context()).Err())
		n.Set("app", "b", "2")
		redistest.Until(t, "the second export", func() bool { return watch.stdout.Count("b: 2") > 0 })
		assert.Equal(t, "a: 1\n---\na: 1\nb: 2\n", watch.stdout.String())
	})
}

func TestExecRunsAfterEachWriteOfTheFile(t *testing.T) {
	t.Parallel()
	s, dir := redistest.Mini(t), t.TempDir()
	sh, n := shell{t: t, url: "redis://" + s.Addr}, testbed.Join(t, s, testbed.Steady)
	file, seen := filepath.Join(dir, "app.yaml"), filepath.Join(dir, "seen")
	n.Set("app", "a", "1")
	watch := sh.start("config", "export", "app", "--watch", "-o", file, "--exec", "cat "+file+" >> "+seen+"; ! grep -q 2 "+file)
	holds(t, seen, "a: 1\n")
	n.Set("app", "a", "2")
	watch.notes("revision 2 is in the file, but --exec failed: exit status 1")
	n.Set("app", "a", "$(exit)")
	holds(t, seen, "a: 1\na: 2\na: $(exit)\n")
	watch.interrupt()
	watch.ends(0)

	sh.fails(exitFailure, "--exec failed: exit status 3", "config", "export", "app", "-o", file, "--exec", "exit 3")
	sh.fails(exitUsage, "--exec needs --output", "config", "export", "app", "--exec", "true")
	sh.fails(exitUsage, "--exec is empty", "config", "export", "app", "-o", file, "--exec", "")
}

func TestOneKeyIsKeptInARawFile(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		file := filepath.Join(t.TempDir(), "cert")
		get := []string{"config", "get", "app", "cert", "--raw", "--watch", "--output", file}
		n.Set("app", "other", "0")
		sh.fails(exitFailure, `key "cert" is not set`, get...)
		n.Set("app", "cert", "\xff\r\n")
		watch := sh.start(append(get, "--exec", "echo reloaded")...)
		holds(t, file, "\xff\r\n")
		n.Set("app", "other", "1")
		n.Set("app", "cert", "")
		holds(t, file, "")
		n.Set("app", "cert", "last")
		holds(t, file, "last")

		sh.ok("config", "unset", "app", "cert")
		watch.notes(`key "cert" is not set`)
		sh.ok("config", "set", "app", "cert=hush", "--secret", "cert")
		watch.notes("add --show-secrets")
		holds(t, file, "last")
		assert.Equal(t, 3, watch.stdout.Count("reloaded"), "only a change of its own key counts")

		sh.ok("config", "get", "app", "cert", "--raw", "--output", file, "--show-secrets")
		holds(t, file, "hush")
		sh.fails(exitUsage, "give KEY, --raw and --output", "config", "get", "app", "--watch")
	})
}

func TestAWatchedExportMasksAValueThatIsSecretInAStrongerLayer(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		n.Set("shared", "table", "hunter2")
		sh.ok("config", "set", "own", "table=x", "--secret", "table")
		sh.ok("config", "unset", "own", "table")
		_, err := rollcall.BindWith[podSettings](t.Context(), n.Config("own"), rollcall.BindOptions{Shared: []*rollcall.Config{n.Config("shared")}})
		require.NoError(t, err)
		sh.prints("masked secret", "config", "export", "shared")

		watch := sh.start("config", "export", "shared", "--watch")
		redistest.Until(t, "the first export", func() bool { return watch.stdout.Count("table") == 1 })
		n.Set("shared", "table", "hunter3", "limit", "5")
		redistest.Until(t, "the second export", func() bool { return watch.stdout.Count("limit") > 0 })
		assert.NotContains(t, watch.stdout.String(), "hunter")
	})
}
