package store

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// The fields that a config's hash has for each key.
const (
	valuePrefix  = "k:"
	stampPrefix  = "m:"
	secretPrefix = "s:"
)

// A Config is a copy of a config's hash.
type Config struct {
	Version  Version
	Revision int64
	Tag      string           // changes with each revision, and only then
	Values   map[string]Value // deleted keys too
	Secrets  map[string]bool

	restored bool // a client has written it back in this epoch
}

// A Value is the last write to a key.
type Value struct {
	Text  string
	IsSet bool
	Stamp Stamp
}

// A Stamp names a write: "<revision> <microseconds> <token>".
type Stamp string

// Revision is the revision that the write made.
func (s Stamp) Revision() int64 {
	revision, _, _ := strings.Cut(string(s), " ")
	return integer(revision)
}

// micros is the time of the write on Redis's clock, or 0 for no write.
func (s Stamp) micros() int64 {
	_, rest, _ := strings.Cut(string(s), " ")
	micros, _, _ := strings.Cut(rest, " ")
	return integer(micros)
}

// integer reads a missing or corrupt number as 0, as the scripts do.
func integer(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

func decodeConfig(hash map[string]string) (*Config, error) {
	version, err := parseVersion(hash["v"])
	if err != nil {
		return nil, err
	}
	c := &Config{
		Version: version, Revision: integer(hash["revision"]), Tag: "0",
		Values: map[string]Value{}, Secrets: map[string]bool{},
	}
	for field, text := range hash {
		prefix, key := field[:min(2, len(field))], field[min(2, len(field)):]
		switch {
		case field == "tag":
			c.Tag = text
		case field == "restored":
			c.restored = true
		case prefix == secretPrefix:
			c.Secrets[key] = true
		case prefix == valuePrefix, prefix == stampPrefix:
			value, isSet := hash[valuePrefix+key]
			c.Values[key] = Value{Text: value, IsSet: isSet, Stamp: Stamp(hash[stampPrefix+key])}
		}
	}
	return c, nil
}

// Apply takes in a config's event. It reports false, and changes nothing, if a
// snapshot must be read instead.
func (c *Config) Apply(event Event) bool {
	if len(event.Change)%3 != 1 {
		return false
	}
	stamp, edits := Stamp(strings.Clone(event.Change[0])), event.Change[1:]
	for edit := range slices.Chunk(edits, 3) {
		if edit[0] != "set" && edit[0] != "del" {
			return false
		}
	}
	for edit := range slices.Chunk(edits, 3) {
		c.Values[strings.Clone(edit[1])] = Value{Text: strings.Clone(edit[2]), IsSet: edit[0] == "set", Stamp: stamp}
	}
	if revision := stamp.Revision(); revision != c.Revision {
		c.Revision, c.Tag = revision, event.After.Token
	}
	c.Version = event.After
	return true
}

// Undoes reports whether c lacks a write that earlier, a copy of the same epoch, had.
func (c *Config) Undoes(earlier *Config) bool {
	for key, old := range earlier.Values {
		if now := c.Values[key]; now.Stamp.micros() < old.Stamp.micros() && (now.IsSet || old.IsSet) {
			return true
		}
	}
	return c.Revision < earlier.Revision
}

// ReadConfig takes a snapshot. Values that known, if not nil, already has are not fetched.
func (s *Store) ReadConfig(ctx context.Context, name string, known *Config) (*Config, error) {
	key := s.key(KindConfig, name)
	if known != nil && len(known.Values) > 0 {
		if hash, err := s.readChanged(ctx, key, known); err != nil {
			return nil, err
		} else if hash != nil {
			return decodeConfig(hash)
		}
	}
	var hash *redis.MapStringStringCmd
	if _, err := s.read(ctx, func(p redis.Pipeliner) { hash = p.HGetAll(ctx, key) }); err != nil {
		return nil, err
	}
	return decodeConfig(hash.Val())
}

// readChanged lists the fields and reads those found wanting so far, until none
// is left. It returns nil if writers keep getting in between.
func (s *Store) readChanged(ctx context.Context, key string, known *Config) (map[string]string, error) {
	wanted := map[string]bool{"v": true, "revision": true, "tag": true, "keys": true, "bytes": true, "deleted": true}
	for name := range known.Values {
		wanted[stampPrefix+name] = true
	}
	for range 5 {
		asked := slices.Collect(maps.Keys(wanted))
		var fields *redis.StringSliceCmd
		var before, values *redis.SliceCmd
		_, err := s.read(ctx, func(p redis.Pipeliner) {
			before, fields, values = p.HMGet(ctx, key, "v"), p.HKeys(ctx, key), p.HMGet(ctx, key, asked...)
		})
		if err != nil {
			return nil, err
		}
		hash := make(map[string]string, len(fields.Val()))
		for i, value := range values.Val() {
			if text, ok := value.(string); ok {
				hash[asked[i]] = text
			}
		}
		for _, field := range fields.Val() {
			name, isValue := strings.CutPrefix(field, valuePrefix)
			switch old := known.Values[name]; {
			case wanted[field]:
			case isValue && old.IsSet && old.Stamp != "" && string(old.Stamp) == hash[stampPrefix+name]:
				hash[field] = old.Text
			case isValue, strings.HasPrefix(field, stampPrefix):
				wanted[field] = true
			default:
				hash[field] = "" // only its presence counts
			}
		}
		if len(wanted) == len(asked) && reply(before.Val()).text(0) == hash["v"] {
			return hash, nil
		}
	}
	return nil, nil
}

// Configs lists, sorted, the configs that were written or bound.
func (s *Store) Configs(ctx context.Context) ([]string, error) {
	var names *redis.StringSliceCmd
	if _, err := s.read(ctx, func(p redis.Pipeliner) { names = p.SMembers(ctx, s.configIndex()) }); err != nil {
		return nil, err
	}
	return slices.Sorted(slices.Values(names.Val())), nil
}
