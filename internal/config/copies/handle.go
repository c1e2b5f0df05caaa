package copies

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/feed"
)

// A Handle is one reader's use of a local copy. It is safe for concurrent use, and
// none of its methods waits for a reader's callback.
type Handle struct {
	feed          *feed.Feed
	local         *localCopy
	schema        string // under which its values are saved
	openedOffline bool
	changed       func() // set by Attach

	accepted  atomic.Pointer[model.Config]
	closeOnce sync.Once
}

// State returns the config as last known. It must not be changed.
func (h *Handle) State() *model.Config { return h.local.shown.Load().state }

// Err says why Redis refuses to give a later state, or is nil.
func (h *Handle) Err() error { return h.local.shown.Load().refusal }

// Offline reports whether the handle was opened in an outage, or its state is
// still a saved one.
func (h *Handle) Offline() bool { return h.openedOffline || h.local.shown.Load().saved }

// Attach may be called once. From then until Close, changed is called after each new
// State or Err; a call may still be under way when Close returns. changed runs on the
// feed's goroutine, so it sees every State, and State stays the same while it runs.
func (h *Handle) Attach(changed func()) {
	h.changed = changed
	h.local.mu.Lock()
	defer h.local.mu.Unlock()
	h.local.readers = append(slices.Clip(h.local.readers), h)
}

// Accept has a state saved soon as the last one that the reader could use.
func (h *Handle) Accept(state *model.Config) {
	if set := h.local.set; set.dir != nil && h.accepted.Swap(state) != state {
		set.save(h.local.name, h.schema, state)
	}
}

// Accepted reads from disk the values to start on if the reader rejects State. It
// returns nil if there are none, or if they are not fresh and Redis has answered.
func (h *Handle) Accepted() *model.Config {
	now, set, name := h.local.shown.Load(), h.local.set, h.local.name
	for _, schema := range []string{h.schema, anySchema} {
		if c := set.read(name, schema); c != nil && (now.saved || validityOf(c, now.state) == fresh) {
			return c
		}
	}
	return nil
}

// Close gives up the local copy. A second call does nothing.
func (h *Handle) Close() {
	h.closeOnce.Do(func() {
		h.local.mu.Lock()
		h.local.readers = slices.DeleteFunc(slices.Clone(h.local.readers), func(other *Handle) bool { return other == h })
		h.local.mu.Unlock()
		h.feed.Unfollow()
	})
}
