package rollcall_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// registerCutOff registers pay/a at addr, on a process with a StateDir that cannot reach Redis.
func registerCutOff(t *testing.T, s *server, addr string) (*testbed.Node, *rollcall.Registration) {
	opts := steady
	opts.StateDir = t.TempDir()
	n := join(t, s, opts)
	n.Link.Cut()
	return n, n.Must(rollcall.Instance{Service: "pay", ID: "a", Addr: addr})
}

func TestAProcessThatRegisteredWhileCutOffDoesNotEvictItsSuccessor(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		first, replaced := registerCutOff(t, s, "127.0.0.1:1")
		n := join(t, s, steady)
		successor := n.Must(rollcall.Instance{Service: "pay", ID: "a", Addr: "127.0.0.1:2"})

		first.Link.Restore()
		first.Logs("a later registration took this ID")
		require.ErrorIs(t, replaced.Err(), rollcall.ErrConflict)
		require.NoError(t, first.Close())
		assert.Equal(t, []rollcall.Instance{successor.Instance()}, n.List("pay"))
	})
}

func TestOfProcessesThatRegisteredWhileCutOffTheLastOwnsTheID(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		join(t, s, steady).Add("pay", "a")
		first, earlier := registerCutOff(t, s, "127.0.0.1:2")
		second, later := registerCutOff(t, s, "127.0.0.1:3")
		first.Link.Restore()
		until(t, "the first takes the ID from its predecessor", func() bool { return earlier.Err() == nil })
		second.Link.Restore()
		until(t, "the second takes it from the first", func() bool { return later.Err() == nil })
		assert.Equal(t, "127.0.0.1:3", join(t, s, steady).List("pay")[0].Addr)
	})
}
