package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/feed"
	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/reserved"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

// A Driver is the writer's side of one config: it asks the bindings, and waits for them.
type Driver struct {
	Link   *link.Link
	Store  *store.Store
	Hub    *feed.Hub
	Config string
}

// pause spaces the polls of a wait. It returns why the wait is over, or nil.
func (d Driver) pause(ctx context.Context, polls int) error {
	if err := task.Sleep(ctx, task.Backoff(polls, 200*time.Millisecond)); err != nil {
		return err
	}
	if d.Link.Closing() {
		return errs.ErrClientClosed
	}
	return nil
}

// await calls poll, which gives w a reading, until the outcome is known. It waits out an
// outage that begins after the first call.
func (d Driver) await(ctx context.Context, w *Wait, poll func() (known bool, err error)) error {
	var outage error // why the statuses could not be read at the last poll
	for polls, lastRead := 1, time.Now(); ; polls++ {
		known, err := poll()
		switch {
		case err == nil:
			outage, lastRead = nil, time.Now()
		case polls == 1 || errors.Is(err, store.ErrCanaryEnded):
			return err
		case ctx.Err() == nil || time.Since(lastRead) > longestGap: // a poll that the end of ctx has interrupted shows no outage
			outage = cmp.Or(outage, err)
		}
		if known {
			_ = d.Store.ForgetStatuses(ctx, d.Config, w.Gone()) // so that the next wait need not wait for them
			return w.Refused()
		}
		if ended := d.pause(ctx, polls); ended != nil && outage != nil {
			return cmp.Or(w.Refused(), fmt.Errorf("%s: cannot tell who has it, since Redis does not answer (%w): %w", w.subject, outage, ended))
		} else if ended != nil {
			return cmp.Or(w.Refused(), w.Unanswered(ended))
		}
	}
}

// AwaitRevision returns nil when every running binding has revision, or a later one, in effect.
func (d Driver) AwaitRevision(ctx context.Context, revision int64) error {
	w, exists := NewWait(fmt.Sprint("revision ", revision), d.Link.TTL), false
	return d.await(ctx, w, func() (bool, error) {
		fleet, err := d.ReadFleet(ctx, false)
		if err != nil {
			return false, err
		}
		// A revision that an earlier poll saw may be missing now, between a loss and its write-back.
		if exists = exists || revision >= 0 && revision <= fleet.Revision; !exists {
			return false, errs.New(errs.ErrInvalid, "there is no revision %d; the newest is %d", revision, fleet.Revision)
		}
		if d.Config != reserved.Routes {
			return w.Revision(fleet, revision), nil
		}
		// A route runs no code in a caller, so it cannot have crashed one. Wait only for those that are listed now.
		clear(w.pending)
		// If Redis has lost the revision, it has lost the list of callers too, and an empty list proves nothing.
		return revision == 0 || w.Revision(fleet, revision) && revision <= fleet.Revision, nil
	})
}

// ReadCanary returns the canary of that ID as it is now, and the bindings. It gives
// [store.ErrCanaryEnded] unless the canary was still running after they were read.
func (d Driver) ReadCanary(ctx context.Context, id string) (*store.Canary, store.Fleet, error) {
	fleet, err := d.Store.ReadFleet(ctx, d.Config)
	if err != nil {
		return nil, fleet, err
	}
	k, err := d.Store.ReadCanary(ctx, d.Config, "")
	if err == nil && (k == nil || k.ID != id || k.Over) {
		err = store.ErrCanaryEnded
	}
	return k, fleet, err
}

// AwaitCanary returns nil when every running target, and at least one, has a canary in effect.
func (d Driver) AwaitCanary(ctx context.Context, id string) error {
	w := NewWait("the canary", d.Link.TTL)
	var revision *int64 // the config's when the wait began
	err := d.await(ctx, w, func() (bool, error) {
		k, fleet, err := d.ReadCanary(ctx, id)
		if err != nil {
			return false, err
		}
		revision = cmp.Or(revision, &fleet.Revision)
		return w.Canary(fleet, k, min(*revision, fleet.Revision)), nil
	})
	if err == nil && w.taken == 0 {
		return ErrNotInEffect
	}
	return err
}

// promotionPatience is how long a promotion waits for targets that have yet to report.
const promotionPatience = 5 * time.Second

// Promote calls write once the targets' reports allow a promotion. It passes the canary and
// the config's tag as they were when the reports were read. If either has changed since,
// write must give [errs.ErrConflict], and Promote then reads the reports again.
func (d Driver) Promote(ctx context.Context, id string, write func(k *store.Canary, tag string) error) error {
	for polls, began := 1, time.Now(); ; polls++ {
		k, fleet, err := d.ReadCanary(ctx, id)
		if err != nil {
			return err
		}
		if final, err := mayPromote(fleet, k); final || time.Since(began) > promotionPatience {
			if err == nil {
				err = write(k, fleet.Tag)
			}
			if !errors.Is(err, errs.ErrConflict) {
				return err
			}
		}
		if err := d.pause(ctx, polls); err != nil {
			return err
		}
	}
}
