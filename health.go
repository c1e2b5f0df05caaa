package rollcall

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/call/health"
	"github.com/rollcall/rollcall/internal/call/httpcall"
)

// More outcomes of a call, beside [ErrUnreachable]. Wrap one in the error given
// to the done of [Client.Begin], or look for the first two in [Call.Err].
var (
	// ErrInternal means that the instance answered with an error of its own, such
	// as HTTP 500. That counts only in the comparison with its peers. Under
	// [WithKey] it counts only once the instance fails most of several different keys.
	ErrInternal = health.ErrInternal

	// ErrAbandoned means that the caller gave up waiting for an answer. That counts
	// only in the comparison with peers, and only after far longer than they take.
	ErrAbandoned = health.ErrAbandoned

	// ErrNotSent means that the call never left the process. It counts for nothing.
	ErrNotSent = health.ErrNotSent
)

// Health is what a client's calls have shown of an instance since that started.
type Health struct {
	Instance Instance
	InFlight int
	Latency  time.Duration // as [Endpoint.Latency]

	// Calls have ended. Failures are those of them that counted against the instance.
	Calls, Failures uint64

	// Aside says why the instance is set aside, and is empty if it is not. The text
	// stays the same while the cause does.
	Aside string
}

// Health returns every instance that the client may call: those of the services
// that it follows, but for draining ones, sorted by service and ID. It does no I/O.
func (c *Client) Health() []Health { return c.healthOf(func(*Endpoint) bool { return true }) }

func (c *Client) healthOf(wanted func(*Endpoint) bool) []Health {
	var all []Health
	c.calls.Each(func(service string, e *Endpoint) {
		if !e.Draining && wanted(e) {
			h := Health{Instance: e.clone(), InFlight: e.InFlight(), Latency: e.Latency(), Aside: e.run.WhyAside()}
			h.Instance.Service = service
			h.Calls, h.Failures = e.run.Calls()
			all = append(all, h)
		}
	})
	byInstance := func(a, b Health) int {
		return cmp.Or(cmp.Compare(a.Instance.Service, b.Instance.Service), cmp.Compare(a.Instance.ID, b.Instance.ID))
	}
	slices.SortFunc(all, byInstance)

	// An instance is in one more Pool for each gRPC connection.
	merged := all[:0]
	for _, h := range all {
		if len(merged) == 0 || byInstance(merged[len(merged)-1], h) != 0 {
			merged = append(merged, h)
			continue
		}
		m := &merged[len(merged)-1]
		m.InFlight, m.Calls, m.Failures = m.InFlight+h.InFlight, m.Calls+h.Calls, m.Failures+h.Failures
		m.Latency, m.Aside = max(m.Latency, h.Latency), max(m.Aside, h.Aside)
	}
	return merged
}

// A Call is one attempt on an instance.
type Call struct {
	Instance Instance      // its Metadata is shared: do not change it
	Took     time.Duration // for HTTP, until the headers

	// Err is nil, or what counted against the instance, or the caller's
	// cancellation. That matches [context.Canceled], and also [ErrAbandoned] if it
	// came so late that it counted.
	Err error

	// Only [Client.Transport] sets these.
	Retry        bool // it followed an attempt that went badly
	Hedge        bool // it was sent because another was overdue
	RouteTimeout bool // the route's timeout or try-timeout ended it; Err matches [context.DeadlineExceeded]
}

// OnCall has fn called after each attempt through [Client.Transport],
// [Client.Begin] or gRPC, until stop. It gets the attempt's context, runs on the
// goroutine that ends the attempt, and must return promptly.
func (c *Client) OnCall(fn func(context.Context, Call)) (stop func()) {
	return c.calls.Hook(func(ctx context.Context, call health.Ended[*Endpoint]) {
		kind := httpcall.KindOf(ctx)
		_, timedOut := errors.AsType[*httpcall.Timeout](call.Err)
		fn(ctx, Call{
			Instance: call.Endpoint.Instance, Took: call.Took, Err: call.Err,
			Retry: kind == httpcall.Retry, Hedge: kind == httpcall.Hedge, RouteTimeout: timedOut,
		})
	})
}
