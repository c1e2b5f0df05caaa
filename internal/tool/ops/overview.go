package ops

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/store"
)

// An Overview is a namespace at one moment, with all that is wrong in it. It holds no value of a config.
type Overview struct {
	Services  map[string][]rollcall.Instance // those that have an instance, each sorted by ID
	Processes []Process
	Configs   []ConfigRollout // sorted by name
	Routes    []Route
	Findings  []Finding // worst first
}

// A ConfigRollout is where a config's processes stand.
type ConfigRollout struct {
	Name     string
	Statuses []rollcall.BindingStatus
	Canary   *Canary // with its ID, Target and Started only; nil if none is running

	Unprotected Unprotected // set in an Overview only
	Lapsed      []string    // the hosts of the canary's targets that have stopped reporting, sorted
	Denied      bool        // the Redis user may not read it, so only Name is set
}

// Overview reads the namespace. It leaves out the instances of lanes, and takes known as EveryInstance does.
func (o Operator) Overview(ctx context.Context, known ...string) (v Overview, err error) {
	if v.Services, err = o.EveryInstance(ctx, known); err != nil {
		return Overview{}, err
	}
	for name, list := range v.Services {
		if v.Services[name] = slices.DeleteFunc(list, func(i rollcall.Instance) bool { return i.Lane != "" }); len(v.Services[name]) == 0 {
			delete(v.Services, name)
		}
	}
	if v.Processes, err = o.Processes(ctx); err != nil {
		return Overview{}, err
	}
	if v.Configs, err = o.ConfigRollouts(ctx); err != nil {
		return Overview{}, err
	}
	if v.Routes, err = o.Routes(ctx); err != nil {
		return Overview{}, err
	}
	v.Findings = v.findings()
	return v, nil
}

// EveryInstance returns them by service. It also looks for the services in known: a Redis that
// has just come back lists none until they have renewed, while the client keeps their instances.
func (o Operator) EveryInstance(ctx context.Context, known []string) (map[string][]rollcall.Instance, error) {
	names, err := o.Client.Services(ctx)
	if err != nil {
		return nil, err
	}
	services := map[string][]rollcall.Instance{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append(names, known...)))) {
		list, err := o.AllInstances(ctx, name)
		if err != nil {
			return nil, err
		}
		if len(list) > 0 {
			services[name] = list
		}
	}
	return services, nil
}

// ConfigRollout reads one config's part of an Overview.
func (o Operator) ConfigRollout(ctx context.Context, name string) (ConfigRollout, error) {
	config := o.Client.Config(name)
	statuses, err := config.Status(ctx)
	if err != nil {
		return ConfigRollout{}, err
	}
	r := ConfigRollout{Name: name, Statuses: statuses}
	k, err := config.Canary(ctx)
	if k == nil {
		return r, err
	}
	lapsed, err := k.Lapsed(ctx)
	if errors.Is(err, rollcall.ErrConflict) { // it has just ended
		return r, nil
	}
	r.Canary = &Canary{ID: k.ID, Target: Target(k.Target), Started: k.Started}
	for _, status := range lapsed {
		r.Lapsed = append(r.Lapsed, status.Host)
	}
	slices.Sort(r.Lapsed)
	return r, err
}

// ConfigRollouts reads those of all configs.
func (o Operator) ConfigRollouts(ctx context.Context) ([]ConfigRollout, error) {
	names, err := o.Configs(ctx)
	if err != nil {
		return nil, err
	}
	const readers = 4
	rollouts, failures := make([]ConfigRollout, len(names)), make([]error, readers)
	var reading sync.WaitGroup
	for reader := range readers {
		reading.Go(func() {
			for i := reader; i < len(names) && failures[reader] == nil; i += readers {
				rollouts[i], failures[reader] = o.ConfigRollout(ctx, names[i])
				if failures[reader] == nil {
					rollouts[i].Unprotected, failures[reader] = o.Unprotected(ctx, names[i])
				} else if store.Denied(failures[reader]) {
					rollouts[i], failures[reader] = ConfigRollout{Name: names[i], Denied: true}, nil
				}
			}
		})
	}
	reading.Wait()
	return rollouts, cmp.Or(failures...)
}

// Callers counts the processes that call a service, and those of them that report how their calls go.
func (v Overview) Callers() (all, reporting int) {
	for _, p := range v.Processes {
		if len(p.Calls) > 0 {
			if all++; p.Reports() {
				reporting++
			}
		}
	}
	return all, reporting
}
