package ops

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/store"
)

// A Canary is a change that is in effect on some processes only.
type Canary struct {
	ID      string       `json:"id"`
	Target  Target       `json:"target"`
	Started time.Time    `json:"started"`
	Author  string       `json:"author"`
	Comment string       `json:"comment"`
	Changes []Difference `json:"changes"` // against the stable values

	handle *rollcall.Canary
}

// canaryOf masks k, which may be nil. stable must have been read after k started, or it may not know k's secrets.
func (o Operator) canaryOf(config string, k *rollcall.Canary, stable rollcall.ConfigState) *Canary {
	if k == nil {
		return nil
	}
	return &Canary{
		ID: k.ID, Target: Target(k.Target), Started: k.Started, Author: k.Change.Author, Comment: k.Change.Comment,
		Changes: o.differences(config, stable, k.Change), handle: k,
	}
}

// Canary returns a config's canary, or nil if none is running.
func (o Operator) Canary(ctx context.Context, name string) (*Canary, error) {
	config := o.Client.Config(name)
	k, err := config.Canary(ctx)
	if k == nil || err != nil {
		return nil, err
	}
	stable, err := config.Read(ctx)
	if err != nil {
		return nil, err
	}
	return o.canaryOf(name, k, stable), nil
}

func (r Result) checkNoCanaryRuns() error {
	if r.running != nil {
		return fmt.Errorf("config %q: %w", r.name, store.ErrCanaryRunning)
	}
	return nil
}

// PreviewCanary is Preview that also fails, as StartCanary would, if a canary is running.
func (o Operator) PreviewCanary(ctx context.Context, req Request) (Result, error) {
	r, err := o.Preview(ctx, req)
	if err == nil && len(r.Changes) > 0 {
		err = r.checkNoCanaryRuns()
	}
	return r, err
}

// StartCanary is Preview, and then puts the change into effect on target only.
// A change that makes no difference starts none, and is a Write.
func (o Operator) StartCanary(ctx context.Context, req Request, target Target) (Result, error) {
	return o.commit(ctx, req, func(r *Result) error {
		if len(r.Changes) == 0 {
			return r.apply(ctx)
		}
		if err := r.checkNoCanaryRuns(); err != nil {
			return err
		}
		sure, cancel := uninterrupted(ctx)
		defer cancel()
		k, err := r.config.StartCanary(sure, effective(r.before, r.change), rollcall.Target(target))
		r.Canary = o.canaryOf(r.name, k, r.before)
		return err
	})
}

// uninterrupted returns a context that an interrupt does not end. It is for a write whose
// outcome must be known, or that cleans up after an interrupt.
func uninterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second)
}

// running returns a config's canary. An id that is not empty makes sure that it
// is the one that the operator was looking at.
func (o Operator) running(ctx context.Context, name, id string) (*rollcall.Canary, error) {
	k, err := o.Client.Config(name).Canary(ctx)
	switch {
	case err != nil:
		return nil, err
	case id != "" && (k == nil || k.ID != id):
		return nil, fmt.Errorf("config %q: %w", name, store.ErrCanaryEnded)
	case k == nil:
		return nil, errs.New(ErrNotFound, "config %q has no canary", name)
	}
	return k, nil
}

// Retarget gives a canary another target. An empty id, here and in Abort and
// Promote, means whichever is running.
func (o Operator) Retarget(ctx context.Context, name, id string, target Target) error {
	k, err := o.running(ctx, name, id)
	if err != nil {
		return err
	}
	return k.Retarget(ctx, rollcall.Target(target))
}

// WaitForCanary is Wait for a canary that was read, not started.
func (o Operator) WaitForCanary(ctx context.Context, name string, k *Canary, report func(Progress)) error {
	return o.Wait(ctx, Result{Canary: k, config: o.Client.Config(name)}, report)
}

// Abort returns a canary's targets to the stable values.
func (o Operator) Abort(ctx context.Context, name, id string) error {
	k, err := o.running(ctx, name, id)
	if err != nil {
		return err
	}
	return k.Abort(ctx)
}

// Promote makes a canary one revision. Unless forced, it asks the running processes first,
// since they and the other keys may have changed since the canary's start. A target that
// does not answer is an ErrRejected too. Forced or not, the targets must have taken the canary.
func (o Operator) Promote(ctx context.Context, name, id string, force bool) (Result, error) {
	k, err := o.running(ctx, name, id)
	if err != nil {
		return Result{}, err
	}
	// The request needs no IfVersion, since a write to one of the canary's keys would end it.
	// The canary's secrets were marked when it started. Naming them here only masks their new values.
	secrets := slices.DeleteFunc(slices.Clone(k.Change.Secrets), func(key string) bool { _, sets := k.Change.Set[key]; return !sets })
	req := Request{Config: name, Change: rollcall.Change{Set: k.Change.Set, Delete: k.Change.Delete, Secrets: secrets, Author: k.Change.Author, Force: force}}
	r, err := o.Preview(ctx, req)
	// Ask again if any was silent. A process that is only slow answers one of the two questions.
	if silentAtFirst := r.silent; err == nil && len(silentAtFirst) > 0 {
		r, err = o.Preview(ctx, req)
		maps.DeleteFunc(r.silent, func(id string, _ bool) bool { return !silentAtFirst[id] })
	}
	r.EndsCanary = false // a promotion ends it on purpose, and needs no warning
	if err == nil {
		err = r.checkTargetsAnswered(ctx)
	}
	if err != nil {
		return r, err
	}
	lapsed, err := k.Lapsed(ctx)
	if err != nil {
		return r, err
	}
	for _, s := range lapsed {
		r.Lapsed = append(r.Lapsed, bindingName(s.Host, s.ID))
	}
	sure, cancel := uninterrupted(ctx)
	defer cancel()
	revision, err := k.Promote(sure)
	if err == nil {
		r.Revision, r.Written = revision, true
	}
	return r, err
}

// checkTargetsAnswered refuses a canary if a target did not answer the check. The canary may
// have killed it, and a dead target's status goes on saying that all is well for a TTL.
func (r Result) checkTargetsAnswered(ctx context.Context) error {
	if len(r.silent) == 0 {
		return nil
	}
	statuses, err := r.config.Status(ctx)
	var lines []string
	for _, s := range statuses {
		if s.Canary && r.silent[s.ID] {
			lines = append(lines, bindingName(s.Host, s.ID)+": it gave no answer, and may have crashed")
		}
	}
	if len(lines) == 0 {
		return err
	}
	return errs.Mark(errTargetsSilent, rejection(fmt.Sprintf("config %q: the canary was not promoted, because of these targets", r.name), lines))
}

var errTargetsSilent = errors.New("some of the canary's targets give no answer")

// AwaitSilent comes before StartCanary, and waits until dead processes are no longer listed.
// If one were chosen as a target, it would seem to have died of the change. It gives up
// after timeout, and calls delayed if it has to wait. It fails as Preview does.
func (o Operator) AwaitSilent(ctx context.Context, req Request, timeout time.Duration, delayed func(cause error)) (Result, error) {
	deadline := time.Now().Add(timeout)
	for try := 1; ; try++ {
		r, err := o.Preview(ctx, req) // which takes a second while one is silent
		if err != nil || len(r.silent) == 0 || len(r.Changes) == 0 || r.running != nil || time.Now().After(deadline) {
			return r, err
		}
		if try == 1 {
			delayed(fmt.Errorf("%d of the listed processes gave no answer, and may be dead", len(r.silent)))
		}
	}
}
