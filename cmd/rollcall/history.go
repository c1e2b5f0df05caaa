package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall/internal/tool/ops"
)

func historyCommand() *cli.Command {
	return &cli.Command{
		Name: "history", ArgsUsage: "NAME", Usage: "show who changed what, newest first",
		Description: examples("rollcall config history checkout", "rollcall config history checkout --key timeout --since 24h"),
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "key", Usage: "only the changes to `KEY` (a TLS --key goes before \"config\")"},
			sinceFlag(),
		},
		Action: onConfig(1, 1, func(ctx context.Context, s *session) error {
			since, err := s.since()
			if err != nil {
				return err
			}
			history, err := s.ops.History(ctx, s.args[0])
			if err != nil {
				return err
			}
			history = ops.Filter{Keys: s.cmd.StringSlice("key"), Since: since}.Apply(history)
			rows := [][]string{{"REVISION", "TIME", "AUTHOR", "CHANGE", "COMMENT"}}
			for _, r := range history {
				cells := []string{strconv.FormatInt(r.Number, 10), timestamp(r.Time), r.Author, "", r.Comment}
				rows = append(rows, spread(cells, 3, describeRevision(r))...)
			}
			return s.show(history, rows...)
		}),
	}
}

func sinceFlag() cli.Flag {
	return &cli.StringFlag{Name: "since", Usage: "only the changes since `WHEN`: 90m, 7d, 2030-01-31 (UTC) or 2030-01-31T08:00:00+08:00"}
}

// since returns the zero time without --since.
func (s *session) since() (time.Time, error) {
	if !s.cmd.IsSet("since") {
		return time.Time{}, nil
	}
	since, ok := parseSince(s.cmd.String("since"), time.Now())
	if !ok {
		return since, misuse(s.cmd, "--since takes an age such as 90m or 7d, a date such as 2030-01-31, or a time with its zone")
	}
	return since, nil
}

// describeRevision returns a line for each changed key.
func describeRevision(r ops.Revision) (lines []string) {
	was := func(key string) string {
		if old, had := r.Old[key]; had {
			return fmt.Sprintf(" (was %s)", briefAgainst(old, r.Set[key]))
		}
		return ""
	}
	for _, key := range slices.Sorted(maps.Keys(r.Set)) {
		lines = append(lines, key+" = "+briefAgainst(r.Set[key], r.Old[key])+was(key))
	}
	for _, key := range r.Deleted {
		lines = append(lines, key+" unset"+was(key))
	}
	return lines
}

func parseSince(text string, now time.Time) (_ time.Time, ok bool) {
	text = strings.TrimSpace(text)
	if age, err := time.ParseDuration(text); err == nil {
		return now.Add(-age.Abs()), true
	}
	if digits, inDays := strings.CutSuffix(text, "d"); inDays {
		days, err := strconv.ParseUint(digits, 10, 16)
		return now.AddDate(0, 0, -int(days)), err == nil
	}
	if day, err := time.Parse(time.DateOnly, text); err == nil {
		return day, true
	}
	moment, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1))
	return moment, err == nil
}
