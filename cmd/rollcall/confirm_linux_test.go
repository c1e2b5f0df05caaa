package main

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/rollcall/rollcall/internal/test/testbed"
)

// atTerminal runs the command on a pseudo-terminal, at which answer has been typed.
func (sh shell) atTerminal(answer string, args ...string) (code int) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(sh.t, err)
	defer func() { _ = keyboard.Close() }()
	require.NoError(sh.t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	require.NoError(sh.t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(sh.t, err)
	defer func() { _ = terminal.Close() }()
	_, err = keyboard.WriteString(answer)
	require.NoError(sh.t, err)
	return run(sh.t.Context(), append([]string{"rollcall", "--redis", sh.url}, args...), terminal, terminal, terminal)
}

func TestAPersonIsAskedBeforeANearNameIsCreatedOrAConfigDeleted(t *testing.T) {
	each(t, func(t *testing.T, sh shell, _ *testbed.Node) {
		assert.Zero(t, sh.atTerminal("n\n", "config", "set", "orders", "a=1"))
		assert.Equal(t, exitFailure, sh.atTerminal("\n", "config", "set", "ordres", "a=1"))
		assert.Equal(t, exitFailure, sh.atTerminal("no\n", "config", "delete", "orders"))
		assert.Equal(t, "CONFIG\norders\n", sh.ok("config", "list"))

		assert.Zero(t, sh.atTerminal("Y\n", "config", "set", "orders2", "a=1"))
		assert.Zero(t, sh.atTerminal("n\n", "config", "delete", "orders", "--yes"))
		assert.Equal(t, "CONFIG\norders2\n", sh.ok("config", "list"))
	})
}
