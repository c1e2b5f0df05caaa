package feed

import (
	"context"

	"github.com/rollcall/rollcall/internal/store"
)

// A goal is a version that Redis is known to have had, and that a feed must therefore reach.
type goal struct {
	since   store.Version // the feed's version before Redis was asked
	target  store.Version
	reload  bool // read a snapshot in any case
	awaited bool // show it to readers at once

	feed *Feed
	done chan error
}

// reachedBy reports whether a feed at current has been at the goal.
func (g *goal) reachedBy(current store.Version) bool {
	if g.target == current || g.target == g.since {
		return true
	}
	// The feed may be past the target for two reasons. Either it was at 5, Redis answered 6,
	// and event 7 has come since: the goal is reached. Or it was at 7 before Redis answered
	// 6: then Redis has gone back, and the feed needs a snapshot.
	isPast := g.target.Epoch == current.Epoch && g.target.Counter < current.Counter
	wasBefore := g.since.Epoch != g.target.Epoch || g.since.Counter < g.target.Counter
	return isPast && wasBefore
}

func (g *goal) wait(ctx context.Context) error {
	select {
	case err := <-g.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-g.feed.life.Done():
		return context.Cause(g.feed.hub.link.Life) // nil if only the feed has ended
	}
}

func (f *Feed) pursue(g *goal, ownEvent string) *goal {
	g.feed, g.done = f, make(chan error, 1)
	f.post(mail{event: ownEvent, own: true, goal: g})
	return g
}

// Reload reads a snapshot, and returns when readers see it.
func (f *Feed) Reload(ctx context.Context) error {
	return f.pursue(&goal{reload: true, awaited: true}, "").wait(ctx)
}

// A Write brings a client's own write into its view without waiting for pub/sub.
type Write struct {
	hub   *Hub
	name  store.Feed
	since store.Version
	goal  *goal
}

// BeginWrite is called before a write is sent.
func (h *Hub) BeginWrite(name store.Feed) Write {
	w := Write{hub: h, name: name}
	if f := h.Find(name); f != nil {
		w.since = f.Version()
	}
	return w
}

// Landed hands the reply to the feed, if the client follows it.
func (w *Write) Landed(receipt store.Receipt) {
	if f := w.hub.Find(w.name); f != nil {
		w.goal = f.pursue(&goal{since: w.since, target: receipt.Version, awaited: true}, receipt.Event)
	}
}

// Await returns when readers see the write. The write has been made, so a
// failure to show it is no error: the feed goes on trying.
func (w *Write) Await(ctx context.Context) {
	if w.goal != nil {
		_ = w.goal.wait(ctx)
	}
}

// Published hands a feed an event that came in a reply, and that nobody waits for.
func (h *Hub) Published(name store.Feed, event string) {
	if f := h.Find(name); f != nil {
		f.post(mail{event: event, own: true})
	}
}
