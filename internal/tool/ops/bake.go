package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/printable"
	"github.com/rollcall/rollcall/internal/task"
)

const (
	// A bake is judged after each window.
	shortestWindow = 100 * time.Millisecond
	longestWindow  = time.Second

	retryInterval = 500 * time.Millisecond
)

// A baker watches the steps of one rollout, be it of a canary or of a release.
type baker struct {
	operator Operator
	steps    Steps
	judges   judges

	// look returns who has the change. Its errors are those of [baker.patiently].
	look func(context.Context) (scene, error)
}

var errUntried = errors.New("every instance that has the change has been aside since before it, so calls have not tried it")

// bake returns nil once the tried instances have done no worse than the others for the
// length of a bake, and have had enough calls. The error is ErrRejected if they do worse.
// Time in which no harm could show, as while Redis or the callers do not answer, does not count.
func (b baker) bake(ctx context.Context) (j Judgment, err error) {
	b.judges.beginStep()
	var s scene
	if err := b.patiently(ctx, func() (err error) { s, err = b.look(ctx); return err }); err != nil {
		return j, err
	}
	watch := func(window time.Duration) error {
		return b.patiently(ctx, func() error {
			counted, err := b.operator.countCalls(ctx, s, window)
			if err != nil {
				return err
			}
			now, err := b.look(ctx)
			if err != nil {
				return err
			}
			asked := s
			s = now.withUncalled(asked)
			switch j = b.judges.add(s, counted); {
			case len(j.worse) > 0:
				return rejection("the instances that have the change do worse", j.worse)
			case j.untried: // as when the change is the mended form of one that was just withdrawn
				return errUntried
			}
			return asked.unheard(counted)
		})
	}
	for left := max(b.steps.Bake, shortestWindow); left > 0; left -= longestWindow {
		if err := watch(min(max(left, shortestWindow), longestWindow)); err != nil {
			return j, err
		}
	}

	for deadline, told := time.Now().Add(b.steps.Timeout), false; ; told = true {
		lack, late := b.lackOfCalls(j), time.Now().After(deadline)
		if late || lack == nil && !j.suspect {
			return j, lack
		}
		if lack != nil && !told {
			b.steps.Delayed(lack)
		}
		if err := watch(longestWindow); err != nil {
			return j, err
		}
	}
}

// lackOfCalls says why the calls so far are not enough to pass a step. That is no fault of the change.
func (b baker) lackOfCalls(j Judgment) error {
	switch least := uint64(b.steps.MinCalls); {
	case j.Calls < least:
		return fmt.Errorf("too few calls to judge by: the instances that have the change got %d of the %d that a step needs", j.Calls, least)
	case least > 0 && !j.called:
		return fmt.Errorf("too few calls to judge by: those to the instances that have the change have stopped, after %d", j.Calls)
	}
	return nil
}

// isFinal reports whether waiting cannot help against err, as it can against an outage of Redis.
func isFinal(err error) bool {
	final := []error{rollcall.ErrRejected, rollcall.ErrConflict, rollcall.ErrInvalid, rollcall.ErrClosed, ErrRetargeted}
	return slices.ContainsFunc(final, func(kind error) bool { return errors.Is(err, kind) })
}

// patiently repeats do until it succeeds, its error is final, or the steps' Timeout has passed.
func (b baker) patiently(ctx context.Context, do func() error) error {
	for deadline, told := time.Now().Add(b.steps.Timeout), false; ; told = true {
		err := do()
		if err == nil || isFinal(err) || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
		if !told {
			b.steps.Delayed(err)
		}
		if err := task.Sleep(ctx, retryInterval); err != nil {
			return err
		}
	}
}

// undo calls do after a failure or an interrupt. It goes on through a short outage.
func (b baker) undo(ctx context.Context, do func(context.Context) error) error {
	sure, cancel := uninterrupted(ctx)
	defer cancel()
	return b.patiently(sure, func() error { return do(sure) })
}

func rejection(summary string, lines []string) error {
	return errs.New(rollcall.ErrRejected, "%s:%s", summary, listed(lines))
}

// listed indents the first few lines, to follow a summary.
func listed(lines []string) string {
	const most = 10
	slices.Sort(lines)
	if len(lines) > most {
		lines = append(lines[:most:most], fmt.Sprintf("and %d more", len(lines)-most))
	}
	var text strings.Builder
	for _, line := range lines {
		text.WriteString("\n  " + printable.Escape(line, ""))
	}
	return text.String()
}
