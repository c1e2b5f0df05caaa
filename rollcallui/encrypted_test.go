package rollcallui_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/config/encryption"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

func TestAnEncryptedSecretIsShownAsSuchAndStaysEncryptedThroughEditsAndRollbacks(t *testing.T) {
	s := newSite(t)
	private, public, err := encryption.GenerateKey()
	require.NoError(t, err)
	opts := testbed.Steady
	opts.DecryptionKeyFile = filepath.Join(t.TempDir(), "shop.key")
	require.NoError(t, os.WriteFile(opts.DecryptionKeyFile, []byte(private), 0o600))
	s.console.Set("shop", "password", "first-hunter2")
	binding := testbed.Bind[settings](testbed.Join(t, s.redis, opts), "shop")
	assert.NotContains(t, s.shows("/config?name=shop&key=password", "1 of 1 at revision 1").text(), "encrypted")
	_, err = ops.Operator{Client: s.console.Client}.Convert(t.Context(), ops.Conversion{Config: "shop", To: public, Force: true})
	require.NoError(t, err)

	page := s.get("/config?name=shop&key=password&key=rollcall.recipients")
	assert.Contains(t, page.text(), "password secret encrypted")
	assert.Contains(t, page.text(), "A new one is encrypted before it goes to Redis")
	assert.Regexp(t, `name="value:rollcall.recipients"[^>]* readonly>`, page.body)

	for _, step := range []struct {
		form []string
		want string
	}{
		{append(s.opened("/config?name=shop&key=password"), "secret:password", "second-hunter2"), "second-hunter2"},
		{s.opened("/config?name=shop&rollback=1"), "first-hunter2"},
	} {
		written := s.change("write", s.reviewed(step.form))
		require.Contains(t, written.field("toast"), "Wrote", written.body)
		state := s.read("shop")
		assert.True(t, state.Entries["password"].Encrypted)
		require.NoError(t, s.console.Config("shop").Wait(t.Context(), state.Revision))
		assert.Equal(t, step.want, binding.Get().Password)
		for _, page := range []string{"/config?name=shop", "/history?name=shop", "/difference?name=shop&revision=1"} {
			assert.NotRegexp(t, "hunter2|"+state.Entries["password"].Value[:12], s.get(page).body, page)
		}
	}
}
