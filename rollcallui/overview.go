package rollcallui

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rollcall/rollcall/internal/tool/ops"
)

type overview struct {
	// What is wrong, or under way.
	Unserved excerpt[*serviceRow]
	Aside    excerpt[asideInstance]
	Refused  excerpt[configRow]
	Canaries excerpt[configRow]
	Calm     bool

	Services                              listing[*serviceRow]
	Served, Instances, Processes, Configs int
	Map                                   *callMap
	HasCalls                              bool
}

type serviceRow struct {
	ops.Service
	Aside   int // instances that a caller has set aside
	Callers int // processes
}

func (s *serviceRow) Serving() int { return s.Instances - s.Draining }

// Unserved reports whether calls are made that no instance can take.
func (s *serviceRow) Unserved() bool { return s.Callers > 0 && s.Serving() == 0 }

// State is the class that gives the service its colour.
func (s *serviceRow) State() string {
	switch {
	case s.Unserved():
		return "bad"
	case s.Aside > 0:
		return "warn"
	case s.Serving() == 0:
		return "idle"
	}
	return "good"
}

type asideInstance struct {
	ops.Aside     // with the first caller's reason
	By, Of    int // of the service's callers
}

const (
	problemsShown   = 8 // of each kind
	servicesPerPage = 50
)

func overviewPage(v *visit) (any, error) {
	services, err := look(v, &v.services, "")
	if err != nil {
		return nil, err
	}
	processes, err := look(v, &v.processes, "")
	if err != nil {
		return nil, err
	}
	rollouts, err := look(v, &v.allRollouts, "")
	if err != nil {
		return nil, err
	}

	o := overview{Served: len(services), Processes: len(processes), Configs: len(rollouts)}
	rows := map[string]*serviceRow{}
	for _, s := range services {
		rows[s.Name] = &serviceRow{Service: s.Service}
		o.Instances += s.Instances
	}
	for _, p := range processes {
		for _, name := range p.Calls {
			if rows[name] == nil {
				rows[name] = &serviceRow{Service: ops.Service{Name: name}}
			}
			rows[name].Callers++
		}
	}
	aside := asideInstances(services, processes)
	for i, a := range aside {
		rows[a.Service].Aside++
		aside[i].Of = max(rows[a.Service].Callers, a.By)
	}
	sorted := slices.SortedFunc(maps.Values(rows), func(a, b *serviceRow) int { return cmp.Compare(a.Name, b.Name) })
	configs := configRows(rollouts)

	o.Aside = first(problemsShown, aside)
	o.Unserved = first(problemsShown, where(sorted, (*serviceRow).Unserved))
	o.Refused = first(problemsShown, where(configs, func(c configRow) bool { return c.Refusing > 0 }))
	o.Canaries = first(problemsShown, where(configs, func(c configRow) bool { return c.Canary.ID != "" }))
	o.Calm = len(o.Aside.Shown)+len(o.Unserved.Shown)+len(o.Refused.Shown)+len(o.Canaries.Shown) == 0
	o.Services = paginate(search(sorted, v.query, func(s *serviceRow) string { return s.Name }), v.query, servicesPerPage)
	if calls := callsOf(processes, rows); len(calls) > 0 {
		o.HasCalls, o.Map = true, drawMap(calls, rows)
	}
	return o, nil
}

// asideInstances returns the listed instances that a caller has set aside.
func asideInstances(services []service, processes []ops.Process) []asideInstance {
	isListed := func(a ops.Aside) bool {
		_, found := findInstance(services, a.Service, a.ID)
		return found
	}
	var all []ops.Aside
	for _, p := range processes {
		all = append(all, where(p.Aside, isListed)...)
	}
	byInstance := func(a, b ops.Aside) int { return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.ID, b.ID)) }
	slices.SortStableFunc(all, byInstance)
	var instances []asideInstance
	for i, a := range all {
		if i == 0 || byInstance(a, all[i-1]) != 0 {
			instances = append(instances, asideInstance{Aside: a})
		}
		instances[len(instances)-1].By++
	}
	return instances
}

// callsOf returns the calls between services, and for each whether it is in trouble.
func callsOf(processes []ops.Process, rows map[string]*serviceRow) map[call]bool {
	calls := map[call]bool{}
	for _, p := range processes {
		callers := where(slices.Collect(maps.Keys(p.Serves)), func(name string) bool { return rows[name] != nil })
		if len(callers) == 0 {
			callers = []string{""}
		}
		for _, to := range p.Calls {
			trouble := rows[to].Unserved() || rows[to].Aside > 0 && slices.ContainsFunc(p.Aside, func(a ops.Aside) bool { return a.Service == to })
			for _, from := range callers {
				if c := (call{from, to}); from != to {
					calls[c] = calls[c] || trouble
				}
			}
		}
	}
	return calls
}
