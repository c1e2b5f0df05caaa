package ops

import (
	"context"

	"github.com/rollcall/rollcall/internal/config/declared"
	"github.com/rollcall/rollcall/internal/inside"
	"github.com/rollcall/rollcall/internal/store"
)

// Inherited is the value that a key takes from a shared config, while its own does not set it.
type Inherited struct {
	Config   string `json:"config"`
	Value    string `json:"value"` // Mask also if the Redis user may not read that config
	Revision int64  `json:"revision"`
	Secret   bool   `json:"secret"`
}

// addInherited goes by the declarations of the newest running build, as types and defaults do.
func (o Operator) addInherited(ctx context.Context, name string, config Config) error {
	overview, err := inside.Of(o.Client).Store.ReadOverview(ctx, name, false)
	if err != nil {
		return err
	}
	keysFrom := map[string][]string{} // by shared config
	for key, d := range declared.By(overview.Schemas) {
		if entry, listed := config.Entries[key]; listed && !entry.IsSet && d.From != "" {
			keysFrom[d.From] = append(keysFrom[d.From], key)
		}
	}
	for shared, keys := range keysFrom {
		state, err := o.Client.Config(shared).Read(ctx)
		denied := store.Refused(err) && !store.Unavailable(err)
		if err != nil && !denied {
			return err
		}
		for _, key := range keys {
			entry := config.Entries[key]
			theirs, err := o.decrypted(shared, key, state.Entries[key])
			switch secret := entry.Secret || theirs.Secret; {
			case err != nil:
				return err
			case denied:
				entry.Inherited = &Inherited{Config: shared, Value: Mask, Secret: true}
			case theirs.IsSet:
				entry.Inherited = &Inherited{shared, o.masked(theirs.Value, secret), theirs.Revision, secret}
			}
			config.Entries[key] = entry
		}
	}
	return nil
}

// InEffect returns e with the value that its processes have, unless a canary or their environment overrides it.
func (e Entry) InEffect() Entry {
	if e.Inherited != nil {
		e.Value, e.Secret = e.Inherited.Value, e.Inherited.Secret
	}
	return e
}
