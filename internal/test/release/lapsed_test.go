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
		operator := b.node(testbed.Steady)
		require.NoError(t, inside.Of(operator.Client).Store.PutExpired(t.Context(), "pay", "a"))
		require.NoError(t, operator.SetDraining(t.Context(), "pay", "a", true))
		old.Add("pay", "b")
		old.Sees("pay", "b")

		old.Add("pay", "a")
		old.Sees("pay", "a", "b")
		assert.True(t, old.List("pay")[0].Draining)
		logNoWarning(t, old)
	})
}
