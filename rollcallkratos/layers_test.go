package rollcallkratos

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/go-kratos/kratos/v2/config"
	"github.com/go-kratos/kratos/v2/config/file"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestKeysKeepWinningWhenAFileBeneathChanges(t *testing.T) {
	n, dir := newNode(t), t.TempDir()
	save := func(note string) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte("db: {conns: 1}\nnote: "+note+"\n"), 0o600))
	}
	save("first")
	n.Set("pay", "db.conns", "2")
	c := config.New(config.WithSource(NewSourceOver[settings](n.Config("pay"), file.NewSource(dir))))
	require.NoError(t, c.Load())
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	heard := make(chan any, 10)
	require.NoError(t, c.Watch("db.conns", func(_ string, v config.Value) { heard <- v.Load() }))
	connsAfter := func(note string) int {
		save(note)
		redistest.Until(t, "the file's change has arrived", func() bool { return scan(t, c).Note == note })
		return scan(t, c).DB.Conns
	}

	assert.Equal(t, 2, connsAfter("second"))
	n.Set("pay", "db.conns", "3")
	assert.Equal(t, 3, testbed.Receive(t, heard), "the observer never saw the file's value")
	assert.Equal(t, 3, connsAfter("third"))
	assert.Empty(t, heard)
}
