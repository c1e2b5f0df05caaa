package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rollcall/rollcall"
)

// await does what --wait and --rollback-on-reject ask for, after change has made revision of before.
func (s *session) await(ctx context.Context, before rollcall.ConfigState, change rollcall.Change, revision int64) error {
	undo := s.cmd.Bool("rollback-on-reject")
	if !undo && !s.cmd.Bool("wait") {
		return nil
	}
	err := s.waitWithProgress(ctx, revision)
	if undo && errors.Is(err, rollcall.ErrRejected) && revision != before.Revision {
		if undone, failure := s.undo(ctx, before, change, revision); failure != nil {
			err = fmt.Errorf("%w\nnot rolled back: %v", err, failure)
		} else {
			err = fmt.Errorf("%w\nrolled back, as revision %d", err, undone)
		}
	} else if err != nil {
		err = fmt.Errorf("%w\nrevision %d stays written", err, revision)
	}
	return err
}

func (s *session) waitWithProgress(ctx context.Context, revision int64) error {
	waiting, cancel := context.WithTimeout(ctx, s.cmd.Duration("timeout"))
	defer cancel()
	outcome := make(chan error, 1)
	go func() { outcome <- s.config().Wait(waiting, revision) }()
	for shown := ""; ; {
		var err error
		var ended bool
		select {
		case err = <-outcome:
			ended = true
		case <-time.After(200 * time.Millisecond):
		}
		if line := s.progress(waiting, revision); line != shown && line != "" {
			s.note("%s", line)
			shown = line
		}
		if ended {
			return err
		}
	}
}

// progress is empty if Redis does not answer, which Wait deals with.
func (s *session) progress(ctx context.Context, revision int64) string {
	statuses, err := s.config().Status(ctx)
	if err != nil {
		return ""
	}
	if len(statuses) == 0 {
		return "no running process binds this config"
	}
	have := 0
	for _, status := range statuses {
		if status.Revision >= revision {
			have++
		}
	}
	return fmt.Sprintf("%d of %d processes have revision %d", have, len(statuses), revision)
}

var errWrittenSince = errors.New("someone else has written since; see rollcall config history")

// undoComment marks the revisions that --rollback-on-reject makes.
const undoComment = "undo the rejected revision "

func (s *session) undo(ctx context.Context, before rollcall.ConfigState, change rollcall.Change, revision int64) (int64, error) {
	now, err := s.config().Read(ctx)
	if err != nil {
		return 0, err
	}
	if now.Revision != revision {
		return 0, errWrittenSince
	}
	inverse := rollcall.Change{
		Set: map[string]string{}, IfVersion: now.Version, Force: true,
		Author: s.author(), Comment: fmt.Sprint(undoComment, revision),
	}
	for _, key := range changedKeys(before, change) {
		if old := before.Entries[key]; old.IsSet {
			inverse.Set[key] = old.Value
		} else {
			inverse.Delete = append(inverse.Delete, key)
		}
	}
	undone, err := s.config().Apply(ctx, inverse)
	if errors.Is(err, rollcall.ErrConflict) {
		err = errWrittenSince
	}
	return undone, err
}
