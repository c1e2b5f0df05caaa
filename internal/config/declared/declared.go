// Package declared checks a change against the keys and types that a config's
// bindings have declared, and has its secrets encrypted before it is sent.
package declared

import (
	"maps"
	"slices"

	"github.com/rollcall/rollcall/internal/config/encryption"
	"github.com/rollcall/rollcall/internal/config/fields"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/reserved"
	"github.com/rollcall/rollcall/internal/spelling"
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
	if len(ds) == 0 || ds[key] != nil || key == reserved.Recipients {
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
		if encryption.IsEncrypted(change.Set[key]) {
			continue // only a process with the private key can judge it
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
