package store

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/test/redistest"
)

// What a key holds, or what a change does to it, beside a value.
const never, deleted = "(never set)", "(deleted)"

func changeOf(key, text string) model.Change {
	if text == deleted {
		return model.Change{Set: map[string]string{}, Delete: []string{key}}
	}
	return model.Change{Set: map[string]string{key: text}}
}

// The script must decide for itself, since another write may come between a read and it.
// This holds it, and the staging of a large write, to the rule of Change.Effective.
func TestGoAndTheScriptAgreeOnWhatAWriteChanges(t *testing.T) {
	rows := []struct {
		before, written string
		changes         bool
	}{
		{never, "a", true}, {never, "", true}, {never, deleted, false},
		{deleted, "a", true}, {deleted, "", true}, {deleted, deleted, false},
		{"", "a", true}, {"", "", false}, {"", deleted, true},
		{"a", "a", false}, {"a", "A", true}, {"a", "a ", true}, {"a", "", true}, {"a", deleted, true},
		{"1", "1.0", true},
	}
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		s := storeOn(t, server)
		// apply returns the config after a write, and the history's entry if it has made a revision.
		apply := func(name string, change model.Change) (after *model.Config, made *model.Revision) {
			before, err := s.NewConfigReader(name).Read(t.Context())
			require.NoError(t, err)
			_, _, err = s.Apply(t.Context(), name, change, Basis{})
			require.NoError(t, err)
			history, err := s.ReadHistory(t.Context(), name)
			require.NoError(t, err)
			for newest := range history.Walk {
				if newest.Number > before.Revision {
					made = &newest
				}
				break
			}
			return history.Config, made
		}

		large, want := model.Change{Set: map[string]string{"ballast": strings.Repeat("x", limits.ValueBytes)}}, []string{"ballast"}
		for i, row := range rows {
			key, current := fmt.Sprint("key", i), new(model.Config)
			if row.before != never {
				current, _ = apply("small", changeOf(key, row.before))
				apply("large", changeOf(key, row.before))
			}
			change := changeOf(key, row.written)
			assert.Equal(t, row.changes, len(change.Effective(current.Lookup).Keys()) > 0, "Effective: %v", row)
			_, made := apply("small", change)
			assert.Equal(t, row.changes, made != nil, "the script: %v", row)

			maps.Copy(large.Set, change.Set)
			large.Delete = append(large.Delete, change.Delete...)
			if row.changes {
				want = append(want, key)
			}
		}

		after, made := apply("large", large)
		require.NotNil(t, made)
		require.Less(t, made.Time.UnixMicro(), after.Values["ballast"].Time(), "a staged entry has the time of the read before the script")
		assert.ElementsMatch(t, want, slices.AppendSeq(made.Deleted, maps.Keys(made.Set)))
		for i, row := range rows {
			if value := after.Values[fmt.Sprint("key", i)]; row.before != never {
				assert.Equal(t, row.changes, value.Write.Revision() == made.Number, "a staged write: %v", row)
			}
		}
	})
}
