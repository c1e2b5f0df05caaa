//go:build unix

package redistest

import (
	"syscall"

	"github.com/stretchr/testify/require"
)

// Freeze stops a real server's process until thaw. The kernel goes on accepting
// connections and commands for it, as when its machine swaps or a command runs long.
func (s *Server) Freeze() (thaw func()) {
	require.NoError(s.t, s.process.Signal(syscall.SIGSTOP))
	return func() { require.NoError(s.t, s.process.Signal(syscall.SIGCONT)) }
}
