package feed

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/store"
)

// A View is the local copy that a feed keeps equal to Redis. But for LoadsDoHarm, only
// the feed's goroutine calls its methods, under no lock.
type View interface {
	// Saved is called first, and returns nil if the view cannot start without Redis. Otherwise
	// the feed calls resume if the first load meets an outage, and loads when Redis is back.
	Saved() (resume func())
	// Load replaces the copy, which is at current, with a snapshot. ctx has no deadline,
	// since a large snapshot may take long. It bounds each call to Redis.
	Load(ctx context.Context, current store.Version) (Loaded, error)
	// LoadsDoHarm reports whether a needless Load empties the view. Its feed then waits
	// longer for a late event, and Refresh loads it only if it differs from Redis.
	LoadsDoHarm() bool
	// Apply takes in the next event. It reports false if a snapshot is needed instead.
	Apply(event store.Event) bool
	// Flush shows readers what has changed, at once if urgent. It returns how
	// soon it wants another call, or 0.
	Flush(urgent bool) time.Duration
	// Close is the last call.
	Close()
}

// Loaded is the result of a [View.Load].
type Loaded struct {
	Version  store.Version // of the snapshot
	ReloadIn time.Duration // if not 0, the view wants another then, even if no event calls for one
}
