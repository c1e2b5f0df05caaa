package main

import (
	"os"
	"os/signal"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

// startAsProcess1 runs rollcall register in a PID namespace of its own, as a container does.
func startAsProcess1(t *testing.T, redisAddr string, args ...string) *foregroundJob {
	j, err := startRegisterWith(t, &syscall.SysProcAttr{
		Setpgid: true, Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getuid(), HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getgid(), HostID: os.Getgid(), Size: 1}},
	}, redisAddr, args...)
	if err != nil {
		t.Skipf("this system allows no PID namespace: %v", err)
	}
	return j
}

func TestRegisterAsProcess1LeavesNoZombies(t *testing.T) {
	s, _ := withCaller(t)
	// The inner shell ends at once, so its sleep is an orphan. A zombie would still take a signal.
	j := startAsProcess1(t, s.Addr, "pay", "127.0.0.1:1", "--", "sh", "-c", `
		echo "the parent is $PPID."
		for i in 1 2 3; do
			orphan=$(sh -c 'sleep 0.1 >/dev/null & echo $!')
			while kill -0 $orphan 2>/dev/null; do sleep 0.05; done
		done
		exit 7`)
	j.prints("the parent is 1.")
	assert.Equal(t, 7, j.exitCode())
}

func TestRegisterAsProcess1DrainsOnTheImagesStopSignal(t *testing.T) {
	if signal.Ignored(syscall.SIGHUP) { // under nohup; a child inherits that, unless its parent catches the signal
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	for name, sig := range map[string]syscall.Signal{"SIGWINCH": syscall.SIGWINCH, "usr1": syscall.SIGUSR1} {
		t.Run(name, func(t *testing.T) {
			s, n := withCaller(t)
			j := startAsProcess1(t, s.Addr, "pay", "127.0.0.1:1", "--ttl", "1h", "--stop-signal", name, "--", "sh", "-c", `
				trap 'exit 7' WINCH USR1
				trap 'echo child reloads' HUP
				echo child is ready
				while :; do sleep 0.05; done`)
			j.prints("child is ready")
			seesOne(t, n, false)
			j.signal(sig)
			seesOne(t, n, true)
			j.signal(syscall.SIGHUP)
			j.prints("child reloads") // so it has not been told to stop
			j.signal(sig)             // skips the rest of the drain
			assert.Equal(t, 7, j.exitCode())
		})
	}
}
