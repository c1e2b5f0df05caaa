package feed

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/store"
)

// A View is the local copy that a feed keeps equal to Redis. But for Policy, only
// the feed's goroutine calls its methods, under no lock.
type View interface {
	// Policy is called once, first.
	Policy() Policy
	// Load replaces the copy, which is at current, with a snapshot, and returns
	// the snapshot's version.
	Load(ctx context.Context, current store.Version) (store.Version, error)
	// Apply takes in the next event. It reports false if a snapshot is needed instead.
	Apply(event store.Event) bool
	// Flush shows readers what has changed, at once if urgent. It returns how
	// soon it wants another call, or 0.
	Flush(urgent bool) time.Duration
	// Close is the last call.
	Close()
}

// A Policy is what a kind of view asks of its feed.
type Policy struct {
	// LoadsDoHarm is for a view that a needless Load empties. Its feed waits longer
	// for a late event, and Refresh loads it only if it differs from Redis.
	LoadsDoHarm bool

	// SelfTimed is for a view whose Load may take long, and bounds each of its own
	// calls. Its context has no deadline.
	SelfTimed bool
}

// A Resumer is a View that may be able to start without Redis.
type Resumer interface {
	// Saved returns nil if there is nothing to start from. Otherwise the feed calls
	// resume if the first load meets an outage, and loads when Redis is back.
	Saved() (resume func())
}

// A Reloader is a View that needs a new snapshot at times when no event calls for one.
type Reloader interface {
	// ReloadIn is called after each Load. It returns when to load again, or 0.
	ReloadIn() time.Duration
}
