package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/atomicfile"
	"github.com/rollcall/rollcall/internal/tool/configfile"
)

func exportCommand() *cli.Command {
	return &cli.Command{
		Name: "export", ArgsUsage: "NAME", Usage: "print the keys that are set, as JSON or YAML, or keep them in a file",
		Description: examples(
			"rollcall config export checkout --format yaml > checkout.yaml",
			"rollcall config export checkout --show-secrets --output backup.json",
			"rollcall config export worker --show-secrets --watch --output /run/worker/config.json"),
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "format", DefaultText: "by the extension of --output, else json", Usage: "`FORMAT`: json or yaml"},
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, TakesFile: true, Usage: "replace `FILE` in one step; only its owner can read it"},
			&cli.BoolFlag{Name: "watch", Aliases: []string{"w"}, Usage: "export again after each change, until interrupted"},
		},
		Action: onConfig(1, 1, func(ctx context.Context, s *session) error {
			e := exporter{session: s, path: s.cmd.String("output")}
			var err error
			switch e.format, err = s.format(e.path); {
			case err != nil:
				return err
			case e.format == configfile.Properties:
				return misuse(s.cmd, "export writes JSON or YAML, not properties")
			case s.cmd.IsSet("output") && e.path == "": // as from an unset shell variable
				return misuse(s.cmd, "--output is empty")
			case s.cmd.Bool("watch"):
				return e.watch(ctx)
			}
			state, err := s.config().Read(ctx)
			if err != nil {
				return err
			}
			return e.export(state)
		}),
	}
}

// An exporter writes states of one config.
type exporter struct {
	*session
	format configfile.Format
	path   string // empty or - for standard output

	last        string // the text that it wrote
	toldOfMasks bool
}

// watch fails only if the first export does. After that a reader is better served by the last good one.
func (e *exporter) watch(ctx context.Context) error {
	states, err := e.config().Watch(ctx)
	if err != nil {
		return err
	}
	state, open := <-states
	if !open {
		return nil
	}
	if err := e.export(state); err != nil {
		return err
	}
	var retry <-chan time.Time
	for reported := ""; ; {
		select {
		case <-retry:
		case state, open = <-states:
			if !open {
				return nil
			}
		}
		err := e.export(state)
		if err == nil {
			retry, reported = nil, ""
			continue
		}
		if retry = time.After(time.Second); err.Error() != reported {
			reported = err.Error()
			e.note("revision %d is not exported, and will be tried again: %v", state.Revision, err)
		}
	}
}

func (e *exporter) export(state rollcall.ConfigState) error {
	text, err := e.encode(state)
	if err != nil || text == e.last {
		return err
	}
	if e.path == "" || e.path == "-" {
		separator := ""
		if e.last != "" && e.format == configfile.YAML {
			separator = "---\n"
		}
		_, err = io.WriteString(e.cmd.Root().Writer, separator+text)
	} else {
		err = replaceFile(e.path, text)
	}
	if err == nil {
		e.last = text
	}
	return err
}

func (e *exporter) encode(state rollcall.ConfigState) (string, error) {
	entries, values := e.ops.ConfigOf(state).Entries, map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		entry := entries[key]
		if !entry.IsSet {
			continue
		}
		if !utf8.ValidString(entry.Value) {
			return "", fmt.Errorf("key %q is not UTF-8, so a text file cannot hold it; save it with config get --raw", key)
		}
		if e.ops.Hides(entry.Secret) && !e.toldOfMasks {
			e.toldOfMasks = true
			e.note("secrets are masked; for a full backup, or for a program to read, add --show-secrets")
		}
		values[key] = entry.Value
	}
	if e.format == configfile.YAML {
		return configfile.WriteYAML(values)
	}
	return encodeJSON(values, "  ")
}

// replaceFile makes a private file in one step, so that a reader never sees a part of it.
func replaceFile(path, text string) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file, so it is not replaced", path)
	}
	if err := atomicfile.Replace(path, []byte(text)); err != nil {
		// Without the temporary file's name, which is new at each try.
		return fmt.Errorf("cannot write %s: %w", path, cmp.Or(errors.Unwrap(err), err))
	}
	return nil
}
