package copies

import (
	"context"
	"maps"
	"slices"

	"github.com/rollcall/rollcall/internal/config/model"
)

// keepInMemory stands in for a write-back that the Redis user may not make.
func (m *localCopy) keepInMemory(ctx context.Context, local, remote *model.Config) (*model.Config, error) {
	merge, err := m.set.store.Merge(ctx, m.name, local, remote)
	if err != nil {
		return nil, err
	}
	return merge.InMemory(), nil
}

// keysNamed is how many lacking keys of a config a log line or a process's record names.
const keysNamed = 10

// noteLacking tells of a change in what Redis lacks. last is nil for the first state.
func (m *localCopy) noteLacking(last *shown, lacking []string) {
	var lacked []string
	if last != nil {
		lacked = last.state.Lacking
	}
	switch log := m.set.link.Log; {
	case slices.Equal(lacked, lacking):
		return
	case len(lacked) == 0:
		log.Warn("rollcall: Redis has lost values of a config, and this Redis user may not write them back; keeping them in memory",
			"config", m.name, "count", len(lacking), "keys", lacking[:min(len(lacking), keysNamed)])
	case len(lacking) == 0:
		log.Info("rollcall: Redis has all of a config again", "config", m.name)
	}
	m.set.setLacking(m.name, lacking[:min(len(lacking), keysNamed)])
}

// Close implements [feed.View].
func (m *localCopy) Close() {
	if last := m.shown.Load(); last != nil && len(last.state.Lacking) > 0 {
		m.set.setLacking(m.name, nil)
	}
}

func (s *Set) setLacking(config string, keys []string) {
	s.mu.Lock()
	if s.lacking[config] = keys; len(keys) == 0 {
		delete(s.lacking, config)
	}
	s.mu.Unlock()
	s.lackingChanged()
}

// Lacking returns, by config, the first of the keys that Redis has lost and the client may not write back.
func (s *Set) Lacking() map[string][]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.lacking)
}
