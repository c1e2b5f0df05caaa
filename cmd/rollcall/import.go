package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/tool/configfile"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

func fileFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "format", DefaultText: "by the extension, else json", Usage: "the file's `FORMAT`: json, yaml or properties"},
		&cli.StringFlag{Name: "nested", Usage: "what nesting that no process declares becomes: dotted `keys`, or one json value"},
	}
}

func importCommand() *cli.Command {
	return &cli.Command{
		Name: "import", ArgsUsage: "NAME FILE", Usage: "set the keys of a YAML, JSON or properties file, as one revision; - is standard input",
		Description: examples(
			"rollcall config import checkout checkout.yaml --prune --keep-secrets --steps 1%,25%",
			"rollcall config import checkout backup.json --dry-run",
			"rollcall -n staging config export checkout | rollcall -n prod config import checkout - --wait"),
		Flags: append(append(writeFlags(), fileFlags()...),
			&cli.BoolFlag{Name: "prune", Usage: "also unset the keys that the file lacks"},
			&cli.BoolFlag{Name: "keep-secrets", Usage: "let --prune spare secrets"}),
		Action: action(2, 2, func(ctx context.Context, s *session) error {
			values, _, err := s.readConfigFile(ctx)
			if err != nil {
				return err
			}
			return s.write(ctx, rollcall.Change{}, ops.Import{Config: s.args[0], Values: values, Prune: s.cmd.Bool("prune"), KeepSecrets: s.cmd.Bool("keep-secrets")}.Edit)
		}),
	}
}

func diffCommand() *cli.Command {
	return &cli.Command{
		Name: "diff", ArgsUsage: "NAME FILE", Usage: "show how a config differs from a file, and exit with 4 if it does; secrets that the file lacks do not count",
		Description: examples("rollcall -n prod config diff checkout checkout.yaml"),
		Flags:       fileFlags(),
		Action: action(2, 2, func(ctx context.Context, s *session) error {
			if err := s.mustExist(ctx); errors.Is(err, ops.ErrNotFound) {
				s.note("%v", err) // a file that is yet to be imported differs too
			} else if err != nil {
				return err
			}
			values, now, err := s.readConfigFile(ctx)
			if err != nil {
				return err
			}
			drift := s.ops.Drift(s.args[0], now, values)
			if err := s.show(drift, differenceRows(drift.Changes)...); err != nil {
				return err
			}
			if len(drift.Changes) == 0 {
				s.note("revision %d agrees with %s", drift.Revision, fileName(s.args[1]))
				return nil
			}
			s.note("revision %d, on the left, differs from %s", drift.Revision, fileName(s.args[1]))
			return exitCode(exitDrift)
		}),
	}
}

// readConfigFile returns the keys in the argument FILE, and the state whose declarations it read them by.
func (s *session) readConfigFile(ctx context.Context) (values map[string]string, now rollcall.ConfigState, err error) {
	path := s.args[1]
	format, err := s.format(path)
	if err != nil {
		return nil, now, err
	}
	nested, known := map[string]configfile.Nesting{"": 0, "keys": configfile.AsKeys, "json": configfile.AsJSON}[s.cmd.String("nested")]
	if !known {
		return nil, now, misuse(s.cmd, "--nested takes keys or json")
	}
	if !s.cmd.IsSet("nested") && s.args[0] == rollcall.RoutesConfig {
		nested = configfile.AsKeys // no binding declares routes, and none is a JSON object
	}
	text, err := s.readLines(path, importLimit)
	if err != nil {
		return nil, now, err
	}
	if now, err = s.config().Read(ctx); err != nil {
		return nil, now, err
	}
	declared := map[string]string{}
	for key, entry := range now.Entries {
		if entry.Type != "" {
			declared[key] = entry.Type
		}
	}

	file, err := configfile.Read(text, format, configfile.Options{Declared: declared, Nested: nested})
	switch guessed := !s.cmd.IsSet("format") && format == configfile.JSON && !isJSONName(path); {
	case errors.Is(err, configfile.ErrAmbiguous):
		return nil, now, fmt.Errorf("%s: %w; add --nested keys for dotted keys, or --nested json for one JSON value", fileName(path), err)
	case err != nil && guessed:
		return nil, now, fmt.Errorf("%s: the formats are JSON, YAML and Java properties; convert it to one, or add --format yaml "+
			"or --format properties. Read as JSON, it gives: %w", fileName(path), err)
	case err != nil:
		return nil, now, fmt.Errorf("%s: %w", fileName(path), err)
	}
	for _, key := range file.KeptAsJSON {
		s.note("no process declares %q, so it is one key with a JSON value; --nested keys makes dotted keys of it", key)
	}
	for _, key := range file.Quoted {
		s.note("the quotes around the value of %q are part of it, as Java reads properties", key)
	}
	for _, warning := range file.Warnings {
		s.note("%s: %s", fileName(path), warning)
	}
	for _, key := range slices.Sorted(maps.Keys(file.Values)) {
		if masked := file.Values[key] == ops.Mask; masked && now.Entries[key].IsSet {
			s.note("key %q is masked in the file, and stays as it is", key)
		} else if masked {
			s.note("key %q is masked in the file and missing from the config; set it with config set", key)
		}
	}
	return file.Values, now, nil
}

// format returns what --format says, or else what path's extension does.
func (s *session) format(path string) (configfile.Format, error) {
	if !s.cmd.IsSet("format") {
		return configfile.FormatOf(path), nil
	}
	format, err := configfile.ParseFormat(s.cmd.String("format"))
	if err != nil {
		return "", misuse(s.cmd, "--format: %v", err)
	}
	return format, nil
}
