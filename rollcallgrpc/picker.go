package rollcallgrpc

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/rollcall/rollcall"
)

// A picker finds the connection for the Pool's choice.
type picker struct {
	service  string
	pool     *rollcall.Pool
	conns    map[run]*connection
	hopeful  bool // a later picker may have an instance where this one has none
	connErr  error
	outdated atomic.Bool // the Pool has moved on, and the next picker is about to come
}

// picksPerCall lets a balancer that does not mind which instance it gets go
// around one that is connecting. A hash names the same one again, and its call waits.
const picksPerCall = 4

func (p *picker) Pick(info balancer.PickInfo) (balancer.PickResult, error) {
	ctx, lane := outgoingLane(info.Ctx)
	for range picksPerCall {
		inst, done, err := p.pool.Begin(ctx)
		if err != nil {
			return balancer.PickResult{}, p.explain(err)
		}
		if conn := p.conns[runOf(inst)]; conn != nil && conn.usable.Load() {
			method := info.FullMethodName
			conn.silence.begin()
			return balancer.PickResult{SubConn: conn.SubConn, Metadata: lane, Done: func(end balancer.DoneInfo) {
				conn.ended(end)
				done(outcome(method, end))
			}}, nil
		}
		done(rollcall.ErrNotSent)
	}
	return balancer.PickResult{}, balancer.ErrNoSubConnAvailable
}

// explain turns the Pool's having no instance into the call's error, or into a wait.
func (p *picker) explain(err error) error {
	switch {
	case p.hopeful, p.outdated.Load():
		return balancer.ErrNoSubConnAvailable
	case p.connErr != nil:
		// Not wrapped: gRPC would end even a WaitForReady call on a status error inside.
		return fmt.Errorf("rollcall: service %q: no instance is reachable: %v", p.service, p.connErr)
	}
	return err
}

// outcome says what the end of a call shows of its instance, as Begin's done takes it.
func outcome(method string, end balancer.DoneInfo) error {
	if !end.BytesSent { // also when gRPC is about to pick again
		return rollcall.ErrNotSent
	}
	switch code := status.Code(end.Err); code {
	case codes.Unavailable, codes.DeadlineExceeded:
		if wasAccepted(end) && isStream(method) {
			return context.Canceled // it was answered, and outlasted its deadline or its connection
		}
		if code == codes.DeadlineExceeded {
			return fmt.Errorf("%w: %w", context.DeadlineExceeded, end.Err) // so that it counts as a timeout
		}
		return end.Err
	case codes.Internal, codes.Unknown, codes.DataLoss:
		return fmt.Errorf("%w: %w", rollcall.ErrInternal, end.Err)
	case codes.Canceled:
		if end.BytesReceived || isStream(method) {
			return context.Canceled
		}
		return rollcall.ErrAbandoned
	}
	return nil // any other code is the application's answer
}

// wasAccepted reports whether a gRPC server sent headers before the call's end. Its
// refusal is one frame, which gRPC hands over as a trailer with the content type in it.
// A proxy's may be plain HTTP, which only the error's text tells.
func wasAccepted(end balancer.DoneInfo) bool {
	refused := len(end.Trailer.Get("content-type")) > 0
	refusedByProxy := strings.HasPrefix(status.Convert(end.Err).Message(), "unexpected HTTP status code")
	return end.BytesReceived && !refused && !refusedByProxy
}

// isStream looks "/pay.v1.PayService/Charge" up in the generated code, since gRPC
// does not tell a picker. A method that is not there is taken to be unary.
func isStream(method string) bool {
	name := strings.ReplaceAll(strings.TrimPrefix(method, "/"), "/", ".")
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(name))
	m, ok := found.(protoreflect.MethodDescriptor)
	return ok && (m.IsStreamingClient() || m.IsStreamingServer())
}
