package release_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/release/puppet/remote"
)

// While a canary runs, unsetting a key that has no value leaves a tombstone without a write.
func TestATombstoneWithoutAWriteConfusesNoRelease(t *testing.T) {
	beside(t, func(t *testing.T, b *bed) {
		p := b.bindBoth()
		canary := p.try("on trial")
		_, err := p.cfg.Apply(t.Context(), rollcall.Change{Delete: []string{"trial", "table"}})
		require.NoError(t, err)
		p.old.Do("Wait", remote.Request{Name: "app", Revision: p.old.Set("app", "table", "by the release")})
		require.NoError(t, canary.Wait(t.Context()), "the release's targets still have it")
		assert.False(t, p.old.Read("app").Entries["trial"].IsSet)

		_, err = canary.Promote(t.Context())
		require.NoError(t, err)
		p.bothHave(remote.Settings{Mode: "live", Table: "by the release", Trial: "on trial"})
		logNoWarning(t, p.old)
	})
}
