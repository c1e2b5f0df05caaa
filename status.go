package rollcall

import (
	"context"

	"github.com/rollcall/rollcall/internal/config/rollout"
	"github.com/rollcall/rollcall/internal/store"
)

// BindingStatus is what one running [Binding] last reported. Revision, Rejected and
// Error speak of the stable values alone, also in a canary's target.
type BindingStatus struct {
	ID, Host string
	Revision int64  // in effect, with every observer finished
	Rejected int64  // the newer revision that it refused, or 0
	Error    string // why

	Process     string // a [Process.ID]; empty for a client of the first release
	Canary      bool   // the config's canary is in effect
	CanaryError string // why it rejects the canary, or what an observer failed with on it
}

func statusOf(s store.Status) BindingStatus {
	return BindingStatus{
		ID: s.ID, Host: s.Host, Revision: s.Revision, Rejected: s.Rejected, Error: s.Error,
		Process: s.Process, Canary: s.InCanary, CanaryError: s.CanaryError,
	}
}

// Status returns the config's running bindings in all processes, sorted by host and ID.
// Here and in Wait, each caller that follows [RoutesConfig] counts as a binding of it.
func (c *Config) Status(ctx context.Context) ([]BindingStatus, error) {
	if err := c.usable(); err != nil {
		return nil, c.wrap(err)
	}
	fleet, err := c.driver().ReadFleet(ctx, true)
	var statuses []BindingStatus
	for _, s := range fleet.Statuses {
		if s.Running(fleet.Now) {
			statuses = append(statuses, statusOf(s))
		}
	}
	return statuses, c.wrap(err)
}

// Wait returns nil when every running binding has revision, or a later one, in
// effect; at once if no binding is running. If some reject it, or stop reporting before
// they have taken it, the error wraps [ErrRejected] and has a line for each.
//
// A binding whose status had lapsed before gets half its TTL to report again, since
// after an outage of Redis all of them have. One that does not is forgotten, unless
// it has the running canary: that one is kept for [Canary.Lapsed], and each Wait
// gives it the time again.
func (c *Config) Wait(ctx context.Context, revision int64) error {
	if err := c.usable(); err != nil {
		return c.wrap(err)
	}
	return c.wrap(c.driver().AwaitRevision(ctx, revision))
}

func (c *Config) driver() rollout.Driver {
	return rollout.Driver{Link: c.c.link, Store: c.c.store, Hub: c.c.hub, Config: c.name}
}
