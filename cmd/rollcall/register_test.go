//go:build unix

package main

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// A foregroundJob is rollcall register in a process group of its own, as a terminal's shell runs it.
type foregroundJob struct {
	t     *testing.T
	pid   int
	out   testbed.Buffer
	codes chan int // gets the exit code when the child has ended too, and closed its output
}

func startRegister(t *testing.T, redisAddr string, args ...string) *foregroundJob {
	j, err := startRegisterWith(t, &syscall.SysProcAttr{Setpgid: true}, redisAddr, args...)
	require.NoError(t, err)
	return j
}

func startRegisterWith(t *testing.T, attr *syscall.SysProcAttr, redisAddr string, args ...string) (*foregroundJob, error) {
	if testing.Short() {
		t.Skip("it starts the command as a process")
	}
	j := &foregroundJob{t: t, codes: make(chan int, 1)}
	cmd := exec.Command(os.Args[0], append([]string{"register", "--redis", redisAddr, "--check-interval", "20ms"}, args...)...)
	cmd.Env = append(os.Environ(), "ROLLCALL_TEST_AS_COMMAND=1")
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &j.out, &j.out, attr
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	j.pid = cmd.Process.Pid
	go func() {
		defer close(j.codes)
		_ = cmd.Wait()
		j.codes <- cmd.ProcessState.ExitCode()
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		testbed.Receive(t, j.codes)
		if t.Failed() {
			t.Log(j.out.String())
		}
	})
	return j, nil
}

// signal goes to the whole job, as a terminal's Ctrl-C does.
func (j *foregroundJob) signal(sig syscall.Signal) { require.NoError(j.t, syscall.Kill(-j.pid, sig)) }

func (j *foregroundJob) prints(text string) {
	j.t.Helper()
	redistest.Until(j.t, "it prints "+text, func() bool { return j.out.Count(text) > 0 })
}

func (j *foregroundJob) exitCode() int { return testbed.Receive(j.t, j.codes) }

// trappingChild tells of each signal, exits with 7 on one to stop, and does not outlive its parent for long.
var trappingChild = []string{"--", "sh", "-c", `
	trap 'echo child stops; exit 7' INT TERM
	trap 'echo child reloads' HUP USR1
	echo child is ready
	while kill -0 $PPID; do sleep 0.05; done; sleep 1`}

func seesOne(t *testing.T, n *testbed.Node, draining bool) rollcall.Instance {
	t.Helper()
	var list []rollcall.Instance
	redistest.Until(t, "the instance is listed in that state", func() bool {
		list = n.List("pay")
		return len(list) == 1 && list[0].Draining == draining
	})
	return list[0]
}

func withCaller(t *testing.T) (*redistest.Server, *testbed.Node) {
	t.Parallel()
	s := redistest.Mini(t)
	return s, testbed.Join(t, s, testbed.Steady)
}

func TestRegisterListsUntilInterrupted(t *testing.T) {
	s, n := withCaller(t)
	j := startRegister(t, s.Addr, "pay", "db.internal:5432", "--id", "main", "--weight", "050", "--meta", "zone=a,b=c", "--meta", "城市=北京", "--ttl", "2s")
	inst := seesOne(t, n, false)
	assert.Equal(t, []any{"main", "db.internal:5432", 50}, []any{inst.ID, inst.Addr, inst.Weight})
	assert.Equal(t, map[string]string{"zone": "a,b=c", "城市": "北京"}, inst.Metadata)
	j.signal(syscall.SIGINT)
	assert.Zero(t, j.exitCode())
	require.NoError(t, n.Refresh(t.Context()))
	assert.Empty(t, n.List("pay"))
}

func TestRegisterDrainsAChildBeforeItGetsTheSignal(t *testing.T) {
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		t.Run(sig.String(), func(t *testing.T) {
			s, n := withCaller(t)
			j := startRegister(t, s.Addr, append([]string{"pay", "127.0.0.1:1", "--ttl", "1h"}, trappingChild...)...)
			j.prints("child is ready")
			seesOne(t, n, false)
			j.signal(sig)
			seesOne(t, n, true)
			j.signal(syscall.SIGUSR1) // passed on at once, so the child still runs
			j.prints("child reloads")
			assert.Zero(t, j.out.Count("child stops"))

			j.signal(sig) // skips the rest of a drain of 19 minutes
			assert.Equal(t, 7, j.exitCode())
			n.Sees("pay")
		})
	}
}

func TestRegisterSignalsTheChildWhenTheDrainIsOverOrImpossible(t *testing.T) {
	for ttl, redisDown := range map[string]bool{"2s": false, "1h": true} {
		t.Run(ttl, func(t *testing.T) {
			s, n := withCaller(t)
			j := startRegister(t, s.Addr, append([]string{"pay", "127.0.0.1:1", "--ttl", ttl}, trappingChild...)...)
			j.prints("child is ready")
			seesOne(t, n, false)
			if redisDown {
				s.Mini.SetError("LOADING Redis is loading the dataset in memory")
			}
			j.signal(syscall.SIGTERM)
			assert.Equal(t, 7, j.exitCode())
		})
	}
}

func TestRegisterPassesOnArgumentsAndTheExitCode(t *testing.T) {
	s, n := withCaller(t)
	j := startRegister(t, s.Addr, "pay", "127.0.0.1:1", "--", "sh", "-c", `printf '[%s]' "$@"; exit 42`, "sh", "", " a b ", "--", "--help", "-n")
	assert.Equal(t, 42, j.exitCode())
	assert.Contains(t, j.out.String(), "[][ a b ][--][--help][-n]")
	assert.NotContains(t, j.out.String(), "rollcall: ")
	assert.Empty(t, n.List("pay"))
	assert.Equal(t, 128+9, startRegister(t, s.Addr, "pay", "127.0.0.1:1", "--", "sh", "-c", "kill -9 $$").exitCode())
}

func TestRegisterTakesItsChildAlongWhenKilled(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux signals the death of a parent")
	}
	s, _ := withCaller(t)
	j := startRegister(t, s.Addr, append([]string{"pay", "127.0.0.1:1"}, trappingChild...)...)
	j.prints("child is ready")
	j.signal(syscall.SIGKILL)
	j.prints("child stops")
}

func TestRegisterDrainsWhileTheCheckFails(t *testing.T) {
	var status atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/healthz?deep=1", r.RequestURI)
		w.WriteHeader(int(status.Load()))
	}))
	defer server.Close()
	s, n := withCaller(t)
	for _, check := range []string{"/healthz?deep=1", server.URL + "/healthz?deep=1"} {
		status.Store(http.StatusServiceUnavailable)
		j := startRegister(t, s.Addr, "pay", server.Listener.Addr().String(), "--check", check)
		j.prints("waiting for the check to pass")
		seesOne(t, n, true)
		status.Store(http.StatusNoContent)
		seesOne(t, n, false)
		status.Store(http.StatusNotFound)
		seesOne(t, n, true)
		j.prints("404 Not Found")
		j.signal(syscall.SIGKILL)
		j.exitCode()
	}
}

func TestRegisterChecksAPort(t *testing.T) {
	s, n := withCaller(t)
	port := redistest.Listen(t)
	startRegister(t, s.Addr, "pay", port.Addr().String(), "--check", "tcp")
	seesOne(t, n, false)
	require.NoError(t, port.Close())
	seesOne(t, n, true)
	again, err := net.Listen("tcp", port.Addr().String())
	require.NoError(t, err)
	defer func() { _ = again.Close() }()
	seesOne(t, n, false)
}

func TestRegisterStartsItsChildWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	s.Kill()
	j := startRegister(t, s.Addr, append([]string{"pay", "127.0.0.1:1"}, trappingChild...)...)
	j.prints("child is ready")
	j.prints("not listed yet")
	s.Restart()
	seesOne(t, testbed.Join(t, s, testbed.Steady), false)
}

func TestRegisterYieldsToALaterRegistration(t *testing.T) {
	s, n := withCaller(t)
	args := []string{"pay", "127.0.0.1:2", "--id", "a", "--ttl", "1s"}
	alone := startRegister(t, s.Addr, args...)
	seesOne(t, n, false)
	parent := startRegister(t, s.Addr, append(args, trappingChild...)...)
	assert.Equal(t, exitFailure, alone.exitCode())
	assert.Contains(t, alone.out.String(), "a later registration owns this ID")

	parent.prints("taking calls")
	later := n.Add("pay", "a")
	parent.prints("a later registration")
	require.NoError(t, later.Unregister())
	assert.Equal(t, "127.0.0.1:2", seesOne(t, n, false).Addr)
	assert.Zero(t, parent.out.Count("child stops"))
}

func TestRegisterRefusesBadInputBeforeItStartsTheChild(t *testing.T) {
	t.Parallel()
	s, mark := redistest.Mini(t), filepath.Join(t.TempDir(), "started")
	sh := shell{t: t, url: "redis://" + s.Addr}
	fails := func(code int, cause string, args ...string) {
		t.Helper()
		sh.fails(code, cause, slices.Concat([]string{"register", "pay"}, args, []string{"--", "touch", mark})...)
	}
	fails(exitUsage, "usage: rollcall register SERVICE ADDR")
	fails(exitUsage, "weight 0 is outside", "127.0.0.1:1", "--weight", "0")
	fails(exitUsage, "write KEY=VALUE", "127.0.0.1:1", "--meta", "zone")
	fails(exitUsage, "once for each key", "127.0.0.1:1", "--meta", "a=1", "--meta", "a=2")
	fails(exitUsage, "a check is tcp", "127.0.0.1:1", "--check", "localhost:80/healthz")
	fails(exitUsage, "a check is tcp", "127.0.0.1:1", "--check", "")
	fails(exitUsage, `"KILL" is not one of HUP, INT`, "127.0.0.1:1", "--stop-signal", "KILL")
	fails(exitFailure, "is a URL; write host:port", "http://127.0.0.1:1")
	sh.fails(exitUsage, "usage:", "register", "pay", "127.0.0.1:1", "touch", mark)
	sh.fails(exitFailure, "cannot start the command", "register", "pay", "127.0.0.1:1", "--", mark)
	assert.Empty(t, s.Keys())
	s.Mini.RequireAuth("secret")
	fails(exitFailure, "cannot use Redis at "+s.Addr, "127.0.0.1:1")
	assert.NoFileExists(t, mark)
}
