package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"os/user"
	"slices"
	"syscall"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall"
)

func writeFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "message", Aliases: []string{"m"}, Usage: "`COMMENT` for the history"},
		&cli.StringFlag{Name: "author", DefaultText: "user@host", Usage: "`NAME` for the history"},
		&cli.BoolFlag{Name: "dry-run", Usage: "check the change and show the difference, but write nothing"},
		&cli.BoolFlag{Name: "wait", Usage: "wait until every process has the change, and fail if one refuses it"},
		&cli.BoolFlag{Name: "rollback-on-reject", Usage: "wait, and undo a refused change unless someone has written since"},
		&cli.DurationFlag{Name: "timeout", Value: time.Minute, Usage: "how long to wait"},
		&cli.BoolFlag{Name: "force", Usage: "skip the check against declared keys and types"},
	}
}

func (s *session) author() string {
	name := "unknown"
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname() // only a label
	return cmp.Or(s.cmd.String("author"), name+"@"+host)
}

// write applies the change that plan makes of the current state, so that the
// difference shown, and an undo, are exact. If someone else writes in between it
// plans again, unless the change has an IfVersion of its own.
func (s *session) write(ctx context.Context, plan func(rollcall.ConfigState) (rollcall.Change, error)) error {
	if s.cmd.Duration("timeout") <= 0 {
		return misuse(s.cmd, "the timeout must be above 0")
	}
	if s.cmd.Bool("rollback-on-reject") {
		signal.Ignore(syscall.SIGPIPE) // a closed pipe must not keep a refused change from being undone
	}
	for {
		before, err := s.config().Read(ctx)
		if err != nil {
			return err
		}
		change, err := plan(before)
		if err != nil {
			return err
		}
		pinned, dry := change.IfVersion != "", s.cmd.Bool("dry-run")
		change.IfVersion = cmp.Or(change.IfVersion, before.Version)
		change.Author, change.Comment, change.Force = s.author(), cmp.Or(s.cmd.String("message"), change.Comment), s.cmd.Bool("force")
		if dry {
			change.IfVersion = "no version" // Apply checks keys and types, and then stops at the conflict
		}
		revision, err := s.config().Apply(ctx, change)
		switch conflict := errors.Is(err, rollcall.ErrConflict); {
		case conflict && dry:
			return s.showDifference(before, change, before.Revision)
		case conflict && !pinned:
			continue
		case err != nil:
			return err
		}
		if before.Revision == 0 && len(before.Entries) == 0 && revision > 0 {
			s.note("config %q is new in namespace %q, so nothing has checked its keys", s.args[0], s.cmd.String("namespace"))
		}
		return errors.Join(s.showDifference(before, change, revision), s.await(ctx, before, change, revision))
	}
}

func (s *session) showDifference(before rollcall.ConfigState, change rollcall.Change, revision int64) error {
	type difference struct {
		Key string  `json:"key"`
		Old *string `json:"old"` // nil for not set
		New *string `json:"new"`
	}
	differences, rows := []difference{}, [][]string(nil)
	for _, key := range changedKeys(before, change) {
		old := before.Entries[key]
		side := func(value string, isSet bool, other string) (*string, string) {
			if !isSet {
				return nil, "(not set)"
			}
			if s.hides(old.Secret) {
				value = mask
			}
			return &value, briefAgainst(value, other)
		}
		value, isSet := change.Set[key]
		d, row := difference{Key: key}, []string{key, "", "->", ""}
		d.Old, row[1] = side(old.Value, old.IsSet, value)
		d.New, row[3] = side(value, isSet, old.Value)
		differences, rows = append(differences, d), append(rows, row)
	}

	written, summary := revision != before.Revision, fmt.Sprint("wrote revision ", revision)
	if len(differences) == 0 {
		summary = fmt.Sprint("no change; still at revision ", revision)
	} else if !written {
		summary = "dry run; nothing was written"
	}
	err := s.show(struct {
		Revision int64        `json:"revision"`
		Written  bool         `json:"written"`
		Changes  []difference `json:"changes"`
	}{revision, written, differences}, rows...)
	s.note("%s", summary)
	return err
}

// changedKeys returns, sorted, the keys that change makes a difference to.
func changedKeys(before rollcall.ConfigState, change rollcall.Change) []string {
	keys := slices.AppendSeq(slices.Clone(change.Delete), maps.Keys(change.Set))
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool {
		value, isSet := change.Set[key]
		old := before.Entries[key]
		return isSet == old.IsSet && (!isSet || value == old.Value)
	})
}
