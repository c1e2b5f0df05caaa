package rollout

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/internal/store"
)

func TestWhenACanaryMayBePromoted(t *testing.T) {
	canary := &store.Canary{ID: "k", Target: store.Target{Percent: 50}, Chosen: map[string]bool{"a": true, "b": true}}
	has := func(id string) store.Status { return with(running(id, 7), inCanary) }
	b := func(edit func(*store.Status)) []store.Status { return []store.Status{has("a"), with(has("b"), edit)} }
	const nobody = "no running process has the canary in effect"
	for name, c := range map[string]struct {
		statuses []store.Status
		final    bool
		refusal  string
	}{
		"all targets have it":              {[]store.Status{has("a"), has("b"), running("other", 7)}, true, ""},
		"no target is left":                {[]store.Status{running("other", 7)}, true, nobody},
		"its only target is yet to report": {[]store.Status{running("a", 7)}, false, nobody},
		"its only target has lapsed":       {[]store.Status{with(has("a"), lapsed)}, false, nobody},
		"one is yet to report":             {[]store.Status{has("a"), running("b", 7)}, false, ""},
		"one reports on an older revision": {[]store.Status{has("a"), with(running("b", 6), inCanary)}, false, ""},
		"one had lapsed before the canary": {[]store.Status{has("a"), with(running("b", 7), lapsed)}, true, ""},
		"one has lapsed since":             {b(lapsed), false, ""},
		"one has closed":                   {b(closed), true, ""},
		"one's observers are running":      {b(func(s *store.Status) { s.InCanary = false }), false, ""},
		"one reports from before a loss":   {b(func(s *store.Status) { s.Epoch = "lost" }), false, ""},
		"one refuses another canary":       {b(func(s *store.Status) { s.Canary, s.CanaryError = "old", "no" }), false, ""},
		"one refuses it":                   {b(func(s *store.Status) { s.CanaryError = "too low" }), true, "h (b): too low"},
		"one has it over an old revision":  {b(func(s *store.Status) { rejects(s); s.Revision, s.CanaryOnOld = 6, true }), true, "h (b): bad value"},
		"it mends a rejected revision":     {b(func(s *store.Status) { rejects(s); s.Revision = 6 }), true, ""},
	} {
		final, err := mayPromote(store.Fleet{Now: start, Revision: 7, Epoch: "e", Tag: "t7", Statuses: c.statuses}, canary)
		assert.Equal(t, c.final, final, name)
		if c.refusal == "" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorContains(t, err, c.refusal, name)
		}
	}
}
