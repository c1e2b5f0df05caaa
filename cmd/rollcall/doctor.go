package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/tool/doctor"
)

const doctorTimeout = 10 * time.Second

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name: "doctor", Usage: "say what will not work on this Redis, what is risky, and what to do",
		Description: "Run it as the Redis user that your services use. It leaves nothing behind, and fails only if something is broken.\n\n" +
			examples("rollcall -n prod doctor", `rollcall doctor --json | jq '.[] | select(.level != "ok")'`),
		Action: func(ctx context.Context, cmd *cli.Command) error {
			findings, err := examine(ctx, cmd)
			if err != nil {
				return err
			}
			var rows [][]string
			for _, f := range findings {
				rows = append(rows, []string{string(f.Level), f.Check, f.Found})
				if f.Advice != "" {
					rows = append(rows, []string{"", "", "-> " + f.Advice})
				}
			}
			if err := newSession(cmd, nil).show(findings, rows...); err != nil {
				return err
			}
			if slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Level == doctor.Broken }) {
				return errors.New("some of rollcall will not work on this Redis")
			}
			return nil
		},
	}
}

// examine does not connect as other commands do, which would fail at the first thing that is denied.
func examine(ctx context.Context, cmd *cli.Command) ([]doctor.Finding, error) {
	if cmd.Args().Present() {
		return nil, misuse(cmd, "usage: %s", cmd.FullName())
	}
	_, disconnect, err := open(cmd, rollcall.Options{}) // checks the flags as for any command
	if err != nil {
		return nil, err
	}
	disconnect()
	u, _ := redisURL(cmd) // open has checked it
	if password, _ := u.User.Password(); password == "" && !u.Query().Has("password") && !slices.Contains([]string{"", "default"}, u.User.Username()) {
		// go-redis signs in only with a password.
		newSession(cmd, nil).note("the URL names a user but no password, so this is about the user default; set ROLLCALL_PASSWORD")
	}
	rdb, host, err := newRedis(cmd)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rdb.Close() }() // nothing was written
	ctx, cancel := context.WithTimeout(ctx, doctorTimeout)
	defer cancel()
	findings, err := doctor.Examine(ctx, rdb, cmd.String("namespace"))
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no answer in %v", doctorTimeout)
	}
	if err != nil {
		return nil, unusable(host, err)
	}
	return findings, nil
}
