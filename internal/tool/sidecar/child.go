package sidecar

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/rollcall/rollcall/internal/limits"
)

// Signals lists those that Run should be given.
func (s *Sidecar) Signals() []os.Signal {
	if s.Child == nil {
		return s.stopSignals()
	}
	return slices.Concat(s.stopSignals(), otherSignals())
}

// stopSignals are those that start the drain. SIGQUIT is also nginx's graceful stop.
func (s *Sidecar) stopSignals() []os.Signal {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT}
	if s.StopSignal != nil {
		signals = append(signals, s.StopSignal)
	}
	return signals
}

func (s *Sidecar) isStop(sig os.Signal) bool { return slices.Contains(s.stopSignals(), sig) }

// ParseStopSignal takes a name as a Dockerfile's STOPSIGNAL has it, with or without SIG.
func ParseStopSignal(name string) (os.Signal, error) {
	if sig, ok := signalsByName[strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(name)), "SIG")]; ok {
		return sig, nil
	}
	return nil, fmt.Errorf("%s is not one of %s", limits.Quote(name), strings.Join(slices.Sorted(maps.Keys(signalsByName)), ", "))
}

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
			exited <- exitCode(wait(child))
		}
	}()
	return exited, <-started
}

func waitForChildAlone(child *exec.Cmd) syscall.WaitStatus {
	_ = child.Wait() // the status says how it ended
	return child.ProcessState.Sys().(syscall.WaitStatus)
}

// exitCode is 128 plus the number of a fatal signal, as in a shell.
func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
