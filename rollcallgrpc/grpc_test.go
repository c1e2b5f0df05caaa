package rollcallgrpc_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/rollcallgrpc"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const service = "grpc.testing.TestService"

type provider struct {
	pb.UnimplementedTestServiceServer
	id, addr string
	server   *grpc.Server
	reg      *rollcallgrpc.Registration
	code     atomic.Uint32 // to answer with
	hangs    atomic.Bool
}

func (p *provider) UnaryCall(ctx context.Context, _ *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	if p.hangs.Load() {
		<-ctx.Done()
	}
	return &pb.SimpleResponse{ServerId: p.id}, status.Error(codes.Code(p.code.Load()), "as the test asked")
}

// StreamingOutputCall stays silent until its caller leaves.
func (*provider) StreamingOutputCall(_ *pb.StreamingOutputCallRequest, stream pb.TestService_StreamingOutputCallServer) error {
	<-stream.Context().Done()
	return nil
}

func provide(t *testing.T, n *testbed.Node, id string, weight int) *provider {
	return provideOn(t, n, redistest.Listen(t), rollcall.Instance{ID: id, Weight: weight})
}

func provideOn(t *testing.T, n *testbed.Node, listener net.Listener, inst rollcall.Instance, opts ...grpc.ServerOption) *provider {
	p := &provider{id: inst.ID, addr: listener.Addr().String(), server: grpc.NewServer(opts...)}
	pb.RegisterTestServiceServer(p.server, p)
	pb.RegisterUnimplementedServiceServer(p.server, pb.UnimplementedUnimplementedServiceServer{})
	grpc_health_v1.RegisterHealthServer(p.server, health.NewServer())
	reflection.Register(p.server)
	go func() { _ = p.server.Serve(listener) }()
	t.Cleanup(p.server.Stop)
	var err error
	inst.Addr = p.addr
	p.reg, err = rollcallgrpc.Register(t.Context(), n.Client, p.server, inst)
	require.NoError(t, err)
	return p
}

type consumer struct {
	*grpc.ClientConn
	t *testing.T
}

func dialTarget(t *testing.T, target string, opts ...grpc.DialOption) consumer {
	conn, err := grpc.NewClient(target, append(opts, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return consumer{conn, t}
}

func dial(t *testing.T, n *testbed.Node, opts ...grpc.DialOption) consumer {
	return dialTarget(t, "rollcall:///"+service, append(opts, rollcallgrpc.DialOption(n.Client))...)
}

func (c consumer) call(ctx context.Context, opts ...grpc.CallOption) (id string, err error) {
	reply, err := pb.NewTestServiceClient(c).UnaryCall(ctx, &pb.SimpleRequest{}, opts...)
	return reply.GetServerId(), err
}

func (c consumer) try() error {
	_, err := c.call(c.t.Context())
	return err
}

// tally counts failures under "".
func (c consumer) tally(calls int) map[string]int {
	counts := map[string]int{}
	for range calls {
		id, _ := c.call(c.t.Context())
		counts[id]++
	}
	return counts
}

func (c consumer) reaches(instances int) {
	redistest.Until(c.t, fmt.Sprint(instances, " instances answer"), func() bool {
		counts := c.tally(50)
		return len(counts) == instances && counts[""] == 0
	})
}

func TestRegisterListsEveryInterfaceButHealthAndReflection(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		n := testbed.Join(t, s, testbed.Steady)
		p := provide(t, n, "a", 0)
		names, err := n.Services(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []string{service, "grpc.testing.UnimplementedService"}, names)

		require.NoError(t, p.reg.Update(t.Context(), func(i *rollcall.Instance) { i.Load = 3 }))
		require.NoError(t, p.reg.Drain(t.Context()))
		for _, name := range names {
			assert.True(t, n.List(name)[0].Draining)
			assert.Equal(t, 3, n.List(name)[0].Load)
		}
		require.NoError(t, p.reg.Err())
		require.NoError(t, p.reg.Unregister())
		assert.ErrorIs(t, p.reg.Err(), rollcall.ErrClosed)

		s.Do("SET", "rollcall:{default}:service:"+names[1], "the second cannot be registered")
		_, err = rollcallgrpc.Register(t.Context(), n.Client, p.server, rollcall.Instance{Addr: p.addr})
		require.Error(t, err)
		assert.Empty(t, n.List(service))
		_, err = rollcallgrpc.Register(t.Context(), n.Client, grpc.NewServer(), rollcall.Instance{Addr: p.addr})
		assert.ErrorIs(t, err, rollcall.ErrInvalid)
	})
}

func TestARollingRestartFailsNoCall(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		n := testbed.Join(t, s, rollcall.Options{TTL: time.Minute, RefreshInterval: 300 * time.Millisecond})
		var providers []*provider
		for i := range 5 {
			providers = append(providers, provide(t, n, fmt.Sprint(i), 0))
		}
		c := dial(t, testbed.Join(t, s, testbed.Steady))
		load := testbed.StartLoad(t, 4, c.try)
		for _, p := range providers {
			require.NoError(t, p.reg.Drain(t.Context()))
			c.reaches(4) // GracefulStop alone would hide a drain that did nothing
			p.server.GracefulStop()
			require.NoError(t, p.reg.Unregister())
			provide(t, n, p.id, 0)
			c.reaches(5)
		}
		assert.Empty(t, load.Stop())
	})
}

func TestAKilledInstanceFailsOnlyCallsOnItsConnection(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		n := testbed.Join(t, s, testbed.Steady)
		provide(t, n, "a", 0)
		provide(t, n, "b", 0)
		victim := provide(t, n, "c", 0)
		c := dial(t, testbed.Join(t, s, testbed.Steady))
		c.reaches(3)
		const workers = 4
		load := testbed.StartLoad(t, workers, func() error {
			var at peer.Peer
			_, err := c.call(t.Context(), grpc.Peer(&at))
			assert.True(t, err == nil || fmt.Sprint(at.Addr) == victim.addr, "%v at %v", err, at.Addr)
			return err
		})
		victim.server.Stop()
		load.Run(500)
		assert.LessOrEqual(t, len(load.Stop()), workers)
	})
}

func TestTheClientsBalancerDecides(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	n := testbed.Join(t, s, testbed.Steady)
	providers := []*provider{provide(t, n, "a", 100), provide(t, n, "b", 200), provide(t, n, "c", 700)}
	c := dial(t, n)
	c.reaches(3)
	assert.Equal(t, map[string]int{"a": 10, "b": 20, "c": 70}, c.tally(100))

	hashing := testbed.Join(t, s, rollcall.Options{Balancers: map[string]rollcall.Balancer{service: rollcall.ConsistentHash()}})
	byKey := dial(t, hashing)
	byKey.reaches(3)
	for i := range 50 {
		ctx := rollcall.WithKey(t.Context(), fmt.Sprint(i))
		want, _ := hashing.Pick(ctx, service)
		id, err := byKey.call(ctx)
		require.NoError(t, err)
		assert.Equal(t, want.ID, id)
	}

	providers[2].code.Store(uint32(codes.NotFound))
	assert.Equal(t, 70, c.tally(100)[""], "an application's error is no failure of the instance")
	providers[2].code.Store(uint32(codes.Unavailable))
	assert.Less(t, c.tally(100)[""], 25, "it is set aside after five")

	require.NoError(t, n.SetDraining(t.Context(), service, "c", true))
	require.NoError(t, n.SetDraining(t.Context(), service, "b", true))
	c.reaches(1)
}

func TestTheFirstCallWaitsBrieflyForTheOtherConnections(t *testing.T) {
	t.Parallel()
	last := rollcall.BalancerFunc(func(endpoints []*rollcall.Endpoint) rollcall.Picker {
		return func(context.Context) *rollcall.Endpoint { return endpoints[len(endpoints)-1] }
	})
	n := testbed.Join(t, redistest.Mini(t), rollcall.Options{TTL: time.Minute, Balancer: last})
	provide(t, n, "a", 0)
	late := provide(t, n, "b", 0)
	firstCall := func(delay time.Duration) map[string]int {
		return dial(t, n, grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
			if addr == late.addr {
				select {
				case <-time.After(delay):
				case <-ctx.Done():
				}
			}
			return new(net.Dialer).DialContext(ctx, "tcp", addr)
		})).tally(1)
	}
	redistest.Until(t, "the later connection gets a first call", func() bool { return firstCall(200 * time.Millisecond)["b"] == 1 })
	assert.Equal(t, map[string]int{"a": 1}, firstCall(time.Hour), "a silent host holds up no call for good")
}

func TestAConnectionSurvivesIdleMode(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	n, caller := testbed.Join(t, s, testbed.Steady), testbed.Join(t, s, testbed.Steady)
	first := provide(t, n, "a", 0)
	c := dial(t, caller, grpc.WithIdleTimeout(50*time.Millisecond))
	idles := func() { redistest.Until(t, "it idles", func() bool { return c.GetState() == connectivity.Idle }) }
	require.NoError(t, c.try())
	idles()
	require.NoError(t, first.reg.Unregister())
	provide(t, n, "b", 0)
	caller.Sees(service, "b")
	assert.Equal(t, map[string]int{"b": 3}, c.tally(3))

	idles()
	caller.Link.Cut()
	assert.NoError(t, c.try(), "it wakes without Redis")
}

func TestARestartOnTheSameAddressSkipsTheBackoff(t *testing.T) {
	t.Parallel()
	n := testbed.Join(t, redistest.Mini(t), testbed.Steady)
	p := provide(t, n, "a", 0)
	c := dial(t, n, grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: time.Hour, MaxDelay: time.Hour}}))
	require.NoError(t, c.try())
	p.server.Stop()
	redistest.Until(t, "it backs off", func() bool { return c.GetState() == connectivity.TransientFailure })
	assert.ErrorContains(t, c.try(), "no instance is reachable")

	listener, err := net.Listen("tcp", p.addr)
	require.NoError(t, err)
	provideOn(t, n, listener, rollcall.Instance{ID: "a"})
	c.reaches(1)
}

func TestFailuresNameTheirCause(t *testing.T) {
	t.Parallel()
	n := testbed.Join(t, redistest.Mini(t), testbed.Steady)
	assert.ErrorContains(t, dialTarget(t, "rollcall://"+service, rollcallgrpc.DialOption(n.Client)).try(), "three slashes")
	assert.ErrorContains(t, dialTarget(t, "rollcall:///", rollcallgrpc.DialOption(n.Client)).try(), "service is empty")
	assert.ErrorContains(t, dialTarget(t, "rollcall:///x", rollcallgrpc.DialOptionWithServiceConfig(n.Client, "{")).try(), "service config")

	n.Link.Cut()
	c := dial(t, n)
	assert.Equal(t, codes.Unavailable, status.Code(c.try()))
	n.Link.Restore()
	redistest.Until(t, "it has the empty list", func() bool { return strings.Contains(c.try().Error(), "no instances") })

	answered := make(chan error, 1)
	go func() {
		_, err := c.call(t.Context(), grpc.WaitForReady(true))
		answered <- err
	}()
	provide(t, n, "a", 0)
	assert.NoError(t, testbed.Receive(t, answered))
}

func TestAServiceConfigsRetriesApply(t *testing.T) {
	t.Parallel()
	n := testbed.Join(t, redistest.Mini(t), testbed.Steady)
	provide(t, n, "a", 0)
	failing := provide(t, n, "b", 0)
	c := dialTarget(t, "rollcall:///"+service, rollcallgrpc.DialOptionWithServiceConfig(n.Client, `{"methodConfig": [{"name": [{}], "retryPolicy": {
		"maxAttempts": 2, "initialBackoff": "0.001s", "maxBackoff": "0.001s", "backoffMultiplier": 1, "retryableStatusCodes": ["ABORTED"]}}]}`))
	c.reaches(2)
	failing.code.Store(uint32(codes.Aborted))
	assert.Equal(t, map[string]int{"a": 10}, c.tally(10))
}
