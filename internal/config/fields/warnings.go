package fields

import (
	"encoding/json"
	"fmt"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/spelling"
)

// Warnings names what in text parses but is probably not meant. It leaves out what current,
// the text in effect, has too. With secret, or for a secret field, they reveal nothing of text.
func (f *Field) Warnings(text, current string, secret bool) []string {
	text = withoutBOM(text)
	doubts := f.doubts(text)
	if len(doubts) == 0 {
		return nil
	}
	old := map[subject]bool{}
	for _, d := range f.doubts(withoutBOM(current)) {
		old[d.subject] = true
	}
	doubts = slices.DeleteFunc(doubts, func(d doubt) bool { return old[d.subject] })
	return describe(doubts, text, secret || f.Secret)
}

// A doubt is one thing that parses but is probably not meant.
type doubt struct {
	subject
	offset int // in a JSON document; otherwise nowhere
}

const nowhere = -1

// A subject is a doubt without its place. A mistake in every row of a table has one subject, and gets one warning.
type subject struct {
	kind   doubtKind
	text   string       // the field's name, the item or the number
	within reflect.Type // what has the field
}

// A doubtKind is the text of a warning, with a place for the subject's text.
type doubtKind string

const (
	unknownField   doubtKind = "field %s is unknown"
	repeatedField  doubtKind = "field %s is there twice"
	bareDuration   doubtKind = `%s is %[1]s nanoseconds; write "%[1]ss" or "%[1]sms"`
	otherSeparator doubtKind = "%s is one item; put a plain comma between items, or write a JSON array"
	paddedString   doubtKind = "%s starts or ends with white space, which a string keeps"
	schemelessURL  doubtKind = "%s has no host as a URL; start it with a scheme, such as https://"
	decimalMode    doubtKind = "%s is a decimal number; a file mode in octal starts with 0"
)

func (f *Field) doubts(text string) (doubts []doubt) {
	add := func(kind doubtKind, text string) {
		doubts = append(doubts, doubt{subject{kind: kind, text: text}, nowhere})
	}
	typeName := strings.TrimPrefix(f.Type, "*")
	itemType, isList := strings.CutPrefix(typeName, "[]")
	items := []string{trim(text)}
	switch {
	case isDocument(typeName) && json.Valid([]byte(text)):
		return inspect(f.goType, text).doubts
	case typeName == "string" && text != strings.TrimSpace(text) && !strings.Contains(trim(text), "\n"):
		add(paddedString, text)
	case isList:
		items, _ = splitList(text)
	}
	for _, item := range items {
		switch {
		case isList && strings.ContainsAny(item, "，、;；") && !isArray(text):
			add(otherSeparator, item)
		case itemType == "url" && lacksScheme(item):
			add(schemelessURL, item)
		case itemType == "mode" && chmodDigits.MatchString(item):
			add(decimalMode, item)
		}
	}
	return doubts
}

// chmodDigits matches usual modes without their zero. It spares 420, 493 and 511,
// which are 0644, 0755 and 0777 in decimal.
var chmodDigits = regexp.MustCompile(`^(400|44[04]|5[05][05]|[67][0-7][0-7])$`)

var hostAndPort = regexp.MustCompile(`^[\w.-]+:\d+(/|$)`)

// lacksScheme is true of example.com/x, which parses as a path, and of
// example.com:80, whose host parses as a scheme.
func lacksScheme(text string) bool {
	parsed, err := url.Parse(text)
	if err != nil || text == "" || text[0] == '/' || text[0] == '{' {
		return false
	}
	return parsed.Scheme == "" || hostAndPort.MatchString(text)
}

// mostDoubts keeps a verdict on a large table short.
const mostDoubts = 10

// describe tells of each subject once, at its first place in document.
func describe(doubts []doubt, document string, secret bool) (lines []string) {
	told := map[subject]bool{}
	for _, d := range doubts {
		if told[d.subject] {
			continue
		}
		if told[d.subject] = true; len(told) == mostDoubts {
			return append(lines, "and more")
		}
		line := d.explain(secret)
		if d.offset != nowhere {
			line = place(document, d.offset) + ": " + line
		}
		lines = append(lines, line)
	}
	return lines
}

func (s subject) explain(secret bool) string {
	format := string(s.kind)
	switch {
	case s.kind == bareDuration && secret:
		return "a duration without a unit is in nanoseconds; write one in quotes with its unit"
	case s.kind == bareDuration:
		return fmt.Sprintf(format, s.text)
	case secret:
		return fmt.Sprintf(format, redacted)
	case s.kind == unknownField:
		return fmt.Sprintf(format, limits.Quote(s.text)) + spelling.Hint(s.text, newJSONStruct(s.within).names())
	}
	return fmt.Sprintf(format, limits.Quote(s.text))
}
