//go:build linux

package work

import (
	"context"
	"net"
	"sync"

	"github.com/redis/go-redis/v9"
)

// A connectionCounter is a go-redis hook that counts one process's connections, from
// the start of each dial.
type connectionCounter struct {
	mu         sync.Mutex
	open, peak int
}

// add returns the peak so far.
func (c *connectionCounter) add(n int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open += n
	c.peak = max(c.peak, c.open)
	return c.peak
}

func (c *connectionCounter) DialHook(dial redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		c.add(1)
		conn, err := dial(ctx, network, addr)
		if err != nil {
			c.add(-1)
			return nil, err
		}
		return countedConn{conn.(*net.TCPConn), sync.OnceFunc(func() { c.add(-1) })}, nil
	}
}

func (*connectionCounter) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (*connectionCounter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

// A countedConn keeps the methods by which go-redis finds that an idle connection is closed.
type countedConn struct {
	*net.TCPConn
	closed func()
}

func (c countedConn) Close() error {
	c.closed()
	return c.TCPConn.Close()
}
