package rollcall_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// lenient takes the limit that settings refuses.
type lenient struct {
	Limit int `config:"limit" default:"0"`
}

func TestCheckWaitsForAProcessThatIsYetToSubscribeAgain(t *testing.T) {
	t.Parallel()
	for name, lapses := range map[string]bool{"its status is live": false, "its status has lapsed": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := redistest.Mini(t)
			operator, late := join(t, s, steady), join(t, s, steady)
			testbed.Bind[settings](late, "app")
			if late.Link.Cut(); lapses {
				cutOff(t, s, late)
			}
			testbed.Bind[lenient](join(t, s, steady), "app") // this one answers at once

			var questions atomic.Int32
			operator.Link.Intercept(func(f redistest.Frame) {
				if f.Is("evalsha") && strings.Contains(f.Text, "question:") && questions.Add(1) == 2 {
					late.Link.Restore()
				}
				f.Forward()
			})
			assert.ErrorContains(t, errOf(operator.Config("app").Check(t.Context(), setting("limit", "-1"))), "limit is negative")
		})
	}
}

func TestAWaitThatEndsInAnOutageNamesRedis(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	operator, n := join(t, s, eventsOnly), join(t, s, eventsOnly)
	testbed.Bind[settings](n, "app")
	n.Link.DropMessages()
	revision := operator.Set("app", "limit", "20")
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	outcome, poll := throughPolls(t, operator, func(context.Context) error { return operator.Config("app").Wait(ctx, revision) })
	poll()

	s.Mini.SetError("ERR the server is away")
	poll()
	giveUp()
	err := testbed.Receive(t, outcome)
	require.ErrorIs(t, err, context.Canceled)
	assert.ErrorContains(t, err, "Redis does not answer")
	assert.NotContains(t, err.Error(), "no answer yet from")
}

// A gated struct's Validate blocks on the limit 13, until the gate opens.
type gated struct {
	Limit int `config:"limit" default:"0"`
}

var gateReached, gateOpen = make(chan struct{}, 1), make(chan struct{})

func (g *gated) Validate() error {
	if g.Limit == 13 {
		gateReached <- struct{}{}
		<-gateOpen
	}
	return nil
}

func TestABlockedValidateHoldsUpOnlyItsOwnBindingAndShows(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	s := redistest.Mini(t)
	operator, n := join(t, s, eventsOnly), join(t, s, eventsOnly)
	blocked, other := testbed.Bind[gated](n, "app"), testbed.Bind[settings](n, "app")
	checked := make(chan error, 1)
	go func() { checked <- errOf(operator.Config("app").Check(t.Context(), setting("limit", "13"))) }()
	testbed.Receive(t, gateReached)

	operator.Set("app", "limit", "20")
	limitBecomes(t, other, 20)
	revision := operator.Set("app", "limit", "30")
	limitBecomes(t, other, 30)
	n.Logs("a binding is stalled")
	assert.ErrorContains(t, blocked.Err(), "Validate or an unmarshaler has not returned")
	assert.Positive(t, n.Stats().Behind)

	gateOpen <- struct{}{}
	require.NoError(t, testbed.Receive(t, checked))
	require.NoError(t, operator.Config("app").Wait(t.Context(), revision))
	require.NoError(t, n.Refresh(t.Context()))
	assert.Equal(t, 30, blocked.Get().Limit)
	assert.NoError(t, blocked.Err())
	assert.Zero(t, n.Stats().Behind)
}

// A stuck struct's Validate returns only when the test lets it, unless the limit is 0.
type stuck struct {
	Limit int `config:"limit" default:"0"`
}

var stuckReached, stuckReleased = make(chan struct{}), make(chan struct{})

func (s *stuck) Validate() error {
	if s.Limit != 0 {
		stuckReached <- struct{}{}
		<-stuckReleased
	}
	return nil
}

func TestABlockedValidateHoldsUpNoCanaryOfAnotherConfig(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	operator, n := join(t, s, eventsOnly), join(t, s, eventsOnly)
	testbed.Bind[stuck](n, "stuck")
	b := testbed.Bind[settings](n, "app")
	operator.Set("stuck", "limit", "1")
	testbed.Receive(t, stuckReached)
	defer func() { stuckReleased <- struct{}{} }()

	started := make(chan error, 1)
	go func() {
		started <- errOf(n.Config("app").StartCanary(t.Context(), setting("limit", "20"), rollcall.Target{Percent: 100}))
	}()
	require.NoError(t, testbed.Receive(t, started))
	assert.Equal(t, 20, b.Get().Limit)
}

// A hesitant struct's Validate returns only when the test lets it.
type hesitant struct {
	Limit int `config:"limit" default:"0"`
}

var hesitantReached, hesitantReleased = make(chan struct{}), make(chan struct{})

func (*hesitant) Validate() error {
	hesitantReached <- struct{}{}
	<-hesitantReleased
	return nil
}

func TestBindEndsWithItsContextInsideABlockedValidate(t *testing.T) {
	t.Parallel()
	n := join(t, redistest.Mini(t), eventsOnly)
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	bound := make(chan error, 1)
	go func() { bound <- errOf(rollcall.Bind[hesitant](ctx, n.Config("app"))) }()
	testbed.Receive(t, hesitantReached)
	defer func() { hesitantReleased <- struct{}{} }()

	giveUp()
	require.ErrorIs(t, testbed.Receive(t, bound), context.Canceled)
	assert.Empty(t, status(t, n, "app"))
}
