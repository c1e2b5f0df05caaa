package rollcall

import (
	"context"
	"strings"

	"github.com/rollcall/rollcall/internal/call/baggage"
	"github.com/rollcall/rollcall/internal/call/health"
)

// WithLane returns a context whose calls are in lane; "" is none. Such a call goes to
// the instances of that [Instance.Lane], if the service has any and its route has
// lanes=on, and otherwise to ordinary ones. The lane travels on with the call, as the
// member rollcall-lane of the W3C baggage header.
func WithLane(ctx context.Context, lane string) context.Context {
	return baggage.NewContext(ctx, strings.TrimSpace(lane))
}

// LaneFromContext returns the lane of [WithLane], or "".
func LaneFromContext(ctx context.Context) string {
	lane, _ := baggage.FromContext(ctx)
	return lane
}

// noteLanes tells the bindings whether the client serves only lanes. The answer does not change
// when the last instance unregisters, so that a branch build cannot refuse a change as it shuts down.
func (c *Client) noteLanes() {
	only, registered := c.leases.LanesOnly()
	if registered && c.bindings.LanesOnly.Swap(only) != only {
		c.statuses.Routine.Within(0)
	}
}

// byLane separates the ordinary endpoints from those of each lane, and keeps their order.
func byLane(endpoints []*Endpoint) (ordinary []*Endpoint, lanes map[string][]*Endpoint) {
	ordinary = make([]*Endpoint, 0, len(endpoints))
	for _, e := range endpoints {
		if e.Lane == "" {
			ordinary = append(ordinary, e)
			continue
		}
		if lanes == nil {
			lanes = map[string][]*Endpoint{}
		}
		lanes[e.Lane] = append(lanes[e.Lane], e)
	}
	return ordinary, lanes
}

// laneMonitor returns the Monitor that judges a lane's endpoints. Each lane has its
// own: as peers of ordinary instances, failing branch builds would use up the half
// of the service that may be set aside.
func (p *Pool) laneMonitor(members []*Endpoint) *health.Monitor[*Endpoint] {
	for _, e := range members {
		if e.run.monitor != nil {
			return e.run.monitor
		}
	}
	m := p.newMonitor()
	m.InLane = true
	return m
}

// inLanes returns the pickers for all calls: a lane's own first, and then the ordinary ones.
func inLanes(lanes map[string]*subset, ordinary pickers) pickers {
	either := func(inLane func(*subset) Picker, otherwise Picker) Picker {
		return func(ctx context.Context) *Endpoint {
			if lane := lanes[LaneFromContext(ctx)]; lane != nil {
				if e := inLane(lane)(ctx); e != nil {
					return e
				}
			}
			return otherwise(ctx)
		}
	}
	return pickers{
		pick:     either(func(lane *subset) Picker { return lane.pick }, ordinary.pick),
		fallback: either(func(lane *subset) Picker { return lane.fallback }, ordinary.fallback),
		trial: func(ctx context.Context) *Endpoint {
			trial := ordinary.trial
			if lane := lanes[LaneFromContext(ctx)]; lane != nil {
				trial = lane.trial
			}
			if trial == nil {
				return nil
			}
			return trial(ctx)
		},
	}
}
