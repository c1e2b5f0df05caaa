package configfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// WriteYAML returns a file from which Read gets values again, whatever is
// declared: keys stay dotted, and JSON stays text. Characters that could act on a
// terminal are escaped.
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
		entry := &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{scalarOf(key), scalarOf(value)}}
		text, err := yaml.Dump(entry, yaml.WithLineWidth(-1), yaml.WithUnicode(isVisible(key+value)))
		if err != nil {
			return "", fmt.Errorf("key %q: %w", key, err)
		}
		file.Write(text)
	}
	return file.String(), nil
}

func scalarOf(text string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	if !jsonLiteral.MatchString(text) {
		n.Tag = "!!str" // which gets it quotes if it looks like anything else
	}
	// Blank lines and spaces around a block of text do not survive editors.
	if padded := strings.TrimSpace(text) != strings.TrimSuffix(text, "\n"); padded || text == "\n" || text == "<<" || !isVisible(text) {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

func isVisible(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) })
}
