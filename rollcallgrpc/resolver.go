package rollcallgrpc

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/attributes"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/serviceconfig"

	"github.com/rollcall/rollcall"
)

// scheme also names the balancing policy.
const scheme = "rollcall"

// DialOption makes a connection to "rollcall:///NAME" follow that service on c.
// The name is also the authority that TLS verifies, unless [grpc.WithAuthority] gives another.
//
// The option brings its own service config, so gRPC ignores
// [grpc.WithDefaultServiceConfig]; use [DialOptionWithServiceConfig] instead.
func DialOption(c *rollcall.Client) grpc.DialOption { return DialOptionWithServiceConfig(c, "{}") }

// DialOptionWithServiceConfig is DialOption with a gRPC service config in JSON, as for
// retries and timeouts. Its balancing policy is ignored, and its methods get none of the
// route's timeout and retries. If it is malformed, calls fail with the cause.
func DialOptionWithServiceConfig(c *rollcall.Client, serviceConfig string) grpc.DialOption {
	return grpc.WithResolvers(&resolverBuilder{c: c, serviceConfig: serviceConfig, last: map[string][]rollcall.Instance{}})
}

// A resolverBuilder outlives its resolvers, which gRPC closes when a connection idles.
type resolverBuilder struct {
	c             *rollcall.Client
	serviceConfig string

	mu   sync.Mutex
	last map[string][]rollcall.Instance // by service
}

func (*resolverBuilder) Scheme() string { return scheme }

func (b *resolverBuilder) Build(target resolver.Target, cc resolver.ClientConn, opts resolver.BuildOptions) (resolver.Resolver, error) {
	if target.URL.Host != "" {
		return nil, fmt.Errorf("rollcall: a target has three slashes: rollcall:///%s", target.URL.Host)
	}
	config, err := b.parse(cc, callRoute{})
	if err != nil {
		return nil, fmt.Errorf("rollcall: the service config: %w", err)
	}
	if opts.DisableServiceConfig && !hasPolicy(cc) {
		// Asking has left the other policy failing calls with "zero addresses". gRPC
		// replaces that error in the background, and the first call waits only for Build.
		cc.ReportError(errNoPolicy)
		time.Sleep(errorSpread)
		return nil, errNoPolicy
	}
	ctx, cancel := context.WithCancel(context.Background())
	w := &watcher{resolverBuilder: b, service: target.Endpoint(), cc: cc, config: config, cancel: cancel}
	w.running.Go(func() { w.run(ctx) })
	return w, nil
}

// errorSpread is ample for a reported error to reach the policy. gRPC does not say when it has.
const errorSpread = 100 * time.Millisecond

var errNoPolicy = errors.New("rollcall: grpc.WithDisableServiceConfig turns off rollcall's balancing; remove it, or add " +
	"grpc.WithDefaultServiceConfig(`{\"loadBalancingConfig\": " + policyConfig + "}`)")

// hasPolicy reports whether the connection's default service config selects the
// policy. gRPC does not say, but hands a state to the policy before UpdateState returns.
func hasPolicy(cc resolver.ClientConn) bool {
	probe := &serviceList{probe: true}
	_ = cc.UpdateState(resolver.State{Attributes: attributes.New(listKey{}, probe)}) // another policy refuses it
	return probe.received.Load()
}

// parse returns the service config of a connection whose route is r.
func (b *resolverBuilder) parse(cc resolver.ClientConn, r callRoute) (*serviceconfig.ParseResult, error) {
	text, err := withRoute(b.serviceConfig, r)
	if err != nil {
		return nil, err
	}
	config := cc.ParseServiceConfig(text)
	return config, config.Err
}

// A watcher is the resolver of one service.
type watcher struct {
	*resolverBuilder
	service string
	cc      resolver.ClientConn
	cancel  context.CancelFunc
	running sync.WaitGroup
	proofs  proofs

	// Owned by run.
	route  callRoute
	config *serviceconfig.ParseResult // with route
}

// A serviceList is what the resolver hands to the policy.
type serviceList struct {
	service   string
	client    *rollcall.Client
	instances []rollcall.Instance
	proofs    *proofs

	probe    bool // it holds no list, and only asks to be received
	received atomic.Bool
}

type listKey struct{}

// A list costs time in proportion to its length, and instances that report their
// Load change it in proportion too. So after a change the watcher rests for
// restPerInstance times the length. A change after a quiet spell shows at once.
const (
	restPerInstance = 500 * time.Microsecond
	longestRest     = 250 * time.Millisecond
)

// follow passes on each list and route until ctx or the Client ends. It watches without a
// break, since only a watch that saw a lease lapse can keep its instance.
func (w *watcher) follow(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	routes, err := w.c.WatchRoute(ctx, w.service)
	if err != nil {
		return err
	}
	w.setRoute(<-routes)
	lists, err := w.c.WatchConnected(ctx, w.service, w.proofs.connected)
	if err != nil {
		return err
	}
	rested := true
	for list, open := <-lists; open; list, open = w.next(list, lists, routes) {
		w.update(list)
		// The first list after a rest may have waited through it, with the newest right behind.
		if rested = !rested; rested {
			sleep(ctx, min(time.Duration(len(list))*restPerInstance, longestRest))
		}
	}
	return nil
}

// next waits for a change, and returns the list to pass on: last, if it is the route that has changed.
func (w *watcher) next(last []rollcall.Instance, lists <-chan []rollcall.Instance, routes <-chan map[string]string) (_ []rollcall.Instance, open bool) {
	select {
	case list, open := <-lists:
		return list, open
	case settings, open := <-routes:
		w.setRoute(settings)
		return last, open
	}
}

func (w *watcher) setRoute(settings map[string]string) {
	if r := callRouteOf(w.service, settings); r != w.route {
		if config, err := w.parse(w.cc, r); err == nil { // Build has found the caller's own part good
			w.route, w.config = r, config
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

func (w *watcher) run(ctx context.Context) {
	for pause := 50 * time.Millisecond; ctx.Err() == nil; pause = min(2*pause, time.Second) {
		err := w.follow(ctx)
		if err == nil {
			continue // the next try tells if the Client was closed
		}
		if errors.Is(err, rollcall.ErrClosed) || errors.Is(err, rollcall.ErrInvalid) {
			w.cc.ReportError(err)
			return
		}
		// The Client may have dropped the service while the connection idled, and now Redis is down.
		w.mu.Lock()
		last, known := w.last[w.service]
		w.mu.Unlock()
		if known {
			w.update(last)
		} else {
			w.cc.ReportError(err)
		}
		sleep(ctx, pause-rand.N(pause/2))
	}
}

func (w *watcher) update(list []rollcall.Instance) {
	w.mu.Lock()
	w.last[w.service] = list
	w.mu.Unlock()
	// An error only asks for a new resolution, which the watch brings by itself.
	_ = w.cc.UpdateState(resolver.State{
		ServiceConfig: w.config,
		Attributes:    attributes.New(listKey{}, &serviceList{service: w.service, client: w.c, instances: list, proofs: &w.proofs}),
	})
}

func (*watcher) ResolveNow(resolver.ResolveNowOptions) {}

func (w *watcher) Close() {
	w.cancel()
	w.running.Wait()
}
