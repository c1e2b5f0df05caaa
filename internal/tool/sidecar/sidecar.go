// Package sidecar keeps a server that does not use the library listed: while it
// passes a health check and, if it runs as a child, for as long as that lives.
package sidecar

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"time"

	"github.com/rollcall/rollcall"
)

// A Registry is the part of a client that a sidecar uses.
type Registry interface {
	Register(context.Context, rollcall.Instance) (*rollcall.Registration, error)
	WatchAll(ctx context.Context, service string) (<-chan []rollcall.Instance, error)
}

// A Sidecar lists one instance.
type Sidecar struct {
	Registry Registry
	Instance rollcall.Instance
	Check    Check         // nil for none
	Interval time.Duration // between checks, and between tries to reach Redis
	Child    *exec.Cmd     // nil for none; not yet started
	Log      *slog.Logger

	StopSignal os.Signal // one more that starts the drain; nil for none
}

// Run returns when the child has ended, with its exit code, or without a child
// after a signal to stop and the drain. The child gets such a signal after the
// drain, which a second one cuts short, and any other at once.
//
// An outage of Redis stops nothing: the instance is listed when Redis is back.
func (s *Sidecar) Run(signals <-chan os.Signal) (code int, err error) {
	l := &listing{Sidecar: s}
	defer l.unregister()
	// Bad input or a wrong password is reported before the child has done anything.
	if err := l.register(context.Background()); err != nil && !isOutage(err) {
		return 0, err
	}
	var exited <-chan int // stays nil without a child
	if s.Child != nil {
		if exited, err = start(s.Child); err != nil {
			return 0, fmt.Errorf("cannot start the command: %w", err)
		}
	}

	keeping := begin(l.keep)
	defer keeping.stop()
	var stop os.Signal
	for stop == nil {
		select {
		case code := <-exited:
			return code, nil
		case <-keeping.done:
			return 0, keeping.err
		case sig := <-signals:
			if s.isStop(sig) {
				stop = sig
			} else {
				s.pass(sig)
			}
		}
	}
	keeping.stop()
	return s.shutDown(l, stop, signals, exited), nil
}

func (s *Sidecar) shutDown(l *listing, stop os.Signal, signals <-chan os.Signal, exited <-chan int) (code int) {
	draining := begin(l.drain)
	defer draining.stop()
	for drained := draining.done; ; {
		select {
		case code := <-exited:
			return code
		case <-drained:
			if s.Child == nil {
				return 0
			}
			drained = nil
			s.pass(stop)
		case sig := <-signals:
			if s.isStop(sig) && drained != nil {
				stop = sig
				draining.cancel()
			} else {
				s.pass(sig)
			}
		}
	}
}

func (s *Sidecar) pass(sig os.Signal) {
	if s.Child == nil {
		return
	}
	if err := send(s.Child.Process, sig); err != nil && !errors.Is(err, os.ErrProcessDone) {
		s.Log.Warn("cannot signal the command", "signal", sig, "error", err)
	}
}

// A job is a function that runs in the background.
type job struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error // set when done is closed
}

func begin(fn func(context.Context) error) *job {
	ctx, cancel := context.WithCancel(context.Background())
	j := &job{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(j.done)
		j.err = fn(ctx)
	}()
	return j
}

func (j *job) stop() {
	j.cancel()
	<-j.done
}
