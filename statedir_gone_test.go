package rollcall_test

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func countFiles(t *testing.T, dir, kind string) int {
	files, err := filepath.Glob(filepath.Join(dir, kind+"-*"))
	require.NoError(t, err)
	return len(files)
}

func TestTheFileOfAServiceGoesWhenTheServiceHasGone(t *testing.T) {
	t.Parallel()
	opts := steady
	opts.StateDir, opts.TTL = t.TempDir(), 2*time.Second
	s := redistest.Mini(t)
	reg, n := join(t, s, steady).Add("job", "a"), join(t, s, opts)
	n.Sees("job", "a")
	until(t, "it is saved", func() bool { return countFiles(t, opts.StateDir, "service") == 1 })
	require.NoError(t, reg.Unregister())
	n.Sees("job")
	n.DropUnused(time.Now().Add(time.Hour))
	n.DropUnused(time.Now().Add(2 * time.Hour))
	until(t, "its file has gone", func() bool { return countFiles(t, opts.StateDir, "service") == 0 })
}

func TestFilesThatAnEarlierProcessLeftGoWithTheirNames(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	s := redistest.Real(t)
	operator, crashing := join(t, s, steady), join(t, s, brief)
	operator.Add("stays", "a")
	crashing.Add("goes", "a")
	opts := rollcall.Options{TTL: 200 * time.Millisecond, StateDir: t.TempDir()}

	earlier := join(t, s, rollcall.Options{TTL: time.Minute, StateDir: opts.StateDir})
	for _, service := range []string{"stays", "goes", "followed"} {
		earlier.List(service)
	}
	ctx, cancel := context.WithCancel(t.Context())
	for _, config := range []string{"stays", "deleted", "lost"} {
		operator.Set(config, "mode", "live")
		testbed.Receive(t, must(earlier.Config(config).Watch(ctx)))
	}
	testbed.Bind[settings](earlier, "defaults")
	until(t, "all are saved", func() bool { return countFiles(t, opts.StateDir, "config") >= 4 })
	cancel()
	require.NoError(t, earlier.Close())

	crashing.Crash()
	require.NoError(t, operator.Config("deleted").Delete(t.Context(), ""))
	s.Do("DEL", "rollcall:{default}:config:lost", "rollcall:{default}:config:defaults")
	s.Do("SREM", "rollcall:{default}:configs", "lost", "defaults")
	later := join(t, s, opts)
	watch(t.Context(), t, later, "followed")
	until(t, "the files of what is gone have gone", func() bool {
		return countFiles(t, opts.StateDir, "service") == 2 && countFiles(t, opts.StateDir, "config") <= 3
	})
	require.NoError(t, later.Close())

	offline := join(t, s, opts)
	offline.Link.Cut()
	assert.Equal(t, []string{"a"}, offline.IDs("stays"))
	assert.Empty(t, offline.IDs("followed"))
	for _, config := range []string{"stays", "lost"} {
		assert.Len(t, testbed.Receive(t, must(offline.Config(config).Watch(t.Context()))).Entries, 1, config)
	}
	testbed.Bind[settings](offline, "defaults")
}
