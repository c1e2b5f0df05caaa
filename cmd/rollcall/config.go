package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall"
)

func (s *session) config() *rollcall.Config { return s.Config(s.args[0]) }

// mustExist keeps a misspelled name or namespace from looking like an empty config.
func (s *session) mustExist(ctx context.Context) error {
	names, err := s.Configs(ctx)
	if err != nil || slices.Contains(names, s.args[0]) {
		return err
	}
	state, err := s.config().Read(ctx) // the list may have been evicted
	if err == nil && state.Revision == 0 && len(state.Entries) == 0 {
		err = fmt.Errorf("namespace %q has no config %q; see rollcall config list", s.cmd.String("namespace"), s.args[0])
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
			names, err := s.Configs(ctx)
			if err != nil {
				return err
			}
			rows := [][]string{{"CONFIG"}}
			for _, name := range names {
				rows = append(rows, []string{name})
			}
			return s.show(append([]string{}, names...), rows...)
		}),
	}
}

type entry struct {
	Value    string `json:"value"`
	Default  string `json:"default"`
	Type     string `json:"type"`
	IsSet    bool   `json:"set"`
	Secret   bool   `json:"secret"`
	Revision int64  `json:"revision"`
}

func (s *session) masked(e rollcall.Entry) entry {
	if s.hides(e.Secret) && (e.IsSet || e.Value != "") {
		e.Value = mask
	}
	if s.hides(e.Secret) && e.Default != "" {
		e.Default = mask
	}
	return entry(e)
}

func getCommand() *cli.Command {
	return &cli.Command{
		Name: "get", ArgsUsage: "NAME [KEY]", Usage: "show a config's keys, or one key's whole value",
		Description: examples("rollcall config get checkout", "rollcall config get game items.json --raw > items.json"),
		Flags:       []cli.Flag{&cli.BoolFlag{Name: "raw", Usage: "print KEY's value byte for byte, control characters too"}},
		Action: onConfig(1, 2, func(ctx context.Context, s *session) error {
			state, err := s.config().Read(ctx)
			if err != nil {
				return err
			}
			if len(s.args) == 2 {
				return s.showKey(state, s.args[1])
			}
			entries, rows := map[string]entry{}, [][]string{{"KEY", "VALUE", "SOURCE", "TYPE", "DEFAULT"}}
			for _, key := range slices.Sorted(maps.Keys(state.Entries)) {
				e, source, fallback := s.masked(state.Entries[key]), "not set", ""
				if e.IsSet {
					source = fmt.Sprint("revision ", e.Revision)
				}
				if e.Default != "" {
					fallback = brief(e.Default)
				}
				entries[key], rows = e, append(rows, []string{key, brief(e.Value), source, e.Type, fallback})
			}
			return s.show(struct {
				Revision int64            `json:"revision"`
				Entries  map[string]entry `json:"entries"`
			}{state.Revision, entries}, rows...)
		}),
	}
}

func (s *session) showKey(state rollcall.ConfigState, key string) error {
	stored, found := state.Entries[key]
	text := escapeLines(s.masked(stored).Value) + "\n"
	switch {
	case !found:
		return fmt.Errorf("config %q has no key %q", s.args[0], key)
	case s.cmd.Bool("json"):
		return s.show(s.masked(stored))
	case s.cmd.Bool("raw") && s.hides(stored.Secret):
		return fmt.Errorf("key %q is secret; add --show-secrets", key)
	case s.cmd.Bool("raw"):
		text = stored.Value
	}
	_, err := io.WriteString(s.cmd.Root().Writer, text)
	return err
}

func historyCommand() *cli.Command {
	type revision struct {
		Number  int64             `json:"revision"`
		Time    time.Time         `json:"time"`
		Author  string            `json:"author"`
		Comment string            `json:"comment"`
		Set     map[string]string `json:"set"`
		Deleted []string          `json:"deleted,omitempty"`
	}
	return &cli.Command{
		Name: "history", ArgsUsage: "NAME", Usage: "show who changed what, newest first",
		Description: examples("rollcall config history checkout"),
		Action: onConfig(1, 1, func(ctx context.Context, s *session) error {
			history, err := s.config().History(ctx)
			if err != nil {
				return err
			}
			state, err := s.config().Read(ctx) // afterwards, so that it knows every secret in the history
			if err != nil {
				return err
			}
			revisions, rows := []revision{}, [][]string{{"REVISION", "TIME", "AUTHOR", "CHANGE", "COMMENT"}}
			for i, r := range history {
				row := []string{strconv.FormatInt(r.Number, 10), timestamp(r.Time), r.Author, "", r.Comment}
				addRow := func(change string) {
					row[3] = change
					rows, row = append(rows, row), make([]string, len(row))
				}
				for _, key := range slices.Sorted(maps.Keys(r.Set)) {
					if s.hides(state.Entries[key].Secret) {
						r.Set[key] = mask
					}
					addRow(key + " = " + briefAgainst(r.Set[key], lastSet(history[i+1:], key)))
				}
				for _, key := range r.Deleted {
					addRow(key + " unset")
				}
				if len(r.Set)+len(r.Deleted) == 0 {
					addRow("")
				}
				revisions = append(revisions, revision(r))
			}
			return s.show(revisions, rows...)
		}),
	}
}

// lastSet returns the newest value that revisions give to key.
func lastSet(revisions []rollcall.Revision, key string) string {
	for _, r := range revisions {
		if value, ok := r.Set[key]; ok {
			return value
		}
	}
	return ""
}

func statusCommand() *cli.Command {
	type status struct {
		ID       string `json:"id"`
		Host     string `json:"host"`
		Revision int64  `json:"revision"`
		Rejected int64  `json:"rejected"`
		Error    string `json:"error"`
	}
	return &cli.Command{
		Name: "status", ArgsUsage: "NAME", Usage: "show which revision each process has, and why one refused",
		Description: examples("rollcall config status checkout"),
		Action: onConfig(1, 1, func(ctx context.Context, s *session) error {
			reported, err := s.config().Status(ctx)
			if err != nil {
				return err
			}
			state, err := s.config().Read(ctx)
			if err != nil {
				return err
			}
			statuses, rows := []status{}, [][]string{{"HOST", "ID", "REVISION", "STATE"}}
			for _, b := range reported {
				verdict := "current"
				if b.Error != "" {
					verdict = fmt.Sprintf("rejected %d: %s", b.Rejected, b.Error)
				} else if b.Revision != state.Revision {
					verdict = fmt.Sprint("not yet at ", state.Revision)
				}
				statuses, rows = append(statuses, status(b)), append(rows, []string{b.Host, b.ID, strconv.FormatInt(b.Revision, 10), verdict})
			}
			return s.show(statuses, rows...)
		}),
	}
}
