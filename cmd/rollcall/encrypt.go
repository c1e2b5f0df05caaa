package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/config/encryption"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

const keyFileFlag = "decryption-key-file"

func keyring(cmd *cli.Command) *encryption.Keyring {
	return &encryption.Keyring{Path: cmd.String(keyFileFlag), Setting: "--" + keyFileFlag}
}

func keygenCommand() *cli.Command {
	return &cli.Command{
		Name: "keygen", ArgsUsage: "FILE", Usage: "write a new private key to FILE, and print its public key",
		Description: examples("rollcall keygen orders.key", `rollcall config encrypt orders --to "$(rollcall keygen orders.key)"`),
		Action: func(_ context.Context, cmd *cli.Command) error {
			path := cmd.Args().First()
			if cmd.NArg() != 1 || path == "" || path == "-" {
				return misuse(cmd, "usage: %s FILE", cmd.FullName())
			}
			private, public, err := encryption.GenerateKey()
			if err == nil {
				err = createKeyFile(path, fmt.Sprintf("# Keep this file secret. The next line is the private key of %s\n%s\n", public, private))
			}
			if err != nil {
				return err
			}
			return newSession(cmd, nil).show(struct {
				PublicKey string `json:"public_key"`
			}{public}, []string{public})
		},
	}
}

// createKeyFile never replaces a file: with its key, the secrets would be lost.
func createKeyFile(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already; to add a key to it, write a new file and append that", path)
	} else if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		_ = os.Remove(path) // so that the next try can create it
	}
	return err
}

func conversionFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "message", Aliases: []string{"m"}, Usage: "`COMMENT` for the history"},
		&cli.StringFlag{Name: "author", DefaultText: "user@host", Usage: "`NAME` for the history"},
		&cli.BoolFlag{Name: "dry-run", Usage: "ask the processes and say what would change, but write nothing"},
		&cli.BoolFlag{Name: "force", Usage: "ask no process"},
		yesFlag(),
	}
}

func encryptCommand() *cli.Command {
	return &cli.Command{
		Name: "encrypt", ArgsUsage: "NAME", Usage: "encrypt a config's secrets from now on, and those that it and its history have",
		Description: examples(
			"rollcall config encrypt orders --to PUBLIC --to SPARE",
			"rollcall config encrypt orders --to NEW --decryption-key-file old.key   # rotate",
			"rollcall config encrypt orders   # convert secrets that are still in plain text"),
		Flags: append(conversionFlags(),
			&cli.StringSliceFlag{Name: "to", DefaultText: "the config's recipients", Usage: "a `PUBLIC` key whose holder can decrypt; give all, each with its own --to"}),
		Action: action(1, 1, func(ctx context.Context, s *session) error {
			to := s.cmd.StringSlice("to")
			if slices.ContainsFunc(to, func(key string) bool { return !strings.Contains(key, ":") }) { // as from an unset shell variable
				return misuse(s.cmd, "--to takes a public key, as rollcall keygen prints it")
			}
			if err := s.questionNewName(ctx); err != nil {
				return err
			}
			done, err := s.convert(ctx, strings.Join(to, ","))
			if err != nil || !done.Written {
				return err
			}
			if len(done.Exposed) > 0 {
				s.note("change these secrets, since backups and earlier copies have them in plain text: %s", strings.Join(done.Exposed, ", "))
			}
			s.note("only running bindings were asked; watchers, jobs and builds that you may roll back to need this version of rollcall and a private key too")
			return nil
		}),
	}
}

func decryptCommand() *cli.Command {
	return &cli.Command{
		Name: "decrypt", ArgsUsage: "NAME", Usage: "store a config's secrets in plain text again, in its history too",
		Description: examples("rollcall config decrypt orders --decryption-key-file orders.key"),
		Flags:       conversionFlags(),
		Action: onConfig(1, 1, func(ctx context.Context, s *session) error {
			if !s.cmd.Bool("dry-run") {
				if err := s.confirm(ctx, fmt.Sprintf("Store the secrets of config %q in plain text?", s.args[0])); err != nil {
					return err
				}
			}
			_, err := s.convert(ctx, encryption.Recipients{}.String())
			return err
		}),
	}
}

func (s *session) convert(ctx context.Context, to string) (ops.Converted, error) {
	done, err := s.ops.Convert(ctx, ops.Conversion{
		Config: s.args[0], To: to, Author: s.author(), Comment: s.cmd.String("message"), Force: s.cmd.Bool("force"), DryRun: s.cmd.Bool("dry-run"),
	})
	if errors.Is(err, rollcall.ErrRejected) {
		return done, fmt.Errorf("%w\nnothing was written; --force writes it anyway", err)
	} else if err != nil {
		return done, err
	}
	state := "plain text"
	if len(done.Recipients) > 0 {
		state = "encrypted to " + strings.Join(done.Recipients, ", ")
	}
	var rows [][]string
	for _, key := range done.Keys {
		rows = append(rows, []string{key, state})
	}
	err = s.show(done, rows...)
	s.noteVerdicts(done.Verdicts)
	if done.Unreadable > 0 {
		s.note("no key decrypts %d of the old values in the history; they stay as they are", done.Unreadable)
	}
	switch {
	case done.Written:
		s.note("wrote revision %d; its secrets are now %s, in the history too", done.Revision, state)
	case s.cmd.Bool("dry-run"):
		s.note("dry run; nothing was written")
	default:
		s.note("no change; its secrets are %s already", state)
	}
	return done, err
}

// notePlainSecrets follows a write with --secret, since a mark alone encrypts nothing.
func (s *session) notePlainSecrets(ctx context.Context) {
	if !s.cmd.IsSet("secret") {
		return
	}
	if u, _ := s.ops.Unprotected(ctx, s.args[0]); len(u.PlainSecrets) > 0 { // rollcall status tells of them too
		s.note("still stored in plain text: %s; run rollcall config encrypt on this config again", strings.Join(u.PlainSecrets, ", "))
	}
}
