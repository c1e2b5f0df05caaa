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

// Keys are what a config's schemas say of each key.
type Keys map[string]Key

// A Key is the declaration of the first schema that has it, which is the newest running one if there is any.
type Key struct {
	model.Declaration

	// types are those that a value must have: that of each running schema, and that
	// of the first even if it is not running, since a job that has exited will start again.
	types []string
}

// By returns the keys that schemas declare.
func By(schemas []model.Schema) Keys {
	keys := Keys{}
	for _, schema := range schemas {
		for _, d := range schema.Keys {
			if k, isKnown := keys[d.Key]; !isKnown {
				keys[d.Key] = Key{d, []string{d.Type}}
			} else if schema.Running && !slices.Contains(k.types, d.Type) {
				keys[d.Key] = Key{k.Declaration, append(k.types, d.Type)}
			}
		}
	}
	return keys
}

// CheckKnown takes any key if nothing is declared.
func (keys Keys) CheckKnown(key string) error {
	if _, isKnown := keys[key]; isKnown || len(keys) == 0 || key == reserved.Recipients {
		return nil
	}
	return errs.New(errs.ErrUnknownKey, "no binding declares key %q%s", key, spelling.Hint(key, slices.Sorted(maps.Keys(keys))))
}

// check returns why change does not fit config.
func (keys Keys) check(change model.Change, config *model.Config) error {
	config = config.WithSecrets(change.Secrets)
	for _, key := range change.SetKeys() {
		if err := keys.CheckKnown(key); err != nil {
			return err
		}
		if encryption.IsEncrypted(change.Set[key]) {
			continue // only a process with the private key can parse it
		}
		for _, typeName := range keys[key].types {
			if err := fields.Check(typeName, change.Set[key], config.IsSecret(key)); err != nil {
				return errs.New(errs.ErrInvalid, "key %q: %w", key, err)
			}
		}
	}
	for _, key := range change.Secrets {
		// A mark on a misspelt key would leave the real one in the open.
		if err := keys.CheckKnown(key); err != nil && !config.Has(key) {
			return err
		}
	}
	for _, key := range change.Delete {
		if err := keys.CheckKnown(key); err != nil && !config.Values[key].IsSet {
			return err
		}
	}
	return nil
}
