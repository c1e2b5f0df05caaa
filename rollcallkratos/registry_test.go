package rollcallkratos

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/go-kratos/kratos/v2/registry"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func newRegistry(t *testing.T, opts rollcall.Options) (*Registry, *testbed.Node) {
	t.Parallel()
	n := testbed.Join(t, redistest.Mini(t), opts)
	return NewRegistry(n.Client), n
}

func payAt(endpoints ...string) *registry.ServiceInstance {
	return &registry.ServiceInstance{Name: "pay", ID: "a", Endpoints: endpoints}
}

func onlyPay(t *testing.T, r *Registry) *registry.ServiceInstance {
	apps, err := r.GetService(t.Context(), "pay")
	require.NoError(t, err)
	require.Len(t, apps, 1)
	return apps[0]
}

func TestAnAppIsFoundAsItWasRegistered(t *testing.T) {
	r, n := newRegistry(t, testbed.Steady)
	for _, metadata := range []map[string]string{{}, {"zone": "华东", "version": "its own", "weight": "30"}} {
		app := payAt("grpc://127.0.0.1:9000?isSecure=false", "unix:///run/pay.sock", "http://[::1]:8000/a,b")
		app.Version, app.Metadata = "v1.2", metadata
		require.NoError(t, r.Register(t.Context(), app))
		assert.Equal(t, app, onlyPay(t, r))
		assert.NotContains(t, metadata, endpointsKey)
	}
	assert.Equal(t, 30, n.List("pay")[0].Weight)
	assert.Equal(t, 1, n.Stats().Registrations, "the second took the place of the first")

	require.NoError(t, r.Deregister(t.Context(), payAt()))
	assert.Empty(t, n.List("pay"))
	assert.NoError(t, r.Deregister(t.Context(), payAt()))
}

func TestTheAddrIsThatOfTheHTTPEndpoint(t *testing.T) {
	for want, endpoints := range map[string][]string{
		"h:2":     {"grpc://h:1", "http://h:2", "http://h:3"},
		"h:443":   {"grpcs://h:1", "https://h"},
		"[::1]:1": {"unix:///run/pay.sock", "http://", "grpc://[::1]:1", "tcp://h:2"},
	} {
		addr, err := addrOf(endpoints)
		require.NoError(t, err)
		assert.Equal(t, want, addr)
	}
}

func TestAnEndpointWithoutAHostGetsTheMachines(t *testing.T) {
	r, n := newRegistry(t, testbed.Steady)
	require.NoError(t, r.Register(t.Context(), payAt("http://0.0.0.0:8000", "grpc://:9000")))
	addr := n.List("pay")[0].Addr
	host, _, err := net.SplitHostPort(addr)
	require.NoError(t, err)
	assert.NotEqual(t, "0.0.0.0", host)
	assert.Equal(t, []string{"http://" + addr, "grpc://" + net.JoinHostPort(host, "9000")}, onlyPay(t, r).Endpoints)
}

func TestAnAppThatCannotBeListedIsToldWhy(t *testing.T) {
	r, n := newRegistry(t, testbed.Steady)
	weighing := func(weight string) *registry.ServiceInstance {
		app := payAt("http://127.0.0.1:1")
		app.Metadata = map[string]string{"weight": weight}
		return app
	}
	for says, app := range map[string]*registry.ServiceInstance{
		"has a host and a port": payAt("unix:///run/pay.sock"),
		"invalid port":          payAt("http://h:x"),
		`weight "0"`:            weighing("0"),
		`weight "1.5"`:          weighing("1.5"),
		"service":               {Endpoints: []string{"http://127.0.0.1:1"}},
	} {
		err := r.Register(t.Context(), app)
		assert.ErrorIs(t, err, rollcall.ErrInvalid)
		assert.ErrorContains(t, err, says)
	}
	assert.Empty(t, n.List("pay"))
}

func TestKratosSeesTheWeightOfAWarmUp(t *testing.T) {
	r, _ := newRegistry(t, rollcall.Options{WarmUp: time.Hour})
	require.NoError(t, r.Register(t.Context(), payAt("http://127.0.0.1:1")))
	assert.Equal(t, "10", onlyPay(t, r).Metadata["weight"])
}

func TestDeregisterDrainsUntilItsContextEnds(t *testing.T) {
	r, n := newRegistry(t, rollcall.Options{TTL: 4 * time.Hour})
	require.NoError(t, r.Register(t.Context(), payAt("http://127.0.0.1:1")))
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- r.Deregister(ctx, payAt()) }()
	redistest.Until(t, "it drains", func() bool { return n.List("pay")[0].Draining })
	cancel()
	require.NoError(t, testbed.Receive(t, ended))
	assert.Empty(t, n.List("pay"))
}

func TestAStoppingAppLeavesItsSuccessorListed(t *testing.T) {
	old, n := newRegistry(t, testbed.Steady)
	successor := NewRegistry(n.Client)
	require.NoError(t, old.Register(t.Context(), payAt("http://127.0.0.1:1")))
	require.NoError(t, successor.Register(t.Context(), payAt("http://127.0.0.1:2")))
	require.NoError(t, old.Deregister(t.Context(), payAt()))
	assert.Equal(t, []string{"http://127.0.0.1:2"}, onlyPay(t, old).Endpoints)
}

func TestNextWaitsForAChangeThatKratosCanSee(t *testing.T) {
	a := rollcall.Instance{ID: "a", Weight: 100}
	loaded, lighter, draining := a, a, a
	loaded.Load, lighter.Weight, draining.Draining = 7, 50, true
	lists := make(chan []rollcall.Instance, 5)
	for _, list := range [][]rollcall.Instance{nil, {a}, {loaded}, {lighter}, {draining}} {
		lists <- list
	}
	w := serviceWatcher{watch: &watch[[]rollcall.Instance]{values: lists}}
	for _, want := range [][]rollcall.Instance{{a}, {lighter}, nil} {
		got, err := w.Next()
		require.NoError(t, err)
		assert.Equal(t, appsOf(want), got)
	}
}

func TestAWatcherEndsAsKratosExpects(t *testing.T) {
	r, n := newRegistry(t, testbed.Steady)
	start := func(ctx context.Context) (registry.Watcher, <-chan error) {
		w, err := r.Watch(ctx, "pay")
		require.NoError(t, err)
		ended := make(chan error, 1)
		go func() {
			_, err := w.Next()
			ended <- err
		}()
		return w, ended
	}
	w, ended := start(t.Context())
	require.NoError(t, w.Stop())
	assert.ErrorIs(t, testbed.Receive(t, ended), context.Canceled)

	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	w, ended = start(ctx)
	assert.ErrorIs(t, testbed.Receive(t, ended), context.DeadlineExceeded)
	require.NoError(t, w.Stop())
	_, err := w.Next()
	assert.ErrorIs(t, err, context.Canceled, "or Kratos would go on asking")

	_, ended = start(t.Context())
	require.NoError(t, n.Close())
	err = testbed.Receive(t, ended)
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorIs(t, err, rollcall.ErrClosed)
}
