package rollcallgrpc

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
)

// A connection can die without a word, as when a NAT forgets it, and gRPC then sends calls
// into it for as long as TCP keeps trying. Its keepalive pings cannot be turned on from
// here, and by default a server hangs up on a client that pings more often than every 5
// minutes. So when a call goes unanswered, a probe tells a slow server from a dead connection.

const (
	longestSilence = 2 * time.Second // after a call, before the probe
	probeTimeout   = 2 * time.Second

	// No server has this method. gRPC itself answers Unimplemented, however busy the handlers are.
	probeMethod = "/rollcall.Connection/Probe"
)

// A silence lasts from a call on a connection to the next answer on it, to any call.
type silence struct {
	running atomic.Bool
	timer   *time.Timer
}

// init has tooLong called, on a goroutine of its own, once for each silence that reaches longestSilence.
func (s *silence) init(tooLong func()) {
	s.timer = time.AfterFunc(longestSilence, func() {
		if s.running.Load() {
			tooLong()
			s.end()
		}
	})
	s.timer.Stop()
}

func (s *silence) begin() {
	if !s.running.Load() && s.running.CompareAndSwap(false, true) {
		s.timer.Reset(longestSilence)
	}
}

func (s *silence) end() { s.running.Store(false) }

// probe is false if nothing arrives in time: no answer to it, and none to any other call.
// The latter counts since a probe waits its turn where the server limits concurrent streams.
func (c *connection) probe() (alive bool) {
	direct, release := c.GetOrBuildProducer(directCalls{})
	defer release()
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	err := direct.(grpc.ClientConnInterface).Invoke(ctx, probeMethod, new(emptypb.Empty), new(emptypb.Empty))
	return status.Code(err) != codes.DeadlineExceeded || !c.silence.running.Load()
}

// directCalls is gRPC's way for a policy to make calls of its own on one connection.
type directCalls struct{}

func (directCalls) Build(conn any) (_ balancer.Producer, release func()) { return conn, func() {} }
