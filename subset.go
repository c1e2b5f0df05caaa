package rollcall

import (
	"context"
	"slices"
	"sync"

	"github.com/rollcall/rollcall/internal/call/health"
	"github.com/rollcall/rollcall/internal/errs"
)

// A subset is the ordinary endpoints of a service, or those of one lane, with their pickers.
// Its endpoints are each other's peers: the health monitor compares them. It is immutable.
type subset struct {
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

// newSubset reviews the endpoints' health and builds their pickers. The caller holds p.rebuilding.
func (p *Pool) newSubset(m *health.Monitor[*Endpoint], r routing, endpoints []*Endpoint) *subset {
	for _, e := range endpoints {
		if e.run.monitor == nil {
			e.run.monitor = m
		}
	}
	c := &subset{endpoints: endpoints, monitor: m, Lists: m.Review(endpoints)}
	c.pick, c.buildErr = p.build(r, c.Serving)
	if c.Diverting {
		c.trial = p.buildDiversion(r, c.Lists)
	} else if c.WithTrials != nil {
		c.trial, _ = p.build(r, c.WithTrials) // after a panic it picks none
	}
	fallback := sync.OnceValue(func() Picker { // it is seldom needed
		pick, _ := p.build(r, c.Aside)
		return pick
	})
	c.fallback = func(ctx context.Context) *Endpoint { return fallback()(ctx) }
	return c
}

// buildDiversion returns the trial picker for a time in which calls avoid an overdue instance.
// That instance may well be healthy. So no key leaves it, no call goes to a build that has been
// withdrawn, and a build that has a small share is not flooded with calls.
func (p *Pool) buildDiversion(r routing, lists health.Lists[*Endpoint]) Picker {
	others := slices.DeleteFunc(slices.Clone(lists.WithTrials), r.atZero(lists.Serving))
	if r.route.Split.Floods(routeInstances(lists.Serving), routeInstances(others)) {
		return nil
	}
	pick, _ := p.build(r, others) // after a panic it picks none
	return func(ctx context.Context) *Endpoint {
		if KeyFromContext(ctx) != "" {
			return nil
		}
		return pick(ctx)
	}
}

// publish shows the subset in the client's Health and its log.
func (c *subset) publish() { c.monitor.Publish(c.endpoints) }

// withdraw undoes publish.
func (c *subset) withdraw() {
	c.monitor.Review(nil)
	c.monitor.Publish(nil)
}

// build returns a Picker that follows the route and the balancer. If the balancer panics,
// or the Pool has stopped, it returns one that picks nothing.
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
