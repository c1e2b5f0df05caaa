package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/wire"
)

// A Change is what a write, a Check or a canary does to a config. It has the fields
// of the public Change, which documents them, so each type converts to the other.
type Change struct {
	Set       map[string]string `json:"-"`
	Delete    []string          `json:"delete,omitempty"`
	Secrets   []string          `json:"secrets,omitempty"`
	IfVersion string            `json:"-"` // a Config's Tag
	Author    string            `json:"author,omitempty"`
	Comment   string            `json:"comment,omitempty"`
	Undoes    int64             `json:"undoes,omitempty"`
	Force     bool              `json:"force,omitempty"`
}

// Clone returns a copy that shares nothing with ch.
func (ch Change) Clone() Change {
	ch.Set, ch.Delete, ch.Secrets = maps.Clone(ch.Set), slices.Clone(ch.Delete), slices.Clone(ch.Secrets)
	return ch
}

// Normalized returns ch with Delete and Secrets sorted and without repeats.
func (ch Change) Normalized() Change {
	ch.Delete = slices.Compact(slices.Sorted(slices.Values(ch.Delete)))
	ch.Secrets = slices.Compact(slices.Sorted(slices.Values(ch.Secrets)))
	return ch
}

// SetKeys returns the keys of Set, sorted.
func (ch Change) SetKeys() []string {
	keys := slices.AppendSeq(make([]string, 0, len(ch.Set)), maps.Keys(ch.Set))
	slices.Sort(keys)
	return keys
}

// Keys returns those that ch sets, sorted, and then those that it deletes.
func (ch Change) Keys() []string { return append(ch.SetKeys(), ch.Delete...) }

// Bytes returns the size of the values that ch sets.
func (ch Change) Bytes() int { return TotalBytes(ch.Set) }

// A Lookup returns the value of a key in some state of a config.
type Lookup func(key string) (text string, isSet bool)

// Over returns current as it is after ch.
func (ch Change) Over(current Lookup) Lookup {
	deleted := make(map[string]bool, len(ch.Delete))
	for _, key := range ch.Delete {
		deleted[key] = true
	}
	return func(key string) (string, bool) {
		if text, isSet := ch.Set[key]; isSet || deleted[key] {
			return text, isSet
		}
		return current(key)
	}
}

// Effective returns ch without the keys that it would leave as they are in current.
// A write makes a revision, or ends a canary, only by the keys that remain.
func (ch Change) Effective(current Lookup) Change {
	ch = ch.Clone()
	maps.DeleteFunc(ch.Set, func(key, text string) bool {
		old, isSet := current(key)
		return isSet && old == text
	})
	ch.Delete = slices.DeleteFunc(ch.Delete, func(key string) bool {
		_, isSet := current(key)
		return !isSet
	})
	return ch
}

// Validate returns an ErrInvalid if no config could take ch.
func (ch Change) Validate() error {
	ch = ch.Normalized()
	if err := CheckSize(max(len(ch.Set), len(ch.Delete), len(ch.Secrets)), 0); err != nil {
		return err
	}
	for _, key := range slices.Concat(ch.Keys(), ch.Secrets) {
		if err := limits.CheckName("key", key); err != nil {
			return errs.Invalid(err)
		}
		if text := ch.Set[key]; !limits.ValueFits(text) {
			return errs.New(errs.ErrInvalid, "key %q: the value has %d bytes; the limit is 4 MiB", key, len(text))
		}
	}
	for _, key := range ch.Delete {
		if _, both := ch.Set[key]; both {
			return errs.New(errs.ErrInvalid, "key %q is both set and deleted", key)
		}
	}
	for _, text := range []string{ch.Author, ch.Comment} {
		if len(text) > limits.NoteBytes || !utf8.ValidString(text) {
			return errs.New(errs.ErrInvalid, "the author and the comment must each be UTF-8 of at most 4 KiB")
		}
	}
	return CheckSize(len(ch.Set), ch.Bytes())
}

// CheckSize returns an ErrInvalid if a config cannot be this large.
func CheckSize(keys, bytes int) error {
	switch {
	case keys > limits.ConfigKeys:
		return errs.Invalid(fmt.Errorf("past a limit: it would have %d keys, and the limit is 10,000", keys))
	case bytes > limits.ConfigBytes:
		return errs.Invalid(fmt.Errorf("past a limit: its values would have %d bytes, and the limit is 16 MiB", bytes))
	}
	return nil
}

// Encode returns ch as a Check or a canary stores it, without IfVersion. Values stay
// out of the JSON, which would change bytes that are not UTF-8.
func (ch Change) Encode() string {
	items := []string{wire.JSON(ch)}
	for key, text := range ch.Set {
		items = append(items, key, text)
	}
	return wire.Pack(items...)
}

// ErrCorruptChange says that a stored change cannot be read.
var ErrCorruptChange = errors.New("the stored change is corrupt")

// DecodeChange reads what [Change.Encode] has written.
func DecodeChange(text string) (*Change, error) {
	items, ok := wire.Unpack(text)
	ch := new(Change)
	if !ok || len(items)%2 != 1 || json.Unmarshal([]byte(items[0]), ch) != nil {
		return nil, ErrCorruptChange
	}
	if len(items) > 1 {
		ch.Set = map[string]string{}
	}
	for pair := range slices.Chunk(items[1:], 2) {
		ch.Set[pair[0]] = pair[1]
	}
	return ch, nil
}
