package rollcallui

import (
	"slices"
	"strings"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

type processesView struct {
	Running int
	List    listing[processRow]
}

type processRow struct {
	ops.Process
	Draining          bool // all of its instances are draining
	MayDrain, MayLift bool // some instance lacks an operator's drain; some instance has one
}

const processesPerPage = 100

// processFilters has a filter for each parameter of the query. Unlike a search, they match exactly.
var processFilters = map[string]func(p ops.Process, value string) bool{
	"id":      func(p ops.Process, id string) bool { return p.ID == id },
	"calls":   func(p ops.Process, service string) bool { return slices.Contains(p.Calls, service) },
	"clients": func(p ops.Process, _ string) bool { return len(p.Serves) == 0 },
}

func processesPage(v *visit) (any, error) {
	processes, err := look(v, &v.processes, "")
	if err != nil {
		return nil, err
	}
	services, _ := look(v, &v.services, "") // in an outage, the processes alone are worth showing
	found := slices.SortedStableFunc(slices.Values(processes), func(a, b ops.Process) int { return strings.Compare(a.Host(), b.Host()) })
	for parameter, matches := range processFilters {
		if value := v.query.Get(parameter); value != "" {
			found = where(found, func(p ops.Process) bool { return matches(p, value) })
		}
	}
	page := paginate(search(found, v.query, func(p ops.Process) string {
		words := append([]string{p.ID, pairs(p.Labels)}, p.Calls...)
		for service, ids := range p.Serves {
			for _, id := range ids {
				words = append(words, service, id, addrOf(services[service], id))
			}
		}
		return strings.Join(words, " ")
	}), v.query, processesPerPage)

	view := processesView{Running: len(processes), List: listing[processRow]{pager: page.pager}}
	for _, p := range page.Rows {
		row := processRow{Process: p, Draining: len(p.Serves) > 0}
		for service, ids := range p.Serves {
			for _, id := range ids {
				drain := v.inside.Drain(service, id)
				row.Draining = row.Draining && (drain.ByItself || drain.ByOperator)
				row.MayDrain, row.MayLift = row.MayDrain || !drain.ByOperator, row.MayLift || drain.ByOperator
			}
		}
		view.List.Rows = append(view.List.Rows, row)
	}
	return view, nil
}

func addrOf(sorted []rollcall.Instance, id string) string {
	if at, found := slices.BinarySearchFunc(sorted, id, func(i rollcall.Instance, id string) int { return strings.Compare(i.ID, id) }); found {
		return sorted[at].Addr
	}
	return ""
}

// servedByProcess returns each process's Serves, by the process's ID.
func servedByProcess(processes []ops.Process) map[string]map[string][]string {
	serves := map[string]map[string][]string{}
	for _, p := range processes {
		serves[p.ID] = p.Serves
	}
	return serves
}
