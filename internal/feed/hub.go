// Package feed keeps local views equal to versioned state in Redis. A [Hub] holds
// a client's feeds, the one pub/sub connection that brings their events, and the
// periodic resync that finds what pub/sub has missed. It knows no kind of feed.
package feed

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

// A Source is what a Hub needs of Redis.
type Source interface {
	Channel(store.Feed) string
	Subscription() store.Subscription
	Exchange(context.Context, store.Batch) (store.BatchResult, error)
}

// A Hub is safe for concurrent use. It does no I/O until it is needed.
type Hub struct {
	// Batched routines join the periodic resync, and run at once when an outage ends.
	// Resynced gets the result of each resync, and must not block. Both are set before use.
	Batched  []*link.Routine
	Resynced func(store.BatchResult)

	// Implicit is a feed that the client follows without being asked. Until someone
	// writes it, it counts neither in Snapshots nor as behind. It is set before use.
	Implicit store.Feed

	Events, Snapshots, Reconnects atomic.Uint64

	link          *link.Link
	source        Source
	subscriber    *subscriber
	startResyncs  sync.Once
	resyncNow     task.Signal
	writesRefused bool // at the last resync; owned by its goroutine

	mu    sync.Mutex // also guards each feed's users; taken before the subscriber's
	feeds map[store.Feed]*Feed
}

// NewHub returns a Hub that lives as long as l.
func NewHub(l *link.Link, source Source) *Hub {
	h := &Hub{link: l, source: source, Resynced: func(store.BatchResult) {}, resyncNow: task.NewSignal(), feeds: map[store.Feed]*Feed{}}
	h.subscriber = newSubscriber(l, source, func() {
		h.Reconnects.Add(1)
		h.resyncNow.Raise() // for what was published in between
	})
	return h
}

// Follow returns the feed of that name once it is loaded, and starts it with a
// view from newView if it is not running. The caller must Unfollow it. newView
// runs under the hub's lock.
//
// A feed lives while it has users, and lingers a little after the last. So a load
// goes on when its callers give up, or those with short deadlines would never get one.
func Follow[V View](ctx context.Context, h *Hub, name store.Feed, newView func() V) (*Feed, V, error) {
	f := h.acquire(name, func() View { return newView() })
	select {
	case <-f.ready:
	case <-ctx.Done():
	case <-h.link.Life.Done():
	}
	err := cmp.Or(ctx.Err(), context.Cause(h.link.Life))
	if f.isReady() {
		err = f.loadErr
	}
	if err != nil {
		f.Unfollow()
		var none V
		return nil, none, err
	}
	return f, f.view.(V), nil
}

func (h *Hub) acquire(name store.Feed, newView func() View) *Feed {
	h.mu.Lock()
	defer h.mu.Unlock()
	f := h.feeds[name]
	if f == nil {
		f = newFeed(h, name, newView())
		h.feeds[name] = f
		f.leave = h.subscriber.listen(h.source.Channel(name), func(message string) { f.post(mail{event: message}) })
		h.StartResyncs()
		h.link.Tasks.Go(f.run)
	}
	f.users++
	return f
}

// Unfollow gives up one use of the feed.
func (f *Feed) Unfollow() {
	f.hub.mu.Lock()
	defer f.hub.mu.Unlock()
	if f.users--; f.users == 0 {
		f.unusedSince = time.Now()
		f.wake.Raise()
	}
}

// linger returns how long f may still stay without a user, or 0 if it has one.
// When that time is over, it takes f out of the hub.
func (h *Hub) linger(f *Feed) (left time.Duration, ended bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if f.users > 0 {
		return 0, false
	}
	if left := time.Until(f.unusedSince.Add(min(h.link.CallTimeout(), 3*time.Second))); left > 0 {
		return left, false
	}
	h.remove(f)
	return 0, true
}

// remove needs mu.
func (h *Hub) remove(f *Feed) {
	delete(h.feeds, f.name)
	f.leave()
	f.end()
}

// Find returns nil if the feed is not running. It adds no user.
func (h *Hub) Find(name store.Feed) *Feed {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.feeds[name]
}

// all returns the running feeds, also those whose first load has not ended.
func (h *Hub) all() []*Feed {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.feeds))
}

// Views returns the views of one type, also those whose first load has not ended.
func Views[V View](h *Hub) (views []V) {
	for _, f := range h.all() {
		if v, ok := f.view.(V); ok {
			views = append(views, v)
		}
	}
	return views
}

// Behind counts the feeds of those kinds that are served from saved state, or fail or are slow to catch up.
func (h *Hub) Behind(kinds ...store.Kind) (count int) {
	for _, f := range h.all() {
		if slices.Contains(kinds, f.name.Kind) && f.isReady() && f.isBehind() {
			count++
		}
	}
	return count
}

// Listen calls hear with each message on a channel that has no versions, until
// stop. Messages are lost while pub/sub is down. hear runs on the goroutine that
// reads the connection, so it must not block. Barrier tells when the channel is joined.
func (h *Hub) Listen(channel string, hear func(message string)) (stop func()) {
	return h.subscriber.listen(channel, hear)
}

// Barrier returns nil when every channel is joined, and every message published
// before the call has been delivered.
func (h *Hub) Barrier(ctx context.Context) error {
	return h.subscriber.barrier(ctx, h.link.CallTimeout())
}
