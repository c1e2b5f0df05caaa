package rollcall_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
)

// undo is the recipe of docs/changes.md. between stands for the time between two of its calls.
func undo(ctx context.Context, cfg *rollcall.Config, before rollcall.ConfigState, revision int64, between func()) error {
	between()
	now, err := cfg.Read(ctx)
	if err != nil || now.Revision != revision {
		return errors.Join(errors.New("not undone: someone else may have written since"), err)
	}
	between()
	undo, err := cfg.PlanRollback(ctx, before.Revision)
	if err != nil {
		return err
	}
	between()
	undo.IfVersion = now.Version
	_, err = cfg.Apply(ctx, undo)
	return err
}

func TestTheRollbackRecipeOverwritesNoOtherWriter(t *testing.T) {
	t.Parallel()
	for _, othersTurn := range []int{0, 1, 2, 3} { // 0 for no other writer
		n := join(t, redistest.Mini(t), eventsOnly)
		cfg, pauses := n.Config("app"), 0
		n.Set("app", "mine", "good")
		before, err := cfg.Read(t.Context())
		require.NoError(t, err)
		undoErr := undo(t.Context(), cfg, before, n.Set("app", "mine", "bad"), func() {
			if pauses++; pauses == othersTurn {
				n.Set("app", "theirs", "kept")
			}
		})
		after, err := cfg.Read(t.Context())
		require.NoError(t, err)
		if othersTurn == 0 {
			assert.NoError(t, undoErr)
			assert.Equal(t, "good", after.Entries["mine"].Value)
		} else {
			assert.Error(t, undoErr)
			assert.Equal(t, "kept", after.Entries["theirs"].Value)
		}
	}
}
