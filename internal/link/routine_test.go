package link_test

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/store"
)

func onLink(t *testing.T, test func(t *testing.T, l *link.Link)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l := link.New(12*time.Second, 3*time.Second, slog.New(slog.DiscardHandler))
		defer l.End()
		test(t, l)
	})
}

func TestWorkBatchedWithResyncsMakesNoCallOfItsOwn(t *testing.T) {
	onLink(t, func(t *testing.T, l *link.Link) {
		var calls atomic.Int32
		r := l.NewRoutine(link.Job{
			Period: 4 * time.Second,
			Do:     func() error { calls.Add(1); return nil },
			AddTo: func(*store.Batch) func(store.BatchResult) bool {
				return func(result store.BatchResult) bool { return result.Process == nil }
			},
		})
		resync := func(result store.BatchResult) {
			time.Sleep(2700 * time.Millisecond)
			r.Join(new(store.Batch))(result)
			synctest.Wait()
		}
		r.Start()
		for range 10 {
			resync(store.BatchResult{})
		}
		assert.Zero(t, calls.Load())

		resync(store.BatchResult{Process: store.ErrMissing})
		assert.EqualValues(t, 1, calls.Load(), "what the batch has not done is done at once")
		time.Sleep(9 * time.Second)
		assert.EqualValues(t, 3, calls.Load(), "without resyncs it keeps its own time")
	})
}

func TestAFailingJobIsRetriedSoonAndThenOnlyOnceOrTwiceAPeriod(t *testing.T) {
	onLink(t, func(t *testing.T, l *link.Link) {
		var calls atomic.Int32
		r := l.NewRoutine(link.Job{Period: 4 * time.Second, Do: func() error { calls.Add(1); return assert.AnError }})
		r.Start()
		time.Sleep(5 * time.Second)
		assert.GreaterOrEqual(t, calls.Load(), int32(6))
		time.Sleep(10 * time.Second)
		calls.Store(0)
		time.Sleep(40 * time.Second)
		assert.InDelta(t, 15, calls.Load(), 5)
	})
}

func TestTryWaitsTwoSecondsForAnOutageAndThenNoMore(t *testing.T) {
	onLink(t, func(t *testing.T, l *link.Link) {
		hang := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
		began := time.Now()
		require.ErrorIs(t, l.Try(t.Context(), hang), link.ErrOutage)
		require.ErrorIs(t, l.Try(t.Context(), hang), link.ErrOutage)
		assert.Equal(t, 2*time.Second, time.Since(began))

		l.Contact.Replied()
		slowButAnswered := func(context.Context) error {
			for range 5 {
				time.Sleep(time.Second)
				l.Contact.Replied()
			}
			return nil
		}
		require.NoError(t, l.Try(t.Context(), slowButAnswered))
		assert.ErrorIs(t, l.Try(t.Context(), func(context.Context) error { return errors.New("connection refused") }), link.ErrOutage)
	})
}
