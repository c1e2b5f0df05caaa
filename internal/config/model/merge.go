package model

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rollcall/rollcall/internal/wire"
)

// A Merge is a client's copy of a config joined with what Redis holds. Key by key,
// the later write wins.
type Merge struct {
	local, remote *Config
	merged        *Config
	changed       []string // the keys in which merged differs from remote
}

// Doubtful returns those of local's writes that would win although Redis has gone
// past their revision. Either Redis went back and never had them, or a client of the
// first release has overwritten them: on a master whose clock is behind, or with a
// deletion whose tombstone it has since dropped. Only Redis can tell which.
func Doubtful(local, remote *Config) (writes []Write) {
	for key, mine := range local.Values {
		theirs, known := remote.Values[key]
		outranked := theirs.Write.Revision() > mine.Write.Revision() && mine.after(theirs)
		vanished := !known && mine.IsSet && sameEpoch(local, remote) && remote.Revision > mine.Write.Revision()
		if outranked || vanished {
			writes = append(writes, mine.Write)
		}
	}
	return writes
}

// NewMerge joins the two. overwritten holds those of the Doubtful writes that Redis
// remembers: it has had them, so whatever it holds in their place came later.
func NewMerge(local, remote *Config, overwritten map[Write]bool) *Merge {
	merged := *remote
	merged.Values, merged.marked = maps.Clone(remote.Values), maps.Clone(remote.marked)
	maps.Copy(merged.marked, local.marked)
	merged.removed = max(local.removed, remote.removed)
	if !sameEpoch(local, remote) {
		merged.origin = cmp.Or(remote.origin, local.firstEpoch())
		maps.Copy(merged.marked, local.declared) // Redis has lost the schemas too, and without a mark these would be no secrets
	}
	m := &Merge{local: local, remote: remote, merged: &merged}

	deletedInRedis := deletions(local, remote)
	for key, mine := range local.Values {
		theirs, known := remote.Values[key]
		switch {
		case known && !mine.after(theirs):
			continue
		case !known && (overwritten[mine.Write] || deletedInRedis(mine)):
			continue
		case overwritten[mine.Write] && theirs.Write.Revision() > mine.Write.Revision():
			// Redis's value came later, under a clock that was behind. Give it the later
			// time, so that it still wins once Redis has forgotten the write that it replaced.
			theirs.time = mine.time
			merged.Values[key] = theirs
		default:
			merged.Values[key] = mine
		}
		m.changed = append(m.changed, key)
	}
	merged.Revision = m.nextRevision()
	return m
}

// deletions returns a test for a value of local whose key remote lacks altogether:
// whether Redis has dropped that key on purpose, as opposed to losing it.
func deletions(local, remote *Config) func(Value) bool {
	// Redis stores when it last dropped tombstones, or the whole config.
	droppedAt := remote.pruned
	if remote.RemovedSince(local) {
		droppedAt = max(droppedAt, remote.removed)
	}
	// The first release drops tombstones past the limit, and leaves no trace of that. So if
	// Redis would be over the limit with local's tombstones, assume that it has dropped them.
	overLimit := sameEpoch(local, remote) && countTombstones(local, remote) > TombstonesKept
	return func(v Value) bool { return droppedAt > 0 && v.time <= droppedAt || overLimit && !v.IsSet }
}

// countTombstones counts remote's, and those of local for keys that remote lacks.
func countTombstones(local, remote *Config) (count int) {
	for _, value := range remote.Values {
		if !value.IsSet {
			count++
		}
	}
	for key, value := range local.Values {
		if !remote.Has(key) && !value.IsSet {
			count++
		}
	}
	return count
}

// keepsHistory reports whether Redis's history is worth keeping. It is not if Redis has lost
// the whole config and nobody has written it back, since its revisions lack most keys.
func (m *Merge) keepsHistory() bool {
	return sameEpoch(m.local, m.remote) || wire.Integer(m.remote.restored) > 0
}

// nextRevision goes on from the highest revision known, and never gives one number
// to two sets of values.
func (m *Merge) nextRevision() int64 {
	local, remote := m.local, m.remote
	if len(m.changed) == 0 && (remote.Revision > local.Revision || remote.Tag == local.Tag) {
		return remote.Revision
	}
	highest, texts := max(local.Revision, remote.Revision), m.merged.Texts()
	if m.keepsHistory() && (remote.Revision < highest || !maps.Equal(remote.Texts(), texts)) {
		return highest + 1
	}
	for _, side := range []*Config{local, remote} {
		if side.Revision == highest && !maps.Equal(side.Texts(), texts) {
			return highest + 1
		}
	}
	return highest
}

// Needed reports whether Redis lacks anything.
func (m *Merge) Needed() bool {
	merged, remote := m.merged, m.remote
	return len(m.changed) > 0 || merged.Revision != remote.Revision || len(merged.marked) > len(remote.marked) ||
		merged.origin != remote.origin || merged.removed != remote.removed
}

// Revision returns the revision that a write-back would leave.
func (m *Merge) Revision() int64 { return m.merged.Revision }

// Lacking returns, sorted, the keys to which the merge gives another value than Redis has.
func (m *Merge) Lacking() []string {
	return slices.DeleteFunc(slices.Sorted(slices.Values(m.changed)), func(key string) bool {
		mine, theirs := m.merged.Values[key], m.remote.Values[key]
		return mine.IsSet == theirs.IsSet && mine.Text == theirs.Text
	})
}

// InMemory returns the result for a client that may not write it back. It has the merged values,
// but Redis's version, revision and tag: a writer who waits for the client compares those.
func (m *Merge) InMemory() *Config {
	kept := *m.merged
	kept.Revision, kept.origin = m.remote.Revision, cmp.Or(kept.origin, m.local.origin)
	// The remote may itself be kept in memory, when a client starts from several saved copies.
	kept.Lacking = slices.Compact(slices.Sorted(slices.Values(slices.Concat(m.Lacking(), m.remote.Lacking))))
	kept.inRedis = map[string]Write{}
	maps.Copy(kept.inRedis, m.remote.inRedis)
	for _, key := range m.changed {
		kept.inRedis[key] = m.remote.WriteInRedis(key)
	}
	return &kept
}
