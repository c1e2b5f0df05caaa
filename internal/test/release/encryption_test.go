package release_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/release/puppet/remote"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func (b *bed) keygen() (file, public string) {
	file = filepath.Join(b.t.TempDir(), "app.key")
	return file, strings.TrimSpace(b.todaysCommand().Run("keygen", file))
}

func TestEncryptRefusesWhileAReleasedBindingRuns(t *testing.T) {
	beside(t, func(t *testing.T, b *bed) {
		_, public := b.keygen()
		b.released(testbed.Steady).Bind("app")
		r := b.todaysCommand().Try("config", "encrypt", "app", "--to", public)
		assert.Equal(t, 3, r.Code)
		assert.Regexp(t, `release.*upgrade it`, r.Stderr)
	})
}

func TestAReleaseWritesBesideEncryptedSecretsAndItsSlipsShow(t *testing.T) {
	beside(t, func(t *testing.T, b *bed) {
		file, public := b.keygen()
		today, old := b.todaysCommand(), b.released(testbed.Steady)
		today.Run("config", "set", "app", "left=first", "--secret", "left")
		today.Run("config", "set", "app", "left=second")
		today.Run("config", "encrypt", "app", "--to", public)
		opts := testbed.Steady
		opts.DecryptionKeyFile = file
		n := b.node(opts)
		binding := testbed.Bind[remote.Settings](n, "app")
		has := func(left string) {
			redistest.Until(t, "left is "+left, func() bool { return binding.Get().Left == left })
		}

		old.Set("app", "mode", "written by the release")
		history := old.History("app")
		require.Len(t, history, 4, "it goes on with the converted history")
		assert.Contains(t, history[3].Set["left"], "rollcall-encrypted:1:")
		old.Set("app", "left", history[3].Set["left"])
		has("first")

		old.Set("app", "left", "plain")
		has("plain")
		assert.Contains(t, today.Try("status").Stdout, "has secrets in plain text: left")

		b.releasedCommand().Run("config", "unset", "app", "rollcall.recipients")
		assert.ErrorContains(t, n.Config("app").Set(t.Context(), "left", "third"), "rollcall.recipients is missing")
		require.NoError(t, n.Config("app").Set(t.Context(), "mode", "no secret"))
		today.Run("config", "encrypt", "app", "--to", public)
		assert.True(t, readEntry(t, n, "left").Encrypted)
	})
}

func readEntry(t *testing.T, n *testbed.Node, key string) rollcall.Entry {
	state, err := n.Config("app").Read(t.Context())
	require.NoError(t, err)
	return state.Entries[key]
}

func TestAReleaseReadsASchemaThatNamesASharedConfig(t *testing.T) {
	beside(t, func(t *testing.T, b *bed) {
		n, old := b.node(testbed.Steady), b.released(testbed.Steady)
		n.Set("company", "round", "3")
		_, err := rollcall.BindWith[remote.Settings](t.Context(), n.Config("app"), rollcall.BindOptions{Shared: []*rollcall.Config{n.Config("company")}})
		require.NoError(t, err)
		assert.Contains(t, b.Admin.HVals(t.Context(), "rollcall:{default}:declarations:app").String(), `"from":"company"`)
		assert.Equal(t, rollcall.Entry{Value: "0", Default: "0", Type: "int"}, old.Read("app").Entries["round"])
	})
}
