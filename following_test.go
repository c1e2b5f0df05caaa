package rollcall_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestOnlyUnusedNamesWithoutInstancesAreDropped(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	s := redistest.Mini(t)
	n := join(t, s, eventsOnly)
	n.Add("idle", "a")
	n.Sees("idle", "a")
	watch(t.Context(), t, n, "watched")
	n.Sees("used")
	n.Sees("typo")
	n.DropUnused(time.Now())
	n.Sees("used")
	n.DropUnused(time.Now().Add(24 * time.Hour))

	assert.Equal(t, 3, n.Stats().Services)
	until(t, "its channel is left", func() bool { return !strings.Contains(fmt.Sprint(s.Mini.PubSubChannels("")), "typo") })
	n.Link.Cut()
	assert.Equal(t, []string{"a"}, n.IDs("idle"), "a day's rest does not cost it the list that an outage needs")
}

func TestAFloodOfNamesDisplacesNoServiceAndIsSoonFreed(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	n := testbed.On(t, redistest.Real(t).Admin, eventsOnly)
	n.Add("old", "a")
	n.Add("new", "a")
	n.Sees("old", "a")
	var gateway sync.WaitGroup
	for worker := range 20 {
		gateway.Go(func() {
			for i := range 510 {
				assert.ErrorIs(t, errOf(n.Pick(t.Context(), fmt.Sprint("host-", worker, "-", i))), rollcall.ErrNoInstances)
			}
		})
	}
	gateway.Wait()
	assert.LessOrEqual(t, n.Stats().Services, 10_000)
	assert.Equal(t, []string{"a"}, n.IDs("new"))

	n.DropUnused(time.Now())
	n.DropUnused(time.Now().Add(time.Minute))
	assert.Equal(t, 2, n.Stats().Services)
	n.Crash()
	assert.Equal(t, []string{"a"}, n.IDs("old"))
}

func TestPicksThatTimeOutLeaveNoGoroutineEach(t *testing.T) { // not parallel: it counts goroutines
	n := join(t, redistest.Mini(t), eventsOnly)
	n.Link.Intercept(func(redistest.Frame) {})
	before := runtime.NumGoroutine()
	for range 5000 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Microsecond)
		require.ErrorIs(t, errOf(n.Pick(ctx, "pay")), context.DeadlineExceeded)
		cancel()
	}
	assert.Less(t, runtime.NumGoroutine()-before, 50)
}

func TestABuildThatBlocksHoldsUpOnlyItsService(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		stuck, gate := make(chan struct{}), make(chan struct{})
		defer close(gate)
		var caller atomic.Pointer[testbed.Node]
		blocking := rollcall.BalancerFunc(func([]*rollcall.Endpoint) rollcall.Picker {
			assert.Equal(t, []string{"a"}, caller.Load().IDs("zones"), "a service that is not loaded yet")
			close(stuck)
			<-gate
			return nil
		})
		writer, opts := join(t, s, steady), steady
		opts.Balancers = map[string]rollcall.Balancer{"pay": blocking}
		n := join(t, s, opts)
		caller.Store(n)
		writer.Add("zones", "a")
		writer.Add("pay", "a")

		ctx, giveUp := context.WithCancel(t.Context())
		picked := make(chan error, 1)
		go func() { picked <- errOf(n.Pick(ctx, "pay")) }()
		testbed.Receive(t, stuck)
		giveUp()
		require.ErrorIs(t, testbed.Receive(t, picked), context.Canceled)

		n.Link.DropMessages()
		writer.Add("zones", "b")
		n.Sees("zones", "a", "b") // by the periodic resync
		n.Add("mail", "a")
		require.NoError(t, n.Close())
		writer.Sees("mail")
	})
}

func TestAClientThatFollowsNothingLearnsThatRedisIsGone(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, steady)
		require.NoError(t, errOf(n.Services(t.Context())))
		require.True(t, n.Stats().Connected)
		n.Link.Cut()
		require.Error(t, errOf(n.Services(t.Context())))
		assert.False(t, n.Stats().Connected)
		n.Link.Restore()
		until(t, "it is back", func() bool { return n.Stats().Connected })
	})
}
