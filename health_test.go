package rollcall_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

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

// withSick returns a caller of the healthy "a" and "b", and of "c", which answers with sick.
func withSick(t *testing.T, opts rollcall.Options, sick http.HandlerFunc) (*testbed.Node, *http.Client) {
	t.Parallel()
	n := join(t, redistest.Mini(t), opts)
	serve(t, n, "a", echo)
	serve(t, n, "b", echo)
	serve(t, n, "c", sick)
	n.Sees("pay", "a", "b", "c")
	return n, httpClient(t, n, nil)
}

func hang(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.ReadAll(r.Body) // or the server would not notice that the caller has left
	<-r.Context().Done()
}

func answer500(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }

func TestASickInstanceBehindAProxyGoesAside(t *testing.T) {
	t.Parallel()
	var turn atomic.Int32
	for name, sick := range map[string]http.HandlerFunc{
		"it hangs, and users hang up": hang,
		"it answers 500":              answer500,
		"it answers 503 to every other call": func(w http.ResponseWriter, _ *http.Request) {
			if turn.Add(1)%2 == 0 {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			n, client := withSick(t, steady, sick)
			front := httptest.NewServer(&httputil.ReverseProxy{
				Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: "pay"}) },
				Transport: client.Transport,
				ErrorLog:  log.New(io.Discard, "", 0),
			})
			t.Cleanup(front.Close)
			user := &http.Client{Transport: front.Client().Transport, Timeout: 500 * time.Millisecond}
			load := testbed.StartLoad(t, 2, func() error {
				return errOf(send(t.Context(), user, http.MethodPost, front.URL, strings.NewReader("x")))
			})
			n.Logs("its calls go badly far more often than its peers'")
			load.Stop()
			assert.Equal(t, []string{"c"}, aside(n))
		})
	}
}

// drive makes reported calls, each of which ends at once as outcome says.
func drive(ctx context.Context, t *testing.T, p *rollcall.Pool, calls int, outcome func(id string) error) map[string]int {
	counts := map[string]int{}
	for range calls {
		inst, done, err := p.Begin(ctx)
		require.NoError(t, err)
		counts[inst.ID]++
		time.Sleep(time.Millisecond)
		done(outcome(inst.ID))
	}
	return counts
}

func failing(sick string, err error) func(string) error {
	return func(id string) error {
		if id == sick {
			return err
		}
		return nil
	}
}

func TestEveryBalancerGoesAroundAnInstanceThatErrsAtOnce(t *testing.T) {
	t.Parallel()
	for name, b := range builtIn() {
		synctest.Test(t, func(t *testing.T) {
			assert.Less(t, drive(t.Context(), t, poolOf(b, equals(3)), 3000, failing("0", rollcall.ErrInternal))["0"], 30, name)
		})
	}
}

func TestAnInstanceReturnsByOneTrialAtATime(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := poolOf(nil, equals(3))
		drive(t.Context(), t, p, 30, failing("0", errFailed))
		// trials begins 100 calls, and leaves those on "0" hanging.
		trials := func() (dones []func(error)) {
			for range 100 {
				if inst, done, _ := p.Begin(t.Context()); inst.ID == "0" {
					dones = append(dones, done)
				} else {
					done(nil)
				}
			}
			return dones
		}
		assert.Empty(t, trials())
		time.Sleep(2 * time.Second)
		assert.Len(t, trials(), 1)
		time.Sleep(4 * time.Second)
		assert.Empty(t, trials(), "the trial is still in flight")
		time.Sleep(time.Second)
		for range 3 {
			assert.Equal(t, []string{"1", "2"}, inUse(t, p))
			dones := trials()
			require.Len(t, dones, 1)
			dones[0](nil)
		}
		assert.Equal(t, []string{"0", "1", "2"}, inUse(t, p))
	})
}

func TestAnInstanceThatGetsNoReportedCallReturnsAfterTheLongestTimeAside(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := poolOf(nil, equals(2))
		call(t, p, "0", rollcall.ErrUnreachable)
		time.Sleep(29 * time.Second)
		assert.Equal(t, []string{"1"}, inUse(t, p))
		time.Sleep(2 * time.Second)
		assert.Equal(t, []string{"0", "1"}, inUse(t, p))
	})
}

func TestPeersAreThoseThatTheBalancerCalls(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		near := func(inst rollcall.Instance) bool { return inst.ID < "2" }
		p := poolOf(rollcall.Only(near, nil), equals(8))
		drive(t.Context(), t, p, 500, func(string) error { return rollcall.ErrInternal })
		assert.Equal(t, []string{"0", "1"}, inUse(t, p), "the two are alike")
		drive(t.Context(), t, p, 100, failing("0", rollcall.ErrInternal))
		assert.Equal(t, []string{"1"}, inUse(t, p))
	})
}

func TestATrialEndsAtTheHeaders(t *testing.T) {
	var recovered atomic.Bool
	n, client := withSick(t, steady, func(w http.ResponseWriter, r *http.Request) {
		if !recovered.Load() {
			answer500(w, r)
			return
		}
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	until(t, "it is aside", func() bool {
		require.NoError(t, errOf(send(t.Context(), client, http.MethodGet, "http://pay/", nil)))
		return aside(n) != nil
	})
	recovered.Store(true)
	until(t, "it is back, though no download has ended", func() bool {
		resp, err := client.Get("http://pay/")
		require.NoError(t, err)
		if resp.ContentLength < 0 {
			t.Cleanup(func() { _ = resp.Body.Close() })
		} else {
			_ = resp.Body.Close()
		}
		return aside(n) == nil
	})
	n.Logs("its trial calls went well")
	assert.Equal(t, 1, n.Log.Count("is set aside"))
	assert.Equal(t, 1, n.Log.Count("is back"))
}

func TestOneKeyThatFailsBlamesNobody(t *testing.T) {
	n, client := withSick(t, steady, answer500)
	for range 100 {
		require.NoError(t, errOf(send(rollcall.WithKey(t.Context(), "poison"), client, http.MethodGet, "http://pay/", nil)))
	}
	assert.Zero(t, failures(n))
}

func TestKeepOutliersTurnsTheComparisonOff(t *testing.T) {
	n, client := withSick(t, rollcall.Options{TTL: time.Minute, KeepOutliers: true}, answer500)
	for range 150 {
		require.NoError(t, errOf(send(t.Context(), client, http.MethodGet, "http://pay/", nil)))
	}
	assert.EqualValues(t, 50, failures(n))
	assert.Empty(t, aside(n))
}

func TestCallsThatNeverLeftCountForNothing(t *testing.T) {
	n, client := withSick(t, rollcall.Options{TTL: time.Minute, Balancer: rollcall.ConsistentHash()}, echo)
	n.OnCall(func(_ context.Context, call rollcall.Call) { t.Error("told of", call) })
	past, cancel := context.WithDeadline(t.Context(), time.Now().Add(-time.Second))
	defer cancel()
	for i := range 30 {
		ctx := rollcall.WithKey(past, fmt.Sprint(i))
		require.ErrorIs(t, errOf(send(ctx, client, http.MethodGet, "http://pay/", nil)), context.DeadlineExceeded)

		_, done, err := n.Begin(ctx, "pay")
		require.NoError(t, err)
		done(ctx.Err())

		_, err = client.Transport.RoundTrip(&http.Request{URL: &url.URL{Scheme: "http", Host: "pay"}, Header: http.Header{"Bad Name": {"x"}}})
		require.ErrorContains(t, err, "invalid header")
	}
	for _, h := range n.Health() {
		assert.Equal(t, rollcall.Health{Instance: h.Instance}, h)
	}
}

func TestHealthAndOnCallShowEachAttempt(t *testing.T) {
	n, _ := ordered(t)
	dead(t, n, "a")
	serve(t, n, "b", answer500)
	n.Must(rollcall.Instance{Service: "pay", ID: "c", Addr: "127.0.0.1:1", Draining: true})
	n.Add("mail", "z")
	type traceKey struct{}
	var told []rollcall.Call
	n.OnCall(func(context.Context, rollcall.Call) { panic("a bad hook") })
	stop := n.OnCall(func(ctx context.Context, call rollcall.Call) {
		assert.Equal(t, "trace", ctx.Value(traceKey{}))
		told = append(told, call)
	})
	ctx := context.WithValue(t.Context(), traceKey{}, "trace")
	require.NoError(t, errOf(send(ctx, httpClient(t, n, nil), http.MethodGet, "http://pay/", nil)))
	_, done, err := n.Begin(ctx, "mail")
	require.NoError(t, err)

	var shown []string
	for _, h := range n.Health() {
		shown = append(shown, fmt.Sprintf("%s/%s %d %d %d %s", h.Instance.Service, h.Instance.ID, h.InFlight, h.Calls, h.Failures, h.Aside))
	}
	assert.Equal(t, []string{"mail/z 1 0 0 ", "pay/a 0 1 1 unreachable", "pay/b 0 1 1 "}, shown)

	done(nil)
	stop()
	_, done, _ = n.Begin(ctx, "mail")
	done(nil)
	require.Len(t, told, 3)
	for i, want := range []error{rollcall.ErrUnreachable, rollcall.ErrInternal, nil} {
		assert.Equal(t, []string{"a", "b", "z"}[i], told[i].Instance.ID)
		assert.ErrorIs(t, told[i].Err, want)
		assert.Positive(t, told[i].Took)
	}
	assert.Equal(t, 1, n.Log.Count("an OnCall function panicked"))
}

func TestDoneAfterCloseRunsNoBuild(t *testing.T) {
	t.Parallel()
	var builds atomic.Int32
	s := redistest.Mini(t)
	owner := join(t, s, steady)
	owner.Add("pay", "a")
	owner.Add("pay", "b")
	n := join(t, s, rollcall.Options{TTL: time.Minute, Balancer: rollcall.BalancerFunc(func(endpoints []*rollcall.Endpoint) rollcall.Picker {
		builds.Add(1)
		return rollcall.RoundRobin().Build(endpoints)
	})})
	_, done, err := n.Begin(t.Context(), "pay")
	require.NoError(t, err)
	require.NoError(t, n.Close())
	assert.Positive(t, builds.Swap(0))
	done(rollcall.ErrUnreachable)
	assert.Zero(t, builds.Load())
}
