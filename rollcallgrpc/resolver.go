package rollcallgrpc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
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
// retries and timeouts. Its balancing policy is ignored. If it is malformed, calls fail with the cause.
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

func (b *resolverBuilder) Build(target resolver.Target, cc resolver.ClientConn, _ resolver.BuildOptions) (resolver.Resolver, error) {
	if target.URL.Host != "" {
		return nil, fmt.Errorf("rollcall: a target has three slashes: rollcall:///%s", target.URL.Host)
	}
	config, err := withPolicy(b.serviceConfig, cc)
	if err != nil {
		return nil, fmt.Errorf("rollcall: the service config: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	w := &watcher{resolverBuilder: b, service: target.Endpoint(), cc: cc, config: config, cancel: cancel}
	w.running.Go(func() { w.run(ctx) })
	return w, nil
}

func withPolicy(serviceConfig string, cc resolver.ClientConn) (*serviceconfig.ParseResult, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal([]byte(serviceConfig), &fields); err != nil {
		return nil, err
	}
	if fields == nil {
		return nil, errors.New("it is null")
	}
	fields["loadBalancingConfig"] = json.RawMessage(`[{"` + scheme + `": {}}]`)
	text, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	config := cc.ParseServiceConfig(string(text))
	return config, config.Err
}

// A watcher is the resolver of one service.
type watcher struct {
	*resolverBuilder
	service string
	cc      resolver.ClientConn
	config  *serviceconfig.ParseResult
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// A roster is what the resolver hands to the policy.
type roster struct {
	service   string
	balancer  rollcall.Balancer
	instances []rollcall.Instance
}

type rosterKey struct{}

func (w *watcher) run(ctx context.Context) {
	for pause := 50 * time.Millisecond; ctx.Err() == nil; pause = min(2*pause, time.Second) {
		lists, err := w.c.Watch(ctx, w.service)
		if err == nil {
			for list := range lists {
				w.update(list)
			}
			continue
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
		select {
		case <-time.After(pause - rand.N(pause/2)):
		case <-ctx.Done():
		}
	}
}

func (w *watcher) update(list []rollcall.Instance) {
	w.mu.Lock()
	w.last[w.service] = list
	w.mu.Unlock()
	// An error only asks for a new resolution, which the watch brings by itself.
	_ = w.cc.UpdateState(resolver.State{
		ServiceConfig: w.config,
		Attributes:    attributes.New(rosterKey{}, &roster{w.service, w.c.Balancer(w.service), list}),
	})
}

func (*watcher) ResolveNow(resolver.ResolveNowOptions) {}

func (w *watcher) Close() {
	w.cancel()
	w.running.Wait()
}
