package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

func (s *session) config() *rollcall.Config { return s.Config(s.args[0]) }

func (s *session) mustExist(ctx context.Context) error {
	err := s.ops.MustExist(ctx, s.args[0])
	if errors.Is(err, ops.ErrNotFound) {
		return fmt.Errorf("namespace %q: %w", s.cmd.String("namespace"), err)
	}
	return err
}

// onConfig is action for a command that needs its config to exist.
func onConfig(least, most int, do func(context.Context, *session) error) cli.ActionFunc {
	return action(least, most, func(ctx context.Context, s *session) error {
		if err := s.mustExist(ctx); err != nil {
			return err
		}
		return do(ctx, s)
	})
}

func listCommand() *cli.Command {
	return &cli.Command{
		Name: "list", Usage: "list the configs", Description: examples("rollcall -n prod config list"),
		Action: action(0, 0, func(ctx context.Context, s *session) error {
			names, err := s.ops.Configs(ctx)
			if err != nil {
				return err
			}
			rows := [][]string{{"CONFIG"}}
			for _, name := range names {
				rows = append(rows, []string{name})
			}
			return s.show(names, rows...)
		}),
	}
}

func getCommand() *cli.Command {
	return &cli.Command{
		Name: "get", ArgsUsage: "NAME [KEY]", Usage: "show a config's keys, or one key's whole value",
		Description: examples("rollcall config get checkout", "rollcall config get checkout --revision 12", "rollcall config get game items.json --raw > items.json",
			"rollcall config get proxy nginx.conf --raw --watch --output /etc/nginx/nginx.conf --exec 'nginx -s reload'"),
		Flags: append(outputFlags(),
			&cli.BoolFlag{Name: "raw", Usage: "print KEY's value byte for byte, control characters too"},
			&cli.Int64Flag{Name: "revision", Config: cli.IntegerConfig{Base: 10}, HideDefault: true, Usage: "show it as it was after revision `N`"}),
		Action: onConfig(1, 2, func(ctx context.Context, s *session) (err error) {
			if s.usesOutput() {
				return s.saveKey(ctx)
			}
			var config ops.Config
			if s.cmd.IsSet("revision") {
				config, err = s.ops.ConfigAt(ctx, s.args[0], s.cmd.Int64("revision"))
			} else {
				config, err = s.ops.Config(ctx, s.args[0])
			}
			if err != nil {
				return err
			}
			if len(s.args) == 2 {
				for _, overlay := range overlays(config)[s.args[1]] {
					s.note("in some processes: %s", overlay)
				}
				return s.showKey(config, s.args[1])
			}
			return s.show(config, configRows(config)...)
		}),
	}
}

func configRows(config ops.Config) [][]string {
	rows, elsewhere := [][]string{{"KEY", "VALUE", "SOURCE", "TYPE", "DEFAULT", ""}}, overlays(config)
	if len(elsewhere) > 0 {
		rows[0][5] = "IN SOME PROCESSES"
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(config.Entries)), maps.Keys(elsewhere))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		e, source, fallback := config.Entries[key].InEffect(), "not set", ""
		if e.Inherited != nil {
			source = "shared config " + e.Inherited.Config
		} else if e.IsSet && e.Revision == 0 {
			source = "before the history"
		} else if e.IsSet {
			source = fmt.Sprint("revision ", e.Revision)
		}
		if e.Encrypted {
			source += ", encrypted"
		}
		if e.Default != "" {
			fallback = brief(e.Default)
		}
		rows = append(rows, spread([]string{key, brief(e.Value), source, e.Type, fallback, ""}, 5, elsewhere[key])...)
	}
	return rows
}

// overlays tells, by key, where it has another value than the stable one.
func overlays(config ops.Config) map[string][]string {
	lines := map[string][]string{}
	if k := config.Canary; k != nil {
		for _, d := range k.Changes {
			lines[d.Key] = []string{fmt.Sprintf("%s, by the canary on %s", briefSide(d.New, d.Old), k.Target)}
		}
	}
	for key, hosts := range config.OverridingHosts {
		lines[key] = append(lines[key], "overridden by the environment of "+few(hosts))
	}
	return lines
}

func (s *session) showKey(config ops.Config, key string) error {
	stored, found := config.Entries[key]
	entry := stored.InEffect()
	if entry.Inherited != nil {
		s.note("from shared config %q", entry.Inherited.Config)
	}
	text := escapeLines(entry.Value) + "\n"
	switch {
	case !found:
		return fmt.Errorf("config %q has no key %q", s.args[0], key)
	case s.cmd.Bool("json"):
		return s.show(stored)
	case s.cmd.Bool("raw") && s.ops.Hides(entry.Secret):
		return fmt.Errorf("key %q is secret; add --show-secrets", key)
	case s.cmd.Bool("raw"):
		text = entry.Value
	}
	_, err := io.WriteString(s.cmd.Root().Writer, text)
	return err
}

func statusCommand() *cli.Command {
	return &cli.Command{
		Name: "status", ArgsUsage: "NAME", Usage: "show which revision each process has, and why one refused",
		Description: examples("rollcall config status checkout"),
		Action: onConfig(1, 1, func(ctx context.Context, s *session) error {
			statuses, err := s.ops.Status(ctx, s.args[0])
			if err != nil {
				return err
			}
			config, err := s.ops.Config(ctx, s.args[0])
			if err != nil {
				return err
			}
			if config.Canary != nil {
				s.note("a canary is running on %s; see rollcall config canary", config.Canary.Target)
			}
			rows := [][]string{{"HOST", "ID", "REVISION", "STATE"}}
			for _, b := range statuses {
				rows = append(rows, []string{b.Host, b.ID, strconv.FormatInt(b.Revision, 10), bindingState(b, config.Revision)})
			}
			return s.show(statuses, rows...)
		}),
	}
}

func bindingState(b ops.Status, newest int64) string {
	state := "current"
	if b.Error != "" {
		state = fmt.Sprintf("rejected %d: %s", b.Rejected, b.Error)
	} else if b.Revision != newest {
		state = fmt.Sprint("not yet at ", newest)
	}
	if b.CanaryError != "" {
		state += "; rejected the canary: " + b.CanaryError
	} else if b.Canary {
		state += "; has the canary"
	}
	if len(b.Overrides) > 0 {
		state += "; its environment overrides " + strings.Join(b.Overrides, ", ")
	}
	return state
}
