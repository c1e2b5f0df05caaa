package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/config/rollout"
	"github.com/rollcall/rollcall/internal/errs"
)

// Steps say how RollOut widens a canary, and Release a build's share. All but Labels and MinCalls must be given.
type Steps struct {
	Labels   map[string]string // if not empty, the shares are of the processes that have these
	Shares   []int             // in percent, rising; at least one
	Bake     time.Duration     // how long each step is watched
	Timeout  time.Duration     // for the targets to take a step, and for Redis or a target to answer
	MinCalls int               // that the tried instances must have had, and still be getting, for a step to pass

	Taken   func(Step)        // called as each step's bake begins
	Passed  func(Judgment)    // called as it ends well
	Delayed func(cause error) // called when the rollout has to wait for something else
}

// ParseShares reads a list such as "1%,25%".
func ParseShares(text string) ([]int, error) {
	var shares []int
	for part := range strings.SplitSeq(text, ",") {
		percent, ok := parseShare(part)
		if !ok {
			return nil, errs.New(rollcall.ErrInvalid, "%q is not a share from 1%% to 100%%; write steps as 1%%,25%%", part)
		}
		if len(shares) > 0 && percent <= shares[len(shares)-1] {
			return nil, errs.New(rollcall.ErrInvalid, "%d%% follows %d%%, and each step must be wider than the last", percent, shares[len(shares)-1])
		}
		shares = append(shares, percent)
	}
	return shares, nil
}

func (s Steps) target(step int) Target { return Target{Labels: s.Labels, Percent: s.Shares[step]} }

// A Step is one that its targets have taken, and that is now being watched.
type Step struct {
	Number   int // from 1
	Target   Target
	Progress // of a release, it counts instances
}

// StartSteps is AwaitSilent and StartCanary for the first step; RollOut does the rest.
// Between the two, it counts how calls go without the change.
func (o Operator) StartSteps(ctx context.Context, req Request, steps Steps) (Result, error) {
	r, err := o.AwaitSilent(ctx, req, steps.Timeout, steps.Delayed)
	if err != nil {
		return r, err
	}
	var js judges
	if len(r.Changes) > 0 && r.running == nil {
		js, err = o.baseline(ctx, steps.Bake, func(ctx context.Context) (scene, error) {
			statuses, err := r.config.Status(ctx)
			if err != nil {
				return scene{}, err
			}
			return o.sceneOf(ctx, statuses, func(rollcall.BindingStatus) bool { return false })
		})
	}
	if err != nil {
		return Result{}, err
	}
	r, err = o.StartCanary(ctx, req, steps.target(0))
	r.judges = js
	return r, err
}

// RollOut takes the canary that StartSteps started through the steps, and promotes
// it. On any failure, and when ctx ends, it aborts the canary, and the error says
// whether that worked. It is ErrRejected if the change is to blame.
func (o Operator) RollOut(ctx context.Context, name string, started Result, steps Steps) (Result, error) {
	w := &targetWatch{operator: o, name: name, started: started, timeout: steps.Timeout, targets: map[string]rollcall.BindingStatus{}}
	r := canaryRollout{baker{operator: o, steps: steps, judges: judges{}, look: w.look}, w}
	maps.Copy(r.judges, started.judges)
	promoted, err := r.climb(ctx)
	switch {
	case err == nil:
		return promoted, nil
	case ctx.Err() != nil:
		err = errInterrupted
	case errors.Is(err, errNotReplaced):
		err = errs.Mark(rollcall.ErrRejected, err)
	}
	switch failure := r.undo(ctx, started.Canary.handle.Abort); {
	case failure == nil:
		return Result{}, fmt.Errorf("%w\naborted the canary; no revision was written", err)
	case errors.Is(failure, rollcall.ErrConflict):
		return Result{}, fmt.Errorf("%w\nthe canary is no longer running", err)
	default:
		return Result{}, fmt.Errorf("%w\nthe canary could not be aborted, and may still be running: %v", err, failure)
	}
}

var errInterrupted = errors.New("interrupted")

type canaryRollout struct {
	baker
	watch *targetWatch
}

func (r canaryRollout) climb(ctx context.Context) (promoted Result, err error) {
	for step, first := 0, true; step < len(r.steps.Shares); first = false {
		if err = r.take(ctx, step, !first); err == nil && step == len(r.steps.Shares)-1 {
			promoted, err = r.promote(ctx)
		}
		switch {
		case err == nil:
			step++
		case errors.Is(err, ErrRetargeted):
			r.steps.Delayed(err)
		case errors.Is(err, rollout.ErrNotInEffect): // the targets stopped just before the promotion
		default:
			return Result{}, err
		}
	}
	return promoted, nil
}

// take gives the canary a step's target, unless it has just been started with that, and bakes it.
func (r canaryRollout) take(ctx context.Context, step int, retarget bool) error {
	started, target := r.watch.started, r.steps.target(step)
	var progress Progress
	err := r.patiently(ctx, func() (err error) {
		if retarget {
			err = r.operator.Retarget(ctx, r.watch.name, started.Canary.ID, target)
		}
		if errors.Is(err, rollcall.ErrInvalid) { // no process with the labels is running
			return fmt.Errorf("%w: %v", errNotReplaced, err)
		}
		if err == nil {
			err = r.watch.await(ctx)
		}
		if err == nil {
			_, _, err = r.watch.read(ctx) // so that a target that stops from here on is missed
		}
		if err == nil {
			progress, err = started.progress(ctx)
		}
		return err
	})
	if err != nil {
		return err
	}
	r.steps.Taken(Step{step + 1, target, progress})
	judgment, err := r.bake(ctx)
	if err == nil {
		err = r.patiently(ctx, func() error { return r.watch.confirmAlive(ctx) })
	}
	if err == nil {
		r.steps.Passed(judgment)
	}
	return err
}

func (r canaryRollout) promote(ctx context.Context) (promoted Result, err error) {
	started, tries := r.watch.started, 0
	err = r.patiently(ctx, func() (err error) {
		promoted, err = r.promoteOnceHeard(ctx)
		if tries++; tries == 1 || !errors.Is(err, rollcall.ErrConflict) {
			return err
		}
		// The last try may have been written, and only its reply lost.
		now, unread := started.config.Read(ctx)
		if unread != nil || len(changedKeys(now, started.Canary.handle.Change)) > 0 { // which has secrets as they are stored
			return cmp.Or(unread, err)
		}
		promoted = started
		promoted.Canary, promoted.Revision, promoted.Written = nil, now.Revision, true
		return nil
	})
	return promoted, err
}

// promoteOnceHeard waits for silent targets: after an outage they may be slower to reconnect than the operator.
func (r canaryRollout) promoteOnceHeard(ctx context.Context) (Result, error) {
	name, id, force := r.watch.name, r.watch.started.Canary.ID, r.watch.started.change.Force
	promoted, err := r.operator.Promote(ctx, name, id, force)
	if !errors.Is(err, errTargetsSilent) {
		return promoted, err
	}
	r.steps.Delayed(errTargetsSilent)
	if err := r.watch.confirmAlive(ctx); err != nil {
		return Result{}, err
	}
	return r.operator.Promote(ctx, name, id, force)
}
