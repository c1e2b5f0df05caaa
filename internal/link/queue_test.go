package link_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/internal/link"
)

// A slowRedis takes a while for each call, and counts those that overlap.
type slowRedis struct {
	takes time.Duration

	mu            sync.Mutex
	running, peak int
}

func (r *slowRedis) call(context.Context) error {
	r.add(1)
	defer r.add(-1)
	time.Sleep(r.takes)
	return nil
}

func (r *slowRedis) add(calls int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running += calls
	r.peak = max(r.peak, r.running)
}

func TestBackgroundWorkGoesOneAtATimeAndHoldsUpNoHeartbeat(t *testing.T) {
	onLink(t, func(t *testing.T, l *link.Link) {
		redis := &slowRedis{takes: 2 * time.Second}
		var feeds sync.WaitGroup
		for range 50 {
			feeds.Go(func() { assert.NoError(t, l.Background(redis.call)) })
		}
		synctest.Wait()
		began := time.Now()
		assert.NoError(t, l.Call(redis.call))
		assert.Equal(t, redis.takes, time.Since(began))
		feeds.Wait()
		assert.Equal(t, 2, redis.peak)
	})
}

func TestWorkThatBlocksAfterRedisHasAnsweredHoldsUpTheRestForFiveSeconds(t *testing.T) {
	onLink(t, func(t *testing.T, l *link.Link) {
		began := time.Now()
		l.Enqueue()
		time.Sleep(time.Millisecond)
		l.Contact.Replied()
		l.Enqueue()()
		assert.Equal(t, 5*time.Second, time.Since(began))
	})
}

func TestAThousandFeedsDoNotCatchUpOneByOne(t *testing.T) {
	onLink(t, func(t *testing.T, l *link.Link) {
		redis, began := &slowRedis{takes: 50 * time.Millisecond}, time.Now()
		var feeds sync.WaitGroup
		for range 1000 {
			feeds.Go(func() { assert.NoError(t, l.Background(redis.call)) })
		}
		feeds.Wait()
		assert.Equal(t, 100*redis.takes, time.Since(began))
	})
}
