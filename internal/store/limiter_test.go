package store

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/task"
)

// A slowRedis answers after a delay, and counts the connections that go-redis would
// need: a command holds one until it ends, whether or not its caller still waits.
type slowRedis struct {
	*Store
	ctx context.Context

	mu         sync.Mutex
	delay      time.Duration
	failure    error
	open, peak int
}

func onSlowRedis(t *testing.T, delay time.Duration, test func(t *testing.T, r *slowRedis)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		life, end := context.WithCancel(t.Context())
		r := &slowRedis{Store: new(Store), ctx: life, delay: delay}
		r.host = Host{Life: life, Tasks: new(task.Group), Replied: func() {}, Failed: func(error) {}}
		r.limiter = limiter{tasks: r.host.Tasks, probe: r.command, permits: 1}
		defer r.host.Tasks.Wait(time.Hour)
		defer end()
		test(t, r)
	})
}

func (r *slowRedis) command() error {
	r.mu.Lock()
	r.open++
	r.peak = max(r.peak, r.open)
	delay, failure := r.delay, r.failure
	r.mu.Unlock()
	_ = task.Sleep(r.ctx, delay)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open--
	return failure
}

func (r *slowRedis) becomes(delay time.Duration, failure error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.delay, r.failure = delay, failure
}

func (r *slowRedis) mostOpen() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.peak
}

// call returns from go-redis as soon as it is cancelled, and leaves its dial running.
func (r *slowRedis) call(timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(r.ctx, timeout)
	defer cancel()
	_, err := call(ctx, r.Store, func(ctx context.Context) (struct{}, error) {
		result := make(chan error, 1)
		r.host.Tasks.Go(func() { result <- r.command() })
		select {
		case err := <-result:
			return struct{}{}, err
		case <-ctx.Done():
			return struct{}{}, ctx.Err()
		}
	})
	return err
}

// together makes calls at once, and returns how long they took in all.
func (r *slowRedis) together(calls int, check func(error)) time.Duration {
	began := time.Now()
	var running sync.WaitGroup
	for range calls {
		running.Go(func() { check(r.call(time.Hour)) })
	}
	running.Wait()
	return time.Since(began)
}

func TestCallsThatTimeOutInAnOutageOpenNoMoreThanThreeConnections(t *testing.T) {
	onSlowRedis(t, 30*time.Second, func(t *testing.T, r *slowRedis) {
		for range 290 {
			require.ErrorIs(t, r.call(100*time.Millisecond), context.DeadlineExceeded)
		}
		r.becomes(time.Millisecond, nil)
		require.NoError(t, r.call(2*time.Second))
		assert.Equal(t, 3, r.mostOpen())
	})
}

func TestCallsThatAnOutageHasPiledUpOpenNoMoreConnections(t *testing.T) {
	onSlowRedis(t, 30*time.Second, func(t *testing.T, r *slowRedis) {
		time.AfterFunc(29*time.Second, func() { r.becomes(time.Millisecond, nil) })
		r.together(100, func(err error) { assert.NoError(t, err) })
		assert.Equal(t, 3, r.mostOpen())
	})
}

func TestAnUrgentCallDoesNotWaitForThoseThatAnOutageHasPiledUp(t *testing.T) {
	onSlowRedis(t, 5*time.Second, func(t *testing.T, r *slowRedis) {
		time.AfterFunc(4*time.Second, func() { r.becomes(20*time.Millisecond, nil) })
		var backlog sync.WaitGroup
		backlog.Go(func() { r.together(1000, func(err error) { assert.NoError(t, err) }) })
		time.Sleep(6 * time.Second)
		ctx, cancel := context.WithTimeout(Urgent(r.ctx), 100*time.Millisecond)
		defer cancel()
		_, err := call(ctx, r.Store, func(context.Context) (struct{}, error) { return struct{}{}, r.command() })
		assert.NoError(t, err)
		backlog.Wait()
		assert.Equal(t, 3, r.mostOpen())
	})
}

func TestASlowRedisIsGivenNoMoreThanThreeConnections(t *testing.T) {
	for _, delay := range []time.Duration{300 * time.Millisecond, 2 * time.Second, 4 * time.Second} {
		t.Run(delay.String(), func(t *testing.T) {
			onSlowRedis(t, delay, func(t *testing.T, r *slowRedis) {
				var loops sync.WaitGroup
				for i := range 3 {
					loops.Go(func() {
						for range 50 {
							ctx, cancel := context.WithTimeout(Urgent(r.ctx), 2500*time.Millisecond)
							_, _ = call(ctx, r.Store, func(context.Context) (struct{}, error) { return struct{}{}, r.command() })
							cancel()
							time.Sleep(time.Duration(i) * 170 * time.Millisecond)
						}
					})
				}
				loops.Wait()
				assert.LessOrEqual(t, r.mostOpen(), 3)
			})
		})
	}
}

func TestAClientsOwnCallsShareOneConnection(t *testing.T) {
	onSlowRedis(t, time.Millisecond, func(t *testing.T, r *slowRedis) {
		r.ctx = Urgent(r.ctx)
		r.together(10, func(err error) { assert.NoError(t, err) })
		assert.Equal(t, 1, r.mostOpen())
	})
}

func TestConcurrentCallsGoTogetherWhileRedisAnswers(t *testing.T) {
	onSlowRedis(t, time.Millisecond, func(t *testing.T, r *slowRedis) {
		assert.Equal(t, 2*time.Millisecond, r.together(100, func(err error) { assert.NoError(t, err) }))
	})
}

func TestACallThatComesJustBeforeALateAnswerOpensNoConnection(t *testing.T) {
	onSlowRedis(t, 500*time.Millisecond, func(t *testing.T, r *slowRedis) {
		go func() { _ = r.call(time.Hour) }()
		time.Sleep(400 * time.Millisecond)
		require.NoError(t, r.call(time.Hour))
		assert.Equal(t, 1, r.mostOpen())
	})
}

func TestAFewCallersGoSideBySide(t *testing.T) {
	for callers := 2; callers <= 5; callers++ {
		t.Run(strconv.Itoa(callers), func(t *testing.T) {
			onSlowRedis(t, time.Millisecond, func(t *testing.T, r *slowRedis) {
				began := time.Now()
				var loops sync.WaitGroup
				for range callers {
					loops.Go(func() {
						for range 100 {
							assert.NoError(t, r.call(time.Second))
						}
					})
				}
				loops.Wait()
				assert.Equal(t, 101*time.Millisecond, time.Since(began), "only the first call goes alone")
				assert.Equal(t, callers, r.mostOpen())
			})
		})
	}
}

func TestAnOutageLongAfterABurstOpensNoMoreThanThreeConnections(t *testing.T) {
	onSlowRedis(t, time.Millisecond, func(t *testing.T, r *slowRedis) {
		r.together(100, func(err error) { assert.NoError(t, err) })
		time.Sleep(2 * time.Second)
		r.peak = 0
		r.becomes(30*time.Second, nil)
		time.AfterFunc(29*time.Second, func() { r.becomes(time.Millisecond, nil) })
		r.together(100, func(err error) { assert.NoError(t, err) })
		assert.Equal(t, 3, r.mostOpen())
	})
}

func TestABusyClientDoesNotKeepThePermitsOfAnOldBurst(t *testing.T) {
	onSlowRedis(t, time.Millisecond, func(t *testing.T, r *slowRedis) {
		r.together(100, func(err error) { assert.NoError(t, err) })
		for range 4 {
			time.Sleep(500 * time.Millisecond)
			require.NoError(t, r.call(time.Second))
		}
		r.peak = 0
		r.becomes(30*time.Second, nil)
		time.AfterFunc(29*time.Second, func() { r.becomes(time.Millisecond, nil) })
		r.together(100, func(err error) { assert.NoError(t, err) })
		assert.Equal(t, 3, r.mostOpen())
	})
}

func TestCallsThatPileUpWhileRedisRestartsOpenNoMoreConnections(t *testing.T) {
	onSlowRedis(t, 0, func(t *testing.T, r *slowRedis) {
		r.becomes(150*time.Millisecond, errors.New("connection refused"))
		time.AfterFunc(2*time.Second, func() { r.becomes(time.Millisecond, nil) })
		r.together(100, func(error) {})
		assert.LessOrEqual(t, r.mostOpen(), 3)
	})
}

func TestACallThatHungLongAgoDoesNotFailTheNextOne(t *testing.T) {
	onSlowRedis(t, 1000*time.Hour, func(t *testing.T, r *slowRedis) {
		go func() { // on a dead connection, go-redis ignores the context
			_, _ = call(r.ctx, r.Store, func(context.Context) (struct{}, error) { return struct{}{}, r.command() })
		}()
		time.Sleep(time.Hour)
		r.becomes(time.Millisecond, nil)
		assert.NoError(t, r.call(time.Second))
	})
}

func TestACallOnADeadConnectionHoldsUpOthersOnlyBriefly(t *testing.T) {
	onSlowRedis(t, time.Hour, func(t *testing.T, r *slowRedis) {
		go func() { _ = r.call(time.Hour) }()
		synctest.Wait()
		r.becomes(time.Millisecond, nil)
		assert.NoError(t, r.call(300*time.Millisecond))
	})
}

func TestWaitingCallsLearnWhyRedisIsDown(t *testing.T) {
	onSlowRedis(t, 0, func(t *testing.T, r *slowRedis) {
		refused := errors.New("connection refused")
		r.becomes(2*time.Second, refused)
		assert.Less(t, r.together(100, func(err error) { assert.ErrorIs(t, err, refused) }), 5*time.Second)
		r.becomes(time.Millisecond, nil)
		assert.NoError(t, r.call(time.Second))
	})
}

func TestASilentNetworkIsTriedEveryFewSeconds(t *testing.T) {
	onSlowRedis(t, 0, func(t *testing.T, r *slowRedis) {
		for silence := time.Second; silence < 20*time.Second; silence += 700 * time.Millisecond {
			r.becomes(5*time.Second, errors.New("i/o timeout"))
			time.AfterFunc(silence, func() { r.becomes(time.Millisecond, nil) })
			began := time.Now()
			for err := errNoAnswer; err != nil; {
				err = r.call(500 * time.Millisecond)
			}
			assert.Less(t, time.Since(began), silence+3*time.Second)
			time.Sleep(time.Minute)
		}
		assert.LessOrEqual(t, r.mostOpen(), 3)
	})
}

func TestProbesThatHangForEverAreGivenUp(t *testing.T) {
	onSlowRedis(t, 1000*time.Hour, func(t *testing.T, r *slowRedis) {
		require.Error(t, r.call(time.Second))
		require.ErrorIs(t, r.call(time.Hour), errNoAnswer)
		r.becomes(time.Millisecond, nil)
		assert.NoError(t, r.call(time.Second))
	})
}

func TestCallsThatNeverReturnDoNotHoldUpLaterOnesForEver(t *testing.T) {
	onSlowRedis(t, 1000*time.Hour, func(t *testing.T, r *slowRedis) {
		go func() { // on a dead connection, go-redis ignores the context
			_, _ = call(r.ctx, r.Store, func(context.Context) (struct{}, error) { return struct{}{}, r.command() })
		}()
		synctest.Wait()
		require.ErrorIs(t, r.call(time.Hour), errNoAnswer)
		r.becomes(time.Millisecond, nil)
		for range 3 {
			assert.NoError(t, r.call(time.Second))
		}
	})
}

func TestACallTimeoutBoundsEachCallAndNotTheWholeWork(t *testing.T) {
	onSlowRedis(t, 600*time.Millisecond, func(t *testing.T, r *slowRedis) {
		r.ctx = WithCallTimeout(r.ctx, time.Second)
		for range 5 {
			require.NoError(t, r.call(time.Hour))
		}
		r.becomes(time.Minute, nil)
		for _, when := range []string{"while it is in flight", "while it waits for a permit"} {
			began := time.Now()
			require.ErrorIs(t, r.call(time.Hour), context.DeadlineExceeded)
			assert.Equal(t, time.Second, time.Since(began), when)
		}
	})
}
