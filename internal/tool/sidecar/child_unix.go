//go:build unix

package sidecar

import (
	"os"
	"os/signal"
	"slices"
	"syscall"
)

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
