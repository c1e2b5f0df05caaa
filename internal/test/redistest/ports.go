package redistest

import (
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// These ports are below those that the kernel hands out, also with a cluster's
// bus 10,000 higher.
const firstPort, blocks, blockSize = 10000, 25, 400

// block gives this process ports of its own, since packages are tested side by
// side. It claims them by listening on the first until the process ends.
var block = sync.OnceValues(func() (claim net.Listener, err error) {
	for i := range blocks {
		if claim, err = listenOn(firstPort + i*blockSize); err == nil {
			break
		}
	}
	return claim, err
})

var portsUsed atomic.Int32

// Listen returns a listener whose port stays free after it closes, so that a test
// can kill a server and count on refused connections.
func Listen(t testing.TB) net.Listener {
	claim, err := block()
	require.NoError(t, err, "no free block of ports")
	for attempt := 1; ; attempt++ {
		l, err := listenOn(portOf(claim) + int(portsUsed.Add(1))%blockSize)
		if err == nil {
			return listener{l}
		}
		require.Less(t, attempt, blockSize, "no free port: %v", err)
	}
}

type listener struct{ net.Listener }

// Close returns once the port refuses connections. If another test is starting a
// program, the child holds the socket open from its fork until its exec.
func (l listener) Close() error {
	if err := l.Listener.Close(); err != nil {
		return err
	}
	for deadline := time.Now().Add(Patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		conn, err := net.Dial("tcp", l.Addr().String())
		if err != nil {
			return nil
		}
		_ = conn.Close()
	}
	return fmt.Errorf("%s still accepts connections", l.Addr())
}

func listenOn(port int) (net.Listener, error) {
	return net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
}

func portOf(l net.Listener) int { return l.Addr().(*net.TCPAddr).Port }

func freePort(t testing.TB) string {
	l := Listen(t)
	defer func() { _ = l.Close() }()
	return strconv.Itoa(portOf(l))
}
