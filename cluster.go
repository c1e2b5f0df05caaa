package rollcall

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/rollcall/rollcall/internal/call/health"
	"github.com/rollcall/rollcall/internal/call/route"
	"github.com/rollcall/rollcall/internal/call/weighted"
	"github.com/rollcall/rollcall/internal/errs"
)

// A cluster is endpoints that are each other's peers, with their pickers: the
// ordinary instances of a service, or those of one lane. It is immutable.
type cluster struct {
	pickers
	health.Lists[*Endpoint]
	endpoints []*Endpoint // draining ones too
	monitor   *health.Monitor[*Endpoint]
	buildErr  error
}

type pickers struct {
	pick     Picker // over Serving
	trial    Picker // over WithTrials, or nil
	fallback Picker // over Aside
}

// newCluster needs p.rebuilding.
func (p *Pool) newCluster(m *health.Monitor[*Endpoint], r routing, endpoints []*Endpoint) *cluster {
	for _, e := range endpoints {
		if e.run.monitor == nil {
			e.run.monitor = m
		}
	}
	c := &cluster{endpoints: endpoints, monitor: m, Lists: m.Review(endpoints)}
	c.pick, c.buildErr = p.build(r, c.Serving)
	if c.Diverting { // a suspicion is no reason to call a build that has been withdrawn
		c.WithTrials = slices.DeleteFunc(c.WithTrials, r.atZero(c.Serving))
	}
	if c.WithTrials != nil {
		c.trial, _ = p.build(r, c.WithTrials) // after a panic it picks none
	}
	fallback := sync.OnceValue(func() Picker { // it is seldom needed
		pick, _ := p.build(r, c.Aside)
		return pick
	})
	c.fallback = func(ctx context.Context) *Endpoint { return fallback()(ctx) }
	return c
}

// publish shows the cluster in the client's Health and its log.
func (c *cluster) publish() { c.monitor.Publish(c.endpoints) }

// withdraw undoes publish.
func (c *cluster) withdraw() {
	c.monitor.Review(nil)
	c.monitor.Publish(nil)
}

// build never runs the balancer once the Pool has stopped.
func (p *Pool) build(r routing, endpoints []*Endpoint) (Picker, error) {
	pick, b := Picker(pickNone), p.balancer
	if p.monitor.Stopped() {
		return pick, nil
	}
	if b == nil {
		b = builtIn(r.route.Balancer)
	}
	err := errs.Contain(func() error {
		pick = r.build(b, endpoints)
		return nil
	})
	return pick, err
}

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
	inSide []Picker
	byKey  route.Ranges // over sides

	inZone  []Picker
	sideOf  []int
	byPoint route.Ranges // over zones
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

// atZero returns a test for the endpoints whose side of the split gets none of the calls to inUse.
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
