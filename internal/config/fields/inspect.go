package fields

import (
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// An inspection walks valid JSON, and keeps track of the Go type that each value is decoded into. It finds
// the durations and times that encoding/json cannot read, and what is probably a mistake, such as an unknown field.
// It scans the text itself, as json.Decoder's tokens would take several times as
// long as decoding a large table does.
type inspection struct {
	text    string
	at      int
	structs map[reflect.Type]jsonStruct

	edits  []edit  // in the order of the text
	doubts []doubt // the same
}

func inspect(t reflect.Type, text string) *inspection {
	in := &inspection{text: text, structs: map[reflect.Type]jsonStruct{}}
	in.value(t, false)
	return in
}

// opaque is the type of a value that could hold anything.
var opaque = reflect.TypeFor[any]()

// value reads one value. With quoted, encoding/json wants a number in quotes there.
func (in *inspection) value(t reflect.Type, quoted bool) {
	t = pointee(t)
	switch in.peek() {
	case '{':
		in.object(t)
	case '[':
		in.array(t)
	case '"':
		typed, start := in.string()
		if t == durationType {
			in.duration(start, typed, quoted)
		} else if t == timeType && rfc3339(typed) != typed {
			in.edits = append(in.edits, edit{start: start, end: in.at, replacement: strconv.Quote(rfc3339(typed))})
		}
	default:
		start := in.at
		for in.at < len(in.text) && !strings.ContainsRune(",]} \t\r\n", rune(in.text[in.at])) {
			in.at++
		}
		if t == durationType {
			in.nanoseconds(start, in.text[start:in.at])
		}
	}
}

func (in *inspection) duration(start int, typed string, quoted bool) {
	if quoted && (typed == "null" || in.nanoseconds(start, typed)) {
		return
	}
	in.edits = append(in.edits, durationEdit(start, in.at, typed, quoted))
}

// nanoseconds reports whether typed is a plain number, which encoding/json reads as nanoseconds.
// Unless that comes to whole milliseconds, as a program's output nearly always does, it is
// taken for the slip of a person who forgot the unit.
func (in *inspection) nanoseconds(start int, typed string) bool {
	n, err := strconv.ParseInt(typed, 10, 64)
	if err == nil && time.Duration(n)%time.Millisecond != 0 {
		in.doubts = append(in.doubts, doubt{subject{kind: bareDuration, text: typed}, start})
	}
	return err == nil
}

func (in *inspection) array(t reflect.Type) {
	item := opaque
	if (t.Kind() == reflect.Slice || t.Kind() == reflect.Array) && !decodesItself(t) {
		item = t.Elem()
	}
	for in.at++; in.peek() != ']'; {
		in.value(item, false)
	}
	in.at++
}

func (in *inspection) object(t reflect.Type) {
	known := in.structOf(t)
	isMap := t.Kind() == reflect.Map && !decodesItself(t)
	seen := map[string]bool{}
	for in.at++; in.peek() != '}'; {
		name, start := in.string()
		member := jsonField{name: name, goType: opaque}
		switch {
		case known != nil:
			if i := known.index(name); i >= 0 {
				member = known[i]
			} else {
				in.doubts = append(in.doubts, doubt{subject{unknownField, name, t}, start})
			}
		case isMap:
			member.goType = t.Elem()
			if t.Key() == durationType {
				in.duration(start, name, true)
			}
		}
		if seen[member.name] {
			in.doubts = append(in.doubts, doubt{subject{repeatedField, name, t}, start})
		}
		seen[member.name] = true
		in.value(member.goType, member.quoted)
	}
	in.at++
}

// structOf returns nil unless encoding/json fills t field by field.
func (in *inspection) structOf(t reflect.Type) jsonStruct {
	known, cached := in.structs[t]
	if !cached {
		if t.Kind() == reflect.Struct && !decodesItself(t) {
			known = newJSONStruct(t)
		}
		in.structs[t] = known
	}
	return known
}

func decodesItself(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(jsonUnmarshaler) || reflect.PointerTo(t).Implements(textUnmarshaler)
}

// peek moves to the next name, value or closing bracket, and returns its first byte.
func (in *inspection) peek() byte {
	for strings.ContainsRune(",: \t\r\n", rune(in.text[in.at])) {
		in.at++
	}
	return in.text[in.at]
}

// string reads a string, and returns its text and the offset of its opening quote.
func (in *inspection) string() (text string, start int) {
	start, escaped := in.at, false
	for in.at++; in.text[in.at] != '"'; in.at++ {
		if in.text[in.at] == '\\' {
			escaped = true
			in.at++
		}
	}
	in.at++
	if !escaped {
		return in.text[start+1 : in.at-1], start
	}
	_ = json.Unmarshal([]byte(in.text[start:in.at]), &text) // the JSON is valid
	return text, start
}
