package faulttest

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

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
	testbed.Slow(t)
	t.Parallel()
	s, opts := redistest.Real(t), rollcall.Options{TTL: 10 * time.Second}
	n := testbed.Join(t, s, opts)
	testbed.Bind[strictSettings](n, "app")
	n.Link.Cut() // so that the operator is the first to be back
	operator := testbed.Join(t, s, opts)
	redistest.Until(t, "the status has lapsed", func() bool {
		statuses, err := operator.Config("app").Status(t.Context())
		return err == nil && len(statuses) == 0
	})
	cfg, revision := operator.Config("app"), operator.Set("app", "round", "-1")
	outcome := make(chan error, 1)
	go func() { outcome <- cfg.Wait(t.Context(), revision) }()
	operator.Exchanges(2)
	n.Link.Restore()

	err := testbed.Receive(t, outcome)
	assert.ErrorIs(t, err, rollcall.ErrRejected)
	assert.ErrorContains(t, err, "the round is negative")
}
