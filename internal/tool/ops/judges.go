package ops

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/task"
	"github.com/rollcall/rollcall/internal/tool/judge"
)

// A scene is who has a change, and who calls them, at one moment.
type scene struct {
	// tried has the services that the change is meant for and that have callers, or had some
	// earlier in the step: for each, its instances by ID, and whether they have the change.
	tried     map[string]map[string]bool
	processes []Process
}

// withUncalled returns s with the services of an earlier scene that have since lost their
// last caller. What those callers reported still counts: the change may be why they exited.
func (s scene) withUncalled(earlier scene) scene {
	tried := map[string]map[string]bool{}
	for service, instances := range earlier.tried {
		if len(Callers(s.processes, service)) == 0 {
			tried[service] = instances
		}
	}
	maps.Copy(tried, s.tried)
	return scene{tried: tried, processes: s.processes}
}

// judges are one rollout's, by service.
type judges map[string]*judge.Judge

func (js judges) beginStep() {
	for _, j := range js {
		j.BeginStep()
	}
}

// countCalls has the callers of the scene's services count for window. It takes that long also if there are none.
func (o Operator) countCalls(ctx context.Context, s scene, window time.Duration) (map[string]rollcall.Traffic, error) {
	services := slices.Collect(maps.Keys(s.tried))
	answers, failures := make([]rollcall.Traffic, len(services)), make([]error, len(services))
	var asking sync.WaitGroup
	for i, service := range services {
		asking.Go(func() { answers[i], failures[i] = o.Client.Traffic(ctx, service, window) })
	}
	interrupted := task.Sleep(ctx, window)
	asking.Wait()
	counted := map[string]rollcall.Traffic{}
	for i, service := range services {
		counted[service] = answers[i]
	}
	return counted, cmp.Or(interrupted, cmp.Or(failures...))
}

// unheard returns an error if a service has callers that can report their calls, and none of them
// has answered. Callers of the second release cannot report, so a rollout does not wait for them.
func (s scene) unheard(counted map[string]rollcall.Traffic) error {
	for _, service := range slices.Sorted(maps.Keys(s.tried)) {
		if len(counted[service].Callers) == 0 && slices.ContainsFunc(Callers(s.processes, service), Process.Reports) {
			return fmt.Errorf("no caller of %s says how its calls go", service)
		}
	}
	return nil
}

// A Judgment is what the calls of one step have shown.
type Judgment struct {
	Calls uint64   `json:"calls"` // to the tried instances
	Basis []string `json:"basis"` // for each service, those calls and the ones that they were compared with

	worse           []string
	called, suspect bool
	untried         bool // every tried instance has been aside since before
}

// add gives each judge what was counted, with the scene at the window's end.
func (js judges) add(s scene, counted map[string]rollcall.Traffic) Judgment {
	all := Judgment{Basis: []string{}, untried: len(s.tried) > 0}
	for _, service := range slices.Sorted(maps.Keys(s.tried)) {
		callers := Callers(s.processes, service)
		w := judge.Window{Tried: s.tried[service], Calls: counted[service].Instances, Aside: map[string][]string{}, Callers: len(callers)}
		for _, p := range callers {
			for _, a := range p.Aside {
				w.Aside[a.ID] = append(w.Aside[a.ID], fmt.Sprintf("by %s: %s", p.Host(), a.Reason))
			}
		}
		if js[service] == nil {
			js[service] = new(judge.Judge)
		}
		v := js[service].Add(w)
		all.Calls, all.Basis = all.Calls+v.Calls, append(all.Basis, fmt.Sprintf("%s: judged by %s", service, v.Basis))
		all.called, all.suspect, all.untried = all.called || v.Called, all.suspect || v.Suspect, all.untried && v.Untried
		if v.Worse != "" {
			all.worse = append(all.worse, fmt.Sprintf("%s: %s; judged by %s", service, v.Worse, v.Basis))
		}
	}
	return all
}

// A baseline is counted until it has baselineCalls, for the length of a bake within these bounds.
const (
	baselineCalls   = 200
	longestBaseline = 5 * time.Second
)

// baseline returns judges that know how calls go before a change. look must give a scene in which none has it.
func (o Operator) baseline(ctx context.Context, bake time.Duration, look func(context.Context) (scene, error)) (judges, error) {
	js := judges{}
	s, err := look(ctx)
	var calls uint64
	for left := min(max(bake, longestWindow), longestBaseline); err == nil && len(s.tried) > 0 && left > 0 && calls < baselineCalls; left -= longestWindow {
		var counted map[string]rollcall.Traffic
		if counted, err = o.countCalls(ctx, s, longestWindow); err == nil {
			s, err = look(ctx)
		}
		js.add(s, counted)
		for _, traffic := range counted {
			for _, tally := range traffic.Instances {
				calls += tally.Calls
			}
		}
	}
	return js, err
}
