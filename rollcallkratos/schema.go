package rollcallkratos

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-kratos/kratos/v2/config"
	"github.com/go-kratos/kratos/v2/encoding"
	kratosjson "github.com/go-kratos/kratos/v2/encoding/json"
	kratosyaml "github.com/go-kratos/kratos/v2/encoding/yaml"

	"github.com/rollcall/rollcall"
)

// A schema makes an empty value of the type that the app scans into. It finds a
// key's type by decoding into one as Scan does, so it needs no rules of its own
// for field names, protobuf or unmarshalers.
type schema func() any

// keyValue returns entry as the number, bool, list or object that the schema has
// at key, or else as text.
func (s schema) keyValue(key string, entry rollcall.Entry) (*config.KeyValue, error) {
	asText := &config.KeyValue{Key: key, Value: []byte(entry.Value)}
	literal, isLiteral := literalOf(entry.Value)
	hasPlaceholder := strings.Contains(entry.Value, "${") // only Kratos knows what that becomes

	err := s.decode(key, quoted(entry.Value))
	fitsAsText := err == nil
	if isLiteral && !s.takesAnything(key) {
		if err = s.decode(key, literal); err == nil || hasPlaceholder && !fitsAsText {
			return s.typed(key, literal)
		}
	}
	switch {
	case fitsAsText, hasPlaceholder:
		return asText, nil
	case entry.Secret: // the decoder's error may quote it
		return nil, fmt.Errorf("secret key %q does not fit %T", key, s())
	}
	return nil, fmt.Errorf("key %q does not fit %T: %w", key, s(), err)
}

func (s schema) decode(key, literal string) error {
	return encoding.GetCodec(kratosjson.Name).Unmarshal(nested(key, literal), s())
}

// takesAnything is true of a key that the schema lacks, or has as an interface.
func (s schema) takesAnything(key string) bool {
	return s.decode(key, "true") == nil && s.decode(key, "[0]") == nil
}

var (
	integer     = regexp.MustCompile(`^-?\d+$`)
	longInteger = regexp.MustCompile(`\d{16}`) // which a float64 may round
)

// typed picks the codec. Kratos's JSON makes a float64 of every number, and its
// YAML an int of a whole one. A key must keep its Go type as its value changes,
// or Kratos does not tell its observer.
func (s schema) typed(key, literal string) (*config.KeyValue, error) {
	value := &config.KeyValue{Key: key, Value: nested(key, literal), Format: kratosjson.Name}
	isFloat := s.decode(key, "0.5") == nil
	if !isFloat && (integer.MatchString(literal) || longInteger.MatchString(literal)) {
		value.Format = kratosyaml.Name
	}
	// Kratos would log the value of a key that it cannot decode, secret or not.
	var tree map[string]any
	if encoding.GetCodec(value.Format).Unmarshal(value.Value, &tree) != nil {
		return nil, fmt.Errorf("key %q is JSON that Kratos cannot decode; look for a repeated field, an escaped emoji or a number out of range", key)
	}
	if hasNullField(tree) {
		return nil, fmt.Errorf("key %q has a field that is null, at which Kratos's Value panics; leave the field out", key)
	}
	return value, nil
}

func hasNullField(value any) bool {
	object, _ := value.(map[string]any)
	return value == nil || slices.ContainsFunc(slices.Collect(maps.Values(object)), hasNullField)
}

// literalOf returns text as JSON, if it is a number, a bool, a list or an object.
func literalOf(text string) (literal string, ok bool) {
	text = strings.TrimSpace(text)
	if lower := strings.ToLower(text); lower == "true" || lower == "false" { // as YAML's True
		return lower, true
	}
	compact, err := json.Marshal(json.RawMessage(text))
	return string(compact), err == nil && text != "null" && compact[0] != '"'
}

// nested makes {"db":{"conns":10}} of db.conns and 10.
func nested(key, literal string) []byte {
	for _, name := range slices.Backward(strings.Split(key, ".")) {
		literal = "{" + quoted(name) + ":" + literal + "}"
	}
	return []byte(literal)
}

func quoted(text string) string {
	literal, _ := json.Marshal(text) // which cannot fail for a string
	return string(literal)
}
