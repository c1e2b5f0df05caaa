package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall/internal/tool/ops"
)

func processesCommand() *cli.Command {
	return &cli.Command{
		Name: "processes", Usage: "list the running processes, with what they serve and call",
		Description: examples("rollcall -n prod processes"),
		Action: action(0, 0, func(ctx context.Context, s *session) error {
			processes, err := s.ops.Processes(ctx)
			if err != nil {
				return err
			}
			rows := [][]string{{"PROCESS", "HOST", "STARTED", "SERVES", "INSTANCES", "CALLS", "ASIDE", "LABELS"}}
			for _, p := range processes {
				var aside []string
				for _, a := range p.Aside {
					aside = append(aside, a.Service+"/"+a.ID)
				}
				labels := maps.Clone(p.Labels)
				delete(labels, "host")
				rows = append(rows, []string{p.ID, p.Host(), timestamp(p.Started), served(p), instanceIDs(p), strings.Join(p.Calls, ", "), few(aside), pairs(labels)})
			}
			return s.show(processes, rows...)
		}),
	}
}

func callersCommand() *cli.Command {
	return &cli.Command{
		Name: "callers", ArgsUsage: "SERVICE", Usage: "list the processes that call a service, and why they have set instances aside",
		Description: examples("rollcall callers pay"),
		Action: action(1, 1, func(ctx context.Context, s *session) error {
			processes, err := s.ops.Processes(ctx)
			if err != nil {
				return err
			}
			callers, rows := ops.Callers(processes, s.args[0]), [][]string{{"PROCESS", "HOST", "SERVES", "ASIDE"}}
			for _, p := range callers {
				var aside []string
				for _, a := range p.Aside {
					aside = append(aside, fmt.Sprintf("%s: %s", a.ID, a.Reason))
				}
				rows = append(rows, spread([]string{p.ID, p.Host(), served(p), ""}, 3, aside)...)
			}
			return s.show(callers, rows...)
		}),
	}
}

func served(p ops.Process) string { return strings.Join(slices.Sorted(maps.Keys(p.Serves)), ", ") }

// instanceIDs names them all, so that grep finds the process behind any instance.
func instanceIDs(p ops.Process) string {
	ids := slices.Concat(slices.Collect(maps.Values(p.Serves))...)
	slices.Sort(ids)
	return strings.Join(slices.Compact(ids), ", ")
}
