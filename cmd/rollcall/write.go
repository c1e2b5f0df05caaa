package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

func writeFlags() []cli.Flag {
	return append(waitFlags(),
		&cli.StringFlag{Name: "message", Aliases: []string{"m"}, Usage: "`COMMENT` for the history"},
		&cli.StringFlag{Name: "author", DefaultText: "user@host", Usage: "`NAME` for the history"},
		&cli.BoolFlag{Name: "dry-run", Usage: "ask the processes and show the difference, but write nothing"},
		&cli.StringFlag{Name: "canary", Usage: "put the change into effect only on `TARGET`: 10%, zone=b or zone=b,10%"},
		&cli.StringFlag{Name: "steps", Usage: "try the change on rising `SHARES` of the processes, such as 1%,25%, and then give it to all"},
		&cli.DurationFlag{Name: "bake", Value: 30 * time.Second, Usage: "how long to watch each of the --steps"},
		minCallsFlag(0),
		&cli.StringSliceFlag{Name: "secret", Usage: "mark `KEY` as secret for good, in the history too"},
		forceFlag(), yesFlag())
}

func forceFlag() cli.Flag {
	return &cli.BoolFlag{Name: "force", Usage: "ask no process, and skip the check against declared keys and types"}
}

func (s *session) author() string {
	name := "unknown"
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname() // only a label
	return cmp.Or(s.cmd.String("author"), name+"@"+host)
}

// write does what the flags ask for with the keys in change or, if edit is not nil, with those that it gives.
func (s *session) write(ctx context.Context, change rollcall.Change, edit ops.Edit) error {
	if err := s.prepareToWait(); err != nil {
		return err
	}
	if slices.ContainsFunc(s.cmd.StringSlice("secret"), func(key string) bool { return strings.Contains(key, "=") }) {
		return misuse(s.cmd, "--secret takes a key and no value; write KEY=VALUE --secret KEY")
	}
	target, steps, err := s.reach()
	if err != nil {
		return err
	}
	if err := s.questionNewName(ctx); err != nil {
		return err
	}
	req := ops.Request{Config: s.args[0], Change: change, Edit: edit}
	req.Author, req.Comment, req.Secrets, req.Force = s.author(), s.cmd.String("message"), s.cmd.StringSlice("secret"), s.cmd.Bool("force")
	switch {
	case s.cmd.Bool("dry-run") && (s.cmd.IsSet("canary") || len(steps.Shares) > 0):
		return s.showOutcome(s.ops.PreviewCanary(ctx, req))
	case s.cmd.Bool("dry-run"):
		return s.showOutcome(s.ops.Preview(ctx, req))
	case len(steps.Shares) > 0:
		return s.rollOut(ctx, req, steps)
	}
	var result ops.Result
	if s.cmd.IsSet("canary") {
		result, err = s.startCanary(ctx, req, target)
	} else {
		result, err = s.ops.Write(ctx, req)
	}
	if err != nil {
		return s.showOutcome(result, err)
	}
	defer s.notePlainSecrets(ctx)
	return errors.Join(s.showOutcome(result, nil), s.awaitIfAsked(ctx, result))
}

// reach reads --canary and --steps. One that is empty, as from an unset shell
// variable, is an error and never a write to all.
func (s *session) reach() (target ops.Target, steps ops.Steps, err error) {
	if s.cmd.IsSet("canary") {
		if target, err = ops.ParseTarget(s.cmd.String("canary")); err != nil {
			return target, steps, misuse(s.cmd, "--canary: %v", err)
		}
	}
	switch inSteps := s.cmd.IsSet("steps"); {
	case !inSteps && s.cmd.IsSet("bake"):
		return target, steps, misuse(s.cmd, "--bake needs --steps")
	case !inSteps && s.cmd.IsSet("min-calls"):
		return target, steps, misuse(s.cmd, "--min-calls needs --steps")
	case !inSteps:
		return target, steps, nil
	case target.Percent != 0:
		return target, steps, misuse(s.cmd, "beside --steps, --canary takes only labels")
	}
	steps, err = s.steps()
	steps.Labels = target.Labels
	return target, steps, err
}

// questionNewName keeps a slip in the name from passing for a write to the config that was meant.
func (s *session) questionNewName(ctx context.Context) error {
	exists, nearest, err := s.ops.Lookup(ctx, s.args[0])
	if exists || err != nil {
		return err
	}
	news := fmt.Sprintf("config %q is new in namespace %q, so nothing checks its keys", s.args[0], s.cmd.String("namespace"))
	if nearest == "" {
		s.note("%s", news)
		return nil
	}
	s.note("%s; did you mean %q?", news, nearest)
	if s.cmd.Bool("dry-run") {
		return nil
	}
	return s.confirm(ctx, fmt.Sprintf("Create %q?", s.args[0]))
}

// showOutcome prints what a request did, or why the processes refused it, and passes on its failure.
func (s *session) showOutcome(r ops.Result, failure error) error {
	refused := errors.Is(failure, rollcall.ErrRejected)
	if failure != nil && !refused {
		return failure
	}
	err := s.show(r, differenceRows(r.Changes)...)
	s.noteVerdicts(r.Verdicts)
	if refused {
		return fmt.Errorf("%w\nnothing was written; --force writes it anyway", failure)
	}
	if s.args[0] == rollcall.RoutesConfig {
		s.noteRouteChange(r)
	} else if r.Unchecked {
		s.note("%s", ops.UncheckedNote)
	} else if len(r.Verdicts) == 0 && len(r.Changes) > 0 && !s.cmd.Bool("force") {
		s.note("no running process was there to check it")
	}
	if marked := s.cmd.StringSlice("secret"); len(marked) > 0 && !s.cmd.Bool("dry-run") {
		s.note("marked as secret: %s", strings.Join(marked, ", "))
	}
	switch {
	case r.Written: // also with no difference, if it has encrypted a value that was in plain text
		s.note("wrote revision %d", r.Revision)
	case len(r.Changes) == 0:
		s.note("no change; still at revision %d", r.Revision)
	case r.Canary != nil:
		s.note("started a canary on %s; end it with config promote or config abort", r.Canary.Target)
	default:
		s.note("dry run; nothing was written")
	}
	if keys := r.LeftInHistory(); len(keys) > 0 {
		s.note("the history still has the old value in plain text: %s; run rollcall config encrypt on this config again", few(keys))
	}
	if r.EndsCanary && r.Written {
		s.note("that has ended the canary, which had one of these keys")
	} else if r.EndsCanary {
		s.note("a canary is running on one of these keys, and writing it would end that")
	}
	return err
}

// noteVerdicts tells each warning once, and who did not answer.
func (s *session) noteVerdicts(verdicts []ops.Verdict) {
	var unanswered []string
	warned := map[string][]string{} // by warning, the hosts
	for _, v := range verdicts {
		for _, warning := range v.Warnings {
			warned[warning] = append(warned[warning], v.Host)
		}
		if !v.Answered {
			unanswered = append(unanswered, v.Name())
		}
	}
	for _, warning := range slices.Sorted(maps.Keys(warned)) {
		if hosts := warned[warning]; len(hosts) < len(verdicts)-len(unanswered) {
			s.note("warning from %s: %s", few(hosts), warning)
		} else {
			s.note("warning: %s", warning)
		}
	}
	if len(unanswered) > 0 {
		s.note("%d of %d processes did not check it, being stopped, busy or of an older version: %s", len(unanswered), len(verdicts), few(unanswered))
	}
}
