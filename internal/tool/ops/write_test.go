package ops_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

type bounds struct {
	Min int `config:"min" default:"0"`
	Max int `config:"max" default:"100"`
}

func (b *bounds) Validate() error {
	if b.Min > b.Max {
		return errors.New("min is above max")
	}
	return nil
}

func TestAWriteIsCheckedAgainAfterEveryConflict(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	operator, rival := testbed.Join(t, s, testbed.Steady), testbed.Join(t, s, testbed.Steady)
	testbed.Bind[bounds](rival, "app")

	// The rival gets in first on five tries. Only its last write is at odds with min=10.
	maxima := []string{"90", "80", "70", "60", "5"}
	edit := func(context.Context, *rollcall.Config, rollcall.ConfigState, rollcall.Change) (rollcall.Change, error) {
		if len(maxima) > 0 {
			rival.Set("app", "max", maxima[0])
			maxima = maxima[1:]
		}
		return rollcall.Change{Set: map[string]string{"min": "10"}}, nil
	}
	_, err := ops.Operator{Client: operator.Client}.Write(t.Context(), ops.Request{Config: "app", Edit: edit})
	require.ErrorContains(t, err, "min is above max")
	state, err := operator.Config("app").Read(t.Context())
	require.NoError(t, err)
	assert.False(t, state.Entries["min"].IsSet)
}

func TestAChangePastALimitIsRefusedBeforeItIsCompared(t *testing.T) {
	t.Parallel()
	operator := ops.Operator{Client: testbed.Join(t, redistest.Mini(t), testbed.Steady).Client}
	many := map[string]string{}
	for i := range 10_001 {
		many[fmt.Sprint("k", i)] = "v"
	}
	for cause, change := range map[string]rollcall.Change{
		"the limit is 10,000": {Set: many},
		"the limit is 255":    {Set: map[string]string{"k": "v"}, Secrets: []string{strings.Repeat("x", 1<<20)}},
		"the limit is 4 MiB":  {Set: map[string]string{"k": strings.Repeat("x", 4<<20+1)}, Force: true},
	} {
		result, err := operator.Preview(t.Context(), ops.Request{Config: "app", Change: change})
		require.ErrorIs(t, err, rollcall.ErrInvalid)
		assert.ErrorContains(t, err, cause)
		assert.Less(t, len(err.Error()), 300)
		assert.Empty(t, result.Changes)
	}
}
