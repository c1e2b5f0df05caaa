package copies

import (
	"slices"

	"github.com/rollcall/rollcall/internal/feed"
)

// This file reports the values that Redis has lost, when the Redis user may not write them back.

// keysNamed is how many lacking keys of a config a log line or a process's record names.
const keysNamed = 10

func (m *localCopy) lacking() []string {
	if now := m.shown.Load(); now != nil {
		return now.state.Lacking
	}
	return nil
}

// noteLacking tells of a change in what Redis lacks.
func (m *localCopy) noteLacking(before, now []string) {
	switch log := m.set.link.Log; {
	case slices.Equal(before, now):
		return
	case len(before) == 0:
		log.Warn("rollcall: Redis has lost values of a config, and this Redis user may not write them back; keeping them in memory",
			"config", m.name, "count", len(now), "keys", now[:min(len(now), keysNamed)])
	case len(now) == 0:
		log.Info("rollcall: Redis has all of a config again", "config", m.name)
	}
	m.set.lackingChanged()
}

// Close implements [feed.View]. The copy has left the hub by now, and so Lacking.
func (m *localCopy) Close() {
	if len(m.lacking()) > 0 {
		m.set.lackingChanged()
	}
}

// Lacking returns, by config, the first of the keys that Redis has lost and the client may not write back.
func (s *Set) Lacking() map[string][]string {
	lacking := map[string][]string{}
	for _, m := range feed.Views[*localCopy](s.hub) {
		if keys := m.lacking(); len(keys) > 0 {
			lacking[m.name] = keys[:min(len(keys), keysNamed)]
		}
	}
	return lacking
}
