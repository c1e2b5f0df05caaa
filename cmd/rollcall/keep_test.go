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

// textIn joins the files of a directory.
func textIn(dir string) string {
	var all strings.Builder
	files, _ := filepath.Glob(filepath.Join(dir, "*.v1"))
	for _, file := range files {
		content, _ := os.ReadFile(file) // it may just have been removed
		all.Write(content)
	}
	return all.String()
}

func TestServeKeepsEveryConfigThroughLossesAndRestarts(t *testing.T) {
	t.Parallel()
	testbed.Slow(t)
	s, dir := redistest.Real(t), filepath.Join(t.TempDir(), "configs")
	sh, n := shell{t: t, url: "redis://" + s.Addr}, testbed.Join(t, s, testbed.EventsOnly)
	saves := func(text string, is bool) {
		redistest.Until(t, "the directory has, or has not, "+text, func() bool { return strings.Contains(textIn(dir), text) == is })
	}
	isBack := func() {
		redistest.Until(t, "the configs are back", func() bool {
			return entriesOf(t, n, "early")["a"].Value == "first" && entriesOf(t, n, "late")["a"].Value == "second" &&
				entriesOf(t, n, rollcall.RoutesConfig)["pay.timeout"].Value == "7s"
		})
		assert.Empty(t, entriesOf(t, n, "unwanted"))
	}
	n.Set("early", "a", "first")
	n.Set("unwanted", "a", "its value")
	n.Set(rollcall.RoutesConfig, "pay.timeout", "7s")
	server := startServe(t, sh.url, "--keep-configs", dir)
	saves("its value", true)
	n.Set("late", "a", "second")
	saves("second", true)
	require.NoError(t, n.Config("unwanted").Delete(t.Context(), ""))
	saves("unwanted", false)
	saves("its value", false)

	s.Do("FLUSHALL")
	isBack()

	server.stop()
	s.Do("FLUSHALL")
	server = startServe(t, sh.url, "--keep-configs", dir)
	isBack()

	server.stop()
	s.Do("FLUSHALL")
	sh.ok("restore", dir)
	isBack()
}

func TestKeepConfigsNeedsADirectoryThatItCanWrite(t *testing.T) {
	t.Parallel()
	sh, file := shell{t: t, url: "redis://" + redistest.Mini(t).Addr}, filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	sh.fails(exitUsage, "is empty", "serve", "--listen", "127.0.0.1:0", "--keep-configs", "")
	sh.fails(exitFailure, "cannot save in "+file, "serve", "--listen", "127.0.0.1:0", "--keep-configs", file)
}
