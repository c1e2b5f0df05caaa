package feed_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/feed"
	"github.com/rollcall/rollcall/internal/store"
)

func TestEventsInOrderNeedNoSnapshot(t *testing.T) {
	inWorld(t, func(w *world) {
		w.follow()
		w.publish(w.write(), w.write())
		time.Sleep(10 * ttl)
		w.expect("apply 2", "apply 3")
		assert.Equal(w.t, 1, w.connections)
	})
}

func TestAGapCallsForOneSnapshot(t *testing.T) {
	inWorld(t, func(w *world) {
		w.follow()
		lost, next := w.write(), w.write()
		w.publish(next)
		w.expect("load 3")
		w.publish(lost, w.write())
		w.expect("apply 4")
	})
}

func TestLateAndRepeatedEventsAreDropped(t *testing.T) {
	inWorld(t, func(w *world) {
		w.follow()
		first, second := w.write(), w.write()
		w.publish(first, first, second, first, second)
		w.expect("apply 2", "apply 3")
	})
}

func TestAForeignMessageCallsForASnapshot(t *testing.T) {
	inWorld(t, func(w *world) {
		w.follow()
		w.publish(store.Receipt{Event: "hello"})
		w.expect("load 1")
	})
}

func TestALostLastEventIsFoundWithinAnInterval(t *testing.T) {
	inWorld(t, func(w *world) {
		w.follow()
		w.connection().fallSilent()
		w.write()
		time.Sleep(interval)
		w.expect("load 2")
	})
}

func TestARewindIsLoadedThoughItsCounterIsLower(t *testing.T) {
	inWorld(t, func(w *world) {
		w.follow()
		earlier := w.write()
		w.publish(earlier, w.write(), w.write())
		w.expect("apply 2", "apply 3", "apply 4")

		w.with(func() { w.version = earlier.Version })
		w.publish(w.write()) // it has the counter of an event that the feed has had
		w.expect()
		time.Sleep(interval)
		w.expect("load 3")
		w.publish(w.write())
		w.expect("apply 4")
	})
}

func TestACounterThatIsUsedAgainIsToldApartByItsToken(t *testing.T) {
	inWorld(t, func(w *world) {
		w.follow()
		earlier := w.write()
		w.publish(earlier, w.write())
		w.expect("apply 2", "apply 3")
		w.with(func() { w.version = earlier.Version })
		w.publish(w.write())
		w.expect("load 3")
	})
}

func TestAnOwnWriteShowsWithoutPubSub(t *testing.T) {
	inWorld(t, func(w *world) {
		w.follow()
		since := w.hub.Version(name)
		receipt := w.write()
		w.hub.Written(name, since, receipt)(w.t.Context())
		w.expect("apply 2")
		w.publish(receipt)
		w.expect()
	})
}

func TestAReplyThatOvertakesAnEventWaitsForIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.follow()
		w.connection().fallSilent()
		other := w.write()
		since := w.hub.Version(name)
		own := w.write()
		await := w.hub.Written(name, since, own)
		w.expect()
		w.publish(other, own)
		await(w.t.Context())
		w.expect("apply 2", "apply 3")
	})
}

func TestAVersionThatTheFeedHasPassedSinceIsReached(t *testing.T) {
	inWorld(t, func(w *world) {
		w.follow()
		since := w.hub.Version(name)
		own := w.write()
		w.publish(own, w.write())
		w.expect("apply 2", "apply 3")
		w.hub.Written(name, since, own)(w.t.Context())
		w.expect()
	})
}

func TestAFeedLingersAfterItsLastUser(t *testing.T) {
	inWorld(t, func(w *world) {
		w.follow().Unfollow()
		time.Sleep(time.Second)
		f, err := w.tryFollow(w.t.Context())
		require.NoError(w.t, err)
		time.Sleep(10 * ttl)
		w.expect() // neither closed nor loaded again

		f.Unfollow()
		time.Sleep(3 * time.Second)
		w.expect("close")
		assert.Nil(w.t, w.hub.Find(name))
		w.follow()
	})
}

func TestALoadGoesOnWhenItsCallersGiveUp(t *testing.T) {
	inWorld(t, func(w *world) {
		w.gate = make(chan struct{})
		ctx, cancel := context.WithTimeout(w.t.Context(), 5*time.Second)
		defer cancel()
		_, err := w.tryFollow(ctx)
		require.ErrorIs(w.t, err, context.DeadlineExceeded)
		close(w.gate)
		time.Sleep(time.Second)
		w.follow()
	})
}

func TestAFirstLoadThatFailsLeavesNoFeed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.down = true
		_, err := w.tryFollow(w.t.Context())
		require.ErrorIs(w.t, err, errDown)
		w.expect("close")
		w.with(func() { w.down = false })
		w.follow()
	})
}

func TestAViewWithSavedStateResumesAndIsBehindUntilItLoads(t *testing.T) {
	inWorld(t, func(w *world) {
		w.down, w.saved = true, true
		_, err := w.tryFollow(w.t.Context())
		require.NoError(w.t, err)
		time.Sleep(10 * ttl)
		w.expect("resume")
		assert.Equal(w.t, 1, w.hub.Behind(name.Kind))

		w.with(func() { w.down = false })
		time.Sleep(interval)
		w.expect("load 1")
		assert.Zero(w.t, w.hub.Behind(name.Kind))
	})
}

func TestAFailedSnapshotIsTriedAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		w.follow()
		w.with(func() { w.down = true })
		w.write()
		w.publish(w.write())
		time.Sleep(ttl)
		w.expect()
		assert.Equal(w.t, 1, w.hub.Behind(name.Kind))
		w.with(func() { w.down = false })
		time.Sleep(interval)
		w.expect("load 3")
	})
}

func TestAFullInboxIsSkippedForASnapshot(t *testing.T) {
	inWorld(t, func(w *world) {
		w.follow()
		gate := make(chan struct{})
		w.with(func() { w.gate = gate })
		w.publish(w.write())
		synctest.Wait()
		for range feed.InboxEvents + 1 {
			w.publish(w.write())
		}
		synctest.Wait()
		close(gate)
		w.expect("apply 2", "load 16387")
	})
}

func TestASlowViewDoesNotWorkOffALongBacklog(t *testing.T) {
	inWorld(t, func(w *world) {
		w.applyTakes = 10 * time.Millisecond
		f := w.follow()
		var last store.Receipt
		for range 2000 { // 20 s of work, and far from a full inbox
			last = w.write()
			w.publish(last)
		}
		time.Sleep(3 * interval)
		assert.Equal(w.t, last.Version, f.Version())
	})
}

func TestASilentConnectionIsReplaced(t *testing.T) {
	inWorld(t, func(w *world) {
		w.follow()
		w.connection().fallSilent()
		time.Sleep(2 * ttl)
		w.publish(w.write())
		w.expect("apply 2")
		assert.EqualValues(w.t, 1, w.hub.Reconnects.Load())
	})
}

func TestAConnectionThatAnswersButMissesEventsIsReplaced(t *testing.T) {
	inWorld(t, func(w *world) {
		w.follow()
		for range 2 {
			w.write()
			time.Sleep(2 * interval)
		}
		w.expect("load 2", "load 3")
		assert.EqualValues(w.t, 1, w.hub.Reconnects.Load())
	})
}

func TestRefreshSparesAViewThatLoadsHarm(t *testing.T) {
	for harm, want := range map[bool][]string{false: {"load 1"}, true: nil} {
		t.Run("", func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.loadsDoHarm = harm
				w.follow()
				require.NoError(w.t, w.hub.Refresh(w.t.Context()))
				w.expect(want...)
			})
		})
	}
}
