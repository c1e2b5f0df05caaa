package rollcallui

import (
	"maps"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/tool/ops"
)

type processesView struct {
	Running int
	List    listing[processRow]
}

type processRow struct {
	ops.Process
	Draining bool // every instance that it serves is
}

const processesPerPage = 100

func processesPage(v *visit) (any, error) {
	processes, err := look(v, &v.processes, "")
	if err != nil {
		return nil, err
	}
	services, _ := look(v, &v.services, "") // in an outage, the processes alone are worth showing
	byHost := slices.SortedStableFunc(slices.Values(processes), func(a, b ops.Process) int { return strings.Compare(a.Host(), b.Host()) })
	found := paginate(search(byHost, v.query, func(p ops.Process) string {
		words := slices.AppendSeq(append([]string{p.ID, pairs(p.Labels)}, p.Calls...), maps.Keys(p.Serves))
		return strings.Join(words, " ")
	}), v.query, processesPerPage)

	view := processesView{Running: len(processes), List: listing[processRow]{pager: found.pager}}
	for _, p := range found.Rows {
		row := processRow{p, len(p.Serves) > 0}
		for name, ids := range p.Serves {
			for _, id := range ids {
				instance, _ := findInstance(services, name, id)
				row.Draining = row.Draining && instance.Draining
			}
		}
		view.List.Rows = append(view.List.Rows, row)
	}
	return view, nil
}
