package main

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestMain(m *testing.M) {
	if os.Getenv("ROLLCALL_TEST_AS_COMMAND") != "" {
		main()
	}
	testbed.Main(m)
}

// A shell runs the command against one server.
type shell struct {
	t     *testing.T
	url   string
	stdin string
}

type result struct {
	code           int
	stdout, stderr string
}

func (sh shell) run(args ...string) result {
	var stdout, stderr testbed.Buffer
	code := run(sh.t.Context(), append([]string{"rollcall", "--redis", sh.url}, args...), strings.NewReader(sh.stdin), &stdout, &stderr)
	return result{code, stdout.String(), stderr.String()}
}

func (sh shell) ok(args ...string) string {
	sh.t.Helper()
	r := sh.run(args...)
	require.Zero(sh.t, r.code, r.stderr)
	return r.stdout
}

func (sh shell) fails(code int, cause string, args ...string) result {
	sh.t.Helper()
	r := sh.run(args...)
	assert.Equal(sh.t, code, r.code, "%q", args)
	assert.Contains(sh.t, r.stderr, cause)
	return r
}

// timesOut checks that a command's --timeout ends it with cause. On a busy machine the
// time may run out at an earlier stage, so the command is then repeated with more.
func (sh shell) timesOut(cause string, args ...string) (r result) {
	sh.t.Helper()
	for timeout := 2 * time.Second; timeout < redistest.Patience && !strings.Contains(r.stderr, cause); timeout *= 2 {
		r = sh.run(append(slices.Clone(args), "--timeout", timeout.String())...)
		require.Equal(sh.t, exitFailure, r.code, r.stderr)
	}
	assert.Contains(sh.t, r.stderr, cause)
	return r
}

func (sh shell) with(stdin string) shell { return shell{sh.t, sh.url, stdin} }

// A job is a command that runs beside its test.
type job struct {
	t              *testing.T
	stdout, stderr testbed.Buffer
	interrupt      func()
	code           chan int
}

func (sh shell) start(args ...string) *job {
	ctx, interrupt := context.WithCancel(sh.t.Context())
	j := &job{t: sh.t, interrupt: interrupt, code: make(chan int, 1)}
	var running sync.WaitGroup
	running.Go(func() {
		j.code <- run(ctx, append([]string{"rollcall", "--redis", sh.url}, args...), nil, &j.stdout, &j.stderr)
	})
	sh.t.Cleanup(running.Wait)
	return j
}

// notes waits for text on standard error.
func (j *job) notes(text string) {
	j.t.Helper()
	redistest.Until(j.t, "the command notes "+text, func() bool { return j.stderr.Count(text) > 0 || len(j.code) > 0 })
	require.Contains(j.t, j.stderr.String(), text)
}

func (j *job) ends(code int, causes ...string) {
	j.t.Helper()
	assert.Equal(j.t, code, testbed.Receive(j.t, j.code), j.stderr.String())
	for _, cause := range causes {
		assert.Contains(j.t, j.stderr.String(), cause)
	}
}

// onEach gives a test a shell on each kind of server.
func onEach(t *testing.T, test func(t *testing.T, sh shell, s *redistest.Server)) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) { test(t, shell{t: t, url: "redis://" + s.Addr}, s) })
}

// each gives a test a shell and a running process on each kind of server.
func each(t *testing.T, test func(t *testing.T, sh shell, n *testbed.Node)) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		test(t, shell{t: t, url: "redis://" + s.Addr}, testbed.Join(t, s, testbed.Steady))
	})
}

func TestServicesAndDraining(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		assert.Equal(t, "[]\n", sh.ok("services", "--json"))
		n.Add("help", "a")
		n.Add("help", "b")
		assert.Regexp(t, `\nb +127.0.0.1:1 +draining +100 +0 +20\S+Z\n$`, sh.ok("drain", "help", "b"))
		assert.Equal(t, "SERVICE  INSTANCES  DRAINING\nhelp     2          1\n", sh.ok("services"))
		sh.ok("undrain", "help", "b")
		sh.fails(exitFailure, "not registered", "drain", "help", "c")

		var listed []rollcall.Instance
		require.NoError(t, json.Unmarshal([]byte(sh.ok("instances", "help", "--json")), &listed))
		assert.Equal(t, []string{"a", "b"}, testbed.IDs(listed))
		assert.False(t, listed[1].Draining)
		assert.Equal(t, "[]\n", sh.ok("-n", "other", "instances", "help", "--json"))
	})
}

func TestWatchPrintsEachChangeUntilInterrupted(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		ctx, interrupt := context.WithCancel(t.Context())
		var out testbed.Buffer
		code := make(chan int, 1)
		go func() {
			code <- run(ctx, []string{"rollcall", "instances", "pay", "--watch", "--json", "--redis", sh.url}, nil, &out, &out)
		}()
		redistest.Until(t, "the first list", func() bool { return out.String() == "[]\n" })
		n.Add("pay", "a")
		redistest.Until(t, "the second list", func() bool { return out.Count(`"id":"a"`) == 1 })
		interrupt()
		assert.Zero(t, testbed.Receive(t, code))
	})
}

func TestInvalidate(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		heard := make(chan rollcall.Invalidation, 2)
		_, err := n.OnInvalidate(t.Context(), "users", func(inv rollcall.Invalidation) { heard <- inv })
		require.NoError(t, err)
		sh.fails(exitUsage, "either keys or --all", "invalidate", "users")
		sh.fails(exitUsage, "put flags before", "invalidate", "users", "-5", "-n", "prod")
		sh.ok("invalidate", "users", "--", "-5", "-n", "a,b")
		sh.ok("invalidate", "users", "--all")
		assert.Equal(t, []string{"-5", "-n", "a,b"}, testbed.Receive(t, heard).Keys)
		assert.True(t, testbed.Receive(t, heard).All)
	})
}

func TestUsage(t *testing.T) {
	t.Parallel()
	sh := shell{t: t, url: "redis://:hunter2@" + redistest.Mini(t).Addr}
	sh.fails(exitUsage, "usage: rollcall drain SERVICE ID", "drain", "pay")
	sh.fails(exitUsage, `no command "sett"`, "config", "sett")
	sh.fails(exitUsage, "not defined", "services", "--jsn")
	sh.fails(exitUsage, "namespace is empty", "services", "-n", "")
	assert.Contains(t, sh.ok("completion", "bash"), "complete ")
	assert.NotContains(t, sh.ok("--help")+sh.ok(), "hunter2")
	for _, top := range newRoot().Commands {
		for _, sub := range top.Commands {
			assert.Contains(t, sh.ok(top.Name, sub.Name, "--help"), "Examples:")
		}
		assert.True(t, len(top.Commands) > 0 || strings.Contains(sh.ok(top.Name, "--help"), "Examples:"))
	}
}
