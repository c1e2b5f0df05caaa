package configfile

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// WriteYAML returns a file from which Read gets values again, whatever is
// declared: keys stay dotted, and JSON stays text. A reader of YAML 1.1 or 1.2 gets
// the same text too, or a number or a bool that prints as that text. Characters that
// could act on a terminal are escaped.
func WriteYAML(values map[string]string) (string, error) {
	if len(values) == 0 {
		return "{}\n", nil
	}
	var file strings.Builder
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value := values[key]
		if !utf8.ValidString(value) {
			return "", fmt.Errorf("key %q is not UTF-8, so YAML cannot hold it; save it with config get --raw", key)
		}
		// The library escapes either all of Unicode or too little, so each key gets its own choice.
		entry := &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{textNode(key), valueNode(value)}}
		text, err := yaml.Dump(entry, yaml.WithLineWidth(-1), yaml.WithUnicode(isVisible(key+value)))
		if err != nil {
			return "", fmt.Errorf("key %q: %w", key, err)
		}
		file.Write(text)
	}
	return file.String(), nil
}

// exactLiteral matches the bools and numbers that every YAML library reads alike, and
// prints again as they were written: 20 and 0.5, but not 007, 1.10, 1e3 or 0.00001.
var exactLiteral = regexp.MustCompile(`^(true|false|0|-?[1-9]\d*(\.\d*[1-9])?|-?0\.0{0,3}[1-9](\d*[1-9])?)$`)

// exactDigits is how many digits survive in a float64, which is JavaScript's only number.
const exactDigits = 15

func valueNode(text string) *yaml.Node {
	if len(text) <= exactDigits && exactLiteral.MatchString(text) {
		return &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	}
	return textNode(text)
}

// notTextInYAML11 matches what YAML 1.1 takes for another type. Our library writes
// YAML 1.2, and would leave much of this without quotes.
var notTextInYAML11 = regexp.MustCompile(`^(?i:` + strings.Join([]string{
	`y|n|yes|no|on|off|true|false|null|~|=|<<`,
	`[-+]?[\d.][\d_.,:]*(e[-+]?\d+)?`, // also 1_000, and 1:30, which is 90
	`[-+]?(0[xob][\da-f_]+|\.inf|\.nan)`,
	`\d{4}-\d\d?-\d\d?([t\s].*)?`,
}, "|") + `)$`)

func textNode(text string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	// Blank lines and spaces around a block of text do not survive editors.
	padded := strings.TrimSpace(text) != strings.TrimSuffix(text, "\n") || text == "\n"
	switch {
	case padded || !isVisible(text):
		n.Style = yaml.DoubleQuotedStyle
	case notTextInYAML11.MatchString(text):
		n.Style = yaml.SingleQuotedStyle
	}
	return n
}

func isVisible(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) })
}
