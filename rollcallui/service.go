package rollcallui

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/inside"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

type serviceView struct {
	serviceRow
	List            listing[*instanceRow]
	All, InLanes    int // instances
	TopLoad         int
	CalledBy, Calls []string // services; "" in CalledBy stands for the callers that serve nothing
	Cause           string   // of one caller's failing calls

	Traffic trafficView
	Route   *routeView // nil if it cannot be read
	Draft   *draft     // of the route
}

type instanceRow struct {
	ops.Instance
	Owner *ops.Process // nil if none says that it serves the instance
	Drain inside.Drain
	Rate  *ops.Rate // nil while it is not known
}

func (i *instanceRow) counted() ops.Rate { return *cmp.Or(i.Rate, &ops.Rate{}) }

func (i *instanceRow) searchText() string {
	text := i.ID + " " + i.Addr + " " + i.Lane + pairs(i.Metadata)
	if i.Owner != nil {
		text += " " + i.Owner.ID + " " + i.Owner.Host()
	}
	return text
}

const instancesPerPage = 100

// The values of the parameters "state" and "sort".
var (
	instanceStates = map[string]func(*instanceRow) bool{
		"serving":  func(i *instanceRow) bool { return !i.Draining },
		"draining": func(i *instanceRow) bool { return i.Draining && i.Lane == "" },
		"lane":     func(i *instanceRow) bool { return i.Lane != "" },
		"aside":    func(i *instanceRow) bool { return len(i.Aside) > 0 },
	}
	instanceOrders = map[string]func(a, b *instanceRow) int{
		"":      func(a, b *instanceRow) int { return cmp.Compare(min(len(b.Aside), 1), min(len(a.Aside), 1)) },
		"calls": func(a, b *instanceRow) int { return cmp.Compare(b.counted().Calls, a.counted().Calls) },
		"failures": func(a, b *instanceRow) int {
			return cmp.Compare(b.counted().FailureShare(), a.counted().FailureShare())
		},
		"latency": func(a, b *instanceRow) int { return cmp.Compare(b.counted().MeanMS, a.counted().MeanMS) },
		"weight":  func(a, b *instanceRow) int { return cmp.Compare(b.Weight, a.Weight) },
		"load":    func(a, b *instanceRow) int { return cmp.Compare(b.Load, a.Load) },
		"age":     func(a, b *instanceRow) int { return b.Started.Compare(a.Started) },
	}
)

func servicePage(v *visit) (any, error) {
	name := v.query.Get("name")
	list, err := v.list(name)
	if err != nil {
		return nil, err
	}
	processes, _ := look(v, &v.processes, "") // in an outage, the list alone is worth showing
	s := serviceView{serviceRow: serviceRow{Service: ops.ServiceOf(name, list)}, All: len(list)}
	s.findNeighbours(processes)

	if s.Callers > 0 {
		s.Traffic = v.trafficOf(name, processes)
	}
	if routing, err := look(v, &v.routing, ""); err == nil {
		s.Route = routeViewOf(routing.Of(name, list), list, s.Traffic)
	}
	if !v.streaming && v.query.Has("key") {
		routes, err := look(v, &v.configs, rollcall.RoutesConfig)
		if err != nil {
			return nil, err
		}
		if s.Draft = v.draftOf(rollcall.RoutesConfig, routes, link("service", "name", name)); s.Draft != nil {
			s.Draft.Service = name
		}
	}

	owners := ownersOf(name, processes)
	rows := make([]*instanceRow, len(list))
	for at, i := range ops.InstancesOf(list, processes) {
		rows[at], s.TopLoad = &instanceRow{Instance: i, Owner: owners[i.ID], Rate: s.Traffic.Of(i.ID)}, max(s.TopLoad, i.Load)
		s.Aside, s.InLanes = s.Aside+min(len(i.Aside), 1), s.InLanes+min(len(i.Lane), 1)
	}
	s.List = paginate(v.chosen(rows), v.query, instancesPerPage)
	for _, row := range s.List.Rows {
		row.Drain = v.inside.Drain(name, row.ID)
	}
	return &s, nil
}

// ownersOf returns the process behind each instance, by its ID. If two claim
// one ID, the one that started later owns it.
func ownersOf(service string, oldestFirst []ops.Process) map[string]*ops.Process {
	owners := map[string]*ops.Process{}
	for at, p := range oldestFirst {
		for _, id := range p.Serves[service] {
			owners[id] = &oldestFirst[at]
		}
	}
	return owners
}

// chosen returns the rows that the query asks for, in its order.
func (v *visit) chosen(rows []*instanceRow) []*instanceRow {
	if id := v.query.Get("id"); id != "" {
		rows = where(rows, func(i *instanceRow) bool { return i.ID == id })
	}
	if inState := instanceStates[v.query.Get("state")]; inState != nil {
		rows = where(rows, func(i *instanceRow) bool { return inState(i) || slices.Contains(v.query["keep"], "instance:"+i.ID) })
	}
	rows = search(rows, v.query, (*instanceRow).searchText)
	if order := instanceOrders[v.query.Get("sort")]; order != nil {
		slices.SortFunc(rows, func(a, b *instanceRow) int { return cmp.Or(order(a, b), cmp.Compare(a.ID, b.ID)) })
	}
	return rows
}

func (s *serviceView) findNeighbours(processes []ops.Process) {
	calledBy, calls := map[string]bool{}, map[string]bool{}
	for _, p := range processes {
		if slices.Contains(p.Calls, s.Name) {
			s.countCaller(p)
			s.Cause = cmp.Or(s.Cause, p.Failing[s.Name])
			for caller := range p.Serves {
				calledBy[caller] = true
			}
			if len(p.Serves) == 0 {
				calledBy[""] = true
			}
		}
		if _, serves := p.Serves[s.Name]; serves {
			for _, callee := range p.Calls {
				calls[callee] = true
			}
		}
	}
	s.CalledBy, s.Calls = slices.Sorted(maps.Keys(calledBy)), slices.Sorted(maps.Keys(calls))
}
