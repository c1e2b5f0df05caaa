package release_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/inside"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestTheDrainOfAForgottenInstanceListsNothingAndHoldsForItsSuccessor(t *testing.T) {
	beside(t, func(t *testing.T, b *bed) {
		old := b.released(testbed.Steady)
		old.Sees("pay")
		require.NoError(t, inside.Of(b.node(testbed.Steady).Client).Store.DrainForgotten(t.Context(), "pay", "a"))
		old.Add("pay", "b")
		old.Sees("pay", "b")

		old.Add("pay", "a")
		old.Sees("pay", "a", "b")
		assert.True(t, old.List("pay")[0].Draining)
		logNoWarning(t, old)
	})
}
