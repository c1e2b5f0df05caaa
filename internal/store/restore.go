package store

import (
	"context"
	"maps"
	"slices"
	"strconv"
)

// Restore writes back what local, a copy from another epoch, has over remote,
// the config as Redis holds it now. Key by key, the later write wins. It returns
// the result, which is remote itself if that lacked nothing, or ErrConflict if
// the config has changed since remote was read.
func (s *Store) Restore(ctx context.Context, name string, local, remote *Config) (*Config, error) {
	merged := &Config{Tag: remote.Tag, Values: maps.Clone(remote.Values), Secrets: maps.Clone(remote.Secrets), restored: true}
	set := map[string]string{}
	var remove []string
	for key, value := range local.Values {
		if theirs, ok := remote.Values[key]; ok && theirs.Stamp.micros() >= value.Stamp.micros() {
			continue
		}
		merged.Values[key], set[stampPrefix+key] = value, string(value.Stamp)
		if value.IsSet {
			set[valuePrefix+key] = value.Text
		} else {
			remove = append(remove, valuePrefix+key)
		}
	}
	for key := range local.Secrets {
		if !remote.Secrets[key] {
			merged.Secrets[key], set[secretPrefix+key] = true, "1"
		}
	}
	merged.Revision = mergedRevision(merged, local, remote)
	if remote.restored && len(set) == 0 && merged.Revision == remote.Revision {
		return remote, nil
	}

	values := merged.texts()
	bytes := 0
	for _, text := range values {
		bytes += len(text)
	}
	set["keys"], set["bytes"] = strconv.Itoa(len(values)), strconv.Itoa(bytes)
	set["deleted"] = strconv.Itoa(len(merged.Values) - len(values))
	token, previous, entry := NewToken(), "", ""
	if merged.Revision != remote.Revision {
		merged.Tag, entry = token, historyEntry(writtenBack, nil, values)
		// What was written in between may be rejected, so keep a way back.
		if known := local.texts(); !remote.restored && local.Revision > 0 && !maps.Equal(known, values) {
			previous, entry = historyEntry(writtenBack, nil, known), historyEntry("written between the loss and the write-back", known, values)
		}
	}

	args := appendEdits([]any{remote.Version.String(), merged.Revision, previous, entry}, set, remove)
	r, err := s.runConfig(ctx, restoreScript, name, token, args...)
	if err != nil {
		return nil, err
	}
	receipt, err := r.receipt()
	merged.Version = receipt.Version
	return merged, err
}

const writtenBack = "written back after Redis lost the config"

// historyEntry lacks the time, which the script puts first.
func historyEntry(comment string, before, after map[string]string) string {
	undo := []string{encodeJSON(note{Author: "rollcall", Comment: comment})}
	for _, key := range slices.Sorted(maps.Keys(after)) {
		if old, wasSet := before[key]; !wasSet {
			undo = append(undo, "add", key, "")
		} else if old != after[key] {
			undo = append(undo, "set", key, old)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if _, isSet := after[key]; !isSet {
			undo = append(undo, "del", key, before[key])
		}
	}
	return pack(undo...)
}

// mergedRevision goes on from the highest revision known, and never gives one
// number to two sets of values.
func mergedRevision(merged, local, remote *Config) int64 {
	highest := max(local.Revision, remote.Revision)
	for _, side := range []*Config{local, remote} {
		if side.Revision == highest && !maps.Equal(side.texts(), merged.texts()) {
			return highest + 1
		}
	}
	return highest
}

// texts returns the keys that are set.
func (c *Config) texts() map[string]string {
	texts := make(map[string]string, len(c.Values))
	for key, value := range c.Values {
		if value.IsSet {
			texts[key] = value.Text
		}
	}
	return texts
}
