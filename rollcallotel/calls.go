package rollcallotel

import (
	"context"
	"errors"
	"net"
	"strconv"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/rollcall/rollcall"
)

const (
	serviceKey      = attribute.Key("rollcall.service.name") // the conventions have no stable name for a peer service
	outcomeKey      = attribute.Key("rollcall.call.outcome")
	attemptKey      = attribute.Key("rollcall.call.attempt")
	routeTimeoutKey = attribute.Key("rollcall.route.timeout")
	instanceKey     = attribute.Key("rollcall.instance.id")
	durationKey     = attribute.Key("rollcall.call.duration")
)

// buckets are those that the conventions advise for RPC.
var buckets = []float64{0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60}

// A series is the attributes of an attempt that a metric may have.
type series struct {
	service      string
	outcome      string
	errorType    string // empty unless it failed
	attempt      string // empty for a call's first
	routeTimeout bool
}

const canceled = "canceled"

func seriesOf(call rollcall.Call) series {
	s := series{service: call.Instance.Service, routeTimeout: call.RouteTimeout}
	s.outcome, s.errorType = outcomeOf(call.Err)
	switch {
	case call.Hedge:
		s.attempt = "hedge"
	case call.Retry:
		s.attempt = "retry"
	}
	return s
}

func outcomeOf(err error) (outcome, errorType string) {
	switch {
	case err == nil:
		return "ok", ""
	case errors.Is(err, rollcall.ErrAbandoned): // which also matches Canceled
		return "failed", "abandoned"
	case errors.Is(err, context.Canceled):
		return canceled, ""
	case errors.Is(err, rollcall.ErrUnreachable):
		return "failed", "unreachable"
	case errors.Is(err, rollcall.ErrInternal):
		return "failed", "internal"
	case isTimeout(err):
		return "failed", "timeout"
	}
	return "failed", semconv.ErrorTypeOther.Value.AsString()
}

func isTimeout(err error) bool {
	cause, ok := errors.AsType[net.Error](err) // context.DeadlineExceeded is one too
	return ok && cause.Timeout()
}

func (s series) attributes() []attribute.KeyValue {
	attributes := []attribute.KeyValue{serviceKey.String(s.service), outcomeKey.String(s.outcome)}
	if s.errorType != "" {
		attributes = append(attributes, semconv.ErrorTypeKey.String(s.errorType))
	}
	if s.attempt != "" {
		attributes = append(attributes, attemptKey.String(s.attempt))
	}
	if s.routeTimeout {
		attributes = append(attributes, routeTimeoutKey.Bool(true))
	}
	return attributes
}

type callRecorder struct {
	duration metric.Float64Histogram
	common   commonAttributes
	options  sync.Map // series to []metric.RecordOption, so that a call sorts and allocates no attributes
}

func newCallRecorder(meter metric.Meter, common commonAttributes) (*callRecorder, error) {
	duration, err := meter.Float64Histogram(string(durationKey), metric.WithUnit("s"), metric.WithExplicitBucketBoundaries(buckets...),
		metric.WithDescription("Duration of an attempt on an instance; for HTTP, until the headers."))
	return &callRecorder{duration: duration, common: common}, err
}

func (r *callRecorder) record(ctx context.Context, call rollcall.Call) {
	s := seriesOf(call)
	options, known := r.options.Load(s)
	if !known {
		options, _ = r.options.LoadOrStore(s, []metric.RecordOption{r.common.with(s.attributes()...)})
	}
	r.duration.Record(ctx, call.Took.Seconds(), options.([]metric.RecordOption)...)
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		annotate(span, call, s)
	}
}

// annotate puts the address on an event and not on the span, which may cover
// several attempts, or be a server's and have an address of its own.
func annotate(span trace.Span, call rollcall.Call, s series) {
	id := instanceKey.String(call.Instance.ID)
	attributes := append(s.attributes(), id, durationKey.Float64(call.Took.Seconds()))
	if host, port, err := net.SplitHostPort(call.Instance.Addr); err == nil {
		number, _ := strconv.Atoi(port) // Register takes no other port
		attributes = append(attributes, semconv.ServerAddress(host), semconv.ServerPort(number))
	}
	span.AddEvent("rollcall.attempt", trace.WithAttributes(attributes...))
	if s.outcome != canceled { // the loser of a hedge may end after the winner
		span.SetAttributes(id)
	}
}
