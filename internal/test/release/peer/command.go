package peer

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/test/testbed"
)

// A Command runs one version's rollcall command.
type Command struct {
	t        testing.TB
	binary   string
	redisURL string
}

// A Result is what a command printed, and its exit code.
type Result struct {
	Stdout, Stderr string
	Code           int
}

func (c Command) command(args []string) *exec.Cmd {
	cmd := exec.CommandContext(c.t.Context(), c.binary, args...)
	cmd.Env = []string{"ROLLCALL_REDIS=" + c.redisURL}
	return cmd
}

// Try runs the command to its end, whatever its exit code.
func (c Command) Try(args ...string) Result {
	c.t.Helper()
	var stdout, stderr strings.Builder
	cmd := c.command(args)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		require.NoError(c.t, err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Run runs a command that must succeed, and returns its standard output.
func (c Command) Run(args ...string) string {
	c.t.Helper()
	result := c.Try(args...)
	require.Zero(c.t, result.Code, "rollcall %s: %s", strings.Join(args, " "), result.Stderr)
	return result.Stdout
}

// Start starts a command that runs until the test ends, such as serve. It returns
// all that the command prints.
func (c Command) Start(args ...string) *testbed.Buffer {
	c.t.Helper()
	cmd, output := c.command(args), new(testbed.Buffer)
	cmd.Stdout, cmd.Stderr = output, output
	require.NoError(c.t, cmd.Start())
	c.t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context kills it
	return output
}
