// Package endpoints holds the services that a client follows: who serves each one,
// which of them are worth keeping, and the sweep of lapsed leases.
package endpoints

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/feed"
	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/saved"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

// A Sink shows one service to its readers.
type Sink interface {
	// Show takes changes by ID, and reports whether they changed anything. A live record
	// adds or replaces an instance. nil removes one whose lease has lapsed. Any other
	// record says that it has unregistered or been drained, whether or not it was still
	// listed, and removes it too. Show runs under no lock, and may run user code.
	Show(changes map[string]*store.Record) bool
	// WasUsed reports whether a reader has used the service since the last call.
	WasUsed() bool
	// Stop says that the service is no longer followed. It may be called again.
	Stop()
}

// shared is what the views of a Set have in common.
type shared struct {
	link       *link.Link
	hub        *feed.Hub
	store      *store.Store
	dir        *saved.Dir
	emptyFiles atomic.Int32
}

// A Set holds the services in use, each as one user of its feed. It is safe for concurrent use.
type Set[S Sink] struct {
	// table is a copy of kept for readers, which may lack the latest. It is replaced, never changed.
	table atomic.Pointer[map[string]S]

	shared
	newSink      func(service string) S
	housekeeping task.Chore
	sweeping     link.Trouble // owned by the housekeeping

	mu     sync.Mutex       // taken before the hub's
	kept   map[string]*kept // nil once closed
	misses int              // how often readers have not found a service in table, since it was made
}

type kept struct {
	feed     *feed.Feed
	view     *view
	lastUsed time.Time
	pins     int
}

// Init prepares a zero Set, and does no I/O. newSink must not block.
func (s *Set[S]) Init(l *link.Link, hub *feed.Hub, st *store.Store, dir *saved.Dir, newSink func(service string) S) {
	s.link, s.hub, s.store, s.dir, s.newSink = l, hub, st, dir, newSink
	s.sweeping = link.Trouble{Failed: "cannot sweep lapsed leases", Recovered: "sweeping works again"}
	s.kept = map[string]*kept{}
	s.publish()
}

func feedOf(service string) store.Feed { return store.Feed{Kind: store.KindService, Name: service} }

// Table returns the services that can be found without a lock. It must not be changed.
func (s *Set[S]) Table() map[string]S { return *s.table.Load() }

// Load returns a service that Table lacks, and follows it from then on.
func (s *Set[S]) Load(ctx context.Context, service string) (S, error) {
	sink, _, err := s.load(ctx, service, 0)
	return sink, err
}

// Pin is Load for a reader that needs the service followed until unpin.
func (s *Set[S]) Pin(ctx context.Context, service string) (sink S, unpin func(), err error) {
	sink, k, err := s.load(ctx, service, 1)
	return sink, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		k.pins, k.lastUsed = k.pins-1, time.Now()
	}, err
}

func (s *Set[S]) load(ctx context.Context, service string, pins int) (sink S, k *kept, err error) {
	saves := s.dir == nil || !saved.Suppressed(ctx)
	f, v, err := feed.Follow(ctx, s.hub, feedOf(service), func() *view { return s.newView(service, saves) })
	if err == nil {
		k, err = s.keep(f, v, pins, saves)
	}
	if err != nil {
		return sink, nil, err
	}
	return k.view.sink.(S), k, nil
}

func (s *Set[S]) newView(service string, saves bool) *view {
	v := &view{
		shared: &s.shared, name: service, sink: s.newSink(service), members: newMembers(),
		file: listFile{dir: s.dir, key: FileKey(service), emptyFiles: &s.emptyFiles},
	}
	v.saves.Store(saves) // so that the first list is on its way to disk before the first pick returns
	return v
}

// tableCost spaces the copies of the table. A table of n services is copied again once
// readers have missed it n/tableCost times. So a small table is always complete, and
// following n new names costs time in proportion to n, not to its square.
const tableCost = 64

// keep notes a use of a service, and takes over the caller's use of its feed.
func (s *Set[S]) keep(f *feed.Feed, v *view, pins int, saves bool) (*kept, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := s.kept[v.name]
	if k != nil {
		f.Unfollow() // the Set is a user already
	} else if err := s.makeRoom(); err != nil {
		f.Unfollow()
		return nil, err
	} else {
		k = &kept{feed: f, view: v}
		s.kept[v.name] = k
	}
	k.pins, k.lastUsed = k.pins+pins, time.Now()
	if saves && !k.view.saves.Swap(true) {
		k.feed.Wake() // so that it saves the list that it has
	}
	if s.misses++; s.misses*tableCost >= len(s.kept) {
		s.publish()
	}
	return k, nil
}

// publish needs mu, as do makeRoom, drop and droppable.
func (s *Set[S]) publish() {
	table := make(map[string]S, len(s.kept))
	for name, k := range s.kept {
		if k.view.saves.Load() { // one that is not saved yet stays out, so that the next Load starts saving it
			table[name] = k.view.sink.(S)
		}
	}
	s.table.Store(&table)
	s.misses = 0
}

// makeRoom drops, at the limit, the least recently used services: first those
// without instances, since they have no list that callers would miss in an outage.
func (s *Set[S]) makeRoom() error {
	if s.kept == nil {
		return errs.ErrClientClosed
	}
	if len(s.kept) < limits.Services {
		return nil
	}
	victims, others := s.droppable(time.Now())
	if len(victims) == 0 {
		victims = others
	}
	if len(victims) == 0 {
		return errs.New(errs.ErrInvalid, "this client watches 10,000 services, which is the limit")
	}
	slices.SortFunc(victims, func(a, b *kept) int {
		return cmp.Or(a.lastUsed.Compare(b.lastUsed), cmp.Compare(a.view.name, b.view.name))
	})
	s.drop(victims[:min(len(victims), limits.Services/tableCost)])
	return nil
}

// droppable brings the times of use up to date, and returns the services that are not pinned.
func (s *Set[S]) droppable(now time.Time) (empty, others []*kept) {
	for _, k := range s.kept {
		if k.view.sink.WasUsed() {
			k.lastUsed = now
		}
		switch {
		case k.pins > 0:
		case k.view.isEmpty():
			empty = append(empty, k)
		default:
			others = append(others, k)
		}
	}
	return empty, others
}

func (s *Set[S]) drop(services []*kept) {
	for _, k := range services {
		delete(s.kept, k.view.name)
		k.feed.Unfollow()
	}
	if len(services) > 0 {
		s.publish()
	}
}

// emptyKept is how long a name without instances stays followed without a use.
const emptyKept = 30 * time.Second

// DropUnused is called only when Redis has just answered, so that a dropped name can be loaded again.
func (s *Set[S]) DropUnused(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	empty, _ := s.droppable(now)
	s.drop(slices.DeleteFunc(empty, func(k *kept) bool { return now.Sub(k.lastUsed) <= emptyKept }))
}

// Count returns how many services are followed.
func (s *Set[S]) Count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.kept)
}

// Close stops every Sink. The feeds end with the link.
func (s *Set[S]) Close() {
	s.mu.Lock()
	services := s.kept
	s.kept = nil
	s.publish()
	s.mu.Unlock()
	for _, k := range services {
		k.view.sink.Stop()
	}
}

// Record returns the record of a listed instance. It is the zero Record if the
// service is not followed, or does not list that ID.
func (s *Set[S]) Record(service, id string) store.Record {
	f := s.hub.Find(feedOf(service))
	if f == nil {
		return store.Record{}
	}
	v := f.View().(*view)
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.members.live[id]
}
