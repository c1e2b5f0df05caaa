package release_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/internal/tool/events"
)

func TestAReleaseNeitherDamagesTheRecordOfChangesNorAddsToIt(t *testing.T) {
	beside(t, func(t *testing.T, b *bed) {
		old, n := b.released(testbed.Steady), b.node(testbed.Steady)
		n.Set("app", "mode", "first")
		old.Set("app", "mode", "second")
		n.Set("app", "mode", "third")
		assert.Len(t, old.History("app"), 3)

		all, err := events.List(t.Context(), n.Client, events.Query{})
		require.NoError(t, err)
		require.Len(t, all, 2)
		assert.Equal(t, []int64{1, 3}, []int64{all[0].Revision, all[1].Revision})
	})
}
