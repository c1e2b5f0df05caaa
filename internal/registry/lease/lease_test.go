package lease

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/feed"
	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/store"
)

const ttl = 12 * time.Second

var errDown = errors.New("connection refused")

// A fakeRedis holds one record.
type fakeRedis struct {
	feed.Source

	mu     sync.Mutex
	record *store.Record
	down   bool
	taken  bool // by a later registration
}

func (r *fakeRedis) with(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (*fakeRedis) NewOwner() string { return "owner" }

// Exchange fails, which leaves the heartbeats to make their own calls.
func (*fakeRedis) Exchange(context.Context, store.Batch) (store.BatchResult, error) {
	return store.BatchResult{}, errDown
}

func (r *fakeRedis) failure() (err error) {
	r.with(func() {
		if r.down {
			err = errDown
		}
	})
	return err
}

func (r *fakeRedis) Now(context.Context) (time.Time, error) { return time.Now(), r.failure() }

func (r *fakeRedis) Put(_ context.Context, claims []store.Claim) ([]store.Outcome, error) {
	if err := r.failure(); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.taken {
		return []store.Outcome{{Err: store.ErrConflict}}, nil
	}
	if r.record = &claims[0].Record; r.record.Started == 0 {
		r.record.Started = time.Now().UnixMilli()
	}
	return []store.Outcome{{Started: r.record.Started, Drain: r.record.Drain}}, nil
}

func (r *fakeRedis) Renew(_ context.Context, _ time.Duration, claims []store.Claim) ([]int64, error) {
	if err := r.failure(); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.taken || r.record == nil || r.record.Seq < claims[0].Seq {
		return []int64{-1}, nil
	}
	return []int64{r.record.Drain}, nil
}

type step func(t *testing.T, r *fakeRedis, l *Lease)

func redisDoes(change func(*fakeRedis)) step {
	return func(_ *testing.T, r *fakeRedis, _ *Lease) { r.with(func() { change(r) }) }
}

func passes(d time.Duration) step { return func(*testing.T, *fakeRedis, *Lease) { time.Sleep(d) } }

func sets(from Source, body store.Body) step {
	return func(t *testing.T, r *fakeRedis, l *Lease) {
		assert.Equal(t, r.failure(), l.Update(t.Context(), from, func() (store.Body, error) { return body, nil }))
	}
}

func drains(t *testing.T, r *fakeRedis, l *Lease) { assert.Equal(t, r.failure(), l.Drain(t.Context())) }

func TestWhatALeaseLeavesInRedis(t *testing.T) {
	var (
		goesDown     = redisDoes(func(r *fakeRedis) { r.down = true })
		returns      = redisDoes(func(r *fakeRedis) { r.down = false })
		losesAll     = redisDoes(func(r *fakeRedis) { r.record = nil })
		operatorHas  = redisDoes(func(r *fakeRedis) { r.record.Drain = 1 })
		successorHas = redisDoes(func(r *fakeRedis) { r.taken = true })
		heartbeat    = passes(ttl / 2)

		plain, loaded = store.Body{Weight: 100}, store.Body{Weight: 100, Load: 7}
		draining      = store.Body{Weight: 100, Draining: true}
	)
	for _, c := range []struct {
		name    string
		opts    Options
		steps   []step
		body    store.Body
		drained bool // by an operator
		err     error
	}{
		{name: "an update is written", steps: []step{sets(FromUpdate, loaded)}, body: loaded},
		{name: "one that fails is taken back", steps: []step{goesDown, sets(FromUpdate, loaded), returns, heartbeat}, body: plain},
		{name: "a callback's is written later", steps: []step{goesDown, sets(FromCallback, loaded), returns, heartbeat}, body: loaded},
		{name: "as is a drain", steps: []step{goesDown, drains, returns, heartbeat}, body: draining},
		{name: "a callback cannot undo a drain", steps: []step{drains, sets(FromCallback, plain)}, body: draining},
		{name: "an update can", steps: []step{drains, sets(FromUpdate, plain), sets(FromCallback, loaded)}, body: loaded},
		{name: "unless it fails", steps: []step{drains, goesDown, sets(FromUpdate, plain), returns, sets(FromCallback, plain), heartbeat}, body: draining},
		{name: "a lost record is written again", steps: []step{sets(FromUpdate, loaded), losesAll, heartbeat}, body: loaded},
		{name: "with an operator's drain", steps: []step{operatorHas, heartbeat, losesAll, heartbeat}, body: plain, drained: true},
		{name: "a short outage costs nothing", steps: []step{goesDown, passes(ttl - time.Second)}, body: plain},
		{name: "a long one lets it lapse", steps: []step{goesDown, passes(ttl + time.Second)}, body: plain, err: errDown},
		{name: "until Redis returns", steps: []step{goesDown, passes(2 * ttl), returns, heartbeat}, body: plain},
		{name: "a successor ends it", steps: []step{successorHas, heartbeat}, body: plain, err: errs.ErrConflict},
		{name: "a warm-up starts at a tenth", opts: Options{WarmUp: 9 * time.Minute}, body: store.Body{Weight: 10}},
		{name: "and ends at the whole, through an outage", opts: Options{WarmUp: 9 * time.Second}, steps: []step{goesDown, passes(ttl), returns, heartbeat}, body: plain},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, l := new(fakeRedis), link.New(ttl, ttl/4, slog.New(slog.DiscardHandler))
				defer l.End()
				c.opts.Changed = func() {}
				lease, err := NewKeeper(l, feed.NewHub(l, r), r, c.opts).Take(t.Context(), "pay", "a", plain)
				require.NoError(t, err)
				defer func() { _ = lease.Unregister() }()
				for _, step := range c.steps {
					step(t, r, lease)
				}
				assert.ErrorIs(t, lease.Err(), c.err)
				r.with(func() {
					assert.Equal(t, c.body, r.record.Body)
					assert.Equal(t, c.drained, r.record.Drained())
				})
			})
		})
	}
}
