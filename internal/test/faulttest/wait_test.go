package faulttest

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

type strictSettings struct {
	Round int `config:"round" default:"0"`
}

func (s *strictSettings) Validate() error {
	if s.Round < 0 {
		return errors.New("the round is negative")
	}
	return nil
}

func TestWaitGetsARefusalThoughAllStatusesLapsedInAnOutage(t *testing.T) {
	t.Parallel()
	s, opts := redistest.Real(t), rollcall.Options{TTL: 10 * time.Second}
	n := testbed.Join(t, s, opts)
	testbed.Bind[strictSettings](n, "app")
	n.Link.Cut() // so that the operator is the first to be back
	s.Do("SAVE")
	s.Kill()
	time.Sleep(opts.TTL)
	s.Restart()

	operator := testbed.Join(t, s, opts)
	cfg, revision := operator.Config("app"), operator.Set("app", "round", "-1")
	statuses, err := cfg.Status(t.Context())
	require.NoError(t, err)
	require.Empty(t, statuses)
	outcome := make(chan error, 1)
	go func() { outcome <- cfg.Wait(t.Context(), revision) }()
	operator.Exchanges(2)
	n.Link.Restore()

	err = testbed.Receive(t, outcome)
	assert.ErrorIs(t, err, rollcall.ErrRejected)
	assert.ErrorContains(t, err, "the round is negative")
}
