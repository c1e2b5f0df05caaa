package model

import (
	"cmp"
	"maps"

	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/wire"
)

// A WriteBack is what turns the config in Redis into the result of a Merge.
type WriteBack struct {
	Over   wire.Version // what Redis must still hold
	Result *Config

	SetFields    []string // of the hash, each followed by its value
	DeleteFields []string

	History        []HistoryEntry // these end at Result's revision
	RestartHistory bool           // they replace the history that Redis has
}

// A HistoryEntry is a revision as it is stored, and what it counts toward the history's limit.
type HistoryEntry struct {
	Text string
	Size int
}

// WriteBack returns the write that the call with this token is to make.
func (m *Merge) WriteBack(token string) WriteBack {
	local, remote, result := m.local, m.remote, *m.merged
	w := WriteBack{Over: remote.Version, Result: &result}
	if result.Revision != remote.Revision {
		result.Tag, result.restored = token, wire.Decimal(result.Revision)
		w.History, w.RestartHistory = m.history(), !m.keepsHistory()
	} else if !sameEpoch(local, remote) {
		result.restored = cmp.Or(result.restored, "0")
	}

	// Followers drop an event whose counter is below theirs, so go on above both.
	result.Version = wire.Version{Epoch: cmp.Or(remote.Version.Epoch, token), Counter: remote.Version.Counter + 1, Token: token}
	if sameEpoch(local, remote) {
		result.Version.Counter = max(result.Version.Counter, local.Version.Counter+1)
	}
	w.SetFields, w.DeleteFields = m.fields(&result)
	return w
}

// fields returns those in which result differs from the hash in Redis.
func (m *Merge) fields(result *Config) (set, deleted []string) {
	texts := result.Texts()
	set = []string{
		"revision", wire.Decimal(result.Revision), "tag", result.Tag, "keys", wire.Decimal(len(texts)),
		"bytes", wire.Decimal(TotalBytes(texts)), "deleted", wire.Decimal(len(result.Values) - len(texts)),
	}
	if result.restored != m.remote.restored {
		set = append(set, "restored", result.restored)
	}
	if result.origin != m.remote.origin {
		set = append(set, "origin", result.origin)
	}
	if result.removed != m.remote.removed {
		set = append(set, "removed", wire.Decimal(result.removed))
	}
	for _, key := range m.changed {
		if set = result.Values[key].appendFields(set, key); !result.Values[key].IsSet {
			deleted = append(deleted, ValuePrefix+key)
		}
	}
	if !sameEpoch(m.local, m.remote) {
		// The first release may have written these back, which stores no times and no history. If it
		// then overwrites one under a clock that is behind, only the stored time shows which came last.
		for key, value := range m.remote.Values {
			if value == result.Values[key] {
				set = append(set, TimePrefix+key, wire.Decimal(value.time))
			}
		}
	}
	for key := range result.marked {
		if !m.remote.marked[key] {
			set = append(set, markPrefix+key, "1")
		}
	}
	return set, deleted
}

// history returns the entries that lead to the merged revision.
func (m *Merge) history() (entries []HistoryEntry) {
	var values map[string]string
	add := func(comment string, next map[string]string) {
		text := EncodeRevision(m.remote.Confirmed, Note{Author: "rollcall", Comment: comment}, values, next)
		entries = append(entries, HistoryEntry{text, len(text) + max(TotalBytes(next)-TotalBytes(values), 0)})
		values = next
	}
	const writtenBack, inBetween = "written back after Redis lost the config", "written between the loss and the write-back"
	local, remote, merged := m.local, m.remote, m.merged.Texts()

	if !m.keepsHistory() {
		// Bindings may reject what was written between the loss and now. So the values from
		// before the loss get a revision of their own, to which an operator can roll back.
		if known := local.Texts(); local.Revision > 0 && !maps.Equal(known, merged) {
			add(writtenBack, known)
			add(inBetween, merged)
		} else {
			add(writtenBack, merged)
		}
		return entries
	}

	// The first release drops a history that has a gap, so each lost revision gets an entry.
	values = remote.Texts()
	if remote.Revision < local.Revision {
		text := EncodeRevision(remote.Confirmed, Note{Author: "rollcall", Comment: "lost when Redis went back", Lost: true}, nil, nil)
		for range min(local.Revision-remote.Revision-1, limits.HistoryRevisions) {
			entries = append(entries, HistoryEntry{text, len(text)})
		}
		add("what the lost revisions had changed", local.Texts())
	}
	add("written back after Redis went back", merged)
	return entries
}
