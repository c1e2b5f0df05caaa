package rollcallotel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// A backend is where metrics go.
type backend struct {
	t        testing.TB
	reader   *sdkmetric.ManualReader
	provider *sdkmetric.MeterProvider
}

func newBackend(t testing.TB) *backend {
	reader := sdkmetric.NewManualReader()
	return &backend{t, reader, sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))}
}

func instrumented(t *testing.T) (*testbed.Node, *backend) {
	n, b := testbed.Join(t, redistest.Mini(t), testbed.Steady), newBackend(t)
	_, err := Instrument(n.Client, WithMeterProvider(b.provider))
	require.NoError(t, err)
	return n, b
}

// collect returns values by "name attribute=value,...", and a histogram's count.
func (b *backend) collect() map[string]float64 {
	var collected metricdata.ResourceMetrics
	require.NoError(b.t, b.reader.Collect(context.Background(), &collected))
	values := map[string]float64{}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			put := func(attributes attribute.Set, value float64) {
				values[strings.TrimSpace(m.Name+" "+attributes.Encoded(attribute.DefaultEncoder()))] = value
			}
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, point := range data.DataPoints {
					put(point.Attributes, float64(point.Value))
				}
			case metricdata.Gauge[float64]:
				for _, point := range data.DataPoints {
					put(point.Attributes, point.Value)
				}
			case metricdata.Histogram[float64]:
				for _, point := range data.DataPoints {
					put(point.Attributes, float64(point.Count))
				}
			}
		}
	}
	return values
}

func (b *backend) shows(series string, want float64) {
	b.t.Helper()
	redistest.Until(b.t, fmt.Sprint(series, " is ", want), func() bool {
		got, present := b.collect()[series]
		return present && got == want
	})
}

const (
	available = "rollcall.instance.listed rollcall.instance.state=available,rollcall.service.name=pay"
	aside     = "rollcall.instance.listed rollcall.instance.state=aside,rollcall.service.name=pay"
	goodCalls = "rollcall.call.duration rollcall.call.outcome=ok,rollcall.service.name=pay"
)

func failedCalls(errorType string) string {
	return "rollcall.call.duration error.type=" + errorType + ",rollcall.call.outcome=failed,rollcall.service.name=pay"
}

func call(t testing.TB, rc *rollcall.Client, outcome error) {
	_, done, err := rc.Begin(context.Background(), "pay")
	require.NoError(t, err)
	done(outcome)
}

func TestEveryFieldOfStatsIsAMetric(t *testing.T) {
	b := newBackend(t)
	stats := rollcall.Stats{
		Connected: true, LastContact: time.Now().Add(-time.Hour), Registrations: 2, Services: 3, Bindings: 4,
		Events: 5, Snapshots: 6, Reconnects: 7, HeartbeatErrors: 8, RejectedRevisions: 9, Behind: 10,
	}
	_, err := observeStats(b.provider.Meter(scope), nil, func() rollcall.Stats { return stats })
	require.NoError(t, err)

	got := b.collect()
	assert.Len(t, got, reflect.TypeOf(stats).NumField())
	assert.InDelta(t, 3600, got["rollcall.redis.silence"], 600)
	assert.Subset(t, got, map[string]float64{
		"rollcall.redis.connected": 1, "rollcall.registration.active": 2, "rollcall.service.followed": 3, "rollcall.binding.active": 4,
		"rollcall.view.events": 5, "rollcall.view.snapshots": 6, "rollcall.redis.reconnects": 7, "rollcall.heartbeat.errors": 8,
		"rollcall.binding.rejections": 9, "rollcall.view.behind": 10,
	})

	stats = rollcall.Stats{}
	assert.NotContains(t, b.collect(), "rollcall.redis.silence", "Redis has never answered")
}

func TestAnOutageShowsWhileTheInstancesStay(t *testing.T) {
	t.Parallel()
	n, b := instrumented(t)
	n.Add("pay", "a")
	n.Sees("pay", "a")
	b.shows("rollcall.redis.connected", 1)
	n.Link.Cut()
	b.shows("rollcall.redis.connected", 0)
	b.shows(available, 1)
}

func TestInstancesAreCountedByServiceAndState(t *testing.T) {
	t.Parallel()
	n, b := instrumented(t)
	registrations := []*rollcall.Registration{n.Add("pay", "first"), n.Add("pay", "second"), n.Add("pay", "third")}
	_, done, err := n.Begin(t.Context(), "pay")
	require.NoError(t, err)
	assert.Subset(t, b.collect(), map[string]float64{available: 3, aside: 0, "rollcall.call.active rollcall.service.name=pay": 1})

	done(rollcall.ErrUnreachable)
	got := b.collect()
	assert.Subset(t, got, map[string]float64{available: 2, aside: 1, "rollcall.call.active rollcall.service.name=pay": 0})
	assert.NotRegexp(t, `first|second|third|127\.0`, fmt.Sprint(got), "no label names an instance")

	for _, reg := range registrations {
		require.NoError(t, reg.Unregister())
	}
	b.shows(available, 0)
	b.shows(aside, 0)
}

func TestAServiceWithoutInstancesIsZeroForAnHour(t *testing.T) {
	c, start := census{lastSeen: map[string]time.Time{}}, time.Now()
	c.count([]rollcall.Health{{Instance: rollcall.Instance{Service: "pay"}}}, start)
	assert.Equal(t, map[string]tally{"pay": {}}, c.count(nil, start.Add(59*time.Minute)))
	assert.Empty(t, c.count(nil, start.Add(61*time.Minute)))
	assert.Empty(t, c.lastSeen)
}

func TestCallsAreCountedByOutcome(t *testing.T) {
	t.Parallel()
	n, b := instrumented(t)
	n.Add("pay", "a")
	for _, outcome := range []error{
		nil, nil, context.Canceled, rollcall.ErrNotSent, rollcall.ErrInternal,
		fmt.Errorf("reading: %w", context.DeadlineExceeded), errors.New("order 17"), errors.New("order 18"), rollcall.ErrUnreachable,
	} {
		call(t, n.Client, outcome)
	}
	assert.Subset(t, b.collect(), map[string]float64{
		goodCalls: 2, "rollcall.call.duration rollcall.call.outcome=canceled,rollcall.service.name=pay": 1,
		failedCalls("internal"): 1, failedCalls("timeout"): 1, failedCalls("_OTHER"): 2, failedCalls("unreachable"): 1,
	})
	late := rollcall.Call{Err: errors.Join(context.Canceled, rollcall.ErrAbandoned)}
	assert.Equal(t, series{outcome: "failed", errorType: "abandoned"}, seriesOf(late))
}

func TestRetriesHedgesAndTimeoutsHaveSeriesOfTheirOwn(t *testing.T) {
	t.Parallel()
	const ok, failed = "rollcall.call.outcome=ok,rollcall.service.name=pay", "rollcall.call.outcome=failed,"
	for _, c := range []struct {
		setting, value string
		clientTimeout  time.Duration
		series         string
	}{
		{"retries", "1", 0, "rollcall.call.attempt=retry," + ok},
		{"hedge", "1ms", 0, "rollcall.call.attempt=hedge," + ok},
		{"timeout", "200ms", 0, "error.type=timeout," + failed + "rollcall.route.timeout=true,rollcall.service.name=pay"},
		{"timeout", "off", time.Second, "error.type=timeout," + failed + "rollcall.service.name=pay"},
	} {
		n, b := instrumented(t)
		require.NoError(t, n.Config(rollcall.RoutesConfig).Set(t.Context(), "pay."+c.setting, c.value))
		var requests atomic.Int32
		web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case requests.Add(1) > 1:
			case c.setting == "retries":
				w.WriteHeader(http.StatusServiceUnavailable)
			default:
				<-r.Context().Done()
			}
		}))
		t.Cleanup(web.Close)
		for _, id := range []string{"a", "b"} {
			n.Must(rollcall.Instance{Service: "pay", ID: id, Addr: web.Listener.Addr().String()})
		}
		n.Sees("pay", "a", "b")
		client := &http.Client{Transport: n.Transport(nil), Timeout: c.clientTimeout}
		redistest.Until(t, c.series, func() bool { // the hedge may reach the server first
			requests.Store(0)
			if resp, err := client.Get("http://pay/"); err == nil {
				require.NoError(t, resp.Body.Close())
			}
			return b.collect()["rollcall.call.duration "+c.series] > 0
		})
		if c.setting != "retries" {
			assert.NotContains(t, b.collect(), failedCalls("_OTHER"))
		}
	}
}

func TestEachAttemptIsOnTheSpanOfAnHTTPClient(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "paid") }))
	defer server.Close()
	hangsUp := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer hangsUp.Close()
	first := rollcall.BalancerFunc(func(endpoints []*rollcall.Endpoint) rollcall.Picker {
		return func(context.Context) *rollcall.Endpoint { return endpoints[0] }
	})
	n := testbed.Join(t, redistest.Mini(t), rollcall.Options{Balancer: first})
	n.Must(rollcall.Instance{Service: "pay", ID: "a", Addr: hangsUp.Listener.Addr().String()})
	n.Must(rollcall.Instance{Service: "pay", ID: "b", Addr: server.Listener.Addr().String()})
	_, err := Instrument(n.Client, WithMeterProvider(newBackend(t).provider))
	require.NoError(t, err)

	spans := tracetest.NewSpanRecorder()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	client := &http.Client{Transport: otelhttp.NewTransport(n.Transport(nil), otelhttp.WithTracerProvider(tracers))}
	resp, err := client.Get("http://pay/")
	require.NoError(t, err)
	_, err = io.ReadAll(resp.Body)
	require.NoError(t, errors.Join(err, resp.Body.Close()))

	require.Len(t, spans.Ended(), 1)
	span := spans.Ended()[0]
	require.Len(t, span.Events(), 2)
	assert.Subset(t, span.Events()[0].Attributes, []attribute.KeyValue{instanceKey.String("a"), outcomeKey.String("failed")})
	assert.Subset(t, span.Events()[1].Attributes, []attribute.KeyValue{
		instanceKey.String("b"), outcomeKey.String("ok"), attribute.String("rollcall.service.name", "pay"), attribute.String("server.address", "127.0.0.1"),
	})
	assert.Subset(t, span.Attributes(), []attribute.KeyValue{instanceKey.String("b"), attribute.String("server.address", "pay")})
}

func TestStopEndsOneClientOfSeveral(t *testing.T) {
	t.Parallel()
	s, b := redistest.Mini(t), newBackend(t)
	join := func(name string) (*testbed.Node, func() error) {
		n := testbed.Join(t, s, testbed.Steady)
		stop, err := Instrument(n.Client, WithMeterProvider(b.provider), WithAttributes(attribute.String("x", name)))
		require.NoError(t, err)
		n.Add("pay", name)
		call(t, n.Client, nil)
		return n, stop
	}
	stopped, stop := join("stopped")
	running, _ := join("running")
	b.shows("rollcall.registration.active x=stopped", 1)

	require.NoError(t, stop())
	require.NoError(t, stop())
	call(t, stopped.Client, nil)
	call(t, running.Client, nil)
	got := b.collect()
	assert.Subset(t, got, map[string]float64{goodCalls + ",x=stopped": 1, goodCalls + ",x=running": 2, available + ",x=running": 2})
	assert.NotContains(t, got, "rollcall.registration.active x=stopped")
	assert.NotContains(t, got, available+",x=stopped")
}

func TestTheDefaultIsTheGlobalProvider(t *testing.T) {
	n, b := testbed.Join(t, redistest.Mini(t), testbed.Steady), newBackend(t)
	otel.SetMeterProvider(b.provider)
	stop, err := Instrument(n.Client)
	require.NoError(t, err)
	n.Add("pay", "a")
	call(t, n.Client, nil)
	assert.Subset(t, b.collect(), map[string]float64{goodCalls: 1, available: 1})
	assert.NoError(t, stop())
}

func BenchmarkRecord(b *testing.B) {
	recorder, err := newCallRecorder(newBackend(b).provider.Meter(scope), nil)
	require.NoError(b, err)
	attempt := rollcall.Call{Instance: rollcall.Instance{Service: "pay"}, Took: time.Millisecond}
	b.ReportAllocs()
	for b.Loop() {
		recorder.record(context.Background(), attempt)
	}
}
