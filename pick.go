package rollcall

import (
	"context"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/call/health"
)

// Pick is as [Client.Pick].
func (p *Pool) Pick(ctx context.Context) (Instance, error) {
	e, err := p.pick(ctx)
	return e.Instance, err
}

// noEndpoint is returned with an error in place of nil, so that Pick can read its Instance without a check.
var noEndpoint = new(Endpoint)

func (p *Pool) pick(ctx context.Context) (*Endpoint, error) {
	s := p.state.Load()
	if e := s.pick(ctx); e != nil {
		return e, nil
	}
	return s.pickAside(ctx)
}

func (s *poolState) pickAside(ctx context.Context) (*Endpoint, error) {
	if e := s.fallback(ctx); e != nil {
		return e, nil
	}
	return noEndpoint, &s.failure
}

var tickets health.Tickets[*Endpoint]

// notBegun is the done function that Begin returns with an error, so that deferring it is safe.
func notBegun(error) {}

// Begin is as [Client.Begin].
func (p *Pool) Begin(ctx context.Context) (Instance, func(error), error) {
	now := health.Now()
	e, err := p.pickReported(ctx, now)
	if err != nil {
		return Instance{}, notBegun, err
	}
	t, number := tickets.Issue()
	t.Begin(ctx, p.monitorOf(e), e, e.record(), now)
	return e.Instance, func(err error) { t.Redeem(number, err) }, nil
}

// pickReported is pick for a call that begins now and whose outcome will be
// reported, so that it can be a trial.
func (p *Pool) pickReported(ctx context.Context, now time.Duration) (*Endpoint, error) {
	s := p.state.Load()
	if s.trial != nil {
		if e := s.trial(ctx); e != nil && p.monitorOf(e).Admit(e.record(), now) {
			return e, nil
		}
	}
	if e := s.pick(ctx); e != nil {
		return e, nil
	}
	return s.pickAside(ctx)
}

// monitorOf returns the Monitor that judges the calls to e.
func (p *Pool) monitorOf(e *Endpoint) *health.Monitor[*Endpoint] {
	if e.run == nil { // a balancer has made it up
		return p.monitor
	}
	return e.run.monitor
}

// pickOther returns an endpoint whose ID is not in tried, or nil. A call stays in its lane
// while that has an instance that serves. atZero says that its side of the split gets no calls.
func (p *Pool) pickOther(ctx context.Context, tried []string) (_ *Endpoint, atZero bool) {
	s := p.state.Load()
	c := s.ordinary
	if lane := s.lanes[LaneFromContext(ctx)]; lane != nil && (lane.pick(ctx) != nil || len(c.Serving) == 0) {
		c = lane
	}
	inUse, pick := c.Serving, c.pick
	if len(inUse) == 0 {
		inUse, pick = c.Aside, c.fallback
	}
	isAtZero := s.routing.atZero(inUse)
	wasTried := func(e *Endpoint) bool { return slices.Contains(tried, e.ID) }
	ctx = context.WithValue(ctx, hashKey{}, &retryKey{KeyFromContext(ctx), tried})
	if e := pick(ctx); e != nil && !wasTried(e) {
		return e, isAtZero(e)
	}
	// The balancer may keep choosing an endpoint that has been tried, so build it anew without those.
	withShare := slices.DeleteFunc(slices.Clone(c.Serving), isAtZero)
	without := slices.DeleteFunc(slices.Clone(c.Serving), func(e *Endpoint) bool { return !isAtZero(e) })
	for _, endpoints := range [][]*Endpoint{withShare, without, slices.Clone(c.Aside)} {
		pick, _ := p.build(s.routing, slices.DeleteFunc(endpoints, wasTried))
		if e := pick(ctx); e != nil {
			return e, isAtZero(e)
		}
	}
	return nil, false
}
