package configfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/rollcall/rollcall/internal/limits"
)

// ignored takes any JSON value, and keeps no copy of it.
type ignored struct{}

func (*ignored) UnmarshalJSON([]byte) error { return nil }

// CheckJSON gives the line and column of a syntax error.
func CheckJSON(text string) error {
	err := json.Unmarshal([]byte(text), new(ignored))
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	if !ok {
		return err
	}
	offset := max(syntax.Offset-1, 0)
	if cause := jsonSlip(text[:offset], text[offset:]); cause != "" {
		err = fmt.Errorf("%w; %s", err, cause)
	}
	before := text[:offset]
	column := utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:]) + 1
	return fmt.Errorf("bad JSON at line %d, column %d: %w", strings.Count(before, "\n")+1, column, err)
}

func (r *reader) readJSON(text string) error {
	if err := CheckJSON(strings.TrimRight(text, "\n")); err != nil {
		return err
	}
	in := &jsonInput{Decoder: json.NewDecoder(strings.NewReader(text)), text: text}
	if !in.atObject() {
		return errors.New("it is not one JSON object of keys and values; to store a table, use config set --file")
	}
	return r.jsonObject(in, "")
}

// A jsonInput is a decoder of valid JSON that knows where it is.
type jsonInput struct {
	*json.Decoder
	text            string
	counted, breaks int // text[:counted] has that many line breaks
}

func (in *jsonInput) line() int {
	offset := int(in.InputOffset())
	in.breaks += strings.Count(in.text[in.counted:offset], "\n")
	in.counted = offset
	return in.breaks + 1
}

func (in *jsonInput) atObject() bool {
	return strings.HasPrefix(strings.TrimLeft(in.text[in.InputOffset():], ": \t\r\n"), "{")
}

func (r *reader) jsonObject(in *jsonInput, prefix string) error {
	if _, err := in.Token(); err != nil {
		return err
	}
	lines := map[string]int{}
	for in.More() {
		name, err := in.Token()
		if err != nil {
			return err
		}
		key, line := prefix+fmt.Sprint(name), in.line()
		if first, repeated := lines[key]; repeated {
			return errRepeated(line, key, first)
		}
		lines[key] = line
		if err := r.jsonMember(in, line, key); err != nil {
			return err
		}
	}
	_, err := in.Token()
	return err
}

// jsonMember takes a string as it is, and any other value as its JSON text, so
// that a number keeps every digit.
func (r *reader) jsonMember(in *jsonInput, line int, key string) error {
	if err := limits.CheckName("key", key); err != nil {
		return errorAt(line, "%w", err)
	}
	if in.atObject() {
		switch r.nesting(key) {
		case AsKeys:
			return r.jsonObject(in, key+".")
		case Unsettled:
			r.file.KeptAsJSON = append(r.file.KeptAsJSON, key)
		}
	}
	var raw json.RawMessage
	var compact bytes.Buffer
	if err := errors.Join(in.Decode(&raw), json.Compact(&compact, raw)); err != nil {
		return err
	}
	value := compact.String()
	switch {
	case value == "null":
		return errorAt(line, `key %q is null; write "" for an empty value, or leave it out`, key)
	case value[0] == '"':
		if err := json.Unmarshal(raw, &value); err != nil {
			return err
		}
	}
	return r.add(line, key, value)
}
