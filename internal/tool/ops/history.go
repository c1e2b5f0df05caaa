package ops

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rollcall/rollcall"
)

// A Revision is a [rollcall.Revision], masked.
type Revision struct {
	Number  int64             `json:"revision"`
	Time    time.Time         `json:"time"`
	Author  string            `json:"author"`
	Comment string            `json:"comment"`
	Set     map[string]string `json:"set"`
	Deleted []string          `json:"deleted,omitempty"`
	Old     map[string]string `json:"old,omitempty"`    // the earlier value of each changed key that had one
	Undoes  int64             `json:"undoes,omitempty"` // the rejected revision that it took back
}

// History returns a config's revisions, newest first.
func (o Operator) History(ctx context.Context, name string) ([]Revision, error) {
	history, err := o.Client.Config(name).History(ctx)
	if err != nil {
		return nil, err
	}
	state, err := o.read(ctx, name) // afterwards, so that it knows every secret in the history
	if err != nil {
		return nil, err
	}
	if _, err := o.Decrypted(name, state); err != nil { // or a stored text would be shown as if it were the secret
		return nil, err
	}
	revisions := []Revision{}
	for _, r := range history {
		for _, values := range []map[string]string{r.Set, r.Old} {
			for key, value := range values {
				values[key] = o.shown(name, key, value, state.Entries[key].Secret)
			}
		}
		revisions = append(revisions, Revision{
			Number: r.Number, Time: r.Time, Author: r.Author, Comment: r.Comment, Set: r.Set, Deleted: r.Deleted, Old: r.Old, Undoes: r.Undoes,
		})
	}
	return revisions, nil
}

// A Filter narrows a history. The zero value keeps all.
type Filter struct {
	Keys  []string
	Since time.Time
}

// Apply returns the revisions that pass, each with only the keys that do.
func (f Filter) Apply(history []Revision) []Revision {
	unwanted := func(key string) bool { return len(f.Keys) > 0 && !slices.Contains(f.Keys, key) }
	narrow := func(values map[string]string) map[string]string {
		values = maps.Clone(values)
		maps.DeleteFunc(values, func(key, _ string) bool { return unwanted(key) })
		return values
	}
	kept := []Revision{}
	for _, r := range history {
		r.Set, r.Old, r.Deleted = narrow(r.Set), narrow(r.Old), slices.DeleteFunc(slices.Clone(r.Deleted), unwanted)
		if touches := len(f.Keys) == 0 || len(r.Set)+len(r.Deleted) > 0; touches && !r.Time.Before(f.Since) {
			kept = append(kept, r)
		}
	}
	return kept
}

// ConfigAt returns a config as it was after a revision in its history, with
// today's declarations. An entry's Revision is 0 if its write is older than the history.
func (o Operator) ConfigAt(ctx context.Context, name string, revision int64) (Config, error) {
	cfg := o.Client.Config(name)
	for {
		state, err := o.read(ctx, name)
		if err != nil {
			return Config{}, err
		}
		history, err := cfg.History(ctx)
		if err != nil {
			return Config{}, err
		}
		back, err := cfg.PlanRollback(ctx, revision) // which says why, if the history lacks that revision
		if err != nil {
			return Config{}, err
		}
		if back.IfVersion == state.Version { // else someone wrote between the reads
			then, err := o.Decrypted(name, rewind(state.Entries, history, revision))
			return o.ConfigOf(then), err
		}
	}
}

// keysOf returns the keys that a revision has changed.
func keysOf(r rollcall.Revision) []string {
	return slices.AppendSeq(slices.Clone(r.Deleted), maps.Keys(r.Set))
}

// rewind takes back the revisions after the given one. It changes entries.
func rewind(entries map[string]rollcall.Entry, history []rollcall.Revision, revision int64) rollcall.ConfigState {
	for _, r := range history { // newest first
		for _, key := range keysOf(r) {
			e := entries[key]
			if r.Number > revision {
				e.Value, e.IsSet = r.Old[key]
			}
			if r.Number > revision || e.Revision > revision { // else its last write by then has been found
				e.Revision = r.Number
			}
			entries[key] = e
		}
	}
	for key, e := range entries {
		if !e.IsSet || revision == 0 { // 0 is all defaults, also where the history is too short
			e.Value, e.IsSet = e.Default, false
		}
		if e.Revision > revision {
			e.Revision = 0
		}
		if entries[key] = e; !e.IsSet && e.Type == "" && !e.Secret {
			delete(entries, key)
		}
	}
	return rollcall.ConfigState{Revision: revision, Entries: entries}
}
