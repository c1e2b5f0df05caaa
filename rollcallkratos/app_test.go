package rollcallkratos

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-kratos/kratos/v2"
	"github.com/go-kratos/kratos/v2/log"
	"github.com/go-kratos/kratos/v2/middleware"
	kratosgrpc "github.com/go-kratos/kratos/v2/transport/grpc"
	kratoshttp "github.com/go-kratos/kratos/v2/transport/http"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/rollcallgrpc"
)

// kratosLog has what every test made Kratos log.
var kratosLog = new(testbed.Buffer)

func TestMain(m *testing.M) {
	log.SetLogger(log.NewStdLogger(kratosLog))
	testbed.Main(m)
}

// patient gives callers on a busy machine a second and more to hear of a drain.
var patient = rollcall.Options{TTL: time.Minute, RefreshInterval: time.Second}

// An app is a real Kratos app, in a process of its own.
type app struct {
	*kratos.App
	node                 *testbed.Node
	httpCalls, grpcCalls atomic.Int64
	ended                chan struct{}
}

// startPay starts an instance of pay that serves HTTP and gRPC.
func startPay(t *testing.T, s *redistest.Server, id string) *app {
	a := new(app)
	count := func(next middleware.Handler) middleware.Handler {
		return func(ctx context.Context, request any) (any, error) {
			a.grpcCalls.Add(1)
			return next(ctx, request)
		}
	}
	rpc := kratosgrpc.NewServer(kratosgrpc.Address("127.0.0.1:0"), kratosgrpc.Middleware(count))
	web := kratoshttp.NewServer(kratoshttp.Address("127.0.0.1:0"))
	web.HandleFunc("/id", func(w http.ResponseWriter, _ *http.Request) {
		a.httpCalls.Add(1)
		_, _ = fmt.Fprintf(w, "%q", id)
	})
	a.start(t, s, kratos.Name("pay"), kratos.ID(id), kratos.Version("v1.2"), kratos.Server(rpc, web))
	return a
}

func (a *app) start(t *testing.T, s *redistest.Server, opts ...kratos.Option) {
	started := make(chan struct{})
	a.node, a.ended = testbed.Join(t, s, patient), make(chan struct{})
	a.App = kratos.New(append(opts, kratos.Registrar(NewRegistry(a.node.Client)), kratos.AfterStart(func(context.Context) error {
		close(started)
		return nil
	}))...)
	go func() {
		defer close(a.ended)
		assert.NoError(t, a.Run())
	}()
	t.Cleanup(func() { a.stop(t) })
	testbed.Receive(t, started)
}

func (a *app) stop(t *testing.T) {
	require.NoError(t, a.Stop())
	testbed.Receive(t, a.ended)
}

// callPay returns a function that calls pay once with each of Kratos's clients.
func callPay(t *testing.T, n *testbed.Node) func() error {
	const target, timeout = "discovery:///pay", time.Minute
	registry := NewRegistry(n.Client)
	web, err := kratoshttp.NewClient(t.Context(), kratoshttp.WithEndpoint(target), kratoshttp.WithDiscovery(registry),
		kratoshttp.WithBlock(), kratoshttp.WithTimeout(timeout))
	require.NoError(t, err)
	conn, err := kratosgrpc.DialInsecure(t.Context(), kratosgrpc.WithEndpoint(target), kratosgrpc.WithDiscovery(registry),
		kratosgrpc.WithTimeout(timeout))
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, web.Close())
		assert.NoError(t, conn.Close())
	})
	return func() error {
		if err := web.Invoke(context.Background(), http.MethodPost, "/id", nil, new(string)); err != nil {
			return err
		}
		_, err := grpc_health_v1.NewHealthClient(conn).Check(context.Background(), new(grpc_health_v1.HealthCheckRequest))
		return err
	}
}

func (a *app) getsCalls(t *testing.T) {
	t.Helper()
	web, rpc := a.httpCalls.Load(), a.grpcCalls.Load()
	redistest.Until(t, a.ID()+" gets HTTP and gRPC calls", func() bool { return a.httpCalls.Load() > web && a.grpcCalls.Load() > rpc })
}

func TestADeployFailsNoCallOfKratosClients(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		old := startPay(t, s, "old")
		load := testbed.StartLoad(t, 2, callPay(t, testbed.Join(t, s, testbed.Steady)))
		old.getsCalls(t)
		replacement := startPay(t, s, "new")
		replacement.getsCalls(t)
		old.stop(t)
		replacement.getsCalls(t)
		assert.Empty(t, load.Stop())
		replacement.node.Sees("pay", "new")
	})
}

func TestOneDrainCoversHTTPAndGRPC(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	drained, _ := startPay(t, s, "a"), startPay(t, s, "b")
	n := testbed.Join(t, s, testbed.Steady)
	load := testbed.StartLoad(t, 1, callPay(t, n))
	drained.getsCalls(t)

	require.NoError(t, n.SetDraining(t.Context(), "pay", "a", true))
	redistest.Until(t, "it gets none of 20 calls", func() bool {
		before := drained.httpCalls.Load() + drained.grpcCalls.Load()
		load.Run(20)
		return drained.httpCalls.Load()+drained.grpcCalls.Load() == before
	})
	require.NoError(t, n.SetDraining(t.Context(), "pay", "a", false))
	drained.getsCalls(t)
	assert.Empty(t, load.Stop())
}

func TestKratosClientsGoOnThroughAnOutage(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	pay, n := startPay(t, s, "a"), testbed.Join(t, s, testbed.Steady)
	load := testbed.StartLoad(t, 1, callPay(t, n))
	n.Link.Cut()
	redistest.Until(t, "the outage is noticed", func() bool { return !n.Stats().Connected })
	pay.getsCalls(t)
	n.Link.Restore()
	startPay(t, s, "b").getsCalls(t)
	assert.Empty(t, load.Stop())
}

func TestTheHTTPPortIsCallableThroughTransport(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	startPay(t, s, "a") // whose first endpoint is for gRPC
	resp, err := (&http.Client{Transport: testbed.Join(t, s, testbed.Steady).Transport(nil)}).Get("http://pay/id")
	require.NoError(t, err)
	body, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	assert.Equal(t, `"a"`, string(body))
}

func TestAKratosClientCallsAPlainInstance(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `"plain"`) }))
	defer server.Close()
	n := testbed.Join(t, redistest.Mini(t), testbed.Steady)
	n.Must(rollcall.Instance{Service: "pay", Addr: server.Listener.Addr().String()})

	client, err := kratoshttp.NewClient(t.Context(), kratoshttp.WithEndpoint("discovery:///pay"),
		kratoshttp.WithDiscovery(NewRegistry(n.Client)), kratoshttp.WithBlock(), kratoshttp.WithTimeout(time.Minute))
	require.NoError(t, err)
	var reply string
	require.NoError(t, client.Invoke(t.Context(), http.MethodGet, "/", nil, &reply))
	assert.Equal(t, "plain", reply)
	assert.NoError(t, client.Close())
}

func TestAnAppWithoutEndpointsRunsAndIsNotListed(t *testing.T) {
	t.Parallel()
	worker := new(app)
	worker.start(t, redistest.Mini(t), kratos.Name("worker"))
	assert.Empty(t, worker.node.List("worker"))
	assert.Contains(t, kratosLog.String(), `app "worker" has no endpoint`)
}

func TestAnAppStopsWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	pay := startPay(t, s, "a")
	// Kratos does not wait for its servers to serve, and Run fails if one is stopped before that.
	require.NoError(t, callPay(t, testbed.Join(t, s, testbed.Steady))())
	pay.node.Link.Cut()
	pay.stop(t)
	assert.Zero(t, pay.node.Stats().Registrations)
	assert.Contains(t, kratosLog.String(), `taking app "pay" off the list`)
}

func TestRollcallGRPCDialsTheGRPCPortOfAnAppThatAlsoServesHTTP(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	pay, n := startPay(t, s, "a"), testbed.Join(t, s, testbed.Steady)
	conn, err := grpc.NewClient("rollcall:///pay", rollcallgrpc.DialOption(n.Client), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer func() { assert.NoError(t, conn.Close()) }()
	_, err = grpc_health_v1.NewHealthClient(conn).Check(t.Context(), new(grpc_health_v1.HealthCheckRequest))
	require.NoError(t, err)
	assert.EqualValues(t, 1, pay.grpcCalls.Load())
}
