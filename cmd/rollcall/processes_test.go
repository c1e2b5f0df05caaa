package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

// process joins with a host name, and more labels as names and values in turn.
func process(t *testing.T, s *redistest.Server, host string, labels ...string) *testbed.Node {
	opts := testbed.Steady
	opts.Labels = map[string]string{"host": host}
	for i := 0; i < len(labels); i += 2 {
		opts.Labels[labels[i]] = labels[i+1]
	}
	return testbed.Join(t, s, opts)
}

// prints waits until the command's output has text, and returns that output.
func (sh shell) prints(text string, args ...string) (stdout string) {
	sh.t.Helper()
	redistest.Until(sh.t, "the command prints "+text, func() bool {
		stdout = sh.ok(args...)
		return strings.Contains(stdout, text)
	})
	return stdout
}

func TestCallersAndWhatTheyHaveSetAside(t *testing.T) {
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		assert.Equal(t, "[]\n", sh.ok("processes", "--json"))
		provider, caller := process(t, s, "pay-1", "zone", "b"), process(t, s, "web-1")
		provider.Add("pay", "a")
		provider.Add("pay", "b")
		watch := sh.start("instances", "pay", "--watch")
		assert.NotContains(t, sh.ok("instances", "pay"), "ASIDE")

		redistest.Until(t, "the watch shows a complaint", func() bool {
			instance, done, err := caller.Begin(t.Context(), "pay")
			require.NoError(t, err)
			done(map[string]error{"b": rollcall.ErrUnreachable}[instance.ID])
			return watch.stdout.Count("web-1: ") > 0
		})
		assert.Regexp(t, `SET ASIDE BY\na .*Z\nb .* web-1: \S`, watch.stdout.String())
		assert.Regexp(t, `\n\S+ +web-1 +b: \S.*\n$`, sh.ok("callers", "pay"))
		assert.Equal(t, "[]\n", sh.ok("callers", "stock", "--json"))
		processes := sh.prints("a, b", "processes")
		assert.Regexp(t, `\n\S+ +pay-1 +\S+Z +pay +a, b +zone=b\n`, processes)
		assert.Regexp(t, `\n\S+ +web-1 +\S+Z +pay +pay/b\n`, processes)
		watch.interrupt()
		watch.ends(0)
	})
}

func TestOneCommandDrainsAllThatAProcessServes(t *testing.T) {
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		both := process(t, s, "both")
		both.Add("pay", "a")
		both.Add("pay-grpc", "a")
		var listed []ops.Process
		require.NoError(t, json.Unmarshal([]byte(sh.prints("pay-grpc", "processes", "--json")), &listed))
		process(t, s, "other").Add("pay", "b")

		assert.Regexp(t, `\npay +a .* draining\npay-grpc +a .* draining\n$`, sh.ok("drain", "--process", listed[0].ID))
		assert.Regexp(t, `\npay +2 +1\npay-grpc +1 +1\n$`, sh.ok("services"))
		sh.ok("undrain", "--process", listed[0].ID)
		assert.Regexp(t, `\npay +2 +0\npay-grpc +1 +0\n$`, sh.ok("services"))

		sh.fails(exitFailure, `no process "both"`, "drain", "--process", "both")
		sh.fails(exitUsage, "either", "drain", "pay", "a", "--process", listed[0].ID)
	})
}

func TestADrainSaysWhenItLeavesAServiceWithoutInstances(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		n.Add("pay", "a")
		n.Add("pay", "b")
		n.Must(rollcall.Instance{Service: "pay", ID: "branch", Addr: "127.0.0.1:1", Lane: "ann"})
		assert.Empty(t, sh.run("drain", "pay", "a").stderr)

		last := sh.run("drain", "pay", "b")
		assert.Zero(t, last.code)
		assert.Contains(t, last.stderr, "pay now has no instance that takes calls")
		assert.Empty(t, sh.run("drain", "pay", "branch").stderr, "a lane's instance took no ordinary call")
		assert.Empty(t, sh.run("undrain", "pay", "b").stderr)
	})
}
