package model

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/wire"
)

// The fields that a config's hash has for each key.
const (
	ValuePrefix = "k:"
	WritePrefix = "m:"
	TimePrefix  = "t:"

	markPrefix     = "s:"
	declaredPrefix = "d:" // in a saved copy only
)

// HeadFields are those that FromHash reads beside each key's.
var HeadFields = []string{"v", "revision", "tag", "canary", "origin", "restored", "pruned", "removed"}

// FromHash reads a config's hash, which Redis held at the given time.
func FromHash(hash map[string]string, at time.Time) (*Config, error) {
	version, err := wire.ParseVersion(hash["v"])
	if err != nil {
		return nil, err
	}
	c := &Config{
		Version: version, Revision: wire.Integer(hash["revision"]), Tag: cmp.Or(hash["tag"], "0"),
		Values: map[string]Value{}, Canary: hash["canary"], Confirmed: at, marked: map[string]bool{}, declared: map[string]bool{},
		origin: hash["origin"], restored: hash["restored"], pruned: wire.Integer(hash["pruned"]), removed: wire.Integer(hash["removed"]),
	}
	for field := range hash {
		switch prefix, key := field[:min(2, len(field))], field[min(2, len(field)):]; prefix {
		case markPrefix:
			c.marked[key] = true
		case declaredPrefix:
			c.declared[key] = true
		case ValuePrefix, WritePrefix:
			text, isSet := hash[ValuePrefix+key]
			write := Write(hash[WritePrefix+key])
			c.Values[key] = Value{Text: text, IsSet: isSet, Write: write, time: max(write.micros(), wire.Integer(hash[TimePrefix+key]))}
		}
	}
	return c, nil
}

// appendFields adds the fields that store v, each with its value.
func (v Value) appendFields(fields []string, key string) []string {
	if v.IsSet {
		fields = append(fields, ValuePrefix+key, v.Text)
	}
	return append(fields, WritePrefix+key, string(v.Write), TimePrefix+key, wire.Decimal(v.time))
}

// Encode returns c as a file keeps it: a list of the hash's fields, each with its value.
func (c *Config) Encode() []byte {
	fields := []string{
		"confirmed", wire.Decimal(c.Confirmed.UnixMicro()), "v", c.Version.String(), "revision", wire.Decimal(c.Revision), "tag", c.Tag,
		"origin", c.origin, "removed", wire.Decimal(c.removed),
	}
	for _, key := range slices.Sorted(maps.Keys(c.Values)) {
		fields = c.Values[key].appendFields(fields, key)
	}
	for _, key := range c.SecretKeys() {
		if c.marked[key] {
			fields = append(fields, markPrefix+key, "1")
		} else {
			fields = append(fields, declaredPrefix+key, "1")
		}
	}
	return []byte(wire.Pack(fields...))
}

// DecodeConfig reads what [Config.Encode] has written.
func DecodeConfig(data []byte) (*Config, error) {
	fields, ok := wire.Unpack(string(data))
	if !ok || len(fields)%2 != 0 || len(fields) == 0 || fields[0] != "confirmed" {
		return nil, errors.New("it is not a saved config")
	}
	hash := make(map[string]string, len(fields)/2)
	for pair := range slices.Chunk(fields, 2) {
		hash[strings.Clone(pair[0])] = strings.Clone(pair[1]) // or one value would keep the whole file alive
	}
	return FromHash(hash, time.UnixMicro(wire.Integer(hash["confirmed"])))
}
