package rollcall_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/feed"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

var all = rollcall.Invalidation{All: true}

func only(keys ...string) rollcall.Invalidation { return rollcall.Invalidation{Keys: keys} }

func listen(t *testing.T, n *testbed.Node, cache string) chan rollcall.Invalidation {
	t.Helper()
	heard := make(chan rollcall.Invalidation, 1000)
	_, err := n.OnInvalidate(t.Context(), cache, func(inv rollcall.Invalidation) { heard <- inv })
	require.NoError(t, err)
	return heard
}

// drain returns what a channel holds now.
func drain[T any](values chan T) (held []T) {
	for len(values) > 0 {
		held = append(held, <-values)
	}
	return held
}

func TestInvalidationsReachEveryHandlerOnce(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n, other := join(t, s, steady), join(t, s, steady)
		stop, err := other.OnInvalidate(t.Context(), "users", func(rollcall.Invalidation) { panic("in a handler") })
		require.NoError(t, err)
		own, heard, unrelated := listen(t, n, "users"), listen(t, other, "users"), listen(t, other, "items")

		require.NoError(t, n.Invalidate(t.Context(), "users"))
		require.NoError(t, n.Invalidate(t.Context(), "users", "1", "", "a,b\xff"))
		assert.Equal(t, []rollcall.Invalidation{only("1", "", "a,b\xff")}, drain(own), "before the call returns")
		assert.Equal(t, only("1", "", "a,b\xff"), testbed.Receive(t, heard))
		stop()
		require.NoError(t, n.InvalidateAll(t.Context(), "users"))
		assert.Equal(t, all, testbed.Receive(t, heard))

		err = n.Invalidate(t.Context(), "users", strings.Repeat("k", 1<<20), "k")
		require.ErrorIs(t, err, rollcall.ErrInvalid)
		assert.ErrorContains(t, err, "1 MiB")
		n.Exchanges(3)
		assert.Equal(t, []rollcall.Invalidation{all}, drain(own))
		assert.Empty(t, heard)
		assert.Empty(t, unrelated)
		assert.Equal(t, 1, other.Log.Count("in a handler"))
	})
}

func TestOnlyACacheThatMissedSomethingIsCleared(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n, cut := join(t, s, steady), join(t, s, steady)
		missed, untouched := listen(t, cut, "users"), listen(t, cut, "items")
		cut.Link.Cut()
		require.NoError(t, n.Invalidate(t.Context(), "users", "1"))
		cut.Link.Restore()
		assert.Equal(t, all, testbed.Receive(t, missed))

		until(t, "pub/sub is back", func() bool { return cut.Stats().Reconnects > 0 })
		require.NoError(t, cut.Refresh(t.Context()))
		assert.Empty(t, missed)
		assert.Empty(t, untouched)

		s.Do("FLUSHALL") // it cannot know what it missed
		assert.Equal(t, all, testbed.Receive(t, untouched))
	})
}

func TestACheckThatOvertakesAnEventClearsNothing(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n, slow := join(t, s, steady), join(t, s, steady)
		heard := listen(t, slow, "users")
		var resyncs atomic.Int32
		slow.Link.Intercept(func(f redistest.Frame) {
			if f.Is("hget") {
				resyncs.Add(1)
			}
			for from := resyncs.Load(); f.IsMessage() && resyncs.Load() < from+2 && t.Context().Err() == nil; {
				time.Sleep(time.Millisecond)
			}
			f.Forward()
		})
		for i := range 5 {
			require.NoError(t, n.Invalidate(t.Context(), "users", fmt.Sprint(i)))
			require.Equal(t, only(fmt.Sprint(i)), testbed.Receive(t, heard))
		}
		slow.Exchanges(3)
		assert.Empty(t, heard)
	})
}

func TestAnInvalidationOutlivesItsContext(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n, other := join(t, s, steady), join(t, s, steady)
		heard := listen(t, other, "users")
		ctx, hangUp := context.WithCancel(t.Context())
		hangUp()
		_ = n.Invalidate(ctx, "users", "1") // it may or may not be through by its return
		assert.Equal(t, only("1"), testbed.Receive(t, heard))
	})
}

func TestAnInvalidationDuringAnOutageIsMadeUpFor(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n, other := join(t, s, steady), join(t, s, steady)
		own, heard := listen(t, n, "users"), listen(t, other, "users")
		n.Link.Cut()
		require.Error(t, n.Invalidate(t.Context(), "users", "1"))
		require.Error(t, n.Invalidate(t.Context(), "users", "2"))
		assert.Equal(t, []rollcall.Invalidation{only("1"), only("2")}, drain(own))
		n.Link.Restore()
		assert.Equal(t, all, testbed.Receive(t, heard))
		n.Exchanges(5)
		assert.Empty(t, heard, "one is enough")
	})
}

func TestUnusedCachesGoAndFollowedOnesAreNotCleared(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n, follower := join(t, s, brief), join(t, s, steady)
		heard, own := listen(t, follower, "followed"), listen(t, n, "own")
		for i := range 300 {
			require.NoError(t, n.Invalidate(t.Context(), fmt.Sprint("written-", i), "1"))
			stop, err := n.OnInvalidate(t.Context(), fmt.Sprint("heard-", i), func(rollcall.Invalidation) {})
			require.NoError(t, err)
			stop()
		}
		require.NoError(t, n.ExpireCaches(t.Context()))
		assert.Len(t, s.Keys(), 303, "those that were followed stay for an hour")

		index := key("caches")
		until(t, "the unused have gone", func() bool {
			for _, cache := range s.Admin.ZRange(t.Context(), index, 0, -1).Val() {
				s.Do("ZADD", index, 1, cache) // the hour is over, and the follower has not asked for more
			}
			require.NoError(t, n.ExpireCaches(t.Context()))
			return len(s.Keys()) == 3
		})
		require.NoError(t, n.Invalidate(t.Context(), "followed", "1"))
		assert.Equal(t, only("1"), testbed.Receive(t, heard))
		assert.Empty(t, own)
	})
}

func TestAllSupersedesABacklogAtOnce(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	s := redistest.Real(t)
	n, slow := testbed.On(t, s.Admin, eventsOnly), join(t, s, eventsOnly)
	gate, heard := make(chan struct{}), make(chan rollcall.Invalidation, 2*feed.InboxEvents)
	_, err := slow.OnInvalidate(t.Context(), "users", func(inv rollcall.Invalidation) {
		heard <- inv
		<-gate
	})
	require.NoError(t, err)
	require.NoError(t, n.Invalidate(t.Context(), "users", "first"))
	require.Equal(t, only("first"), testbed.Receive(t, heard))

	var senders sync.WaitGroup
	for range 16 {
		senders.Go(func() {
			for range feed.InboxEvents/16 + 1 {
				assert.NoError(t, n.Invalidate(t.Context(), "users", "later"))
			}
		})
	}
	senders.Wait()
	slow.Sees("barrier") // its subscription is confirmed behind every earlier message
	close(gate)
	assert.Equal(t, all, testbed.Receive(t, heard))
}
