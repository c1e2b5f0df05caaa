// Package caches sends and hears the invalidations of local caches.
package caches

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/feed"
	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

// A Set is a client's dealings with caches. It is safe for concurrent use.
type Set struct {
	link           *link.Link
	hub            *feed.Hub
	store          *store.Store
	origin         string // is sent with each invalidation, so that the client knows its own
	startsInOutage bool

	sending      task.Group // invalidations that are not yet known to be sent or owed
	housekeeping task.Chore
	expired      time.Time // when Expire last ran; owned by the housekeeping

	mu   sync.Mutex
	owed map[string]struct{} // caches with an invalidation that may not have reached Redis
}

// NewSet does no I/O. With startsInOutage, Follow succeeds while Redis is down.
func NewSet(l *link.Link, hub *feed.Hub, st *store.Store, origin string, startsInOutage bool) *Set {
	return &Set{link: l, hub: hub, store: st, origin: origin, startsInOutage: startsInOutage, expired: time.Now(), owed: map[string]struct{}{}}
}

func feedOf(cache string) store.Feed { return store.Feed{Kind: store.KindCache, Name: cache} }

// Follow calls fn for every invalidation of cache, until stop.
func (s *Set) Follow(ctx context.Context, cache string, fn Handler) (stop func(), err error) {
	f, v, err := feed.Follow(ctx, s.hub, feedOf(cache), func() *view { return &view{set: s, name: cache} })
	if err != nil {
		return func() {}, err
	}
	v.add(&fn)
	return sync.OnceFunc(func() {
		v.remove(&fn)
		f.Unfollow()
	}), nil
}

// Invalidate runs this client's handlers, and then tells the others. No keys mean all.
func (s *Set) Invalidate(ctx context.Context, cache string, keys []string) error {
	if f := s.hub.Find(feedOf(cache)); f != nil {
		f.View().(*view).run(keys, len(keys) == 0)
	}
	// The send outlives ctx, often a request's: giving it up would cost every process its whole cache.
	keys = slices.Clone(keys)
	sending, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	sent := make(chan error, 1)
	s.sending.Go(func() {
		defer giveUp()
		sent <- s.send(sending, cache, keys)
	})
	select {
	case err := <-sent:
		return err
	case <-ctx.Done():
		time.AfterFunc(s.link.CallTimeout(), giveUp)
		return ctx.Err()
	}
}

// send reaches the other clients, or notes that it owes them an invalidation of all.
func (s *Set) send(ctx context.Context, cache string, keys []string) error {
	since := s.hub.Version(feedOf(cache))
	receipt, err := s.store.Invalidate(ctx, cache, store.Invalidation{Origin: s.origin, All: len(keys) == 0, Keys: keys})
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.owed[cache] = struct{}{}
		s.hub.StartResyncs()
		return err
	}
	s.hub.Written(feedOf(cache), since, receipt) // or a resync could take this write for an event that the feed has missed
	return nil
}

func (s *Set) sendOwed(ctx context.Context) (failure error) {
	s.mu.Lock()
	owed := s.owed
	s.owed = map[string]struct{}{}
	s.mu.Unlock()
	for cache := range owed {
		failure = cmp.Or(failure, s.send(ctx, cache, nil))
	}
	return failure
}

func (s *Set) owes() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.owed) > 0
}

// expireEvery is well within store.CacheKept.
const expireEvery = store.CacheKept / 6

// Resynced starts the housekeeping for which Redis must be there, and does not wait for it.
func (s *Set) Resynced() {
	s.housekeeping.Start(&s.sending, func() {
		if s.owes() {
			_ = s.link.Background(s.sendOwed) // what fails stays owed
		}
		if time.Since(s.expired) > expireEvery {
			s.expired = time.Now()
			_ = s.link.Background(s.Expire) // what fails is done the next time
		}
	})
}

// Expire keeps the caches that this client follows in Redis, and removes those that nobody does.
func (s *Set) Expire(ctx context.Context) error {
	var followed []string
	for _, v := range feed.Views[*view](s.hub) {
		followed = append(followed, v.name)
	}
	return s.store.ExpireCaches(ctx, followed)
}

// Close sends what is owed, after a moment for the invalidations that are under way.
func (s *Set) Close(ctx context.Context) error {
	s.sending.Wait(link.FarewellTimeout / 4)
	return s.sendOwed(ctx)
}

// Wait is called after the link has ended, and waits up to a second for the Set's goroutines.
func (s *Set) Wait() { s.sending.Wait(time.Second) }
