package main

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall/internal/tool/snapshot"
)

func snapshotCommand() *cli.Command {
	return &cli.Command{
		Name: "snapshot", ArgsUsage: "DIR", Usage: "save every service and config in a StateDir, for processes to start from while Redis is down",
		Description: "DIR serves any struct, and may be mounted read-only. Its files hold secrets unmasked, and only your user can read them.\n\n" +
			examples("rollcall -n prod snapshot /var/lib/rollcall"),
		Action: action(1, 1, takeSnapshot),
	}
}

func takeSnapshot(ctx context.Context, s *session) error {
	dir := s.args[0]
	if dir == "" { // as from an unset shell variable
		return misuse(s.cmd, "the directory's name is empty")
	}
	contents, err := snapshot.Take(ctx, s.Client, dir)
	if err != nil {
		return err
	}
	rows := [][]string{{"KIND", "NAME", "SAVED"}}
	for _, service := range contents.Services {
		rows = append(rows, []string{"service", service.Name, fmt.Sprint(service.Instances, " listed")})
	}
	for _, config := range contents.Configs {
		if config.Lost {
			s.note("Redis has lost config %q; the earlier snapshot's copy stays", config.Name)
		}
		rows = append(rows, []string{"config", config.Name, fmt.Sprint("revision ", config.Revision)})
	}
	return s.show(contents, rows...)
}
