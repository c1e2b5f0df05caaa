package main

import (
	"cmp"
	"context"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall/internal/tool/events"
)

func eventsCommand() *cli.Command {
	return &cli.Command{
		Name: "events", Usage: "list the namespace's changes in order, without their values",
		Description: examples("rollcall -n prod events --since 2h", "rollcall -n prod events --follow --json"),
		Flags: []cli.Flag{
			sinceFlag(),
			&cli.BoolFlag{Name: "follow", Usage: "print each change as it is made; with --json, one object a line"},
		},
		Action: action(0, 0, func(ctx context.Context, s *session) error {
			since, err := s.since()
			if err != nil {
				return err
			}
			if s.cmd.Bool("follow") {
				return s.followEvents(ctx, since)
			}
			list, err := events.List(ctx, s.Client, events.Query{Since: since})
			if err != nil {
				return err
			}
			rows := [][]string{{"TIME", "KIND", "AUTHOR", "CHANGE"}}
			for _, e := range list {
				rows = append(rows, eventRow(e))
			}
			return s.show(list, rows...)
		}),
	}
}

func (s *session) followEvents(ctx context.Context, since time.Time) error {
	follower := events.Follower{
		Client: s.Client, Since: since,
		Event: func(e events.Event) error { return s.show(e, eventRow(e)) },
		Note:  func(text string) { s.note("%s", text) },
	}
	return follower.Run(ctx)
}

func eventRow(e events.Event) []string {
	return []string{timestamp(e.Time), string(e.Kind), cmp.Or(e.Author, "-"), e.Text}
}
