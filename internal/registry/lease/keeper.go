// Package lease keeps a client's instances listed in Redis, through outages and
// data loss: a registration's writes, and the heartbeats that renew them all together.
package lease

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/feed"
	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/store"
)

// A Store is what a Keeper needs of Redis.
type Store interface {
	NewOwner() string
	Now(context.Context) (time.Time, error)
	Put(context.Context, []store.Claim) ([]store.Outcome, error)
	Renew(context.Context, time.Duration, []store.Claim) ([]int64, error)
}

// Options configure a Keeper.
type Options struct {
	WarmUp   time.Duration // how long a new lease takes to reach its weight
	Postpone bool          // in an outage Take succeeds, and leaves the write to the heartbeats
	Changed  func()        // called when a lease has begun or ended
}

// A Keeper holds a client's leases. It is safe for concurrent use.
type Keeper struct {
	Options
	Routine         *link.Routine
	HeartbeatErrors atomic.Uint64

	link  *link.Link
	hub   *feed.Hub
	store Store

	mu     sync.Mutex
	leases map[*Lease]struct{}                 // nil once closed
	byAddr atomic.Pointer[map[string][]*Lease] // At's index of leases; stored under mu, and nil after a change
}

// NewKeeper does no I/O until Take.
func NewKeeper(l *link.Link, hub *feed.Hub, st Store, opts Options) *Keeper {
	k := &Keeper{Options: opts, link: l, hub: hub, store: st, leases: map[*Lease]struct{}{}}
	k.Routine = l.NewRoutine(link.Job{
		Period: l.TTL / 3, Do: k.heartbeat, AddTo: k.addTo,
		Trouble: link.Trouble{Failed: "heartbeats fail; trying again", Recovered: "heartbeats work again"},
	})
	return k
}

// Take lists an instance, and takes its ID over from any earlier registration.
func (k *Keeper) Take(ctx context.Context, service, id string, body store.Body) (*Lease, error) {
	l := &Lease{Service: service, ID: id, keeper: k, owner: k.store.NewOwner(), updating: make(chan struct{}, 1), body: body, tenths: 10, seq: 1}
	if k.WarmUp > 0 {
		l.tenths = 1
	}
	l.life, l.end = context.WithCancelCause(context.Background())
	if err := k.add(l); err != nil {
		return nil, err
	}
	err := k.writeFirst(ctx, l)
	if err = cmp.Or(context.Cause(l.life), err); err != nil {
		k.retire(l, errUnregistered)
		if !store.Refused(err) && !errors.Is(err, errs.ErrClosed) {
			// With no answer, Redis may have the record or get it later. Unregister it; if that fails too, it lapses.
			k.link.Tasks.Go(func() { _ = l.Unregister() })
		}
		return nil, err
	}
	k.Changed()
	return l, nil
}

func (k *Keeper) writeFirst(ctx context.Context, l *Lease) error {
	err := k.link.TryIf(ctx, k.Postpone, func(ctx context.Context) error { return k.put(ctx, l, store.Live) })
	if !errors.Is(err, link.ErrOutage) {
		return err
	}
	k.link.Log.Warn("rollcall: starting without Redis; the instance will register when it is back", "service", l.Service, "id", l.ID, "error", err)
	l.mu.Lock()
	l.postponedAt, l.failure = time.Now(), err
	l.mu.Unlock()
	k.Routine.Within(0)
	return nil
}

func (k *Keeper) add(l *Lease) error {
	k.hub.StartResyncs()
	k.Routine.Start()
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.leases == nil {
		return errs.ErrClientClosed
	}
	k.leases[l] = struct{}{}
	k.byAddr.Store(nil)
	return nil
}

// retire ends a lease, for the given reason unless it has one already.
func (k *Keeper) retire(l *Lease, reason error) {
	l.end(reason)
	k.mu.Lock()
	delete(k.leases, l)
	k.byAddr.Store(nil)
	k.mu.Unlock()
	if _, started := l.State(); started != 0 {
		k.Changed()
	}
}

// Leases returns those that have not ended.
func (k *Keeper) Leases() []*Lease {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Collect(maps.Keys(k.leases))
}

// LanesOnly reports whether every lease is in a lane, and whether there is a lease at all.
// Every Register calls it, so it stops at the first ordinary lease and copies nothing.
func (k *Keeper) LanesOnly() (only, registered bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for l := range k.leases {
		if body, _ := l.State(); body.Lane == "" {
			return false, true
		}
	}
	return true, len(k.leases) > 0
}

// Count returns how many leases have not ended.
func (k *Keeper) Count() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return len(k.leases)
}

// Close unregisters every lease.
func (k *Keeper) Close(ctx context.Context) (failure error) {
	k.mu.Lock()
	leases := slices.Collect(maps.Keys(k.leases))
	k.leases = nil
	k.byAddr.Store(nil)
	k.mu.Unlock()
	for _, l := range leases {
		l.end(errs.ErrClientClosed)
	}
	for part := range slices.Chunk(leases, store.MostClaims) {
		_, err := k.send(ctx, part, store.Unregistered)
		failure = cmp.Or(failure, err)
	}
	return failure
}

// put sends a record, and waits until this client's own view shows it.
func (k *Keeper) put(ctx context.Context, l *Lease, state store.State) error {
	awaits, err := k.send(ctx, []*Lease{l}, state)
	for _, await := range awaits {
		await(ctx)
	}
	return err
}

// send writes the records of at most store.MostClaims leases, and returns the first failure. For
// each record that was written, it returns a function that waits until this client's own view shows it.
func (k *Keeper) send(ctx context.Context, leases []*Lease, state store.State) (awaits []func(context.Context), err error) {
	if state == store.Live {
		if err := k.backdate(ctx, leases); err != nil {
			return nil, err
		}
	}
	claims, since := make([]store.Claim, len(leases)), make([]store.Version, len(leases))
	for i, l := range leases {
		claims[i], since[i] = l.claim(state), k.hub.Version(l.feed())
	}
	sent := time.Now()
	outcomes, err := k.store.Put(ctx, claims)
	for i, outcome := range outcomes {
		switch l := leases[i]; {
		case outcome.Err == nil:
			l.held(sent, outcome.Started, outcome.Drain)
			awaits = append(awaits, k.hub.Written(l.feed(), since[i], outcome.Receipt))
		case !errors.Is(outcome.Err, store.ErrConflict):
			err = cmp.Or(err, outcome.Err)
		case l.life.Err() == nil:
			k.link.Log.Warn("rollcall: a later registration took this ID; heartbeats stop", "service", l.Service, "id", l.ID)
			k.retire(l, errReplaced)
		}
	}
	return awaits, err
}

// backdate gives postponed leases the time at which Take returned them. Redis would give
// them the time of their write, and the later start owns an ID: a process that
// registers while cut off, and is then replaced, would return and evict its successor.
func (k *Keeper) backdate(ctx context.Context, leases []*Lease) error {
	undated := slices.DeleteFunc(slices.Clone(leases), func(l *Lease) bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.started != 0 || l.postponedAt.IsZero() || l.backdated != 0
	})
	if len(undated) == 0 {
		return nil
	}
	now, err := k.store.Now(ctx)
	if err != nil {
		return err
	}
	for _, l := range undated {
		l.mu.Lock()
		l.backdated = now.Add(-time.Since(l.postponedAt)).UnixMilli()
		l.mu.Unlock()
	}
	return nil
}
