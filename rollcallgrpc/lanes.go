package rollcallgrpc

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/call/baggage"
)

// ServerOptions put the lane of each incoming call in its context, so that the calls
// made with that context stay in the lane. See [rollcall.WithLane].
//
//	server := grpc.NewServer(rollcallgrpc.ServerOptions()...)
func ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			return next(withIncomingLane(ctx), req)
		}),
		grpc.ChainStreamInterceptor(func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			return next(server, laneStream{stream, withIncomingLane(stream.Context())})
		}),
	}
}

type laneStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s laneStream) Context() context.Context { return s.ctx }

// baggageKey is in lower case, as gRPC sends it.
const baggageKey = "baggage"

func withIncomingLane(ctx context.Context) context.Context {
	if lane := baggage.Lane(metadata.ValueFromIncomingContext(ctx, baggageKey)); lane != "" {
		return rollcall.WithLane(ctx, lane)
	}
	return ctx
}

// outgoingLane returns the context to pick under, and what to add to the call's metadata.
// The context's lane comes first, and then the one in the call's own baggage.
func outgoingLane(ctx context.Context) (context.Context, metadata.MD) {
	lane, given := baggage.FromContext(ctx)
	switch sent := baggage.Lane(metadata.ValueFromOutgoingContext(ctx, baggageKey)); {
	case lane == sent:
		return ctx, nil
	case given: // a picker can only add a value, which then comes last
		return ctx, metadata.Pairs(baggageKey, baggage.Member(lane))
	default:
		return rollcall.WithLane(ctx, sent), nil
	}
}
