// Package model holds a config as plain values: its keys with their last writes, a
// change, the schemas, the history, and the merge of two copies. It does no I/O.
package model

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/wire"
)

// TombstonesKept is how many deleted keys a config remembers.
const TombstonesKept = 10_000

// A Config is a copy of a config's hash. It does not change once it is made.
type Config struct {
	Version  wire.Version
	Revision int64
	Tag      string           // changes with each revision, and only then
	Values   map[string]Value // tombstones too
	Canary   string           // refers to the running canary; never saved or written back

	// Confirmed is when Redis was last known to hold this, on Redis's clock.
	Confirmed time.Time

	// Lacking are the keys whose values Redis has lost, and that this client may not write back.
	Lacking []string
	inRedis map[string]Write // the last writes that Redis has, where they are not those of Values

	marked   map[string]bool // the keys that the hash marks as secret
	declared map[string]bool // those that are secret by a schema alone

	origin   string // the epoch that it first had, if it has been written back to another
	restored string // the revision that the last write-back made, "0" for none; empty before any
	pruned   int64  // when its older tombstones were dropped
	removed  int64  // when it was last removed
}

// A Value is the last write to a key. One that is not set is a tombstone.
type Value struct {
	Text  string
	IsSet bool
	Write Write

	// time orders the values of a key. It is the Write's, or that of a write that this
	// one replaced if that is later: the first release takes whatever Redis's clock says.
	time int64
}

// Time is the write time that orders the values of a key, in microseconds.
func (v Value) Time() int64 { return v.time }

// after reports whether v is the later of two values of a key: by time, and then by revision.
func (v Value) after(other Value) bool {
	return cmp.Or(cmp.Compare(v.time, other.time), cmp.Compare(v.Write.Revision(), other.Write.Revision())) > 0
}

// A Write says when, and by which call, a key was written: "<revision> <microseconds>
// <token>". Setting the same value again changes only the time, and adds " renewed".
type Write string

func (w Write) part(n int) string {
	rest := string(w)
	for range n {
		_, rest, _ = strings.Cut(rest, " ")
	}
	part, _, _ := strings.Cut(rest, " ")
	return part
}

// Revision is the revision that the write made.
func (w Write) Revision() int64 { return wire.Integer(w.part(0)) }

// micros is the time of the write on Redis's clock, or 0 for no write.
func (w Write) micros() int64 { return wire.Integer(w.part(1)) }

// ID names the write that gave the key its value. A renewal does not change it.
func (w Write) ID() string { return w.part(0) + " " + w.part(2) }

// IsSecret reports whether the values of key must be hidden: the config marks it, a schema
// that was given to [Config.WithSchemas] declares it secret, or its value is encrypted.
func (c *Config) IsSecret(key string) bool {
	return c.marked[key] || c.declared[key] || strings.HasPrefix(c.Values[key].Text, limits.EncryptedPrefix)
}

// SecretKeys returns, sorted, the keys for which IsSecret is true. They need not be set.
func (c *Config) SecretKeys() []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(c.marked)), maps.Keys(c.declared))
	for key := range c.Values {
		if c.IsSecret(key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// WithSchemas returns c with the secrets that schemas declare. A key can be secret by
// a declaration alone: it is marked in another config of the same binding, or the
// binding's Redis user may not mark it.
func (c *Config) WithSchemas(schemas []Schema) *Config {
	for _, schema := range schemas {
		c = c.WithSecrets(schema.SecretKeys())
	}
	return c
}

// WithSecrets returns c with those keys secret too, but not marked. It is c itself if they all are.
func (c *Config) WithSecrets(keys []string) *Config {
	if !slices.ContainsFunc(keys, func(key string) bool { return !c.IsSecret(key) }) {
		return c
	}
	with := *c
	with.declared = map[string]bool{}
	maps.Copy(with.declared, c.declared)
	for _, key := range keys {
		with.declared[key] = true
	}
	return &with
}

// Next returns the config after an event, or nil if a snapshot must be read instead.
// If inOrder is false, the write has an earlier time than one that it replaced, and a
// write-back should store which of them came last.
func (c *Config) Next(version wire.Version, change []string) (_ *Config, inOrder bool) {
	// If Redis lacks values, c is a merge and not Redis's state, so Redis's event does not apply to it.
	if len(change)%3 != 1 || len(c.Lacking) > 0 {
		return nil, false
	}
	inOrder = true
	next, write := *c, Write(strings.Clone(change[0]))
	next.Version, next.Values = version, maps.Clone(c.Values)
	next.inRedis = maps.Clone(c.inRedis)
	if written := time.UnixMicro(write.micros()); written.After(c.Confirmed) {
		next.Confirmed = written
	}
	for edit := range slices.Chunk(change[1:], 3) {
		op, key, text := edit[0], strings.Clone(edit[1]), strings.Clone(edit[2])
		value := c.Values[key]
		inOrder = inOrder && write.micros() >= value.time
		value.time = max(value.time, write.micros())
		switch op {
		case "set", "del":
			value.Text, value.IsSet, value.Write = text, op == "set", write
		case "renew":
			value.Write = Write(text)
		default:
			return nil, false
		}
		next.Values[key] = value
		delete(next.inRedis, key)
	}
	if revision := write.Revision(); revision != c.Revision {
		next.Revision, next.Tag = revision, version.Token
	}
	return &next, inOrder
}

// WriteInRedis returns the last write to key that Redis has. It is that of Values,
// unless Redis has lost a later one that this client may not write back.
func (c *Config) WriteInRedis(key string) Write {
	if write, differs := c.inRedis[key]; differs {
		return write
	}
	return c.Values[key].Write
}

// Exists reports whether the config was ever created, and has not been removed.
func (c *Config) Exists() bool { return c.firstEpoch() != "" && !c.IsRemoved() }

// SameRevision reports whether both have the same values, from the same revision.
func (c *Config) SameRevision(other *Config) bool {
	return c.Tag == other.Tag && slices.Equal(c.Lacking, other.Lacking)
}

// RemovedSince reports whether the config was removed after an earlier copy was made.
func (c *Config) RemovedSince(earlier *Config) bool { return c.removed > earlier.removed }

// IsRemoved reports whether the config was removed, and nothing written since.
func (c *Config) IsRemoved() bool {
	for _, value := range c.Values {
		if value.IsSet || value.time > c.removed {
			return false
		}
	}
	return c.removed > 0
}

// Contradicts reports whether c shows that a copy is of another Redis: c has a write
// from before the copy was last confirmed, and the copy does not know it.
func (c *Config) Contradicts(earlier *Config) bool {
	related := c.isRelatedTo(earlier)
	for key, theirs := range c.Values {
		mine, known := earlier.Values[key]
		if theirs.Write.ID() == mine.Write.ID() || theirs.time >= earlier.Confirmed.UnixMicro() {
			continue
		}
		// The copy's own Redis may have gone back. It then holds writes that the copy has seen
		// replaced, and tombstones that the copy has seen dropped. Those contradict nothing.
		if superseded := mine.after(theirs) || !known && !theirs.IsSet; !related || !superseded {
			return true
		}
	}
	return false
}

// isRelatedTo reports whether both stem from one config. After a write-back by the
// first release, which stores no origin, only a write that both have shows it.
func (c *Config) isRelatedTo(other *Config) bool {
	for key, value := range c.Values {
		if value.Write != "" && value.Write.ID() == other.Values[key].Write.ID() {
			return true
		}
	}
	return sameEpoch(c, other) || c.firstEpoch() == other.firstEpoch()
}

func sameEpoch(a, b *Config) bool { return a.Version.Epoch == b.Version.Epoch }

func (c *Config) firstEpoch() string { return cmp.Or(c.origin, c.Version.Epoch) }

// CanaryID returns the ID of the canary that the config refers to, or "".
func (c *Config) CanaryID() string { return CanaryID(c.Canary) }

// CanaryID returns the ID in the reference to a canary, which is "<ID> <token of its last retargeting>".
func CanaryID(ref string) string {
	id, _, _ := strings.Cut(ref, " ")
	return id
}

// Has reports whether key is set, or has been.
func (c *Config) Has(key string) bool {
	_, has := c.Values[key]
	return has
}

// Lookup returns the value of key. It is c's [Lookup].
func (c *Config) Lookup(key string) (text string, isSet bool) {
	value := c.Values[key]
	return value.Text, value.IsSet
}

// Texts returns the keys that are set.
func (c *Config) Texts() map[string]string {
	texts := make(map[string]string, len(c.Values))
	for key, value := range c.Values {
		if value.IsSet {
			texts[key] = value.Text
		}
	}
	return texts
}

// TotalBytes returns the size of the values.
func TotalBytes(texts map[string]string) (bytes int) {
	for _, text := range texts {
		bytes += len(text)
	}
	return bytes
}
