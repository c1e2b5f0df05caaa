package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/task"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

func trafficCommand() *cli.Command {
	return &cli.Command{
		Name: "traffic", ArgsUsage: "SERVICE", Usage: "have a service's callers count their calls, and show them by instance and by caller",
		Description: examples("rollcall traffic pay", "rollcall traffic pay --for 1m --json", "rollcall traffic pay --watch"),
		Flags: []cli.Flag{
			&cli.DurationFlag{Name: "for", Value: 2 * time.Second, Usage: "how long to count, up to 1h"},
			&cli.BoolFlag{Name: "watch", Aliases: []string{"w"}, Usage: "count again and again, until interrupted"},
		},
		Action: action(1, 1, func(ctx context.Context, s *session) error {
			for watching := s.cmd.Bool("watch"); ; {
				traffic, err := s.ops.Traffic(ctx, s.args[0], s.cmd.Duration("for"))
				switch {
				case errors.Is(err, rollcall.ErrInvalid):
					return usageError{err}
				case watching && ctx.Err() != nil:
					return nil
				case err != nil && watching:
					s.note("%v; trying again", err)
					_ = task.Sleep(ctx, time.Second) // an interrupt ends the next count
					continue
				case err != nil:
					return err
				case watching && !s.cmd.Bool("json"):
					s.note("-- %s", timestamp(time.Now()))
				}
				if err := s.showTraffic(traffic); err != nil || !watching {
					return err
				}
			}
		}),
	}
}

func (s *session) showTraffic(t ops.Traffic) error {
	header := func(first string) []string { return []string{first, "CALLS/S", "FAILED", "MEAN", "LAST ERROR"} }
	rows := [][]string{header("INSTANCE")}
	for _, r := range t.Instances {
		rows = append(rows, rateRow(r.ID, r))
	}
	rows = append(rows, rateRow("(all)", t.Total), make([]string, len(rows[0])), header("CALLER"))
	for _, r := range t.Callers {
		rows = append(rows, rateRow(fmt.Sprintf("%s (%s)", r.Host, r.ID), r))
	}
	err := s.show(t, rows...)
	if t.Silent > 0 {
		s.note("%d of %d callers gave no answer, being stopped, busy or of an earlier release", t.Silent, t.Silent+len(t.Callers))
	} else if len(t.Callers) == 0 {
		s.note("no running process calls %q in namespace %q", t.Service, s.cmd.String("namespace"))
	}
	return err
}

func rateRow(name string, r ops.Rate) []string {
	if r.Calls == 0 {
		return []string{name, "0", "", "", ""}
	}
	return []string{name, fmt.Sprintf("%.1f", r.PerSecond), fmt.Sprintf("%.1f%%", 100*r.FailureShare()), fmt.Sprintf("%.2fms", r.MeanMS), r.LastError}
}
