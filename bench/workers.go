//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/rollcall/rollcall/bench/worker/work"
	"github.com/rollcall/rollcall/internal/test/release"
)

// scratch is a directory that lasts for the run.
var scratch string

// today and released build the worker once, and return its binary.
var (
	today = sync.OnceValue(func() string {
		binary := filepath.Join(scratch, "today")
		check(child("go", "build", "-buildvcs=false", "-o", binary, "./worker").Run())
		return binary
	})
	released = sync.OnceValues(func() (string, error) {
		return release.Second.Build(must(os.MkdirTemp(scratch, "release")), "bench/worker")
	})
)

// bothVersions returns the second release's worker and today's or, having said why, none.
func bothVersions() (binaries []string) {
	binary, err := released()
	if errors.Is(err, release.ErrNoHistory) {
		fmt.Println("\nSkipped: a comparison with the release needs a full git clone.")
		return nil
	}
	return []string{must(binary, err), today()}
}

// A worker is a child process that holds clients of a server, and stops with it.
type worker struct{ rpc *rpc.Client }

func (s *server) worker(binary string) worker {
	cmd := child(binary)
	conn := struct {
		io.Reader
		io.WriteCloser
	}{must(cmd.StdoutPipe()), must(cmd.StdinPipe())}
	check(cmd.Start())
	s.cleanups = append(s.cleanups, func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return worker{jsonrpc.NewClient(conn)}
}

// fleet starts f on s, in a worker of its own.
func (s *server) fleet(binary string, f work.Fleet) worker {
	w := s.worker(binary)
	f.Redis = s.addr
	select {
	case call := <-w.rpc.Go("Worker.Start", f, nil, nil).Done:
		check(call.Error)
	case <-time.After(2 * time.Minute):
		panic(fmt.Sprint(f.Processes, " processes have not started in two minutes; they need the machine to themselves"))
	}
	return w
}

func (w worker) usage() (usage work.Usage) {
	check(w.rpc.Call("Worker.Usage", work.None{}, &usage))
	return usage
}

func (w worker) close() { check(w.rpc.Call("Worker.Close", work.None{}, nil)) }

// stateDir returns options with a new StateDir. After its clients have closed, used
// fails unless they wrote there: a worker ignores an option that it does not know.
func stateDir() (options map[string]string, used func()) {
	dir := must(os.MkdirTemp(scratch, "state"))
	return map[string]string{"StateDir": dir}, func() {
		if len(must(os.ReadDir(dir))) == 0 {
			panic("nothing was saved in the StateDir")
		}
	}
}
