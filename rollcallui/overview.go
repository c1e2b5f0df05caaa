package rollcallui

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rollcall/rollcall/internal/tool/ops"
)

type overview struct {
	Findings  excerpt[ops.Finding]
	ShowAll   string // the link to all of them
	Reporting int    // processes that say how their calls go

	Services                              listing[*serviceRow]
	Served, Instances, Processes, Configs int
	Map                                   *callMap
	HasCalls                              bool
}

type serviceRow struct {
	ops.Service
	Aside   int // instances that a caller has set aside
	Callers int // processes
	Failing int // callers, most of whose recent calls fail

	worst ops.Severity // of the findings about the service; empty if there is none
}

func (s *serviceRow) Serving() int { return s.Instances - s.Draining }

// Unserved reports whether calls are made that no instance can take.
func (s *serviceRow) Unserved() bool { return s.Callers > 0 && s.Serving() == 0 }

// A tone is the class that gives something its colour.
type tone string

const (
	good tone = "good"
	idle tone = "idle"
	info tone = "info"
	warn tone = "warn"
	bad  tone = "bad"
)

func toneOf(severity ops.Severity) tone {
	return map[ops.Severity]tone{ops.Critical: bad, ops.Warning: warn, ops.Note: info}[severity]
}

func (s *serviceRow) State() tone {
	switch {
	case s.worst == ops.Critical || s.worst == ops.Warning:
		return toneOf(s.worst)
	case s.Serving() == 0:
		return idle
	}
	return good
}

const (
	findingsShown   = 8
	servicesPerPage = 50
)

func overviewPage(v *visit) (any, error) {
	now, err := look(v, &v.overview, "")
	if err != nil {
		return nil, err
	}
	o := overview{Served: len(now.Services), Processes: len(now.Processes), Configs: len(now.Configs)}
	_, o.Reporting = now.Callers()
	rows := serviceRows(now)
	sorted := slices.SortedFunc(maps.Values(rows), func(a, b *serviceRow) int { return cmp.Compare(a.Name, b.Name) })
	for _, row := range sorted {
		o.Instances += row.Instances
	}
	o.Services = paginate(search(sorted, v.query, func(s *serviceRow) string { return s.Name }), v.query, servicesPerPage)
	if o.Findings.Shown = now.Findings; !v.query.Has("findings") {
		o.Findings, o.ShowAll = first(findingsShown, now.Findings), o.Services.With("findings", "all")
	}
	if calls := callsOf(now.Processes, rows); len(calls) > 0 {
		o.HasCalls, o.Map = true, drawMap(calls, rows)
	}
	return o, nil
}

// serviceRows has, by name, every service that has an instance or a caller.
func serviceRows(now ops.Overview) map[string]*serviceRow {
	rows := map[string]*serviceRow{}
	row := func(name string) *serviceRow {
		if rows[name] == nil {
			rows[name] = &serviceRow{Service: ops.ServiceOf(name, now.Services[name])}
		}
		return rows[name]
	}
	for name := range now.Services {
		row(name)
	}
	for _, p := range now.Processes {
		for _, name := range p.Calls {
			row(name).countCaller(p)
		}
	}
	for _, f := range now.Findings {
		if s := rows[f.Service]; s != nil {
			s.worst = cmp.Or(s.worst, f.Severity) // they come worst first
			if f.Kind == "set aside" {
				s.Aside++
			}
		}
	}
	return rows
}

func (s *serviceRow) countCaller(p ops.Process) {
	s.Callers++
	if _, fails := p.Failing[s.Name]; fails {
		s.Failing++
	}
}

// callsOf returns the calls between services, each with the worst that a process says of it.
func callsOf(processes []ops.Process, rows map[string]*serviceRow) map[call]tone {
	calls := map[call]tone{}
	for _, p := range processes {
		callers := where(slices.Collect(maps.Keys(p.Serves)), func(name string) bool { return rows[name] != nil })
		if len(callers) == 0 {
			callers = []string{""}
		}
		for _, to := range p.Calls {
			state := callState(p, rows[to])
			for _, from := range callers {
				if c := (call{from, to}); from != to && (calls[c] == "" || calls[c] == good || state == bad) {
					calls[c] = state
				}
			}
		}
	}
	return calls
}

func callState(p ops.Process, to *serviceRow) tone {
	switch _, fails := p.Failing[to.Name]; {
	case fails, to.Unserved():
		return bad
	case to.Aside > 0 && slices.ContainsFunc(p.Aside, func(a ops.Aside) bool { return a.Service == to.Name }):
		return warn
	}
	return good
}
