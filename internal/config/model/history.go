package model

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/rollcall/rollcall/internal/wire"
)

// A Note is what the history says of a revision beside its keys.
type Note struct {
	Author  string `json:"author,omitempty"`
	Comment string `json:"comment,omitempty"`
	Undoes  int64  `json:"undoes,omitempty"`
	Lost    bool   `json:"lost,omitempty"` // it only fills the place of a revision that Redis lost
}

// Note returns what the history is to say of ch.
func (ch Change) Note() Note { return Note{Author: ch.Author, Comment: ch.Comment, Undoes: ch.Undoes} }

// A Revision is one entry of a config's history.
type Revision struct {
	Note
	Number  int64
	Time    time.Time
	Set     map[string]string
	Deleted []string
	Old     map[string]string
}

// A History is a config with the revisions that led to it. An entry stores what
// its revision replaced, so the values are found by going back from the config.
type History struct {
	Config  *Config
	Entries map[string]string
}

// Walk yields each revision, newest first, with the values that it left. The
// map is valid until the next yield. The walk ends at a missing or corrupt entry.
func (h History) Walk(yield func(Revision, map[string]string) bool) {
	values := h.Config.Texts()
	for number := h.Config.Revision; ; number-- {
		items, ok := wire.Unpack(h.Entries[HistoryField(number)])
		var n Note
		if !ok || len(items)%3 != 2 || json.Unmarshal([]byte(items[1]), &n) != nil {
			return
		}
		revision := Revision{Note: n, Number: number, Time: time.UnixMicro(wire.Integer(items[0])), Set: map[string]string{}, Old: map[string]string{}}
		for undo := range slices.Chunk(items[2:], 3) {
			op, key, old := undo[0], undo[1], undo[2]
			if op != "add" {
				revision.Old[key] = old
			}
			if op == "del" {
				revision.Deleted = append(revision.Deleted, key)
			} else {
				revision.Set[key] = values[key]
			}
		}
		if !yield(revision, values) {
			return
		}
		for undo := range slices.Chunk(items[2:], 3) {
			if op, key, old := undo[0], undo[1], undo[2]; op == "add" {
				delete(values, key)
			} else {
				values[key] = old
			}
		}
	}
}

// HistoryField names the field of the history's hash that holds a revision.
func HistoryField(revision int64) string { return "r:" + strconv.FormatInt(revision, 10) }

// EncodeRevision describes a revision that turns the values before into those after.
func EncodeRevision(at time.Time, n Note, before, after map[string]string) string {
	undo := []string{strconv.FormatInt(at.UnixMicro(), 10), wire.JSON(n)}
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
	return wire.Pack(undo...)
}
