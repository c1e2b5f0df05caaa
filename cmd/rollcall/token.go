package main

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall/internal/tool/access"
)

func tokenCommand() *cli.Command {
	return &cli.Command{
		Name: "token", ArgsUsage: "USER", Usage: "make a personal token, and print its line for the file of serve --access",
		Description: "It stores nothing, and does not connect.\n\n" + examples("rollcall token ann"),
		Action: func(_ context.Context, cmd *cli.Command) error {
			if cmd.NArg() != 1 {
				return misuse(cmd, "usage: %s %s", cmd.FullName(), cmd.ArgsUsage)
			}
			user := cmd.Args().First()
			token, line, err := access.NewToken(user)
			switch {
			case err != nil:
				return misuse(cmd, "%v", err)
			case cmd.Bool("json"):
				return newSession(cmd, nil).show(map[string]string{"user": user, "token": token, "line": line})
			}
			_, err = fmt.Fprintf(cmd.Root().Writer, "The token for %s, which is shown only now:\n\n  %s\n\nThe line for the access file, under users:\n\n  %s\n", user, token, line)
			return err
		},
	}
}

// accessFile returns nil without --access.
func accessFile(cmd *cli.Command) (*access.File, error) {
	if !cmd.IsSet("access") {
		return nil, nil
	}
	path := cmd.String("access")
	if path == "" || path == "-" {
		return nil, misuse(cmd, "--access needs a file, which it can read again")
	}
	file, err := access.Open(path, func(path string) (string, error) { return newSession(cmd, nil).readLines(path, valueLimit) })
	if err != nil {
		return nil, fmt.Errorf("--access: %w", err)
	}
	return file, nil
}
