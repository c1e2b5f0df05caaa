package ops

import (
	"slices"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/config/model"
)

// A Difference is what a change does to one key.
type Difference struct {
	Key string  `json:"key"`
	Old *string `json:"old"` // nil for not set
	New *string `json:"new"`
}

// differences are masked, and sorted by key.
func (o Operator) differences(config string, before rollcall.ConfigState, change rollcall.Change) []Difference {
	differences, marked := []Difference{}, setOf(change.Secrets)
	for _, key := range changedKeys(before, change) {
		d, old := Difference{Key: key}, before.Entries[key]
		secret := old.Secret || marked[key]
		if old.IsSet {
			d.Old = new(o.shown(config, key, old.Value, secret))
		}
		if value, isSet := change.Set[key]; isSet {
			d.New = new(o.shown(config, key, value, secret))
		}
		differences = append(differences, d)
	}
	return differences
}

// changedKeys returns, sorted, the keys that change makes a difference to.
func changedKeys(before rollcall.ConfigState, change rollcall.Change) []string {
	return slices.Compact(slices.Sorted(slices.Values(model.Change(effective(before, change)).Keys())))
}

// Drift returns what it would take to make a config hold values and no other
// keys, but for the secrets and the live state that values lacks.
func (o Operator) Drift(config string, now rollcall.ConfigState, values map[string]string) Result {
	change := Import{Config: config, Values: o.asStored(config, values, now), Prune: true, KeepSecrets: true}.change(now)
	return Result{Revision: now.Revision, Changes: o.differences(config, now, change)}
}

// effective returns change without the keys that it would leave as they are in before.
func effective(before rollcall.ConfigState, change rollcall.Change) rollcall.Change {
	return rollcall.Change(model.Change(change).Effective(func(key string) (string, bool) {
		return before.Entries[key].Value, before.Entries[key].IsSet
	}))
}

// setOf returns the keys that any of the lists has.
func setOf(lists ...[]string) map[string]bool {
	set := map[string]bool{}
	for _, key := range slices.Concat(lists...) {
		set[key] = true
	}
	return set
}
