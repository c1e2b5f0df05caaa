package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall/internal/tool/ops"
)

func canaryCommand() *cli.Command {
	return &cli.Command{
		Name: "canary", ArgsUsage: "NAME", Usage: "show the change that some processes are trying, or widen it",
		Description: examples("rollcall config set checkout timeout=3s --canary 10%", "rollcall config canary checkout", "rollcall config canary checkout --to 50% --wait"),
		Flags:       append(waitFlags(), &cli.StringFlag{Name: "to", Usage: "its whole new `TARGET`: 50%, zone=b or zone=b,50%"}),
		Action: onConfig(1, 1, func(ctx context.Context, s *session) error {
			if err := s.prepareToWait(); err != nil {
				return err
			}
			if s.cmd.IsSet("to") {
				target, err := ops.ParseTarget(s.cmd.String("to"))
				if err != nil {
					return misuse(s.cmd, "--to: %v", err)
				}
				if err := s.ops.Retarget(ctx, s.args[0], "", target); err != nil {
					return err
				}
			}
			k, err := s.ops.Canary(ctx, s.args[0])
			if err != nil {
				return err
			}
			if k == nil {
				return s.show(k, []string{"no canary is running"})
			}
			if err := s.awaitIfAsked(ctx, ops.Result{Canary: k}); err != nil {
				return err
			}
			return s.showCanary(ctx, k)
		}),
	}
}

func (s *session) showCanary(ctx context.Context, k *ops.Canary) error {
	statuses, err := s.ops.Status(ctx, s.args[0])
	if err != nil {
		return err
	}
	total := len(statuses)
	statuses = slices.DeleteFunc(statuses, func(b ops.Status) bool { return !b.Canary && b.CanaryError == "" })
	var changes, hosts, refusals []string
	for _, d := range k.Changes {
		changes = append(changes, fmt.Sprintf("%s  %s  ->  %s", d.Key, briefSide(d.Old, d.New), briefSide(d.New, d.Old)))
	}
	for _, b := range statuses {
		if b.CanaryError != "" {
			refusals = append(refusals, fmt.Sprintf("%s (%s): %s", b.Host, b.ID, b.CanaryError))
		} else {
			hosts = append(hosts, b.Host)
		}
	}
	inEffect := fmt.Sprintf("%d of %d processes", len(hosts), total)
	if len(hosts) > 0 {
		inEffect += ": " + few(hosts)
	}
	rows := [][]string{{"target", k.Target.String()}, {"started", timestamp(k.Started) + " by " + k.Author}}
	if k.Comment != "" {
		rows = append(rows, []string{"comment", k.Comment})
	}
	rows = append(append(rows, spread([]string{"change", ""}, 1, changes)...), []string{"in effect", inEffect})
	if len(refusals) > 0 {
		rows = append(rows, spread([]string{"rejected by", ""}, 1, refusals)...)
	}
	return s.show(struct {
		*ops.Canary
		Bindings []ops.Status `json:"bindings"` // those that have taken or rejected it
	}{k, statuses}, rows...)
}

func promoteCommand() *cli.Command {
	return &cli.Command{
		Name: "promote", ArgsUsage: "NAME", Usage: "give the canary's change to every process, as one revision",
		Description: examples("rollcall config promote checkout --wait"),
		Flags:       append(waitFlags(), forceFlag()),
		Action: onConfig(1, 1, func(ctx context.Context, s *session) error {
			if err := s.prepareToWait(); err != nil {
				return err
			}
			result, err := s.ops.Promote(ctx, s.args[0], "", s.cmd.Bool("force"))
			if len(result.Lapsed) > 0 {
				s.note("these targets stopped reporting while they had the canary, and may have crashed: %s", few(result.Lapsed))
			}
			if err != nil {
				return err
			}
			return errors.Join(s.showOutcome(result, nil), s.awaitIfAsked(ctx, result))
		}),
	}
}

func abortCommand() *cli.Command {
	return &cli.Command{
		Name: "abort", ArgsUsage: "NAME", Usage: "end the canary, and return its targets to the stable values",
		Description: examples("rollcall config abort checkout"),
		Action: onConfig(1, 1, func(ctx context.Context, s *session) error {
			if err := s.ops.Abort(ctx, s.args[0], ""); err != nil {
				return err
			}
			return s.show(struct {
				Aborted string `json:"aborted"`
			}{s.args[0]}, []string{"aborted the canary of " + s.args[0]})
		}),
	}
}

// startCanary is a write with --canary.
func (s *session) startCanary(ctx context.Context, req ops.Request, target ops.Target) (ops.Result, error) {
	if r, err := s.ops.AwaitSilent(ctx, req, s.cmd.Duration("timeout"), s.noteDelay); err != nil {
		return r, err
	}
	return s.ops.StartCanary(ctx, req, target)
}

func (s *session) noteDelay(cause error) {
	reason, _, _ := strings.Cut(strings.TrimPrefix(cause.Error(), "rollcall: "), ":\n")
	if errors.Is(cause, ops.ErrRetargeted) {
		s.note("%s", reason)
		return
	}
	s.note("waiting, for up to %v: %s", s.cmd.Duration("timeout"), reason)
}
