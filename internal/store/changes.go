package store

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/rollcall/rollcall/internal/audit"
	"github.com/rollcall/rollcall/internal/wire"
)

// ChangesKept is the size of the record of changes. It is a ring in a hash, since the
// documented ACL allows no streams or lists.
const ChangesKept = 10_000

func (s *Store) changesKey() string { return s.keyPrefix + "events" }

// An Action is what a recorded write did.
type Action string

// The actions on a config, on its canary, and on an instance.
const (
	ActionWrite     Action = "write"
	ActionUndo      Action = "undo"
	ActionDelete    Action = "delete"
	ActionWriteBack Action = "write-back"

	ActionStart    Action = "start"
	ActionRetarget Action = "retarget"
	ActionPromote  Action = "promote"
	ActionAbort    Action = "abort"

	ActionDrain   Action = "drain"
	ActionUndrain Action = "undrain"
)

// A Description is what the writer says of a change.
type Description struct {
	Action   Action `json:"action"`
	Name     string `json:"name"` // of the config or the service
	Instance string `json:"instance,omitempty"`
	Author   string `json:"author,omitempty"`
	Release  bool   `json:"release,omitempty"`
}

// encode returns the last argument of a script that starts with _changes.lua.
func (d Description) encode(ctx context.Context) string {
	if d.Author == "" {
		d.Author = audit.Author(ctx)
	}
	d.Author, d.Release = fmt.Sprintf("%.128s", d.Author), audit.IsRelease(ctx)
	return wire.JSON(d)
}

// A RecordedChange is one entry of the record of changes.
type RecordedChange struct {
	Description
	Number   int64 // counts from 1, and starts again if Redis loses the record
	Time     time.Time
	Revision int64    // 0 if it made none
	Keys     []string // the first of those that changed
	KeyCount int
}

// LastChange returns the number of the newest recorded change, or 0.
func (s *Store) LastChange(ctx context.Context) (int64, error) {
	fields, err := s.readFields(ctx, s.changesKey(), "last")
	return wire.Integer(fields.text(0)), err
}

// Changes returns those numbered first to last that the record still holds, oldest first.
func (s *Store) Changes(ctx context.Context, first, last int64) (changes []RecordedChange, err error) {
	for first = max(first, last-ChangesKept+1, 1); first <= last; {
		slots := make([]string, min(last-first+1, 4*perScript))
		for i := range slots {
			slots[i] = strconv.FormatInt((first+int64(i))%ChangesKept, 10)
		}
		entries, err := s.readFields(ctx, s.changesKey(), slots...)
		if err != nil {
			return nil, err
		}
		for i := range slots {
			if change, ok := decodeChange(entries.text(i)); ok && change.Number == first {
				changes = append(changes, change)
			}
			first++
		}
	}
	return changes, nil
}

func decodeChange(entry string) (change RecordedChange, ok bool) {
	items, ok := wire.Unpack(entry)
	if !ok || len(items) < 5 || json.Unmarshal([]byte(items[2]), &change.Description) != nil {
		return change, false
	}
	change.Number, change.Time = wire.Integer(items[0]), time.UnixMicro(wire.Integer(items[1]))
	change.Revision, change.KeyCount, change.Keys = wire.Integer(items[3]), int(wire.Integer(items[4])), items[5:]
	return change, true
}
