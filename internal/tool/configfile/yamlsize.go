package configfile

import (
	"strings"

	"github.com/rollcall/rollcall/internal/limits"
)

// keyBytes is the most that a key adds to a file, with its colon and four quotes.
const keyBytes = limits.NameBytes + 5

// checkYAMLSize refuses a file that cannot fit the limits, without parsing it: the
// parser builds the whole tree first, at up to a hundred times the size of the text.
// It counts too little rather than too much, so it never refuses a file that fits.
func checkYAMLSize(text string) error {
	const noList = -1
	var number, total int
	value, valueLine := 0, 1 // what has followed the last colon that could end a key
	listIndent := noList     // of the outermost block list that is open; all in it is one value
	for line := range strings.Lines(text) {
		number++
		content := strings.TrimLeft(line, " ")
		indent, isItem := len(line)-len(content), strings.HasPrefix(content, "- ") || content == "-\n"
		if isBlank := content == "\n" || strings.HasPrefix(content, "#"); isBlank {
			continue
		}
		if indent <= listIndent {
			listIndent = noList
		}
		if isItem && listIndent == noList {
			listIndent = indent
		}
		for word := range strings.FieldsSeq(content) {
			if word[0] == '#' {
				break
			}
			size := leastBytes(word)
			if total, value = total+size, value+size; listIndent == noList && strings.Contains(word, ":") {
				value, valueLine = 0, number
			}
			if value > limits.ValueBytes+keyBytes {
				return errorAt(valueLine, "the value is too large; the limit is %d MiB for a value", limits.ValueBytes>>20)
			}
			if total > limits.ConfigBytes+limits.ConfigKeys*keyBytes {
				return errorAt(number, "the values so far are too large; the limit is %d MiB for a config", limits.ConfigBytes>>20)
			}
		}
	}
	return nil
}

// leastBytes returns the least that a word of YAML adds to the config.
func leastBytes(word string) int {
	if isAnchorOrTag := strings.ContainsAny(word[:1], "&*!"); isAnchorOrTag {
		return 0
	}
	const longestEscape = len(`\U0001F600`)
	return max(len(word)-strings.Count(word, `\`)*longestEscape-strings.Count(word, "''"), 0)
}
