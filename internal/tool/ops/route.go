package ops

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/call/route"
	"github.com/rollcall/rollcall/internal/inside"
	"github.com/rollcall/rollcall/internal/store"
)

// A Route is how calls go to a service, and what comes of that with the instances that it has now.
type Route struct {
	Service  string         `json:"service"`
	Settings []RouteSetting `json:"settings"`
	Sides    []Side         `json:"sides,omitempty"`    // of its split; the last is that of the other instances
	Lanes    map[string]int `json:"lanes,omitempty"`    // how many instances each has
	Problems []string       `json:"problems,omitempty"` // why calls may not go as the settings say

	// Ignoring names the listed callers that follow no routes. Problems counts them.
	Ignoring []string `json:"ignoring,omitempty"`
}

// A RouteSetting is one that is in effect.
type RouteSetting struct {
	Name    route.Name `json:"name"`
	Value   string     `json:"value"`
	Default bool       `json:"default,omitempty"` // it comes from *
}

// A Side is the instances that one entry of a split matches.
type Side struct {
	Match     string  `json:"match"`           // such as "version=v2"; empty for those that match no entry
	Asked     float64 `json:"asked"`           // percent
	Gets      float64 `json:"gets"`            // percent, of the calls of callers that follow routes
	Instances int     `json:"instances"`       // but for draining ones and those of lanes
	Aside     int     `json:"aside,omitempty"` // how many of those most callers have set aside
}

// Name is for a person.
func (s Side) Name() string {
	if s.Match == "" {
		return "the others"
	}
	return s.Match
}

// Route returns that of a service, or the defaults for "*".
func (o Operator) Route(ctx context.Context, service string) (Route, error) {
	routing, err := o.Routing(ctx)
	if err != nil {
		return Route{}, err
	}
	return o.routeOf(ctx, service, routing)
}

// Routes returns, sorted, those of the services that have a key in the config, and of "*" if it has.
func (o Operator) Routes(ctx context.Context) ([]Route, error) {
	routing, err := o.Routing(ctx)
	if err != nil {
		return nil, err
	}
	services := setOf(routing.table.Services())
	for key := range routing.table.Problems {
		service, _ := route.CutKey(key)
		services[service] = true
	}
	routes := []Route{}
	for _, service := range slices.Sorted(maps.Keys(services)) {
		r, err := o.routeOf(ctx, service, routing)
		if err != nil {
			return nil, err
		}
		routes = append(routes, r)
	}
	return routes, nil
}

// Routing is all routes and all callers, at one moment.
type Routing struct {
	table     *route.Table
	processes []store.Process
}

// Of returns the route of a service that has those instances.
func (r Routing) Of(service string, instances []rollcall.Instance) Route {
	return describeRoute(service, r.table, instances, callersOf(r.processes, service))
}

// Split returns the split of a service, which is nil if it has none.
func (r Routing) Split(service string) route.Split { return r.table.For(service).Split }

// Routing reads what Route needs for any service.
func (o Operator) Routing(ctx context.Context) (Routing, error) {
	state, err := o.Client.Config(rollcall.RoutesConfig).Read(ctx)
	if err != nil {
		return Routing{}, err
	}
	stored := map[string]string{}
	for key, entry := range state.Entries {
		if entry.IsSet {
			stored[key] = entry.Value
		}
	}
	processes, err := inside.Of(o.Client).Store.Processes(ctx)
	return Routing{new(route.Table).Next(stored), processes}, err
}

func (o Operator) routeOf(ctx context.Context, service string, routing Routing) (Route, error) {
	var instances []rollcall.Instance
	var err error
	if service != route.AnyService && service != "" {
		instances, err = o.AllInstances(ctx, service)
	}
	return routing.Of(service, instances), err
}

// callersOf returns the processes that call service, or any for "*".
func callersOf(processes []store.Process, service string) []store.Process {
	return slices.DeleteFunc(slices.Clone(processes), func(p store.Process) bool {
		return !slices.Contains(p.Calls, service) && (service != route.AnyService || len(p.Calls) == 0)
	})
}

func describeRoute(service string, table *route.Table, instances []rollcall.Instance, callers []store.Process) Route {
	settings := table.For(service)
	r := Route{Service: service, Settings: []RouteSetting{}, Lanes: map[string]int{}, Ignoring: ignoringRoutes(callers)}
	for _, s := range settings.Settings {
		r.Settings = append(r.Settings, RouteSetting(s))
	}
	for _, key := range slices.Sorted(maps.Keys(table.Problems)) {
		if of, _ := route.CutKey(key); of == service {
			r.problem("%v; running callers keep its last good value, and new ones go without", table.Problems[key])
		}
	}
	for _, inst := range instances {
		if inst.Lane != "" {
			r.Lanes[inst.Lane]++
		}
	}
	if len(r.Lanes) > 0 && !settings.Lanes {
		r.problem("it has instances in lanes, which get no calls without lanes=on")
	}
	serving, aside := byHealth(instances, callers)
	if settings.Split != nil {
		r.describeSplit(settings.Split, serving, aside)
	}
	if settings.Near != "" {
		r.checkNear(settings.Near, inUse(serving, aside), callers)
	}
	if len(r.Ignoring) > 0 && slices.ContainsFunc(r.Settings, func(s RouteSetting) bool { return s.Value != route.Off }) {
		r.problem("%d of its %d callers ignore routes, such as %s", len(r.Ignoring), len(callers), r.Ignoring[0])
	}
	return r
}

func (r *Route) problem(format string, args ...any) {
	r.Problems = append(r.Problems, fmt.Sprintf(format, args...))
}

// ignoringRoutes names those of callers that do, each with the cause.
func ignoringRoutes(callers []store.Process) (names []string) {
	for _, p := range callers {
		switch name := bindingName(p.Labels["host"], p.ID); {
		case p.Routes == nil:
			names = append(names, name+": it has an earlier release of rollcall")
		case p.Routes.Unread:
			names = append(names, name+": "+p.Routes.Error)
		}
	}
	return names
}

// byHealth divides the ordinary instances that do not drain by whether most callers have set them aside.
func byHealth(instances []rollcall.Instance, callers []store.Process) (serving, aside []route.Instance) {
	complaints := map[instanceName]int{}
	for _, p := range callers {
		for _, aside := range p.Aside {
			complaints[instanceName{aside.Service, aside.ID}]++
		}
	}
	for _, inst := range instances {
		switch one := (route.Instance{Weight: inst.Weight, Metadata: inst.Metadata}); {
		case inst.Draining || inst.Lane != "":
		case 2*complaints[instanceName{inst.Service, inst.ID}] > len(callers):
			aside = append(aside, one)
		default:
			serving = append(serving, one)
		}
	}
	return serving, aside
}

// inUse returns the instances that get calls. A caller falls back on those that are aside if there is no other.
func inUse(serving, aside []route.Instance) []route.Instance {
	if len(serving) == 0 {
		return aside
	}
	return serving
}

func (r *Route) describeSplit(split route.Split, serving, aside []route.Instance) {
	listedBySide, asideBySide := split.Sides(slices.Concat(serving, aside)), split.Sides(aside)
	for i, group := range split.Sides(inUse(serving, aside)) {
		side := Side{
			Instances: len(listedBySide[i].Members), Aside: len(asideBySide[i].Members),
			Asked: float64(split.Share(i)) / float64(route.Percent),
			Gets:  math.Round(group.Share*float64(route.All)) / float64(route.Percent),
		}
		if i < len(split) {
			side.Match = split[i].Match.String()
		}
		r.Sides = append(r.Sides, side)
		switch {
		case side.Asked > 0 && side.Instances == 0:
			r.problem("the split gives %v%% to %s, but no such instance serves", side.Asked, side.Name())
		case side.Asked > 0 && len(group.Members) == 0:
			r.problem("the split gives %v%% to %s, but callers have set aside every such instance", side.Asked, side.Name())
		case side.Gets < side.Asked:
			r.problem("the split gives %v%% to %s, but they get %v%%, which is %d times their share by weight",
				side.Asked, side.Name(), side.Gets, route.MaxOverload)
		case side.Asked == 0 && side.Gets > 0:
			r.problem("the split gives 0%% to %s, but they get %v%%, since no other side can take that", side.Name(), side.Gets)
		}
	}
}

func (r *Route) checkNear(near string, serving []route.Instance, callers []store.Process) {
	if len(serving) > 0 && !slices.ContainsFunc(serving, func(i route.Instance) bool { return i.Metadata[near] != "" }) {
		r.problem("near has no effect, since no instance has the Metadata %q", near)
	}
	unplaced := slices.DeleteFunc(slices.Clone(callers), func(p store.Process) bool { return p.Labels[near] != "" })
	if len(unplaced) > 0 {
		r.problem("%d of its %d callers lack the Label %q, and call every zone", len(unplaced), len(callers), near)
	}
}

// ignoredBy names the listed callers that will not follow a change to the routes.
func (o Operator) ignoredBy(ctx context.Context, changes []Difference) ([]string, error) {
	processes, err := inside.Of(o.Client).Store.Processes(ctx)
	var names []string
	services := map[string]bool{}
	for _, d := range changes {
		if service, _ := route.CutKey(d.Key); !services[service] {
			services[service], names = true, append(names, ignoringRoutes(callersOf(processes, service))...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// inUsualSpelling returns routes as they are best stored. A value that only spells the
// stored one differently becomes that one, so that it is no change. What is
// wrong stays as it was typed, to be refused.
func inUsualSpelling(typed map[string]string, now rollcall.ConfigState) map[string]string {
	values := make(map[string]string, len(typed))
	for _, key := range slices.Sorted(maps.Keys(typed)) {
		value := typed[key]
		service, name := route.CutKey(key)
		if name, err := route.ParseName(string(name)); err == nil {
			usual := route.Key(strings.TrimSpace(service), name)
			_, givenToo := typed[usual]
			if _, taken := values[usual]; !givenToo && !taken {
				key = usual
			}
		}
		if usual, err := route.Canonical(key, value); err == nil {
			value = usual
			if stored, err := route.Canonical(key, now.Entries[key].Value); err == nil && stored == usual {
				value = now.Entries[key].Value
			}
		}
		values[key] = value
	}
	return values
}
