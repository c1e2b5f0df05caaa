package rollcall

import (
	"context"

	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/limits"
)

// Pick returns an instance of service, chosen by its route (see [RoutesConfig]) and its
// [Balancer], or [ErrNoInstances]. The first use of a service loads it from Redis. After that
// Pick takes no lock, allocates nothing and does no I/O, and while Redis is
// unreachable it uses the last list. The Metadata is shared: do not change it.
func (c *Client) Pick(ctx context.Context, service string) (Instance, error) {
	e, err := c.pick(ctx, service)
	return e.Instance, err // small enough to inline, which saves two copies of the Instance
}

// pick returns noEndpoint with an error.
func (c *Client) pick(ctx context.Context, service string) (_ *Endpoint, err error) {
	s := c.services.Table()[service]
	if s != nil {
		s.use()
	} else if s, err = c.loadService(ctx, service); err != nil {
		return noEndpoint, err
	}
	state := s.pool.state.Load()
	if e := state.pick(ctx); e != nil {
		return e, nil
	}
	return state.pickAside(ctx)
}

// Begin is Pick for a call whose outcome is reported, so that failing instances
// are set aside and [LeastLatency] has something to go by. Call done when the call
// has ended; a second done does nothing.
//
//   - nil is a success, and right for an application's error too.
//   - A dial error, or one that wraps [ErrUnreachable], sets the instance aside at once.
//   - [context.Canceled] and [ErrNotSent] say nothing of the instance.
//   - [ErrInternal] and [ErrAbandoned] count only in the comparison with peers.
//   - Anything else is a failure, such as a deadline that passes during the call.
//
// An instance goes aside after five failures in a row, unless most of its peers
// fail too, or when its calls go badly far more often than theirs. At most half of
// a service is aside for these causes. If all the instances in use fail while the
// balancer keeps others idle, a few calls try those, and all move there if they do well.
//
// If an instance leaves several calls unanswered for far longer than usual while its peers
// keep up, calls without a [WithKey] key avoid it until it answers, for a second at most. If one
// of the unanswered calls then fails, that can be enough to set it aside. A stream counts as
// unanswered until its done.
//
// After 1s, doubling to 30s, an instance that is aside gets one reported call at a
// time; once such a trial has failed, only after up to 256 other calls. Three good ones
// bring it back. So does a restart, or 30s without a trial. It is still picked if there is no other.
func (c *Client) Begin(ctx context.Context, service string) (inst Instance, done func(error), err error) {
	s, err := c.service(ctx, service)
	if err != nil {
		return Instance{}, notBegun, err
	}
	return s.pool.Begin(ctx)
}

// Instances returns a copy of service's instances, draining ones too but not those
// of lanes, sorted by ID. Like Pick, it follows the service from then on.
func (c *Client) Instances(ctx context.Context, service string) ([]Instance, error) {
	s, err := c.service(ctx, service)
	if err != nil {
		return nil, err
	}
	return s.pool.instances(), nil
}

// Watch sends what Instances would return, at once and after each change. A slow
// reader gets the latest list. The channel closes when ctx ends or the client closes.
func (c *Client) Watch(ctx context.Context, service string) (<-chan []Instance, error) {
	return c.watch(ctx, service, watchOrdinary)
}

// WatchAll is Watch with the instances of lanes, which Watch and Instances leave out.
func (c *Client) WatchAll(ctx context.Context, service string) (<-chan []Instance, error) {
	return c.watch(ctx, service, watchAll)
}

// watch follows a service, and sends the lists of start, until ctx ends.
func (c *Client) watch(ctx context.Context, service string, start func(*service) (<-chan []Instance, func())) (<-chan []Instance, error) {
	if err := c.beforeFollowing(ctx, service); err != nil {
		return nil, wrapService(err, service)
	}
	s, unpin, err := c.services.Pin(ctx, service)
	if err != nil {
		return nil, wrapService(err, service)
	}
	lists, stop := start(s)
	c.link.Tasks.Go(func() {
		select {
		case <-ctx.Done():
		case <-c.link.Life.Done():
		}
		stop()
		unpin()
	})
	return lists, nil
}

// Services reads from Redis the names of the services that have an instance, sorted.
func (c *Client) Services(ctx context.Context) ([]string, error) {
	if err := c.checkOpen(); err != nil {
		return nil, errs.Wrap(err, "list services")
	}
	services, err := c.store.Services(ctx)
	return services, errs.Wrap(err, "list services")
}

// Balancer returns the balancer that [Options] give to service. If they name none it
// returns [RoundRobin], in whose place a route may put another.
func (c *Client) Balancer(service string) Balancer { return orRoundRobin(c.ownBalancer(service)) }

// ownBalancer returns nil if Options name none for service.
func (c *Client) ownBalancer(service string) Balancer {
	if b := c.opts.Balancers[service]; b != nil {
		return b
	}
	return c.opts.Balancer
}

func (c *Client) service(ctx context.Context, name string) (*service, error) {
	if s := c.services.Table()[name]; s != nil {
		s.use()
		return s, nil
	}
	return c.loadService(ctx, name)
}

func (c *Client) loadService(ctx context.Context, name string) (s *service, err error) {
	if err = c.beforeFollowing(ctx, name); err == nil {
		s, err = c.services.Load(ctx, name)
	}
	return s, wrapService(err, name)
}

// beforeFollowing loads the routes first, so that no pick finds a service without its route.
func (c *Client) beforeFollowing(ctx context.Context, service string) error {
	if err := c.checkOpen(limits.CheckName("service", service)); err != nil {
		return err
	}
	return c.routes.config.Load(ctx)
}

func wrapService(err error, name string) error {
	if err == nil {
		return nil // without the cost of quoting
	}
	return errs.Wrap(err, "service %s", limits.Quote(name))
}
