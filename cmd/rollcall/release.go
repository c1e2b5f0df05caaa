package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

func releaseCommand() *cli.Command {
	return &cli.Command{
		Name: "release", ArgsUsage: "SERVICE KEY=VALUE...",
		Usage:       "give rising shares of a service's calls to the instances with this Metadata, and withdraw them if they do worse",
		Description: examples("rollcall release pay version=v2", "rollcall release pay version=v2 --steps 1%,10%,50% --bake 1m"),
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "steps", Value: "1%,10%,50%", Usage: "rising `SHARES` of the calls"},
			&cli.DurationFlag{Name: "bake", Value: 30 * time.Second, Usage: "how long to watch each step"},
			minCallsFlag(100),
			&cli.DurationFlag{Name: "timeout", Value: 5 * time.Minute, Usage: "how long to wait for the instances, for --min-calls, or for Redis"},
			&cli.StringFlag{Name: "message", Aliases: []string{"m"}, Usage: "`COMMENT` for the history"},
			&cli.StringFlag{Name: "author", DefaultText: "user@host", Usage: "`NAME` for the history"},
			&cli.BoolFlag{Name: "force", Usage: "go ahead though callers ignore routes, or no other build serves"},
		},
		Action: action(2, many, func(ctx context.Context, s *session) error {
			steps, err := s.steps()
			if err != nil {
				return err
			}
			req := ops.Release{
				Service: s.args[0], Match: strings.Join(s.args[1:], " "),
				Author: s.author(), Comment: s.cmd.String("message"), Force: s.cmd.Bool("force"),
			}
			steps.Taken = func(step ops.Step) {
				s.note("step %d of %d: a share of %d%% for %s, on %d of %d instances; watching for %v",
					step.Number, len(steps.Shares), step.Target.Percent, pairs(step.Target.Labels), step.Have, step.Total, steps.Bake)
			}
			ctx, stop := watched(ctx)
			defer stop()
			released, err := s.ops.Release(ctx, req, steps)
			if errors.Is(err, rollcall.ErrInvalid) {
				return usageError{err}
			} else if err != nil {
				return err
			}
			return s.show(released, []string{"released " + released.Match + "; the split of " + released.Service + " is now " + released.Split})
		}),
	}
}
