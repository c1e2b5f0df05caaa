package fields

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/rollcall/rollcall/internal/limits"
)

func isDocument(typeName string) bool { return strings.Contains(typeName, "json") }

// documentParser reads JSON that starts with opener, or with anything if opener is 0.
func documentParser(t reflect.Type, opener byte) parser {
	return func(text string) (reflect.Value, error) {
		value := reflect.New(t).Elem()
		switch trimmed := trim(text); {
		case trimmed == "", trimmed == "null":
			return value, errors.New("a JSON document cannot be empty or null; write [] or {} for one without content")
		case opener == 0, trimmed[0] == opener, !utf8.ValidString(trimmed):
			return value, decodeJSON(text, value)
		case trimmed[0] == '[', trimmed[0] == '{':
			return value, fmt.Errorf("this JSON document must start with %q", opener)
		}
		return value, fmt.Errorf("this JSON document must start with %q%s", opener, plainTextHint(t))
	}
}

var objectOrObjects = regexp.MustCompile(`^(\{|\[\s*(\{|null\b))`)

// orDocument lets a struct that is read from plain text, such as a URL, also be given as a JSON object.
func orDocument(t reflect.Type, plain parser) parser {
	document := documentParser(t, 0)
	return func(text string) (reflect.Value, error) {
		if objectOrObjects.MatchString(trim(text)) {
			return document(text)
		}
		return plain(text)
	}
}

// strictParser refuses the unknown and repeated fields that p passes over.
func strictParser(t reflect.Type, p parser) parser {
	return func(text string) (reflect.Value, error) {
		value, err := p(text)
		if err != nil || trim(text) == "" {
			return value, err
		}
		var faults []doubt
		for _, d := range inspect(t, withoutBOM(text)).doubts {
			if d.kind == unknownField || d.kind == repeatedField {
				faults = append(faults, d)
			}
		}
		if len(faults) > 0 {
			return value, errors.New(strings.Join(describe(faults, withoutBOM(text), false), "; "))
		}
		return value, nil
	}
}

func withoutBOM(text string) string { return strings.TrimPrefix(text, "\ufeff") }

// decodeJSON is json.Unmarshal, but takes durations and times as keys do, and
// gives the place of a fault as line and column.
func decodeJSON(text string, into reflect.Value) error {
	text = withoutBOM(text)
	if !utf8.ValidString(text) {
		// encoding/json would put U+FFFD in place of the bytes without a word.
		return errors.New("the JSON is not UTF-8; save it as UTF-8")
	}
	err := json.Unmarshal([]byte(text), into.Addr().Interface())
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok && !json.Valid([]byte(text)) {
		return errorAt(text, int(syntax.Offset)-1, err)
	}
	if err == nil {
		return nil
	}

	// The cause may be a duration such as "5s", or a time with spaces. Rewrite those, and try again.
	edits := inspect(into.Type(), text).edits
	if len(edits) > 0 {
		edited, bad := applyEdits(text, edits)
		if bad != nil {
			return bad
		}
		into.SetZero()
		err = json.Unmarshal(edited, into.Addr().Interface())
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return errorAt(text, offsetBeforeEdits(int(mismatch.Offset)-1, edits), err)
	}
	return err
}

// An edit puts what encoding/json reads in place of text[start:end], or says why it cannot.
type edit struct {
	start, end  int
	replacement string
	err         error
}

// durationEdit writes nanoseconds, in quotes where encoding/json wants them so.
func durationEdit(start, end int, typed string, quoted bool) edit {
	d, err := parseDuration(trim(typed))
	if err != nil {
		return edit{start: start, err: fmt.Errorf("%s %w", limits.Quote(typed), err)}
	}
	nanoseconds := strconv.FormatInt(int64(d), 10)
	if quoted {
		nanoseconds = strconv.Quote(nanoseconds)
	}
	return edit{start: start, end: end, replacement: nanoseconds}
}

func applyEdits(text string, edits []edit) ([]byte, error) {
	edited, copied := make([]byte, 0, len(text)), 0
	for _, e := range edits {
		if e.err != nil {
			return nil, errorAt(text, e.start, e.err)
		}
		edited = append(append(edited, text[copied:e.start]...), e.replacement...)
		copied = e.end
	}
	return append(edited, text[copied:]...), nil
}

func offsetBeforeEdits(offset int, edits []edit) int {
	for _, e := range edits {
		if offset < e.start+len(e.replacement) {
			break
		}
		offset += e.end - e.start - len(e.replacement)
	}
	return offset
}

func errorAt(text string, offset int, err error) error {
	return fmt.Errorf("bad JSON at %s: %w", place(text, offset), err)
}

func place(text string, offset int) string {
	before := text[:min(max(offset, 0), len(text))]
	line := before[strings.LastIndexByte(before, '\n')+1:]
	return fmt.Sprintf("line %d, column %d", strings.Count(before, "\n")+1, utf8.RuneCountInString(line)+1)
}
