package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/errs"
)

// Progress counts the running bindings, and those that have a change in effect.
type Progress struct{ Have, Total int }

const pollInterval = 200 * time.Millisecond

// Wait returns nil when every running binding has the result's revision, or every
// target its canary, and ErrRejected if one refuses it. It calls report, if not
// nil, as the counts change.
func (o Operator) Wait(ctx context.Context, r Result, report func(Progress)) error {
	outcome := make(chan error, 1)
	go func() { outcome <- r.wait(ctx) }()
	for last := (Progress{Total: -1}); ; {
		var err error
		var ended bool
		select {
		case err = <-outcome:
			ended = true
		case <-time.After(pollInterval):
		}
		if report != nil {
			if now, err := r.progress(ctx); err == nil && now != last { // the wait itself deals with an outage
				report(now)
				last = now
			}
		}
		if ended {
			return err
		}
	}
}

// wait is Config.Wait, but does not blame the change for a process that was dead before it.
// A dead process stays listed for a TTL, and Config.Wait takes its lapse for a refusal.
func (r Result) wait(ctx context.Context) error {
	if r.Canary != nil {
		return r.Canary.handle.Wait(ctx)
	}
	for {
		err := r.config.Wait(ctx, r.Revision)
		if len(r.silent) == 0 || !errors.Is(err, rollcall.ErrRejected) {
			return err
		}
		if statuses, failure := r.config.Status(ctx); failure != nil || !r.onlyTheSilentAreLost(statuses) {
			return err
		}
		// Wait again: Config.Wait has returned for the dead one, and others may yet refuse the change or die of it.
	}
}

// onlyTheSilentAreLost reports whether none has refused the revision, and all that
// were alive at the check still are. If none is left, the check itself may have killed them.
func (r Result) onlyTheSilentAreLost(statuses []rollcall.BindingStatus) bool {
	running := map[string]bool{}
	for _, s := range statuses {
		if s.Rejected >= r.Revision && s.Error != "" {
			return false
		}
		running[s.ID] = true
	}
	lost := func(v Verdict) bool { return !running[v.BindingID] && !r.silent[v.BindingID] }
	return len(running) > 0 && !slices.ContainsFunc(r.Verdicts, lost)
}

func (r Result) progress(ctx context.Context) (Progress, error) {
	statuses, err := r.config.Status(ctx)
	progress := Progress{Total: len(statuses)}
	for _, status := range statuses {
		has := status.Revision >= r.Revision && status.Rejected != r.Revision // a caller reports both for routes with a bad value
		if r.Canary != nil {
			has = status.Canary
		}
		if has {
			progress.Have++
		}
	}
	return progress, err
}

var errWrittenSince = errs.New(rollcall.ErrConflict, "someone else has written since")

// undoComment starts the comment of an undo. The first release has no Undoes, and knows an undo by this alone.
const undoComment = "undo the rejected revision "

// Undo takes back a write that was rejected, and returns the revision that does
// so. It gives ErrConflict if someone else has written since.
func (o Operator) Undo(ctx context.Context, r Result) (int64, error) {
	now, err := r.config.Read(ctx)
	if err != nil {
		return 0, err
	}
	if now.Revision != r.Revision {
		return 0, errWrittenSince
	}
	inverse := rollcall.Change{
		Set: map[string]string{}, IfVersion: now.Version, Force: true,
		Author: r.change.Author, Comment: fmt.Sprint(undoComment, r.Revision), Undoes: r.Revision,
	}
	for _, key := range changedKeys(r.before, r.change) {
		if old := r.before.Entries[key]; old.IsSet {
			inverse.Set[key] = old.Value
		} else {
			inverse.Delete = append(inverse.Delete, key)
		}
	}
	undone, err := r.config.Apply(ctx, inverse)
	if errors.Is(err, rollcall.ErrConflict) {
		err = errWrittenSince
	}
	return undone, err
}
