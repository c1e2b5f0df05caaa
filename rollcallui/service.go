package rollcallui

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"

	"github.com/rollcall/rollcall/internal/tool/ops"
)

type serviceView struct {
	serviceRow
	List            listing[*ops.Instance]
	TopLoad         int
	CalledBy, Calls []string // services; in CalledBy, empty for the processes that serve none
}

const instancesPerPage = 100

// The values of the parameters "state" and "sort".
var (
	instanceStates = map[string]func(*ops.Instance) bool{
		"serving":  func(i *ops.Instance) bool { return !i.Draining },
		"draining": func(i *ops.Instance) bool { return i.Draining },
		"aside":    func(i *ops.Instance) bool { return len(i.Aside) > 0 },
	}
	instanceOrders = map[string]func(a, b *ops.Instance) int{
		"":       func(a, b *ops.Instance) int { return cmp.Compare(min(len(b.Aside), 1), min(len(a.Aside), 1)) },
		"weight": func(a, b *ops.Instance) int { return cmp.Compare(b.Weight, a.Weight) },
		"load":   func(a, b *ops.Instance) int { return cmp.Compare(b.Load, a.Load) },
		"age":    func(a, b *ops.Instance) int { return b.Started.Compare(a.Started) },
	}
)

func servicePage(v *visit) (any, error) {
	name := v.query.Get("name")
	list, err := v.list(name)
	if err != nil {
		return nil, err
	}
	processes, _ := look(v, &v.processes, "") // in an outage, the list alone is worth showing
	s := serviceView{serviceRow: serviceRow{Service: ops.ServiceOf(name, list)}}
	s.findNeighbours(processes)

	instances := ops.InstancesOf(list, processes)
	rows := make([]*ops.Instance, len(instances))
	for at := range instances {
		i := &instances[at]
		rows[at], s.TopLoad = i, max(s.TopLoad, i.Load)
		s.Aside += min(len(i.Aside), 1)
	}
	if inState := instanceStates[v.query.Get("state")]; inState != nil {
		rows = where(rows, inState)
	}
	rows = search(rows, v.query, func(i *ops.Instance) string { return i.ID + " " + i.Addr + pairs(i.Metadata) })
	if order := instanceOrders[v.query.Get("sort")]; order != nil {
		slices.SortFunc(rows, func(a, b *ops.Instance) int { return cmp.Or(order(a, b), cmp.Compare(a.ID, b.ID)) })
	}
	s.List = paginate(rows, v.query, instancesPerPage)
	return &s, nil
}

func (s *serviceView) findNeighbours(processes []ops.Process) {
	calledBy, calls := map[string]bool{}, map[string]bool{}
	for _, p := range processes {
		if slices.Contains(p.Calls, s.Name) {
			s.Callers++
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

// drain drains an instance or a whole process, or lifts that.
func (c *console) drain(ctx context.Context, form url.Values, _ user) (outcome, error) {
	draining := form.Get("do") != "undrain"
	var instances []ops.Instance
	var err error
	if process := form.Get("process"); process != "" {
		instances, err = c.op.DrainProcess(ctx, process, draining)
	} else {
		instances, err = c.op.Drain(ctx, form.Get("service"), form.Get("id"), draining)
	}
	switch {
	case draining:
		return outcome{Toast: "Drained: it gets no new calls."}, err
	case slices.ContainsFunc(instances, func(i ops.Instance) bool { return i.Draining }):
		return outcome{Toast: "It is still draining, because its own process says so."}, err
	}
	return outcome{Toast: "Undrained."}, err
}
