package rollcallgrpc_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/rollcallgrpc"
)

// gRPC's test service has no idempotent method, so this registers one, as generated code would.
func init() {
	message := new(".grpc.testing.Empty")
	file, err := protodesc.NewFile(&descriptorpb.FileDescriptorProto{
		Name: new("store.proto"), Package: new("test"), Dependency: []string{"grpc/testing/empty.proto"},
		Service: []*descriptorpb.ServiceDescriptorProto{{Name: new("Store"), Method: []*descriptorpb.MethodDescriptorProto{
			{Name: new("Add"), InputType: message, OutputType: message},
			{Name: new("Get"), InputType: message, OutputType: message, Options: &descriptorpb.MethodOptions{
				IdempotencyLevel: descriptorpb.MethodOptions_NO_SIDE_EFFECTS.Enum(),
			}},
		}}},
	}, protoregistry.GlobalFiles)
	if err == nil {
		err = protoregistry.GlobalFiles.RegisterFile(file)
	}
	if err != nil {
		panic(err)
	}
}

func TestCallsFollowASplit(t *testing.T) {
	t.Parallel()
	n := testbed.Join(t, redistest.Mini(t), testbed.Steady)
	provide(t, n, "old", 0)
	next := provideOn(t, n, redistest.Listen(t), rollcall.Instance{ID: "new", Metadata: map[string]string{"version": "v2"}})
	n.Set(rollcall.RoutesConfig, service+".split", "version=v2 100%")
	c := dial(t, n)
	redistest.Until(t, "it is connected", func() bool { return c.tally(1)["new"] == 1 })
	assert.Equal(t, map[string]int{"new": 50}, c.tally(50))

	n.Set(rollcall.RoutesConfig, service+".split", "version=v2 50%")
	c.reaches(2)
	require.NoError(t, next.reg.Unregister())
	c.reaches(1)
}

func TestALaneIsPickedAndTravelsOn(t *testing.T) {
	t.Parallel()
	n := testbed.Join(t, redistest.Mini(t), testbed.Steady)
	arrived := make(chan string, 1)
	options := append(rollcallgrpc.ServerOptions(),
		grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			arrived <- rollcall.LaneFromContext(ctx)
			return next(ctx, req)
		}),
		grpc.ChainStreamInterceptor(func(_ any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, _ grpc.StreamHandler) error {
			arrived <- rollcall.LaneFromContext(stream.Context())
			return nil
		}))
	provideOn(t, n, redistest.Listen(t), rollcall.Instance{ID: "main"}, options...)
	provideOn(t, n, redistest.Listen(t), rollcall.Instance{ID: "branch", Lane: "ann"}, options...)
	c, anns := dial(t, n), rollcall.WithLane(t.Context(), "ann")
	goes := func(ctx context.Context) string {
		id, err := c.call(ctx)
		require.NoError(t, err)
		return id + " in " + testbed.Receive(t, arrived)
	}
	assert.Equal(t, "main in ann", goes(anns), "lanes are off here, and may be on further along")

	n.Set(rollcall.RoutesConfig, "*.lanes", "on")
	redistest.Until(t, "the lane is connected", func() bool { return goes(anns) == "branch in ann" })
	inBaggage := metadata.AppendToOutgoingContext(t.Context(), "baggage", "user=1,rollcall-lane=ann")
	assert.Equal(t, "main in ", goes(t.Context()))
	assert.Equal(t, "branch in ann", goes(inBaggage))
	assert.Equal(t, "main in ", goes(rollcall.WithLane(inBaggage, "")))
	assert.Equal(t, "main in bob, ü", goes(rollcall.WithLane(inBaggage, "bob, ü")))

	_, err := pb.NewTestServiceClient(c).StreamingOutputCall(anns, &pb.StreamingOutputCallRequest{})
	require.NoError(t, err)
	assert.Equal(t, "ann", testbed.Receive(t, arrived))
}

// timeouts returns a provider's option that sends how long each call has, or 0 for no limit.
func timeouts(seen chan<- time.Duration) []grpc.ServerOption {
	note := func(ctx context.Context) {
		if deadline, limited := ctx.Deadline(); limited {
			seen <- time.Until(deadline).Round(time.Hour)
		} else {
			seen <- 0
		}
	}
	return []grpc.ServerOption{
		grpc.UnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			note(ctx)
			return next(ctx, req)
		}),
		grpc.StreamInterceptor(func(_ any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, _ grpc.StreamHandler) error {
			note(stream.Context())
			return nil
		}),
	}
}

func TestARoutesTimeoutHoldsForUnaryCallsAndNeverForAStream(t *testing.T) {
	t.Parallel()
	n, seen := testbed.Join(t, redistest.Mini(t), testbed.Steady), make(chan time.Duration, 1)
	p := provideOn(t, n, redistest.Listen(t), rollcall.Instance{ID: "a"}, timeouts(seen)...)
	timeoutOf := func(ctx context.Context, c consumer) time.Duration {
		_, err := c.call(ctx)
		require.NoError(t, err)
		return testbed.Receive(t, seen)
	}
	n.Set(rollcall.RoutesConfig, service+".timeout", "2h", "*.timeout", "1h")
	c := dial(t, n)
	assert.Equal(t, 2*time.Hour, timeoutOf(t.Context(), c), "from the first call")
	_, err := pb.NewTestServiceClient(c).StreamingOutputCall(t.Context(), &pb.StreamingOutputCallRequest{})
	require.NoError(t, err)
	assert.Zero(t, testbed.Receive(t, seen))

	for name, want := range map[string]time.Duration{
		`{}`: 5, `{"service": "` + service + `"}`: 5, `{"service": "` + service + `", "method": "UnaryCall"}`: 5, `{"service": "other"}`: 2,
	} {
		config := fmt.Sprintf(`{"methodConfig": [{"name": [%s], "timeout": "18000s"}]}`, name)
		own := dialTarget(t, "rollcall:///"+service, rollcallgrpc.DialOptionWithServiceConfig(n.Client, config))
		assert.Equal(t, want*time.Hour, timeoutOf(t.Context(), own), name)
	}

	_, err = n.Config(rollcall.RoutesConfig).Apply(t.Context(), rollcall.Change{Delete: []string{service + ".timeout"}})
	require.NoError(t, err)
	patient, cancel := context.WithTimeout(t.Context(), 3*time.Hour)
	defer cancel()
	redistest.Until(t, "the default cuts no deadline short", func() bool { return timeoutOf(patient, c) == 3*time.Hour })

	p.hangs.Store(true)
	n.Set(rollcall.RoutesConfig, service+".timeout", "20ms")
	assert.Equal(t, codes.DeadlineExceeded, status.Code(dial(t, n).try()))
}

func TestOnlyIdempotentMethodsAreRetriedAndWithinABudget(t *testing.T) {
	t.Parallel()
	n := testbed.Join(t, redistest.Mini(t), testbed.Steady)
	var sends atomic.Int32
	provideOn(t, n, redistest.Listen(t), rollcall.Instance{ID: "a"}, grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		if method, _ := grpc.MethodFromServerStream(stream); method == "/test.Store/Add" || method == "/test.Store/Get" {
			sends.Add(1)
		}
		return status.Error(codes.Unavailable, "as the test asked")
	}))
	n.Set(rollcall.RoutesConfig, "*.retries", "2")
	c := dial(t, n)
	sendsOf := func(method string, calls int) int32 {
		for range calls {
			assert.Equal(t, codes.Unavailable, status.Code(c.Invoke(t.Context(), method, &pb.Empty{}, &pb.Empty{})))
		}
		return sends.Swap(0)
	}
	assert.EqualValues(t, 1, sendsOf("/test.Store/Add", 1))
	assert.EqualValues(t, 3, sendsOf("/test.Store/Get", 1))
	assert.LessOrEqual(t, sendsOf("/test.Store/Get", 100), int32(110))
}
