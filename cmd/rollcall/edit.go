package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

func setCommand() *cli.Command {
	return &cli.Command{
		Name: "set", ArgsUsage: "NAME KEY=VALUE...", Usage: "set keys, as one revision",
		Description: examples(
			"rollcall config set checkout timeout=3s downgrade=on -m 'slow bank' --rollback-on-reject",
			"rollcall config set game --file items.json=./items.json --wait",
			"rollcall config set checkout --secret database_url",
			"pass show db | rollcall config set checkout --file database_url=-"),
		Flags: append(writeFlags(), &cli.StringSliceFlag{Name: "file", Usage: "take a value from a text file, as `KEY=PATH`; - is standard input"},
			&cli.BoolFlag{Name: "raw", Usage: "store each --file byte for byte, as for a key or binary data"}),
		Action: action(1, many, func(ctx context.Context, s *session) error {
			values, err := s.assignments()
			if err != nil {
				return err
			}
			return s.write(ctx, rollcall.Change{Set: values}, nil)
		}),
	}
}

// assignments returns the values in the arguments and the --file flags.
func (s *session) assignments() (map[string]string, error) {
	values, inline, usedStdin, size := map[string]string{}, s.args[1:], false, 0
	for i, assignment := range append(inline, s.cmd.StringSlice("file")...) {
		key, value, ok := strings.Cut(assignment, "=")
		key = strings.TrimSpace(key)
		isFile := i >= len(inline)
		switch _, repeated := values[key]; {
		case !ok && isFile:
			return nil, misuse(s.cmd, "--file takes KEY=PATH")
		case !ok, strings.Contains(key, "://"): // not quoted: it may be a secret
			return nil, misuse(s.cmd, "argument %d after the name is not KEY=VALUE", i+1)
		case repeated:
			return nil, misuse(s.cmd, "key %q is given twice", key)
		case isFile && value == "-" && usedStdin:
			return nil, misuse(s.cmd, "standard input can give only one value")
		case isFile:
			var err error
			usedStdin = usedStdin || value == "-"
			if value, err = s.readValue(key, value); err != nil {
				return nil, err
			}
		}
		values[key] = value
		if size += len(value); size > limits.ConfigBytes {
			break // the write is refused, so no more files need be read
		}
	}
	if len(values) == 0 && !s.cmd.IsSet("secret") {
		return nil, misuse(s.cmd, "give KEY=VALUE or --file KEY=PATH")
	}
	return values, nil
}

func unsetCommand() *cli.Command {
	return &cli.Command{
		Name: "unset", ArgsUsage: "NAME KEY...", Usage: "return keys to their defaults, as one revision",
		Description: examples("rollcall config unset checkout timeout --wait"),
		Flags:       writeFlags(),
		Action: onConfig(2, many, func(ctx context.Context, s *session) error {
			return s.write(ctx, rollcall.Change{Delete: s.args[1:]}, nil)
		}),
	}
}

func rollbackCommand() *cli.Command {
	return &cli.Command{
		Name: "rollback", ArgsUsage: "NAME [REVISION]", Usage: "make a config as it was after REVISION, or before the last; 0 is all defaults",
		Description: examples("rollcall config rollback checkout", "rollcall config rollback checkout 12 --dry-run"),
		Flags:       writeFlags(),
		Action: onConfig(1, 2, func(ctx context.Context, s *session) error {
			if len(s.args) == 1 {
				return s.write(ctx, rollcall.Change{}, ops.RollbackLast)
			}
			revision, err := strconv.ParseInt(strings.TrimSpace(s.args[1]), 10, 64)
			if err != nil {
				return misuse(s.cmd, "%q is not a revision's number", s.args[1])
			}
			return s.write(ctx, rollcall.Change{}, ops.Rollback(revision))
		}),
	}
}

func deleteCommand() *cli.Command {
	return &cli.Command{
		Name: "delete", ArgsUsage: "NAME", Usage: "remove a config that no process binds, with its history",
		Description: examples("rollcall config delete ordres"),
		Flags:       []cli.Flag{yesFlag()},
		Action: onConfig(1, 1, func(ctx context.Context, s *session) error {
			name := s.args[0]
			state, err := s.config().Read(ctx)
			if err != nil {
				return err
			}
			question := fmt.Sprintf("Delete config %q of namespace %q, at revision %d, and its history?", name, s.cmd.String("namespace"), state.Revision)
			if err := s.confirm(ctx, question); err != nil {
				return err
			}
			if err := s.config().Delete(ctx, state.Version); err != nil {
				return err
			}
			return s.show(struct {
				Deleted string `json:"deleted"`
			}{name}, []string{"deleted config " + name})
		}),
	}
}
