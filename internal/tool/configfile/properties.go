package configfile

import (
	"fmt"
	"iter"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/magiconair/properties"
)

// readProperties gives the library one entry at a time, since of a whole file it
// tells neither an entry's line nor that a key is repeated.
func (r *reader) readProperties(text string) error {
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	for e := range propertyEntries(text) {
		line, entry := e.line, e.text
		if entry[0] == '=' || entry[0] == ':' {
			return errorAt(line, "a value has no key")
		}
		if cause := firstSlip(propertySlips, entry); cause != "" {
			return errorAt(line, "%s", cause)
		}
		parsed, err := loader.LoadBytes([]byte(joinSurrogates(entry)))
		if err != nil {
			return errorAt(line, `\u needs four hexadecimal digits; write \\ for a backslash`)
		}
		for key, value := range parsed.Map() {
			if err := r.add(line, key, value); err != nil {
				return err
			}
			if inQuotes.MatchString(value) {
				r.file.Quoted = append(r.file.Quoted, key)
			}
			if cause := e.backslashSlip(); cause != "" {
				r.file.Warnings = append(r.file.Warnings, fmt.Sprintf(`line %d: key %q: %s; write \\ for a backslash`, line, key, cause))
			}
		}
	}
	if len(r.lines) == 0 {
		return errNoKeys
	}
	return nil
}

var inQuotes = regexp.MustCompile(`^("[^"]*"|'[^']*')$`)

// A propertyEntry is a key with its value, still in escapes.
type propertyEntry struct {
	line          int // its first
	text          string
	swallowsEntry bool // it goes on in a line that looks like an entry of its own
}

var (
	// lossyEscape finds a backslash that becomes a control character or vanishes, as in
	// C:\temp or \d+. It passes over those that only protect the next character.
	lossyEscape    = regexp.MustCompile(`^([^\\]|\\[\\u:=#! "'])*\\[^\\u:=#! "']`)
	looksLikeEntry = regexp.MustCompile(`^[\pL\d_.-]+ *=`)
)

// backslashSlip tells how Java's rules may have spoiled a Windows path or a regular expression.
func (e propertyEntry) backslashSlip() string {
	switch {
	case e.swallowsEntry:
		return "a backslash at the end of the line makes the next line part of its value"
	case lossyEscape.MatchString(e.text):
		return `a backslash is read as an escape, so \t is a tab, \n a line break and \d just d`
	}
	return ""
}

// propertyEntries splits a file into entries. As in Java, a line that ends in an odd
// number of backslashes goes on in the next.
func propertyEntries(text string) iter.Seq[propertyEntry] {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text) + "\n"
	return func(yield func(propertyEntry) bool) {
		var entry propertyEntry
		var start strings.Builder // the entry's earlier lines
		number := 0
		for indented := range strings.SplitSeq(text, "\n") {
			number++
			line := strings.TrimLeft(indented, " \t\f")
			switch {
			case start.Len() > 0:
				entry.swallowsEntry = entry.swallowsEntry || looksLikeEntry.MatchString(indented)
			case line == "" || line[0] == '#' || line[0] == '!':
				continue
			default:
				entry = propertyEntry{line: number}
			}
			if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 {
				start.WriteString(line[:len(line)-1])
				continue
			}
			if entry.text = start.String() + line; !yield(entry) {
				return
			}
			start.Reset()
		}
	}
}

// surrogatePair also matches an escaped backslash, so that a u after it starts no escape.
var surrogatePair = regexp.MustCompile(`\\\\|\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})`)

// joinSurrogates decodes the two escapes that Java writes for a character such as
// an emoji. The library would make U+FFFD of each.
func joinSurrogates(entry string) string {
	return surrogatePair.ReplaceAllStringFunc(entry, func(match string) string {
		if match == `\\` {
			return match
		}
		high, _ := strconv.ParseUint(match[2:6], 16, 16)
		low, _ := strconv.ParseUint(match[8:], 16, 16)
		return string(utf16.DecodeRune(rune(high), rune(low)))
	})
}
