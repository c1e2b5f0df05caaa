package rollcall

import (
	"context"
	"maps"
	"slices"

	"github.com/rollcall/rollcall/internal/call/route"
	"github.com/rollcall/rollcall/internal/call/weighted"
)

// A routing is a service's route as it applies to this process.
type routing struct {
	route  *route.Route
	caller route.Caller
}

func (r routing) equal(o routing) bool {
	return r.route == o.route && maps.Equal(r.caller.Peers, o.caller.Peers)
}

// build returns a Picker that chooses a side of the split, then a zone, and then asks b.
func (r routing) build(b Balancer, endpoints []*Endpoint) Picker {
	if len(endpoints) == 0 || r.route.Split == nil && r.caller.Zone == "" {
		return buildOver(b, slices.Clone(endpoints)) // a balancer may reorder its list
	}
	instances := routeInstances(endpoints)
	d := &divided{sides: r.route.Split.Sides(instances), points: weighted.NewSequence()}
	var zones []route.Group
	for i, side := range d.sides {
		whole := buildOver(b, members(side, endpoints))
		d.inSide = append(d.inSide, whole)
		for _, zone := range r.caller.Zones(r.route.Near, side, instances) {
			pick := whole
			if len(zone.Members) < len(side.Members) {
				pick = buildOver(b, members(zone, endpoints))
			}
			zones, d.inZone, d.sideOf = append(zones, zone), append(d.inZone, pick), append(d.sideOf, i)
		}
	}
	d.byKey, d.byPoint = route.KeyRanges(d.sides), route.NewRanges(zones)
	return d.pick
}

// divided picks among endpoints that a route has divided into sides, and those into zones.
type divided struct {
	sides  []route.Group
	inSide []Picker     // for each side
	byKey  route.Ranges // chooses a side by a key's hash

	inZone  []Picker     // for each zone of each side
	sideOf  []int        // the side of each of those
	byPoint route.Ranges // chooses one of those by the next of points
	points  *weighted.Sequence
}

func (d *divided) pick(ctx context.Context) *Endpoint {
	var point uint64
	var side int
	if key := KeyFromContext(ctx); key != "" {
		point = route.Point(key)
		side = d.byKey.At(point) // and no zone, since processes in all zones must agree
	} else {
		point = d.points.Next()
		zone := d.byPoint.At(point)
		if e := d.inZone[zone](ctx); e != nil {
			return e
		}
		side = d.sideOf[zone]
	}
	for refused := uint32(0); side >= 0; side = route.Instead(d.sides, refused, point) {
		if e := d.inSide[side](ctx); e != nil {
			return e
		}
		refused |= 1 << side // the balancer accepts none of its instances
	}
	return nil
}

// atZero returns a function that reports whether an endpoint's side of the split gets no
// calls while inUse are the endpoints that serve.
func (r routing) atZero(inUse []*Endpoint) func(*Endpoint) bool {
	split := r.route.Split
	if split == nil {
		return func(*Endpoint) bool { return false }
	}
	sides := split.Sides(routeInstances(inUse))
	return func(e *Endpoint) bool { return sides[split.Side(e.Metadata)].Share == 0 }
}

func routeInstances(endpoints []*Endpoint) []route.Instance {
	instances := make([]route.Instance, len(endpoints))
	for i, e := range endpoints {
		instances[i] = route.Instance{Weight: e.Weight, Metadata: e.Metadata}
	}
	return instances
}

func members(g route.Group, endpoints []*Endpoint) []*Endpoint {
	chosen := make([]*Endpoint, len(g.Members))
	for i, at := range g.Members {
		chosen[i] = endpoints[at]
	}
	return chosen
}
