package store

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/task"
	"github.com/rollcall/rollcall/internal/test/redistest"
)

func TestACommandThatTheServerLacksIsNotBlamedOnTheACL(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"PUBLISH", "TIME"} {
		s := redistest.Real(t, "rename-command "+command+` ""`)
		st := New(s.Admin, "default", Host{Life: context.Background(), Tasks: new(task.Group), Replied: func() {}, Failed: func(error) {}})
		outcomes, err := st.Put(t.Context(), []Claim{{Service: "pay", Record: Record{ID: "a", State: Live, Owner: st.NewOwner()}}})
		if err == nil {
			err = outcomes[0].Err
		}
		require.Regexp(t, "Unknown \\w* ?command", err, command)
		assert.NotErrorIs(t, err, ErrChannelDenied, command)
		assert.Empty(t, s.Keys())
	}
}
