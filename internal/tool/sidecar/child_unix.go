//go:build unix

package sidecar

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
)

var signalsByName = map[string]os.Signal{
	"HUP": syscall.SIGHUP, "INT": syscall.SIGINT, "QUIT": syscall.SIGQUIT, "TERM": syscall.SIGTERM,
	"USR1": syscall.SIGUSR1, "USR2": syscall.SIGUSR2, "WINCH": syscall.SIGWINCH,
}

// wait returns when child has ended. Process 1 of a container inherits every orphan
// in it, and each of those stays a zombie until process 1 waits for it too.
func wait(child *exec.Cmd) (status syscall.WaitStatus) {
	for os.Getpid() == 1 {
		ended, err := syscall.Wait4(-1, &status, 0, nil)
		if ended == child.Process.Pid {
			return status
		}
		if err != nil && !errors.Is(err, syscall.EINTR) {
			break
		}
	}
	return waitForChildAlone(child)
}

// otherSignals leaves out what nohup has turned off, so that it stays off in the child.
func otherSignals() []os.Signal {
	return slices.DeleteFunc([]os.Signal{syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2}, signal.Ignored)
}

// detached gives the child a session. In a mere process group, a read of the terminal would stop it.
func detached() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setsid: true}
	endWithParent(attr)
	return attr
}

// send delivers a signal as if the child had been run directly: an interrupt to its
// whole process group, as a terminal does, and any other to the child alone.
func send(child *os.Process, sig os.Signal) error {
	if sig == os.Interrupt {
		return syscall.Kill(-child.Pid, syscall.SIGINT)
	}
	return child.Signal(sig)
}
