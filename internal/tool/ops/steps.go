package ops

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/errs"
)

// Steps say how RollOut widens a canary. All but Labels must be given.
type Steps struct {
	Labels  map[string]string // if not empty, the shares are of the processes that have these
	Shares  []int             // in percent, rising; at least one
	Bake    time.Duration     // how long each step is watched
	Timeout time.Duration     // for the targets to take a step, and for Redis or a target to answer

	Taken   func(Step)        // called as each step's bake begins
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
	Number int // from 1
	Target Target
	Progress
	Called bool // a listed process calls a service of the targets, so failing calls can show
}

// StartSteps is AwaitSilent and StartCanary for the first step; RollOut does the rest.
func (o Operator) StartSteps(ctx context.Context, req Request, steps Steps) (Result, error) {
	if r, err := o.AwaitSilent(ctx, req, steps.Timeout, steps.Delayed); err != nil {
		return r, err
	}
	processes, err := o.Processes(ctx)
	if err != nil {
		return Result{}, err
	}
	r, err := o.StartCanary(ctx, req, steps.target(0))
	r.asideBefore = asideIn(processes)
	return r, err
}

// RollOut takes the canary that StartSteps started through the steps, and promotes
// it. On any failure, and when ctx ends, it aborts the canary, and the error says
// whether that worked. It is ErrRejected if the change is to blame.
func (o Operator) RollOut(ctx context.Context, name string, started Result, steps Steps) (Result, error) {
	var promoted Result
	err := o.climb(ctx, name, started, steps)
	if err == nil {
		promoted, err = o.promote(ctx, name, started.Canary.ID, started.change.Force)
	}
	if err == nil {
		return promoted, nil
	}
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	sure, cancel := uninterrupted(ctx)
	defer cancel()
	switch failure := started.Canary.handle.Abort(sure); {
	case failure == nil:
		return Result{}, fmt.Errorf("%w\naborted the canary; no revision was written", err)
	case errors.Is(failure, rollcall.ErrConflict):
		return Result{}, fmt.Errorf("%w\nthe canary is no longer running", err)
	default:
		return Result{}, fmt.Errorf("%w\nthe canary could not be aborted, and may still be running: %v", err, failure)
	}
}

func (o Operator) climb(ctx context.Context, name string, started Result, steps Steps) error {
	w := &watch{
		operator: o, name: name, started: started, timeout: steps.Timeout,
		targets: map[string]rollcall.BindingStatus{}, asideBefore: maps.Clone(started.asideBefore),
	}
	for i := range steps.Shares {
		if i > 0 {
			if err := o.Retarget(ctx, name, started.Canary.ID, steps.target(i)); err != nil {
				return err
			}
		}
		if err := w.awaitTargets(ctx); err != nil {
			return err
		}
		progress, err := started.progress(ctx)
		if err != nil {
			return err
		}
		called, err := w.hasCallers(ctx)
		if err != nil {
			return err
		}
		steps.Taken(Step{i + 1, steps.target(i), progress, called})
		if err := w.bake(ctx, steps.Bake, steps.Delayed); err != nil {
			return err
		}
	}
	return nil
}
