package main

import (
	"context"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall/internal/tool/ops"
)

func overviewCommand() *cli.Command {
	return &cli.Command{
		Name: "status", Usage: "list all that is wrong in the namespace, worst first; exit with 5 if anything is",
		Description: examples("rollcall -n prod status", "rollcall status --json | jq '.findings[] | select(.severity == \"critical\")'"),
		Action: action(0, 0, func(ctx context.Context, s *session) error {
			v, err := s.ops.Overview(ctx)
			if err != nil {
				return err
			}
			var rows [][]string
			for _, f := range v.Findings {
				rows = append(rows, []string{string(f.Severity), f.Kind, strings.TrimSpace(subjectOf(f) + " " + f.Text)})
			}
			callers, reporting := v.Callers()
			err = s.show(struct {
				Findings  []ops.Finding `json:"findings"`
				Services  int           `json:"services"`
				Configs   int           `json:"configs"`
				Processes int           `json:"processes"`
				Callers   int           `json:"callers"`
				Reporting int           `json:"reporting"` // the callers that say how their calls go
			}{v.Findings, len(v.Services), len(v.Configs), len(v.Processes), callers, reporting}, rows...)
			switch {
			case err != nil:
				return err
			case v.Troubled():
				return exitCode(exitTrouble)
			case len(v.Services)+len(v.Configs)+len(v.Processes) == 0:
				s.note("namespace %q is empty", s.cmd.String("namespace"))
			case reporting == 0:
				s.note("no trouble is reported, but no process reports its calls, so a failing service would not show")
			default:
				s.note("no trouble is reported; processes that report their calls: %d", reporting)
			}
			return nil
		}),
	}
}

func subjectOf(f ops.Finding) string {
	switch {
	case f.Instance != "":
		return "instance " + f.Instance + " of " + f.Service
	case f.Service != "":
		return "service " + f.Service
	case f.Config != "":
		return "config " + f.Config
	}
	return ""
}
