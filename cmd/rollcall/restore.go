package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall/internal/tool/snapshot"
)

func restoreCommand() *cli.Command {
	return &cli.Command{
		Name: "restore", ArgsUsage: "DIR", Usage: "write back the configs of a snapshot, where Redis has nothing newer",
		Description: "DIR is from rollcall snapshot, or from rollcall serve --keep-configs. Key by key, the later write stays,\n" +
			"and so does the deletion of a config. Instances register again by themselves, and the history is not in DIR.\n\n" +
			examples("rollcall -n prod restore /var/lib/rollcall --dry-run"),
		Flags:  []cli.Flag{&cli.BoolFlag{Name: "dry-run", Usage: "show what would be restored, and write nothing"}},
		Action: action(1, 1, restore),
	}
}

func restore(ctx context.Context, s *session) error {
	dir, dryRun := s.args[0], s.cmd.Bool("dry-run")
	if dir == "" { // as from an unset shell variable
		return misuse(s.cmd, "the directory's name is empty")
	}
	results, err := snapshot.Restore(ctx, s.Client, dir, dryRun)
	if err != nil && len(results) == 0 {
		return err
	}
	rows := [][]string{{"CONFIG", "REVISION", "RESULT"}}
	for _, r := range results {
		revision, result := fmt.Sprint(r.Revision), describeRestoration(r, dryRun)
		if r.Outcome == snapshot.Failed {
			revision = "-"
		}
		rows = append(rows, []string{r.Name, revision, result})
	}
	if dryRun {
		s.note("dry run: nothing was written")
	}
	if err == nil && slices.ContainsFunc(results, func(r snapshot.Restoration) bool { return r.Outcome == snapshot.Failed }) {
		err = errors.New("some configs cannot be restored")
	}
	return errors.Join(s.show(results, rows...), err)
}

func describeRestoration(r snapshot.Restoration, dryRun bool) string {
	what := few(r.Keys)
	if len(r.Keys) == 0 {
		what = "its revision and marks; no value differs"
	}
	switch {
	case r.Outcome == snapshot.Failed:
		return "failed: " + r.Error
	case r.Outcome == snapshot.Deleted:
		return "left alone: it has been deleted since"
	case r.Outcome == snapshot.Current:
		return "left alone: Redis has the same or newer"
	case dryRun:
		return "would restore " + what
	}
	return "restored " + what
}
