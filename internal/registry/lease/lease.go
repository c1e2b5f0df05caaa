package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/store"
)

// A Lease is one registration. It is safe for concurrent use.
type Lease struct {
	Service, ID string

	keeper     *Keeper
	owner      string
	life       context.Context // its cause says why the lease ended
	end        context.CancelCauseFunc
	updating   chan struct{} // held for the length of an update
	unregister sync.Once

	mu            sync.Mutex
	body          store.Body // as its owner wants it, at its full weight; replaced, never changed
	tenths        int        // how much of that weight is published; below 10 during the warm-up
	seq           uint64     // rises with each change of those two
	started       int64      // 0 until Redis has had the record
	postponedAt   time.Time  // when Take met an outage and left the first write to the heartbeats; else zero
	backdated     int64      // that time on Redis's clock; 0 until it is known
	operatorDrain int64      // Record.Drain as last seen, to put back if Redis loses it
	shuttingDown  bool       // Drain has been called, which a heartbeat's callback may not undo
	renewed       time.Time  // when the last successful write or heartbeat was sent
	failure       error      // why no write or heartbeat has succeeded since
	callback      func(context.Context) error
	callingBack   bool // the callback's goroutine has been started; it ends with the lease
}

var (
	errUnregistered = errs.New(errs.ErrClosed, "it has been unregistered")
	errReplaced     = errs.New(errs.ErrConflict, "a later registration owns this ID")
)

// State returns what the owner has last set, and when Redis first had the record
// in Unix milliseconds, or 0. The Metadata is shared.
func (l *Lease) State() (body store.Body, started int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.body, l.started
}

// A Source is where a change comes from.
type Source int

// The sources. Only a change FromUpdate is taken back when its write fails.
const (
	FromUpdate Source = iota
	FromCallback
	fromDrain
)

// Update replaces the body with what next returns. Updates run one at a time.
func (l *Lease) Update(ctx context.Context, from Source, next func() (store.Body, error)) error {
	select {
	case l.updating <- struct{}{}:
		defer func() { <-l.updating }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := context.Cause(l.life); err != nil {
		return err
	}
	after, err := next()
	if err != nil {
		return err
	}

	l.mu.Lock()
	before, wasShuttingDown := l.body, l.shuttingDown
	undoesDrain := from == FromUpdate && !after.Draining
	l.shuttingDown = from == fromDrain || wasShuttingDown && !undoesDrain
	after.Draining = after.Draining || l.shuttingDown
	changed := l.set(after)
	l.mu.Unlock()
	if !changed && from == FromCallback {
		return nil
	}

	if after.Addr != before.Addr {
		l.keeper.addrsChanged()
		defer l.keeper.addrsChanged() // in case the change is taken back
	}
	err = l.keeper.put(ctx, l, store.Live)
	if err != nil && from == FromUpdate {
		l.mu.Lock()
		l.shuttingDown = wasShuttingDown
		l.set(before)
		l.mu.Unlock()
	}
	return cmp.Or(context.Cause(l.life), err)
}

// set reports whether body is a change. The caller holds mu.
func (l *Lease) set(body store.Body) bool {
	if body.Equal(l.body) {
		return false
	}
	l.body = body
	l.seq++
	return true
}

// Drain sets Draining, and waits until every caller has had a resync since.
func (l *Lease) Drain(ctx context.Context) error {
	err := l.Update(ctx, fromDrain, func() (store.Body, error) {
		body, _ := l.State()
		return body, nil
	})
	if err != nil {
		return err
	}
	interval := l.keeper.link.RefreshInterval
	select {
	case <-time.After(interval + interval/4):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-l.life.Done():
		return context.Cause(l.life)
	}
}

// Err is nil while the lease is held.
func (l *Lease) Err() error {
	if err := context.Cause(l.life); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.started == 0:
		return fmt.Errorf("not registered yet: %w", l.failure)
	case time.Since(l.renewed) > l.keeper.link.TTL:
		return fmt.Errorf("not renewed in time: %w", cmp.Or(l.failure, context.DeadlineExceeded))
	}
	return nil
}

// Unregister ends the lease, and says so to Redis. A second call returns nil.
func (l *Lease) Unregister() (err error) {
	ctx, cancel := link.Farewell(context.Background())
	defer cancel()
	l.unregister.Do(func() {
		// It stays with the keeper until the write is over, so that a concurrent
		// Close, which would cut this write short, makes its own.
		defer l.keeper.retire(l, errUnregistered)
		l.end(errUnregistered)
		if cause := context.Cause(l.life); cause == errUnregistered {
			err = l.keeper.put(ctx, l, store.Unregistered)
		}
	})
	if errors.Is(err, errs.ErrClosed) {
		return nil
	}
	return err
}

func (l *Lease) feed() store.Feed { return store.Feed{Kind: store.KindService, Name: l.Service} }

// claim returns the record that l wants in Redis.
func (l *Lease) claim(state store.State) store.Claim {
	l.mu.Lock()
	defer l.mu.Unlock()
	body := l.body
	body.Weight = max(body.Weight*l.tenths/10, 1)
	return store.Claim{Service: l.Service, Record: store.Record{
		ID: l.ID, State: state, Started: cmp.Or(l.started, l.backdated), Owner: l.owner, Seq: l.seq, Drain: l.operatorDrain, TTL: l.keeper.link.TTL, Body: body,
	}}
}

// held notes that a call sent at the given time found the lease ours.
func (l *Lease) held(sent time.Time, started, operatorDrain int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.started == 0 {
		l.started = started
		if l.tenths < 10 {
			l.keeper.link.Tasks.Go(l.warmUp)
		}
	}
	if sent.After(l.renewed) {
		// The start can change: if Redis loses a first write and go-redis repeats it, it gets a new one.
		l.started, l.renewed, l.failure = started, sent, nil
	}
	l.operatorDrain = max(l.operatorDrain, operatorDrain)
}

func (l *Lease) failed(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failure = cause
}
