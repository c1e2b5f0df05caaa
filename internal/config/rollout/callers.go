package rollout

import (
	"cmp"
	"context"
	"slices"

	"github.com/rollcall/rollcall/internal/reserved"
	"github.com/rollcall/rollcall/internal/store"
)

// ReadFleet is [store.Store.ReadFleet]. The routes have no bindings, so for them it gives a status
// for each caller that follows them. withUnread adds the callers that have failed to read the routes.
func (d Driver) ReadFleet(ctx context.Context, withUnread bool) (store.Fleet, error) {
	if d.Config != reserved.Routes {
		return d.Store.ReadFleet(ctx, d.Config)
	}
	// The callers are read first. If their list is empty because Redis has lost it, the config then shows that loss too.
	processes, err := d.Store.Processes(ctx)
	if err != nil {
		return store.Fleet{}, err
	}
	fleet, err := d.Store.ReadFleet(ctx, d.Config)
	if err != nil {
		return store.Fleet{}, err
	}
	fleet.Statuses = nil
	for _, p := range processes {
		if r := p.Routes; r != nil && (withUnread || !r.Unread) {
			fleet.Statuses = append(fleet.Statuses, store.Status{
				ID: p.ID, Process: p.ID, Host: p.Labels["host"], Expires: fleet.Now.Add(d.Link.TTL), // only running ones are listed
				Revision: r.Revision, Rejected: r.Rejected, Error: r.Error, Epoch: r.Epoch, Tag: r.Tag,
			})
		}
	}
	slices.SortFunc(fleet.Statuses, func(a, b store.Status) int { return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.ID, b.ID)) })
	return fleet, nil
}
