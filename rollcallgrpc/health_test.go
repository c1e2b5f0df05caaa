package rollcallgrpc_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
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
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// trio returns a consumer that has reached "a", "b" and "c", and the provider of "c".
func trio(t *testing.T, opts ...grpc.DialOption) (*testbed.Node, consumer, *provider) {
	t.Parallel()
	n := testbed.Join(t, redistest.Mini(t), testbed.Steady)
	provide(t, n, "a", 0)
	provide(t, n, "b", 0)
	third := provide(t, n, "c", 0)
	c := dial(t, n, opts...)
	c.reaches(3)
	return n, c, third
}

func aside(n *testbed.Node) (ids []string) {
	for _, h := range n.Health() {
		if h.Aside != "" {
			ids = append(ids, h.Instance.ID)
		}
	}
	return ids
}

func failures(n *testbed.Node) (sum uint64) {
	for _, h := range n.Health() {
		sum += h.Failures
	}
	return sum
}

func TestAnInstanceWithErrorsOfItsOwnGoesAsideAndReturnsByTrial(t *testing.T) {
	for _, code := range []codes.Code{codes.Internal, codes.Unknown, codes.DataLoss} {
		t.Run(code.String(), func(t *testing.T) {
			n, c, sick := trio(t)
			var last rollcall.Call
			n.OnCall(func(_ context.Context, call rollcall.Call) {
				if call.Err != nil {
					last = call
				}
			})
			sick.code.Store(uint32(code))
			assert.Less(t, c.tally(150)[""], 15)
			assert.Equal(t, []string{"c"}, aside(n))
			assert.Equal(t, "c", last.Instance.ID)
			assert.ErrorIs(t, last.Err, rollcall.ErrInternal)
			assert.Equal(t, code, status.Code(last.Err))
			redistest.Until(t, "the process says so", func() bool {
				all, err := n.Processes(t.Context())
				require.NoError(t, err)
				return len(all) == 1 && len(all[0].Aside) == 1 && all[0].Aside[0].ID == "c" && slices.Equal(all[0].Calls, []string{service})
			})

			sick.code.Store(uint32(codes.OK))
			redistest.Until(t, "it is back", func() bool { return c.tally(10)[""] == 0 && aside(n) == nil })
			assert.Equal(t, 1, n.Log.Count("is set aside"))
			assert.Equal(t, 1, n.Log.Count("its trial calls went well"))
		})
	}
}

func TestAHungInstanceWhoseCallersHangUpGoesAside(t *testing.T) {
	n, c, sick := trio(t)
	sick.hangs.Store(true)
	redistest.Until(t, "it is aside", func() bool {
		ctx, cancel := context.WithCancel(t.Context())
		defer time.AfterFunc(300*time.Millisecond, cancel).Stop()
		_, _ = c.call(ctx)
		return aside(n) != nil
	})
	assert.Equal(t, []string{"c"}, aside(n))
}

func TestWhatIsNotAnInstancesFaultCountsForNothing(t *testing.T) {
	n, c, third := trio(t)
	past, cancel := context.WithDeadline(t.Context(), time.Now().Add(-time.Second))
	defer cancel()
	for range 30 {
		_, err := c.call(past)
		require.Equal(t, codes.DeadlineExceeded, status.Code(err))
	}
	assert.Zero(t, failures(n), "a deadline that had passed")

	ctx, leave := context.WithCancel(t.Context())
	stream, err := pb.NewTestServiceClient(c).StreamingOutputCall(ctx, &pb.StreamingOutputCallRequest{})
	require.NoError(t, err)
	ended := make(chan error, 1)
	stop := n.OnCall(func(_ context.Context, call rollcall.Call) { ended <- call.Err })
	time.AfterFunc(300*time.Millisecond, leave)
	_, _ = stream.Recv()
	assert.Equal(t, context.Canceled, testbed.Receive(t, ended), "a long, silent stream")
	stop()

	third.code.Store(uint32(codes.Internal))
	for range 60 {
		_, _ = c.call(rollcall.WithKey(t.Context(), "poison"))
	}
	assert.Zero(t, failures(n), "an Internal under a key")
}

func TestAnInstanceThatCannotBeConnectedToIsAsideUntilItCan(t *testing.T) {
	var refuse atomic.Value
	quickly := grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: 20 * time.Millisecond, MaxDelay: 20 * time.Millisecond}, MinConnectTimeout: time.Minute})
	links := make(chan net.Conn, 100)
	n, c, third := trio(t, quickly, grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
		if addr == refuse.Load() {
			return nil, net.ErrClosed
		}
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err == nil {
			links <- conn
		}
		return conn, err
	}))
	refuse.Store(third.addr)
	for range 3 {
		_ = testbed.Receive(t, links).Close()
	}
	n.Logs("id=c addr=" + third.addr + " reason=unreachable")
	assert.Equal(t, []string{"c"}, aside(n))
	c.reaches(2)

	refuse.Store("")
	n.Logs("it is connected")
	c.reaches(3)
	assert.Empty(t, aside(n))

	require.NoError(t, c.Close())
	for _, h := range n.Health() {
		assert.Zero(t, h.Calls, "a closed connection's Pool is let go")
	}
}

func TestHashedKeysWaitForAReconnect(t *testing.T) {
	t.Parallel()
	n := testbed.Join(t, redistest.Mini(t), rollcall.Options{TTL: time.Minute, Balancer: rollcall.ConsistentHash()})
	for _, id := range []string{"a", "b", "c"} {
		provideOn(t, n, redistest.Listen(t), rollcall.Instance{ID: id}, grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: 100 * time.Millisecond}))
	}
	var dials atomic.Int32
	c := dial(t, n, grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
		dials.Add(1)
		time.Sleep(10 * time.Millisecond)
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}))
	// A machine that stalls for half a second makes a connection overdue, so one clean stretch is enough.
	redistest.Until(t, "no key moves during nine reconnects", func() bool {
		for i, end := 0, dials.Load()+9; dials.Load() < end; i++ {
			ctx := rollcall.WithKey(t.Context(), fmt.Sprint(i))
			want, _ := n.Pick(ctx, service)
			if id, _ := c.call(ctx); id != want.ID {
				return false
			}
		}
		return true
	})
	assert.Zero(t, n.Log.Count("aside"))
}

func TestConnectingDoesNotRebuildTheBalancerForEachInstance(t *testing.T) {
	t.Parallel()
	const size = 200
	var builds atomic.Int32
	s := redistest.Mini(t)
	owner := testbed.Join(t, s, testbed.EventsOnly)
	p := provide(t, owner, "0", 0)
	for i := 1; i < size; i++ {
		owner.Must(rollcall.Instance{Service: service, ID: fmt.Sprint(i), Addr: p.addr})
	}
	n := testbed.Join(t, s, rollcall.Options{TTL: time.Hour, Balancer: rollcall.BalancerFunc(func(endpoints []*rollcall.Endpoint) rollcall.Picker {
		builds.Add(1)
		return rollcall.RoundRobin().Build(endpoints)
	})})
	called := map[string]bool{}
	n.OnCall(func(_ context.Context, call rollcall.Call) { called[call.Instance.ID] = true })
	redistest.Until(t, "all connect with few Builds", func() bool { // as above, a stall may spoil a try
		builds.Store(0)
		clear(called)
		c := dial(t, n)
		defer func() { _ = c.Close() }()
		for len(called) < size {
			require.NoError(t, c.try())
		}
		return builds.Load() < size/4
	})
}

func TestDisablingServiceConfigsIsExplained(t *testing.T) {
	n, _, _ := trio(t)
	const remedy = `{"loadBalancingConfig": [{"rollcall": {}}]}`
	var c consumer
	redistest.Until(t, "a first call is told", func() bool { // a stall may spoil a try
		c = dial(t, n, grpc.WithDisableServiceConfig())
		return strings.Contains(fmt.Sprint(c.try()), remedy)
	})
	assert.ErrorContains(t, c.try(), remedy)
	assert.NotEqual(t, connectivity.Ready, c.GetState())

	c = dial(t, n, grpc.WithDisableServiceConfig(), grpc.WithDefaultServiceConfig(remedy))
	require.NoError(t, c.try())
	c.reaches(3)
}

func TestAStreamThatOutlastsItsConnectionCountsForNothing(t *testing.T) {
	t.Parallel()
	n := testbed.Join(t, redistest.Mini(t), testbed.Steady)
	answer := func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		_ = stream.SendHeader(nil)
		return handler(srv, stream)
	}
	p := provideOn(t, n, redistest.Listen(t), rollcall.Instance{ID: "a"}, grpc.StreamInterceptor(answer))
	stream, err := pb.NewTestServiceClient(dial(t, n)).StreamingOutputCall(t.Context(), &pb.StreamingOutputCallRequest{})
	require.NoError(t, err)
	_, err = stream.Header()
	require.NoError(t, err)
	ended := make(chan error, 1)
	defer n.OnCall(func(_ context.Context, call rollcall.Call) { ended <- call.Err })()

	p.server.Stop()
	_, err = stream.Recv()
	require.Equal(t, codes.Unavailable, status.Code(err))
	assert.Equal(t, context.Canceled, testbed.Receive(t, ended))
}

func TestAnInstanceThatRefusesEveryStreamGoesAside(t *testing.T) {
	t.Parallel()
	n := testbed.Join(t, redistest.Mini(t), testbed.Steady)
	for id, code := range map[string]codes.Code{"a": codes.OK, "b": codes.OK, "c": codes.Unavailable} {
		end := func(any, grpc.ServerStream, *grpc.StreamServerInfo, grpc.StreamHandler) error {
			return status.Error(code, "the database is down")
		}
		provideOn(t, n, redistest.Listen(t), rollcall.Instance{ID: id}, grpc.StreamInterceptor(end))
	}
	c := dial(t, n)
	c.reaches(3)
	redistest.Until(t, "c is aside", func() bool {
		stream, err := pb.NewTestServiceClient(c).StreamingOutputCall(t.Context(), &pb.StreamingOutputCallRequest{})
		require.NoError(t, err)
		_, _ = stream.Recv()
		return slices.Equal(aside(n), []string{"c"})
	})
}

func TestAnInstanceWhoseProxyRefusesEveryStreamGoesAside(t *testing.T) {
	t.Parallel()
	n := testbed.Join(t, redistest.Mini(t), testbed.Steady)
	endWell := func(any, grpc.ServerStream, *grpc.StreamServerInfo, grpc.StreamHandler) error { return nil }
	for _, id := range []string{"a", "b"} {
		provideOn(t, n, redistest.Listen(t), rollcall.Instance{ID: id}, grpc.StreamInterceptor(endWell))
	}
	proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "no upstream", http.StatusBadGateway)
	}))
	proxy.Config.Protocols = new(http.Protocols)
	proxy.Config.Protocols.SetUnencryptedHTTP2(true)
	proxy.Start()
	t.Cleanup(proxy.Close)
	n.Must(rollcall.Instance{Service: service, ID: "c", Addr: proxy.Listener.Addr().String()})

	client := pb.NewTestServiceClient(dial(t, n))
	redistest.Until(t, "c is aside", func() bool {
		if stream, err := client.StreamingOutputCall(t.Context(), &pb.StreamingOutputCallRequest{}); err == nil {
			_, _ = stream.Recv()
		}
		return slices.Equal(aside(n), []string{"c"})
	})
}

func TestAnInstanceThatWarmsUpGetsATenthOfItsShare(t *testing.T) {
	t.Parallel()
	s, cold := redistest.Mini(t), testbed.Steady
	cold.WarmUp = time.Hour
	n := testbed.Join(t, s, testbed.Steady)
	provide(t, n, "old", 0)
	provide(t, testbed.Join(t, s, cold), "new", 0)
	c := dial(t, n)
	c.reaches(2)
	assert.InDelta(t, 20, c.tally(220)["new"], 3)
}
