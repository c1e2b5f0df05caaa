package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/tool/configfile"
)

func exportCommand() *cli.Command {
	return &cli.Command{
		Name: "export", ArgsUsage: "NAME", Usage: "print the keys that are set, as JSON or YAML, or keep them in a file",
		Description: examples(
			"rollcall config export checkout --format yaml > checkout.yaml",
			"rollcall config export checkout --show-secrets --output backup.json",
			"rollcall config export worker --show-secrets --watch --output /run/worker/config.json --exec 'systemctl reload worker'"),
		Flags: append(outputFlags(),
			&cli.StringFlag{Name: "format", DefaultText: "by the extension of --output, else json", Usage: "`FORMAT`: json or yaml"}),
		Action: onConfig(1, 1, func(ctx context.Context, s *session) error {
			format, err := s.format(s.cmd.String("output"))
			switch {
			case err != nil:
				return err
			case format == configfile.Properties:
				return misuse(s.cmd, "export writes JSON or YAML, not properties")
			}
			out, err := s.output((&exporter{session: s, format: format}).encode)
			if err != nil {
				return err
			}
			if format == configfile.YAML {
				out.separator = "---\n"
			}
			return out.run(ctx)
		}),
	}
}

// An exporter turns states of one config into the text of a file.
type exporter struct {
	*session
	format        configfile.Format
	toldOfSecrets bool
}

func (e *exporter) encode(state rollcall.ConfigState) (string, error) {
	entries, values := e.ops.ConfigOf(state).Entries, map[string]string{}
	var secrets []string // those that the file does not hold as encrypted text
	anyDecrypted := false
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		entry := entries[key]
		if !entry.IsSet {
			continue
		}
		if entry.Encrypted && !e.ops.ShowSecrets {
			values[key] = state.Entries[key].Value // the stored text, which may go into git
			continue
		}
		if !utf8.ValidString(entry.Value) {
			return "", fmt.Errorf("key %q is not UTF-8, so a text file cannot hold it; save it with config get --raw", key)
		}
		if entry.Secret {
			secrets, anyDecrypted = append(secrets, key), anyDecrypted || entry.Encrypted
		}
		values[key] = entry.Value
	}
	switch {
	case len(secrets) == 0 || e.toldOfSecrets:
	case !e.ops.ShowSecrets:
		e.toldOfSecrets = true
		e.note("secrets are masked; for a full backup, or for a program to read, add --show-secrets")
	case anyDecrypted:
		e.toldOfSecrets = true
		e.note("secrets are decrypted, and the file does not say which they are; to import it into an empty Redis, name each with --secret: %s", strings.Join(secrets, ", "))
	}
	if e.format == configfile.YAML {
		return configfile.WriteYAML(values)
	}
	return encodeJSON(values, "  ")
}
