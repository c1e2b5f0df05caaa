package rollcall

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/config/copies"
	"github.com/rollcall/rollcall/internal/config/declared"
	"github.com/rollcall/rollcall/internal/config/encryption"
	"github.com/rollcall/rollcall/internal/config/fields"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/reserved"
)

// ConfigState is a config at one revision.
type ConfigState struct {
	Revision int64
	Version  string           // opaque and never empty; for [Change.IfVersion]
	Entries  map[string]Entry // the keys that are set or declared
}

// An Entry is one key of a config. Where builds declare it differently, Default
// and Type are the newest running one's.
type Entry struct {
	Value    string // Default, unless IsSet
	Default  string
	Type     string // such as "duration" or "[]int"; empty if no binding declares the key
	IsSet    bool
	Secret   bool  // Value and Default are not masked: that is up to the caller
	Revision int64 // of its last write

	Encrypted bool // Value is the stored text, not the secret
}

// Read returns the config as Redis holds it now. It decrypts nothing.
func (c *Config) Read(ctx context.Context) (ConfigState, error) {
	if err := c.usable(); err != nil {
		return ConfigState{}, c.wrap(err)
	}
	overview, err := c.c.store.ReadOverview(ctx, c.name, true)
	if err != nil {
		return ConfigState{}, c.wrap(err)
	}
	stored, entries := overview.Config, map[string]Entry{}
	for key, d := range declared.By(overview.Schemas) {
		entries[key] = Entry{Value: d.Default, Default: d.Default, Type: fields.DisplayName(d.Type)}
	}
	for key, value := range stored.Values {
		if entry, isDeclared := entries[key]; isDeclared || value.IsSet {
			if entry.Revision = value.Write.Revision(); value.IsSet {
				entry.Value, entry.IsSet, entry.Encrypted = value.Text, true, encryption.IsEncrypted(value.Text)
			}
			entries[key] = entry
		}
	}
	for _, key := range stored.SecretKeys() {
		// Also one that is neither set nor declared now: History may hold its values.
		entry := entries[key]
		entry.Secret = true
		entries[key] = entry
	}
	return ConfigState{Revision: stored.Revision, Version: stored.Tag, Entries: entries}, nil
}

// Watch sends the keys that are set, at once and after each revision; their entries
// have no Default or Type. A slow reader gets the latest state. The channel closes
// when ctx ends or the client closes.
//
// Like a binding, it keeps its values through an outage, writes them back if Redis
// loses them, and can start from [Options.StateDir]. It declares and reports nothing.
//
// It decrypts the values that [Options.DecryptionKeyFile] has a key for.
func (c *Config) Watch(ctx context.Context) (<-chan ConfigState, error) {
	if err := c.usable(); err != nil {
		return nil, c.wrap(err)
	}
	decrypter := &encryption.Decrypter{Keyring: c.c.bindings.Keyring, Config: c.name}
	states, err := copies.Watch(ctx, c.c.configs, c.name, func(stored *model.Config) ConfigState {
		entries := make(map[string]Entry, len(stored.Values))
		secrets := decrypter.Decrypt(stored)
		for key, value := range stored.Values {
			if !value.IsSet {
				continue
			}
			entry := Entry{Value: value.Text, IsSet: true, Secret: stored.IsSecret(key), Revision: value.Write.Revision(), Encrypted: encryption.IsEncrypted(value.Text)}
			if plain, decrypted := secrets[key]; decrypted {
				entry.Value, entry.Encrypted = plain, false
			}
			entries[key] = entry
		}
		return ConfigState{Revision: stored.Revision, Version: stored.Tag, Entries: entries}
	})
	return states, c.wrap(err)
}

// A Revision is one change in a config's history. It lists only the keys that it changed.
type Revision struct {
	Number          int64
	Time            time.Time // on Redis's clock
	Author, Comment string
	Set             map[string]string // secrets are not masked
	Deleted         []string
	Old             map[string]string // the earlier value of each changed key that had one
	Undoes          int64             // as in [Change]
}

// History returns the last 100 revisions, as far as they fit in 32 MiB, newest
// first. After Redis has lost the config, it starts at the revision that wrote it
// back. After Redis has gone back, the last of the lost revisions stands for them
// all, and the others are empty.
func (c *Config) History(ctx context.Context) ([]Revision, error) {
	history, err := c.history(ctx)
	if err != nil {
		return nil, err
	}
	var revisions []Revision
	for r := range history.Walk {
		revisions = append(revisions, Revision{
			Number: r.Number, Time: r.Time, Author: r.Author, Comment: r.Comment, Set: r.Set, Deleted: r.Deleted, Old: r.Old, Undoes: r.Undoes,
		})
	}
	return revisions, nil
}

func (c *Config) history(ctx context.Context) (model.History, error) {
	if err := c.usable(); err != nil {
		return model.History{}, c.wrap(err)
	}
	history, err := c.c.store.ReadHistory(ctx, c.name)
	return history, c.wrap(err)
}

// PlanRollback returns the Change that makes the config as it was after revision,
// which must be in History, or 0 for all defaults. It writes nothing: look at the
// plan and pass it to Apply, which fails if the config has changed in between.
//
// It leaves the splits of [RoutesConfig] as they are, since a release may have set them,
// and an encrypted config's recipients.
func (c *Config) PlanRollback(ctx context.Context, revision int64) (Change, error) {
	history, err := c.history(ctx)
	if err != nil {
		return Change{}, err
	}
	var target map[string]string
	current := history.Config
	for r, values := range history.Walk {
		if r.Number == revision && r.Lost {
			return Change{}, c.wrap(errs.New(ErrInvalid, "the values of revision %d were lost when Redis went back; choose another", revision))
		}
		if r.Number == revision {
			target = values
			break
		}
	}
	if target == nil && revision != 0 {
		return Change{}, c.wrap(errs.New(ErrInvalid, "revision %d is not in its history, which holds up to 100 and ends at %d", revision, current.Revision))
	}

	change := Change{Set: target, IfVersion: current.Tag, Comment: fmt.Sprintf("roll back to revision %d", revision)}
	for _, key := range slices.Sorted(maps.Keys(current.Texts())) {
		if _, wasSet := target[key]; !wasSet {
			change.Delete = append(change.Delete, key)
		}
	}
	change = Change(model.Change(change).Effective(current.Lookup))
	isLiveState := func(key string) bool { return reserved.IsLiveState(c.name, key) }
	maps.DeleteFunc(change.Set, func(key, _ string) bool { return isLiveState(key) })
	change.Delete = slices.DeleteFunc(change.Delete, isLiveState)
	return change, nil
}
