package rollcall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/rollcall/rollcall/internal/audit"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/config/rollout"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/reserved"
	"github.com/rollcall/rollcall/internal/store"
)

// A Target says which of the processes that bind a config get its canary.
// Clients of the first release never do.
type Target struct {
	// Labels selects the processes that have all of these in [Options.Labels].
	Labels map[string]string

	// Percent picks a share of those that are running now, rounded up. 0 or 100 is
	// all of them, also those that start later.
	Percent int
}

func (t Target) stored() store.Target {
	return store.Target{Labels: maps.Clone(t.Labels), Percent: t.Percent}
}

// A Canary is one change that is in effect on some processes only, over the stable
// values. Other writes go on and reach its targets too. It ends with Promote or
// Abort, with a revision that changes one of its keys, or if Redis loses it.
//
// Its fields are as they were when it was started or read, and changing them does
// nothing. Its methods act on the canary as it is now, are safe for concurrent use,
// and give [ErrConflict] once it has ended.
type Canary struct {
	ID      string
	Change  Change // without IfVersion; secrets are not masked
	Target  Target
	Started time.Time // on Redis's clock

	config *Config
	id     string
	change *model.Change
}

func (c *Config) canaryOf(k *store.Canary, change *model.Change) *Canary {
	return &Canary{ID: k.ID, Change: Change(change.Clone()), Target: Target(k.Target), Started: k.Started, config: c, id: k.ID, change: change}
}

// StartCanary puts change into effect on target, and makes no revision. A target
// that rejects it stays on the stable values. Change.Secrets are marked at once.
//
// It fails where [Config.Apply] would, and asks nobody: call [Config.Check] first. It
// gives [ErrConflict] if the config has a canary, and [ErrInvalid] for an empty change,
// an empty target, or one that matches no running binding.
func (c *Config) StartCanary(ctx context.Context, change Change, target Target) (*Canary, error) {
	k, tried := &store.Canary{Target: target.stored()}, model.Change(change).Clone()
	if err := cmp.Or(c.usable(), c.checkCanary(tried)); err != nil {
		return nil, c.wrap(err)
	}
	fleet, err := c.c.store.ReadFleet(ctx, c.name)
	if err == nil {
		k.Chosen, err = rollout.Choose(fleet, k.Target, nil)
	}
	if err == nil {
		err = c.writeChange(ctx, tried, func(stored model.Change, basis store.Basis) (store.Receipt, error) {
			tried = stored
			return c.c.store.StartCanary(ctx, c.name, stored, basis, k)
		})
	}
	if err != nil {
		return nil, c.wrap(err)
	}
	tried.IfVersion = ""
	return c.canaryOf(k, &tried), nil
}

func (c *Config) checkCanary(change model.Change) error {
	switch _, setsRecipients := change.Set[reserved.Recipients]; {
	case c.name == RoutesConfig:
		return errs.New(ErrInvalid, "routes take no canary; to try a build on a share of calls, set its service's split")
	case len(change.Keys()) == 0:
		return errs.New(ErrInvalid, "the canary's change sets and deletes no key")
	case setsRecipients:
		return errs.New(ErrInvalid, "key %q takes no canary; set it with rollcall config encrypt", reserved.Recipients)
	}
	return nil
}

// Canary returns the config's canary, or nil if none is running.
func (c *Config) Canary(ctx context.Context) (*Canary, error) {
	if err := c.usable(); err != nil {
		return nil, c.wrap(err)
	}
	k, err := c.c.store.ReadCanary(ctx, c.name, "")
	if err != nil || k == nil || k.Over {
		return nil, c.wrap(err)
	}
	change, err := c.c.store.ReadCanaryChange(ctx, c.name, k)
	if errors.Is(err, store.ErrCanaryEnded) {
		return nil, nil
	} else if err != nil {
		return nil, c.wrap(err)
	}
	return c.canaryOf(k, change.Change), nil
}

// do runs work, unless k or its config is unusable, and puts the config's name in the error.
func (k *Canary) do(work func(*Config) error) error {
	if k == nil || k.config == nil {
		return errs.Wrap(errs.New(ErrInvalid, "it is not one that Config.StartCanary or Config.Canary has returned"), "canary")
	}
	if err := k.config.usable(); err != nil {
		return k.config.wrap(err)
	}
	return k.config.wrap(work(k.config))
}

// Wait returns nil when every running target has the canary in effect, with its
// observers finished, and no other running binding has. The error wraps [ErrRejected]
// if a target rejects it or stops reporting, or if no target is left.
func (k *Canary) Wait(ctx context.Context) error {
	return k.do(func(c *Config) error { return c.driver().AwaitCanary(ctx, k.id) })
}

// Lapsed returns the last reports of the targets that got the canary and then stopped
// reporting without closing. They may have crashed, and [Canary.Promote] passes over them.
// Such a report is kept for at least a minute after it has lapsed, and may then be dropped.
func (k *Canary) Lapsed(ctx context.Context) (lapsed []BindingStatus, err error) {
	err = k.do(func(c *Config) error {
		now, fleet, err := c.driver().ReadCanary(ctx, k.id)
		if err != nil {
			return err
		}
		for _, s := range fleet.Statuses {
			if s.Canary == k.id && !s.Closed && !s.Running(fleet.Now) && rollout.TargetsBinding(now, s) {
				lapsed = append(lapsed, statusOf(s))
			}
		}
		return nil
	})
	return lapsed, err
}

// Retarget gives the canary another target. Widening keeps the processes that have
// it, and those that are no longer targets return to the stable values.
func (k *Canary) Retarget(ctx context.Context, target Target) error {
	return k.do(func(c *Config) error {
		for {
			now, fleet, err := c.driver().ReadCanary(ctx, k.id)
			if err != nil {
				return err
			}
			if now.Chosen, err = rollout.Choose(fleet, target.stored(), now); err != nil {
				return err
			}
			now.Target = target.stored()
			err = c.write(ctx, func() (store.Receipt, error) { return c.c.store.Retarget(ctx, c.name, now) })
			if anotherCameFirst := errors.Is(err, store.ErrConflict); !anotherCameFirst {
				return err
			}
		}
	})
}

// Promote makes the change one revision for all, and ends the canary. A target never
// sees the old values in between, and its observers are not called again.
//
// The error wraps [ErrRejected] if a target rejects the canary or none has it in effect,
// going by their reports on the current revision, for which it waits up to 5 seconds.
func (k *Canary) Promote(ctx context.Context) (revision int64, err error) {
	err = k.do(func(c *Config) error {
		return c.driver().Promote(ctx, k.id, func(now *store.Canary, tag string) error {
			change := *k.change
			change.IfVersion, change.Author = tag, promotedBy(change.Author, audit.Author(ctx))
			return c.writeChange(ctx, change, func(stored model.Change, basis store.Basis) (receipt store.Receipt, err error) {
				revision, receipt, err = c.c.store.Promote(ctx, c.name, stored, basis, now)
				return receipt, err
			})
		})
	})
	return revision, err
}

// promotedBy is the author of a promotion's revision. It names both people, if there are two.
func promotedBy(starter, promoter string) string {
	if starter == "" || promoter == "" || promoter == starter {
		return cmp.Or(starter, promoter)
	}
	return fmt.Sprintf("%.400s, promoted by %.400s", starter, promoter) // within the limit on an author
}

// Abort ends the canary, and its targets return to the stable values.
func (k *Canary) Abort(ctx context.Context) error {
	return k.do(func(c *Config) error {
		return c.write(ctx, func() (store.Receipt, error) { return c.c.store.EndCanary(ctx, c.name, k.id) })
	})
}
