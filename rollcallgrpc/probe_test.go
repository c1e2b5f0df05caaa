package rollcallgrpc_test

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// A nat is a listener that can forget or close the connections that it has accepted.
type nat struct {
	net.Listener
	mu    sync.Mutex
	conns []*natConn
}

type natConn struct {
	net.Conn
	forgotten atomic.Bool
}

func (n *nat) Accept() (net.Conn, error) {
	conn, err := n.Listener.Accept()
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.conns = append(n.conns, &natConn{Conn: conn})
	return n.conns[len(n.conns)-1], nil
}

func (n *nat) accepted() []*natConn {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.conns
}

// Read drops all that arrives on a forgotten connection, so nothing is answered there.
func (c *natConn) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); err != nil || !c.forgotten.Load() {
			return n, err
		}
	}
}

func (c consumer) tryFor(timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(c.t.Context(), timeout)
	defer cancel()
	_, err := c.call(ctx)
	return err
}

func TestAConnectionThatDiesSilentlyIsReplaced(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	n, path := testbed.Join(t, redistest.Mini(t), testbed.Steady), &nat{Listener: redistest.Listen(t)}
	provideOn(t, n, path, rollcall.Instance{ID: "a"})
	c, outcomes := dial(t, n), make(chan error, 1)
	c.reaches(1)

	path.accepted()[0].forgotten.Store(true)
	stop := n.OnCall(func(_ context.Context, call rollcall.Call) { outcomes <- call.Err })
	require.Equal(t, codes.DeadlineExceeded, status.Code(c.tryFor(time.Second)))
	assert.ErrorIs(t, testbed.Receive(t, outcomes), context.DeadlineExceeded, "it counts as a timeout")
	stop()
	redistest.Until(t, "a call succeeds", func() bool { return c.tryFor(200*time.Millisecond) == nil })
}

func TestASlowCallKeepsItsConnection(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	n, path := testbed.Join(t, redistest.Mini(t), testbed.Steady), &nat{Listener: redistest.Listen(t)}
	var probes atomic.Int32
	provideOn(t, n, path, rollcall.Instance{ID: "a"}, grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error {
		probes.Add(1)
		return status.Error(codes.Unimplemented, "no such method")
	})).hangs.Store(true)
	c := dial(t, n)
	redistest.Until(t, "it has been probed twice", func() bool { return c.tryFor(200*time.Millisecond) != nil && probes.Load() >= 2 })
	assert.Len(t, path.accepted(), 1)
}
