package store

import (
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/task"
	"github.com/rollcall/rollcall/internal/test/redistest"
)

// An owner has one instance, and has just made a full batch for it.
type owner struct {
	*Store
	t     *testing.T
	batch Batch
}

func storeOn(t *testing.T, s *redistest.Server) *Store {
	rdb := redis.NewClient(&redis.Options{Addr: s.Addr})
	t.Cleanup(func() { _ = rdb.Close() })
	return New(rdb, "default", Host{Life: t.Context(), Tasks: new(task.Group), Replied: func() {}, Failed: func(error) {}})
}

func newOwner(t *testing.T, s *redistest.Server, ttl time.Duration) owner {
	st := storeOn(t, s)
	claim := Claim{Service: "pay", Record: Record{ID: "a", State: Live, Owner: st.NewOwner(), Seq: 1, TTL: ttl, Body: Body{Addr: "h:1", Weight: 1}}}
	outcomes, err := st.Put(t.Context(), []Claim{claim})
	require.NoError(t, err)
	claim.Started = outcomes[0].Started
	o := owner{st, t, Batch{TTL: ttl, Claims: []Claim{claim}, Feeds: []Feed{{KindService, "pay"}}}}
	require.Equal(t, []int64{0}, o.after(0).Drains)
	return o
}

// after makes a batch as if the last full one were that much older.
func (o owner) after(wait time.Duration) BatchResult {
	if last := o.lastScript.Load(); last != nil {
		last.sent = last.sent.Add(-wait)
	}
	result, err := o.Exchange(o.t.Context(), o.batch)
	require.NoError(o.t, err)
	return result
}

func (o owner) leaseEnd() time.Time {
	return time.UnixMilli(int64(o.rdb.ZScore(o.t.Context(), o.key(kindLeases, "pay"), "i:a").Val()))
}

func ranScript(s *redistest.Server, during func()) bool {
	s.Do("CONFIG", "RESETSTAT")
	during()
	stats, _ := s.Do("INFO", "commandstats").Text()
	return strings.Contains(stats, "cmdstat_eval")
}

func TestABatchSoonAfterAFullOneExtendsLeasesWithoutAScript(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	began := time.Now()
	o := newOwner(t, s, time.Hour)
	first := o.leaseEnd()
	assert.False(t, ranScript(s, func() {
		result := o.after(10 * time.Minute)
		assert.Equal(t, []int64{0}, result.Drains)
		assert.EqualValues(t, 1, result.Versions[0].Counter)
	}))
	assert.WithinDuration(t, first.Add(10*time.Minute), o.leaseEnd(), time.Since(began)+time.Second)
	assert.True(t, ranScript(s, func() { o.after(10 * time.Minute) }), "the one after it is full again")
}

func TestAQuickBatchThatFindsTroubleIsFollowedByAFullOne(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		o := newOwner(t, s, time.Hour)
		s.Do("ZADD", o.serviceIndex(), 1, "lapsed")
		assert.Equal(t, []string{"lapsed"}, o.after(time.Minute).Due)

		s.Do("FLUSHALL")
		assert.Equal(t, []int64{-1}, o.after(time.Minute).Drains)
		assert.Empty(t, s.Keys())
	})
}

func TestAQuickBatchNeverShortensTheLeaseOfALaterOwner(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		earlier := newOwner(t, s, time.Hour)
		end := newOwner(t, s, 10*time.Hour).leaseEnd()
		assert.Equal(t, []int64{-1}, earlier.after(time.Minute).Drains)
		assert.Equal(t, end, earlier.leaseEnd())
	})
}

func TestLeasesAreRenewedInAFullRedis(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	began := time.Now()
	o := newOwner(t, s, time.Hour)
	s.Do("ZADD", o.key(kindLeases, "pay"), 1, "i:a")
	s.Do("CONFIG", "SET", "maxmemory", "1")
	assert.Equal(t, []int64{0}, o.after(time.Minute).Drains)
	assert.True(t, o.leaseEnd().After(began.Add(time.Hour-time.Second)), "it lasts a whole TTL again")
}
