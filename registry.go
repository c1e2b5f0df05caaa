package rollcall

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/registry/lease"
	"github.com/rollcall/rollcall/internal/store"
)

// A Registration keeps one instance listed, through outages and data loss,
// until Unregister. Every method is safe for concurrent use.
type Registration struct {
	c     *Client
	lease *lease.Lease
}

// Register lists inst and keeps its lease alive. If the ID is in use, the new
// registration takes it over, as a restarted process should, and the old one
// ends with [ErrConflict]. This client sees the instance as soon as the call returns.
//
// With a StateDir it succeeds while Redis is down, and the instance is listed when
// Redis is back. Until then [Registration.Err] says why it is not.
func (c *Client) Register(ctx context.Context, inst Instance) (*Registration, error) {
	inst.Weight = cmp.Or(inst.Weight, defaultWeight)
	inst, err := c.prepare(ctx, inst)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return nil, errs.Wrap(err, "register %s", limits.Quote(inst.Service))
	}
	l, err := c.leases.Take(ctx, inst.Service, inst.ID, inst.body())
	if err != nil {
		return nil, wrapInstance(err, "register", inst.Service, inst.ID)
	}
	return &Registration{c, l}, nil
}

func wrapInstance(err error, operation, service, id string) error {
	return errs.Wrap(err, "%s instance %q of %q", operation, id, service)
}

func (r *Registration) wrap(err error, operation string) error {
	return wrapInstance(err, operation, r.lease.Service, r.lease.ID)
}

// Instance returns a copy of the instance as last updated, at its full Weight
// during a warm-up. Its Draining is the owner's, and does not show an operator's drain.
func (r *Registration) Instance() Instance {
	body, started := r.lease.State()
	return instanceOf(r.lease.Service, store.Record{ID: r.lease.ID, Started: started, Body: body}).clone()
}

// Update changes anything but Service, ID and Started. change gets a copy with
// a non-nil Metadata; updates run one at a time, so it must not call Update or
// Drain. After an error the instance is as before: if the write did reach
// Redis, the next heartbeat takes it back.
func (r *Registration) Update(ctx context.Context, change func(*Instance)) error {
	if change == nil {
		return r.wrap(errs.New(ErrInvalid, "change is nil"), "update")
	}
	return r.wrap(r.update(ctx, lease.FromUpdate, change), "update")
}

func (r *Registration) update(ctx context.Context, from lease.Source, change func(*Instance)) error {
	defer r.c.noteLanes()
	return r.lease.Update(ctx, from, func() (store.Body, error) {
		inst := r.Instance().editable()
		change(&inst)
		switch {
		case inst.Service != r.lease.Service || inst.ID != r.lease.ID:
			return store.Body{}, errs.New(ErrInvalid, "Service and ID cannot change; register another instance")
		case inst.Weight == 0:
			return store.Body{}, errs.New(ErrInvalid, "Weight is 0; to get no calls, set Draining")
		}
		inst, err := r.c.prepare(ctx, inst)
		return inst.body(), err
	})
}

// OnHeartbeat has refresh called every TTL/3, to update Load, or to set Draining
// while the instance is unhealthy. It gets a copy with a non-nil Metadata, and the
// fields that it changes are sent as with Update.
//
// refresh runs on a goroutine of its own, one call at a time, with a context that
// ends after a TTL. If it blocks or panics, heartbeats go on with its last
// result. A later OnHeartbeat replaces it, and nil removes it.
func (r *Registration) OnHeartbeat(refresh func(context.Context, *Instance)) {
	if refresh == nil {
		r.lease.OnHeartbeat(nil)
		return
	}
	r.lease.OnHeartbeat(func(ctx context.Context) error {
		base := r.Instance()
		result := base.editable()
		if err := errs.Contain(func() error { refresh(ctx, &result); return nil }); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(r.c.link.Life, r.c.link.CallTimeout())
		defer cancel()
		err := r.update(ctx, lease.FromCallback, func(current *Instance) { current.takeChanges(base, result) })
		if errors.Is(err, ErrInvalid) {
			return err
		}
		return nil // heartbeats send it, and log their own failure
	})
}

// Drain marks the instance as draining, then waits until callers know it: for
// 1.25 times RefreshInterval, which covers those that missed the event. Call it
// before shutting the server down. If Redis cannot be reached, it returns that
// error without the wait, and heartbeats go on trying. Only Update undoes it.
func (r *Registration) Drain(ctx context.Context) error { return r.wrap(r.lease.Drain(ctx), "drain") }

// Err is nil while the lease is held. It says why when no heartbeat has got
// through for a TTL, and is nil again once one does. It wraps [ErrConflict] for
// good if another registration took the ID, and [ErrClosed] after Unregister.
func (r *Registration) Err() error { return r.wrap(r.lease.Err(), "lease of") }

// Unregister takes the instance off every list at once. It does not wait for
// callers; Drain does. If Redis does not answer, it returns an error within 2
// seconds and the lease lapses. A second call returns nil.
func (r *Registration) Unregister() error { return r.wrap(r.lease.Unregister(), "unregister") }

// SetDraining is the operator's drain: it takes any instance out of picking, or
// lifts that. It is kept apart from the owner's Draining, and outlasts the
// owner's updates, expiry and restarts, until it is lifted or the instance
// unregisters. An unknown ID gives [ErrNoInstances].
func (c *Client) SetDraining(ctx context.Context, service, id string, draining bool) error {
	err := c.checkOpen(limits.CheckName("service", service), limits.CheckName("ID", id))
	if err == nil {
		err = c.hub.Write(ctx, store.Feed{Kind: store.KindService, Name: service}, func() (store.Receipt, error) {
			return c.storeDraining(ctx, service, id, draining)
		})
	}
	if errors.Is(err, store.ErrMissing) {
		err = errs.New(ErrNoInstances, "it is not registered")
	}
	return errs.Wrap(err, "set draining on instance %s of %s", limits.Quote(id), limits.Quote(service))
}

// storeDraining also drains an instance that Redis has forgotten and that callers still call; see [Client.Handler].
func (c *Client) storeDraining(ctx context.Context, service, id string, draining bool) (store.Receipt, error) {
	receipt, err := c.store.SetDraining(ctx, service, id, draining)
	if !draining || !errors.Is(err, store.ErrMissing) {
		return receipt, err
	}
	processes, err := c.store.Processes(ctx)
	if err != nil {
		return receipt, err
	}
	if !slices.ContainsFunc(processes, func(p store.Process) bool { return slices.Contains(p.Lapsed[service], id) }) {
		return receipt, store.ErrMissing
	}
	if err := c.store.PutExpired(ctx, service, id); err != nil {
		return receipt, err
	}
	return c.store.SetDraining(ctx, service, id, draining)
}
