// Package declared checks a change against the keys and types that a config's
// bindings have declared.
package declared

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/rollcall/rollcall/internal/config/fields"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/spelling"
	"github.com/rollcall/rollcall/internal/store"
)

// Keys are, for each key, what the schemas say of it, in the schemas' order.
type Keys map[string][]Key

// A Key is one schema's declaration.
type Key struct {
	model.Declaration
	running bool
}

// By returns the keys that schemas declare.
func By(schemas []model.Schema) Keys {
	declared := Keys{}
	for _, schema := range schemas {
		for _, d := range schema.Keys {
			declared[d.Key] = append(declared[d.Key], Key{d, schema.Running})
		}
	}
	return declared
}

// CheckKnown takes any key if nothing is declared.
func (ds Keys) CheckKnown(key string) error {
	if len(ds) == 0 || ds[key] != nil {
		return nil
	}
	if nearest := spelling.Nearest(key, slices.Sorted(maps.Keys(ds))); nearest != "" {
		return errs.New(errs.ErrUnknownKey, "no binding declares key %q; did you mean %q?", key, nearest)
	}
	return errs.New(errs.ErrUnknownKey, "no binding declares key %q", key)
}

// typesOf returns the types that a value of key must have: those of the running
// bindings or, if none of them has the key, that of the newest schema, since a job
// that has exited will start again.
func (ds Keys) typesOf(key string) (types []string) {
	for i, d := range ds[key] {
		if (d.running || i == 0) && !slices.Contains(types, d.Type) {
			types = append(types, d.Type)
		}
	}
	return types
}

// assumingAllRun returns ds for a later write, by when any of the schemas may be running.
func (ds Keys) assumingAllRun() Keys {
	all := make(Keys, len(ds))
	for key, declarations := range ds {
		for _, d := range declarations {
			all[key] = append(all[key], Key{d.Declaration, true})
		}
	}
	return all
}

// check returns why change does not fit config.
func (ds Keys) check(change model.Change, config *model.Config) error {
	change = change.Normalized()
	for _, key := range change.SetKeys() {
		if err := ds.CheckKnown(key); err != nil {
			return err
		}
		_, marked := slices.BinarySearch(change.Secrets, key)
		for _, typeName := range ds.typesOf(key) {
			if err := fields.Check(typeName, change.Set[key], marked || config.IsSecret(key)); err != nil {
				return errs.New(errs.ErrInvalid, "key %q: %w", key, err)
			}
		}
	}
	for _, key := range change.Secrets {
		// A mark on a misspelt key would leave the real one in the open.
		if err := ds.CheckKnown(key); err != nil && !config.Has(key) {
			return err
		}
	}
	for _, key := range change.Delete {
		if err := ds.CheckKnown(key); err != nil && !config.Values[key].IsSet {
			return err
		}
	}
	return nil
}

// A Source is what a Checker needs of Redis.
type Source interface {
	ReadOverview(ctx context.Context, name string, withValues bool) (store.Overview, error)
}

// A Checker remembers declarations, which lets a write take one round trip. The
// script makes sure that they are still current. It is safe for concurrent use.
type Checker struct {
	source Source

	mu      sync.Mutex
	configs map[string]versioned
}

type versioned struct {
	keys    Keys
	version string
}

// configsKept bounds a Checker's memory.
const configsKept = 1000

// NewChecker does no I/O.
func NewChecker(source Source) *Checker {
	return &Checker{source: source, configs: map[string]versioned{}}
}

// Send calls send if change is forced or fits the config's declarations, and again each time
// it gives [store.ErrUndeclared]. It refuses change only on declarations that it has just read.
func (c *Checker) Send(ctx context.Context, config string, change model.Change, send func(schemasVersion string) error) error {
	if change.Force {
		return send("")
	}
	c.mu.Lock()
	known := c.configs[config]
	c.mu.Unlock()
	for mustRead := known.keys.check(change, new(model.Config)) != nil; ; mustRead = true {
		if mustRead {
			overview, err := c.source.ReadOverview(ctx, config, false)
			if err != nil {
				return err
			}
			keys := By(overview.Schemas)
			known = versioned{keys.assumingAllRun(), overview.SchemasVersion}
			c.remember(config, known)
			if err := keys.check(change, overview.Config); err != nil {
				return err
			}
		}
		if err := send(known.version); !errors.Is(err, store.ErrUndeclared) {
			return err
		}
	}
}

func (c *Checker) remember(config string, known versioned) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.configs) >= configsKept {
		clear(c.configs)
	}
	c.configs[config] = known
}
