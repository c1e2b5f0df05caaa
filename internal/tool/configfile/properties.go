package configfile

import (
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
	for line, entry := range propertyEntries(text) {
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
		}
	}
	if len(r.lines) == 0 {
		return errNoKeys
	}
	return nil
}

var inQuotes = regexp.MustCompile(`^("[^"]*"|'[^']*')$`)

// propertyEntries yields each entry with the number of its first line. As in
// Java, a line that ends in an odd number of backslashes goes on in the next.
func propertyEntries(text string) iter.Seq2[int, string] {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text) + "\n"
	return func(yield func(int, string) bool) {
		var entry strings.Builder
		var number, first int
		for line := range strings.SplitSeq(text, "\n") {
			number++
			line = strings.TrimLeft(line, " \t\f")
			if entry.Len() == 0 {
				if line == "" || line[0] == '#' || line[0] == '!' {
					continue
				}
				first = number
			}
			if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 {
				entry.WriteString(line[:len(line)-1])
				continue
			}
			if !yield(first, entry.String()+line) {
				return
			}
			entry.Reset()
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
