package ops

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/config/rollout"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/printable"
	"github.com/rollcall/rollcall/internal/task"
)

const bakeInterval = 500 * time.Millisecond

// A watch looks for harm that a canary does to its targets.
type watch struct {
	operator Operator
	name     string
	started  Result
	timeout  time.Duration

	targets     map[string]rollcall.BindingStatus // by ID, the running bindings that have had the canary
	asideBefore map[instanceName]bool             // by any caller, ever since before the canary
}

// awaitTargets returns when every target has the canary.
func (w *watch) awaitTargets(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, w.timeout)
	defer cancel()
	k, err := w.operator.running(ctx, w.name, w.started.Canary.ID) // as it is now targeted
	if err != nil {
		return err
	}
	return k.Wait(ctx)
}

// bake returns nil once the targets have shown no harm for that long. Time in which
// none could show does not count: Redis did not answer, or a target got no calls for
// being aside already. At the first such look it calls delayed.
func (w *watch) bake(ctx context.Context, length time.Duration, delayed func(cause error)) error {
	told := false
	for lastSeen, left := time.Now(), length; ; left -= bakeInterval {
		err := w.look(ctx)
		if err == nil && left <= 0 {
			return w.callRoll(ctx)
		}
		switch isVerdict := errors.Is(err, rollcall.ErrRejected) || errors.Is(err, rollcall.ErrConflict); {
		case err == nil:
			lastSeen = time.Now()
		case isVerdict, ctx.Err() != nil, time.Since(lastSeen) > w.timeout:
			return err
		default:
			left += bakeInterval
			if !told {
				delayed(err)
				told = true
			}
		}
		if err := task.Sleep(ctx, bakeInterval); err != nil {
			return err
		}
	}
}

// look gives ErrRejected for harm, and ErrConflict if the canary has ended.
func (w *watch) look(ctx context.Context) error {
	stopped, err := w.readTargets(ctx)
	if err == nil && len(stopped) > 0 {
		// The canary's Wait fails for a crash, and gives those time that an outage has only made late.
		if err = w.awaitTargets(ctx); err == nil || errors.Is(err, rollout.ErrNotInEffect) {
			stopped, err = w.readTargets(ctx)
		}
	}
	if err != nil {
		return err
	}
	// One orderly stop is a deployment's or an autoscaler's. But a program that
	// gives up on a setting may close its client too.
	if 2*len(stopped) >= len(w.targets) {
		return harm(stopped, "it has stopped", "half or more of the canary's targets have stopped")
	}
	for _, s := range stopped {
		delete(w.targets, s.ID)
	}
	processes, err := w.operator.Processes(ctx)
	if err != nil {
		return err
	}
	aside := asideIn(processes)
	maps.DeleteFunc(w.asideBefore, func(i instanceName, _ bool) bool { return !aside[i] }) // it has come back
	switch since, before := singledOut(processes, w.instances(processes), w.asideBefore); {
	case len(since) > 0:
		return rejection("callers have set aside an instance that has the canary, and no other", since)
	case len(before) > 0: // as when the change is the mended form of one that was just withdrawn
		return fmt.Errorf("%w:%s", errUntried, listed(before))
	}
	return nil
}

var errUntried = errors.New("an instance that has the canary has been aside since before it, so calls have not tried the change")

// instances returns those that the targets serve.
func (w *watch) instances(processes []Process) map[instanceName]bool {
	isTarget, instances := map[string]bool{}, map[instanceName]bool{}
	for _, s := range w.targets {
		isTarget[s.Process] = true
	}
	for _, p := range processes {
		if !isTarget[p.ID] {
			continue
		}
		for service, ids := range p.Serves {
			for _, id := range ids {
				instances[instanceName{service, id}] = true
			}
		}
	}
	return instances
}

// hasCallers reports whether a listed process calls a service of the targets.
func (w *watch) hasCallers(ctx context.Context) (bool, error) {
	if _, err := w.readTargets(ctx); err != nil {
		return false, err
	}
	processes, err := w.operator.Processes(ctx)
	served := map[string]bool{}
	for instance := range w.instances(processes) {
		served[instance.service] = true
	}
	for _, p := range processes {
		if slices.ContainsFunc(p.Calls, func(service string) bool { return served[service] }) {
			return true, nil
		}
	}
	return false, err
}

// readTargets adds to the targets, and returns those that are no longer listed.
func (w *watch) readTargets(ctx context.Context) (stopped []rollcall.BindingStatus, _ error) {
	statuses, err := w.started.config.Status(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := w.operator.running(ctx, w.name, w.started.Canary.ID); err != nil {
		return nil, err
	}
	var refusals []string
	unlisted := maps.Clone(w.targets)
	for _, s := range statuses {
		delete(unlisted, s.ID)
		if s.CanaryError != "" {
			refusals = append(refusals, bindingName(s.Host, s.ID)+": "+s.CanaryError)
		} else if s.Canary {
			w.targets[s.ID] = s
		}
	}
	if len(refusals) > 0 {
		return nil, rejection("the canary was rejected by", refusals)
	}
	return slices.Collect(maps.Values(unlisted)), nil
}

// callRoll makes sure that the targets are alive: one that has crashed stays
// listed for its TTL, which may be longer than the bake.
func (w *watch) callRoll(ctx context.Context) error {
	unheard := maps.Clone(w.targets)
	maps.DeleteFunc(unheard, func(id string, _ rollcall.BindingStatus) bool { return w.started.silent[id] })
	for deadline := time.Now().Add(w.timeout); ; {
		verdicts, err := w.started.config.Check(ctx, rollcall.Change{})
		if err != nil && !errors.Is(err, rollcall.ErrRejected) {
			return err
		}
		stillListed := false
		for _, v := range verdicts {
			if v.Answered {
				delete(unheard, v.BindingID)
			} else if _, awaited := unheard[v.BindingID]; awaited {
				stillListed = true
			}
		}
		if len(unheard) == 0 {
			return nil
		}
		if !stillListed || time.Now().After(deadline) {
			return harm(slices.Collect(maps.Values(unheard)), "it does not answer, and may have crashed", "the canary has targets that fell silent")
		}
	}
}

func harm(bindings []rollcall.BindingStatus, each, summary string) error {
	var lines []string
	for _, s := range bindings {
		lines = append(lines, bindingName(s.Host, s.ID)+": "+each)
	}
	return rejection(summary, lines)
}

func rejection(summary string, lines []string) error {
	return errs.New(rollcall.ErrRejected, "%s:%s", summary, listed(lines))
}

// listed indents the first few lines, to follow a summary.
func listed(lines []string) string {
	const most = 10
	slices.Sort(lines)
	if len(lines) > most {
		lines = append(lines[:most:most], fmt.Sprintf("and %d more", len(lines)-most))
	}
	var text strings.Builder
	for _, line := range lines {
		text.WriteString("\n  " + printable.Escape(line, ""))
	}
	return text.String()
}
