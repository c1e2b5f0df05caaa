package sidecar

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

var signalsByName = map[string]os.Signal{"INT": os.Interrupt, "TERM": syscall.SIGTERM}

func wait(child *exec.Cmd) syscall.WaitStatus { return waitForChildAlone(child) }

func otherSignals() []os.Signal { return nil }

// detached gives the child a process group, in which Windows turns Ctrl-C off.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

// send delivers Ctrl-Break, the one event that can be aimed at a process group.
// Without a console, there is only the kill.
func send(child *os.Process, _ os.Signal) error {
	if windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, uint32(child.Pid)) != nil {
		return child.Kill()
	}
	return nil
}
