package ops

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/config/rollout"
)

// A targetWatch follows the processes that have a canary, and tells a crash from a deploy.
type targetWatch struct {
	operator Operator
	name     string
	started  Result
	timeout  time.Duration

	targets map[string]rollcall.BindingStatus // by ID, the running bindings that have had the canary
	others  map[string]bool                   // by ID, the other running ones

	fleetSize    int  // running bindings, at the first look
	otherStopped bool // since the targets were last chosen anew
	loneStops    int  // times in a row that the targets stopped, and no other did
}

// mostLoneStops allows for a deploy that happens to replace the targets first.
const mostLoneStops = 2

var (
	// ErrRetargeted says that the targets have stopped in good order, so the step must begin again with others.
	ErrRetargeted = errors.New("the canary's targets have been replaced, so the step begins again")

	errNotReplaced = errors.New("half or more of the canary's targets have stopped")
)

// await returns when every target has the canary. If none is left, the next look finds that.
func (w *targetWatch) await(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, w.timeout)
	defer cancel()
	k, err := w.operator.running(ctx, w.name, w.started.Canary.ID) // as it is now targeted
	if err == nil {
		err = k.Wait(ctx)
	}
	if errors.Is(err, rollout.ErrNotInEffect) {
		return nil
	}
	return err
}

// look gives ErrRejected if a target has refused the canary or crashed, and ErrConflict if the canary has ended.
func (w *targetWatch) look(ctx context.Context) (scene, error) {
	statuses, stopped, err := w.read(ctx)
	if err == nil && len(stopped) > 0 {
		// The canary's Wait fails for a target that has crashed, and waits for one that an outage has delayed.
		if err = w.await(ctx); err == nil {
			statuses, stopped, err = w.read(ctx)
		}
	}
	if err != nil {
		return scene{}, err
	}
	if 2*len(stopped) >= len(w.targets) {
		return scene{}, w.explainStops(stopped, len(statuses))
	}
	for _, s := range stopped {
		delete(w.targets, s.ID)
	}
	return w.operator.sceneOf(ctx, statuses, func(s rollcall.BindingStatus) bool { return s.Canary })
}

// explainStops is for when half or more of the targets have closed their clients. A deploy
// does that, but so may a program that gives up on a setting. So the canary goes to other
// processes only if others stop too, or if these are replaced and it does not keep happening.
func (w *targetWatch) explainStops(stopped []rollcall.BindingStatus, running int) error {
	switch {
	case running == 0, !w.otherStopped && running < w.fleetSize:
		return fmt.Errorf("%w:%s", errNotReplaced, listed(linesOf(stopped, "it has stopped")))
	case w.otherStopped:
		w.loneStops = 0
	case w.loneStops == mostLoneStops:
		return rejection("the canary's targets keep stopping, and no other process does", linesOf(stopped, "it has stopped"))
	default:
		w.loneStops++
	}
	for _, s := range stopped {
		delete(w.targets, s.ID)
	}
	w.otherStopped = false
	return ErrRetargeted
}

// read brings targets and others up to date. It returns the running bindings, and the targets that are no longer among them.
func (w *targetWatch) read(ctx context.Context) (statuses, stopped []rollcall.BindingStatus, _ error) {
	statuses, err := w.started.config.Status(ctx)
	if err != nil {
		return nil, nil, err
	}
	if _, err := w.operator.running(ctx, w.name, w.started.Canary.ID); err != nil {
		return nil, nil, err
	}
	var refusals []string
	unlisted, unlistedOthers := maps.Clone(w.targets), w.others
	w.others = map[string]bool{}
	for _, s := range statuses {
		delete(unlisted, s.ID)
		delete(unlistedOthers, s.ID)
		switch {
		case s.CanaryError != "":
			refusals = append(refusals, bindingName(s.Host, s.ID)+": "+s.CanaryError)
		case s.Canary:
			w.targets[s.ID] = s
		default:
			w.others[s.ID] = true
		}
	}
	if len(refusals) > 0 {
		return nil, nil, rejection("the canary was rejected by", refusals)
	}
	if w.fleetSize == 0 {
		w.fleetSize = len(statuses)
	}
	w.otherStopped = w.otherStopped || len(unlistedOthers) > 0
	return statuses, slices.Collect(maps.Values(unlisted)), nil
}

// confirmAlive asks the targets for an answer: one that has crashed stays listed for its
// TTL, which may be longer than the bake. Targets that are no longer listed are left to look.
func (w *targetWatch) confirmAlive(ctx context.Context) error {
	answered := maps.Clone(w.started.silent) // those were dead before
	if answered == nil {
		answered = map[string]bool{}
	}
	for deadline := time.Now().Add(w.timeout); ; {
		verdicts, err := w.started.config.Check(ctx, rollcall.Change{})
		if err != nil && !errors.Is(err, rollcall.ErrRejected) {
			return err
		}
		for _, v := range verdicts {
			answered[v.BindingID] = answered[v.BindingID] || v.Answered
		}
		if _, err := w.look(ctx); err != nil {
			return err
		}
		unheard := slices.DeleteFunc(slices.Collect(maps.Values(w.targets)), func(s rollcall.BindingStatus) bool { return answered[s.ID] })
		if len(unheard) == 0 {
			return nil
		}
		if time.Now().After(deadline) {
			return rejection("the canary has targets that fell silent", linesOf(unheard, "it does not answer, and may have crashed"))
		}
	}
}

func linesOf(bindings []rollcall.BindingStatus, each string) (lines []string) {
	for _, s := range bindings {
		lines = append(lines, bindingName(s.Host, s.ID)+": "+each)
	}
	return lines
}

// sceneOf returns the called services that the processes of bindings serve. It leaves
// out one that none with the change serves, unless none has the change at all.
func (o Operator) sceneOf(ctx context.Context, bindings []rollcall.BindingStatus, hasChange func(rollcall.BindingStatus) bool) (scene, error) {
	processes, err := o.Processes(ctx)
	if err != nil {
		return scene{}, err
	}
	binds, tries, called := map[string]bool{}, map[string]bool{}, Overview{Processes: processes}.callersByService()
	for _, b := range bindings {
		if binds[b.Process] = true; hasChange(b) {
			tries[b.Process] = true
		}
	}
	s := scene{tried: map[string]map[string]bool{}, processes: processes}
	triedInstances := map[instanceName]bool{}
	for _, p := range processes {
		for service, ids := range p.Serves {
			if called[service] > 0 && (tries[p.ID] || binds[p.ID] && len(tries) == 0) {
				s.tried[service] = map[string]bool{}
			}
			for _, id := range ids {
				triedInstances[instanceName{service, id}] = tries[p.ID]
			}
		}
	}
	for service, tried := range s.tried {
		list, err := o.Client.Instances(ctx, service)
		if err != nil {
			return scene{}, err
		}
		for _, instance := range list {
			tried[instance.ID] = triedInstances[instanceName{service, instance.ID}]
		}
	}
	return s, nil
}
