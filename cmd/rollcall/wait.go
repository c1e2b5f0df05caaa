package main

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"syscall"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

func waitFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "wait", Usage: "wait until every process has the change, and fail if one refuses it"},
		&cli.BoolFlag{Name: "rollback-on-reject", Usage: "wait, and undo a refused change unless someone has written since"},
		&cli.DurationFlag{Name: "timeout", Value: time.Minute, Usage: "how long to wait"},
	}
}

// prepareToWait comes before the write.
func (s *session) prepareToWait() error {
	if s.cmd.Duration("timeout") <= 0 {
		return misuse(s.cmd, "the timeout must be above 0")
	}
	if s.cmd.Bool("rollback-on-reject") {
		signal.Ignore(syscall.SIGPIPE) // a closed pipe must not keep a refused change from being undone
	}
	return nil
}

func (s *session) askedToWait() bool { return s.cmd.Bool("wait") || s.cmd.Bool("rollback-on-reject") }

func (s *session) awaitIfAsked(ctx context.Context, r ops.Result) error {
	switch {
	case !s.askedToWait():
		return nil
	case r.Canary != nil:
		return s.awaitCanary(ctx, r.Canary)
	}
	return s.awaitRevision(ctx, r)
}

func (s *session) awaitRevision(ctx context.Context, r ops.Result) error {
	waiting, cancel := context.WithTimeout(ctx, s.cmd.Duration("timeout"))
	defer cancel()
	err := s.ops.Wait(waiting, r, func(p ops.Progress) {
		if p.Total == 0 {
			s.note("no running process binds this config")
		} else {
			s.note("%d of %d processes have revision %d", p.Have, p.Total, r.Revision)
		}
	})
	if err == nil {
		return nil
	}
	if !r.Written || !s.undoes(err) {
		return fmt.Errorf("%w\nrevision %d stays written", err, r.Revision)
	}
	undone, failure := s.ops.Undo(ctx, r)
	if failure != nil {
		return fmt.Errorf("%w\nnot rolled back: %v; see rollcall config history", err, failure)
	}
	return fmt.Errorf("%w\nrolled back, as revision %d", err, undone)
}

func (s *session) awaitCanary(ctx context.Context, k *ops.Canary) error {
	waiting, cancel := context.WithTimeout(ctx, s.cmd.Duration("timeout"))
	defer cancel()
	err := s.ops.WaitForCanary(waiting, s.args[0], k, func(p ops.Progress) {
		s.note("%d of %d processes have the canary", p.Have, p.Total)
	})
	if err == nil || errors.Is(err, rollcall.ErrConflict) {
		return err
	}
	if !s.undoes(err) {
		return fmt.Errorf("%w\nthe canary is still running; end it with config abort", err)
	}
	if failure := s.ops.Abort(ctx, s.args[0], k.ID); failure != nil {
		return fmt.Errorf("%w\nthe canary was not aborted: %v", err, failure)
	}
	return fmt.Errorf("%w\naborted the canary", err)
}

// undoes reports whether a wait's failure is one to take the change back for.
func (s *session) undoes(err error) bool {
	return s.cmd.Bool("rollback-on-reject") && errors.Is(err, rollcall.ErrRejected)
}
