package sidecar

import (
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
)

// Signals lists those that Run should be given.
func (s *Sidecar) Signals() []os.Signal {
	if s.Child == nil {
		return stopSignals
	}
	return slices.Concat(stopSignals, otherSignals())
}

// A terminal sends the first and the last; the last is also nginx's graceful stop.
var stopSignals = []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT}

func isStop(sig os.Signal) bool { return slices.Contains(stopSignals, sig) }

// start runs child out of the terminal's reach, so that a Ctrl-C comes to it only
// after the drain. The channel gets its exit code.
func start(child *exec.Cmd) (<-chan int, error) {
	child.SysProcAttr = detached()
	started, exited := make(chan error), make(chan int, 1)
	go func() {
		// Linux signals the child when the thread that started it ends, not the process.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := child.Start()
		if started <- err; err == nil {
			_ = child.Wait() // the state says how it ended
			exited <- exitCode(child.ProcessState)
		}
	}()
	return exited, <-started
}

// exitCode is 128 plus the number of a fatal signal, as in a shell.
func exitCode(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
