package feed

import (
	"context"

	"github.com/rollcall/rollcall/internal/store"
)

// A request asks a feed to reach a version that Redis is known to have had.
type request struct {
	since   store.Version // the feed's version before Redis was asked
	target  store.Version
	reload  bool // read a snapshot in any case
	awaited bool // a caller waits, so show the result to readers at once

	feed *Feed
	done chan error
}

// reachedBy reports whether a feed at current has been at the target.
func (r *request) reachedBy(current store.Version) bool {
	if r.target == current || r.target == r.since {
		return true
	}
	// The feed may be past the target for two reasons. Either it was at 5, Redis answered 6,
	// and event 7 has come since: the target is reached. Or it was at 7 before Redis answered
	// 6: then Redis has gone back, and the feed needs a snapshot.
	isPast := r.target.Epoch == current.Epoch && r.target.Counter < current.Counter
	wasBefore := r.since.Epoch != r.target.Epoch || r.since.Counter < r.target.Counter
	return isPast && wasBefore
}

func (r *request) wait(ctx context.Context) error {
	select {
	case err := <-r.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-r.feed.life.Done():
		return context.Cause(r.feed.hub.link.Life) // nil if only the feed has ended
	}
}

// ask hands r to the feed's goroutine, with the event from the client's own write if there is one.
func (f *Feed) ask(r *request, ownEvent string) *request {
	r.feed, r.done = f, make(chan error, 1)
	f.post(mail{event: ownEvent, own: true, request: r})
	return r
}

// Reload reads a snapshot, and returns when readers see it.
func (f *Feed) Reload(ctx context.Context) error {
	return f.ask(&request{reload: true, awaited: true}, "").wait(ctx)
}

// Write calls send, which writes to a feed, and returns when this client's readers see
// the write. They get it from the reply, without waiting for pub/sub.
func (h *Hub) Write(ctx context.Context, name store.Feed, send func() (store.Receipt, error)) error {
	since := h.Version(name)
	receipt, err := send()
	if err == nil {
		h.Written(name, since, receipt)(ctx)
	}
	return err
}

// Version returns the version that the client has of a feed, if it follows that.
func (h *Hub) Version(name store.Feed) (version store.Version) {
	if f := h.Find(name); f != nil {
		version = f.Version()
	}
	return version
}

// Written is the second half of Write, for a writer that need not wait. since is the result of
// Version from before the write. await has no error: if the feed fails, it goes on trying.
func (h *Hub) Written(name store.Feed, since store.Version, receipt store.Receipt) (await func(context.Context)) {
	f := h.Find(name)
	if f == nil {
		return func(context.Context) {}
	}
	r := f.ask(&request{since: since, target: receipt.Version, awaited: true}, receipt.Event)
	return func(ctx context.Context) { _ = r.wait(ctx) }
}

// Published hands a feed an event that came in a reply, and that nobody waits for.
func (h *Hub) Published(name store.Feed, event string) {
	if f := h.Find(name); f != nil {
		f.post(mail{event: event, own: true})
	}
}
