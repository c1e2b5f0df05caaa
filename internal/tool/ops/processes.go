package ops

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/errs"
)

// A Process is one running client, as it describes itself.
type Process struct {
	ID        string              `json:"id"`
	Labels    map[string]string   `json:"labels,omitempty"`
	Started   time.Time           `json:"started"`
	Serves    map[string][]string `json:"serves,omitempty"` // by service, its instances' IDs
	Calls     []string            `json:"calls,omitempty"`
	Aside     []Aside             `json:"aside,omitempty"`
	Overrides map[string][]string `json:"overrides,omitempty"` // by config, the keys that it takes from its environment
	Failing   map[string]string   `json:"failing,omitzero"`    // the services that fail most of its recent calls, with a cause
	Lapsed    map[string][]string `json:"lapsed,omitempty"`    // by service, the instances that it calls though their leases have lapsed
	Lacking   map[string][]string `json:"lacking,omitempty"`   // by config, some keys that Redis has lost and it may not write back
}

// Reports tells whether a caller says how its calls go. One of the second release does not.
func (p Process) Reports() bool { return p.Failing != nil }

// Host is the label that every process has.
func (p Process) Host() string { return p.Labels["host"] }

// An Aside is an instance that a process has set aside.
type Aside struct {
	Service string `json:"service"`
	ID      string `json:"id"`
	Reason  string `json:"reason"`
}

func (a Aside) instance() instanceName { return instanceName{a.Service, a.ID} }

// Processes returns those that are running in the namespace.
func (o Operator) Processes(ctx context.Context) ([]Process, error) {
	running, err := o.Client.Processes(ctx)
	processes := []Process{}
	for _, p := range running {
		process := Process{ID: p.ID, Labels: p.Labels, Started: p.Started, Serves: p.Serves, Calls: p.Calls, Overrides: p.Overrides, Failing: p.Failing, Lacking: p.Lacking, Lapsed: p.Lapsed}
		for _, a := range p.Aside {
			process.Aside = append(process.Aside, Aside{a.Service, a.ID, a.Reason})
		}
		processes = append(processes, process)
	}
	return processes, err
}

// DrainProcess drains every instance that a process serves, or lifts that, and returns them.
func (o Operator) DrainProcess(ctx context.Context, id string, draining bool) ([]Instance, error) {
	processes, err := o.Processes(ctx)
	if err != nil {
		return nil, err
	}
	found := slices.IndexFunc(processes, func(p Process) bool { return p.ID == id })
	if found < 0 {
		return nil, errs.New(ErrNotFound, "no process %q is running", id)
	}
	serves := processes[found].Serves
	if len(serves) == 0 {
		return nil, errs.New(rollcall.ErrNoInstances, "process %q has no instance", id)
	}
	ctx, cancel := uninterrupted(ctx) // or some of its services would be drained, and others not
	defer cancel()
	var affected []rollcall.Instance
	var failures []error // one must not leave the others as they were
	for _, service := range slices.Sorted(maps.Keys(serves)) {
		list, err := o.setDraining(ctx, service, serves[service], draining)
		affected, failures = append(affected, list...), append(failures, err)
	}
	return InstancesOf(affected, processes), errors.Join(failures...)
}

// Callers returns the processes that call service, each with only what it has set aside there.
func Callers(processes []Process, service string) []Process {
	callers := []Process{}
	for _, p := range processes {
		if slices.Contains(p.Calls, service) {
			p.Aside = slices.DeleteFunc(slices.Clone(p.Aside), func(a Aside) bool { return a.Service != service })
			callers = append(callers, p)
		}
	}
	return callers
}
