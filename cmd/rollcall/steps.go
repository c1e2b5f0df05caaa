package main

import (
	"context"
	"errors"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall/internal/tool/ops"
)

func minCallsFlag(value int) cli.Flag {
	return &cli.IntFlag{Name: "min-calls", Value: value, Usage: "how many `CALLS` the tried instances must get in each step; it waits for them until --timeout"}
}

// steps reads the flags that --steps and release share. Taken is left to the caller.
func (s *session) steps() (steps ops.Steps, err error) {
	steps = ops.Steps{Bake: s.cmd.Duration("bake"), Timeout: s.cmd.Duration("timeout"), MinCalls: s.cmd.Int("min-calls"), Delayed: s.noteDelay}
	steps.Passed = func(j ops.Judgment) {
		for _, line := range j.Basis {
			s.note("%s", line)
		}
		if j.Calls == 0 {
			s.note("warning: no call to them was seen, so failing calls could not show; --min-calls waits for some")
		}
	}
	switch steps.Shares, err = ops.ParseShares(s.cmd.String("steps")); {
	case err != nil:
		return steps, misuse(s.cmd, "--steps: %v", err)
	case steps.Bake < 0:
		return steps, misuse(s.cmd, "--bake is negative")
	case steps.MinCalls < 0:
		return steps, misuse(s.cmd, "--min-calls is negative")
	case steps.Timeout <= 0:
		return steps, misuse(s.cmd, "the timeout must be above 0")
	}
	return steps, nil
}

// watched keeps a lost terminal or a closed pipe from leaving a change on trial with nobody watching it.
func watched(ctx context.Context) (_ context.Context, stop func()) {
	signal.Ignore(syscall.SIGPIPE)
	if signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		return ctx, func() {}
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}

// rollOut is a write with --steps.
func (s *session) rollOut(ctx context.Context, req ops.Request, steps ops.Steps) error {
	ctx, stop := watched(ctx)
	defer stop()
	steps.Taken = func(step ops.Step) {
		s.note("step %d of %d, %s: %d of %d processes have the change; watching for %v",
			step.Number, len(steps.Shares), step.Target, step.Have, step.Total, steps.Bake)
	}
	started, err := s.ops.StartSteps(ctx, req, steps)
	if err != nil || started.Canary == nil {
		return s.showOutcome(started, err)
	}
	for _, d := range started.Changes {
		s.note("trying %s = %s", d.Key, briefSide(d.New, d.Old))
	}
	s.noteVerdicts(started.Verdicts)
	promoted, err := s.ops.RollOut(ctx, req.Config, started, steps)
	if err != nil {
		return err
	}
	err = s.show(promoted, differenceRows(promoted.Changes)...)
	s.note("wrote revision %d", promoted.Revision)
	return errors.Join(err, s.awaitRevision(ctx, promoted))
}
