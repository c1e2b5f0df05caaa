package configfile

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// This file names the slips of typing and pasting that a parser reports by their
// effect alone, or takes as part of a key.

const (
	oddSpaces  = "\u00a0\u3000" // no-break, from a web page; full-width, from a Chinese or Japanese keyboard
	oddSpace   = "a no-break or full-width space is beside a key; type a plain space"
	wideColon  = "a full-width colon or equals sign follows a key; type a plain one"
	tightColon = "the colon after a key needs a space after it"
	codeFence  = "a Markdown code fence starts the file; remove the lines of ```"
	whiteSpace = " \t\r\n"
)

func isFenced(text string) bool { return strings.HasPrefix(strings.TrimLeft(text, whiteSpace), "```") }

func hasOddSpaceAtAnEnd(key string) bool { return strings.Trim(key, oddSpaces) != key }

type slip struct {
	pattern *regexp.Regexp
	cause   string
}

func firstSlip(slips []slip, text string) string {
	for _, s := range slips {
		if s.pattern.MatchString(text) {
			return s.cause
		}
	}
	return ""
}

// yamlSlips match a line at or just before a syntax error.
var yamlSlips = []slip{
	{regexp.MustCompile(`^ *([\pL\d_.-]+:)?[` + oddSpaces + `]`), oddSpace},
	{regexp.MustCompile(`^ *[\pL\d_.-]+：`), wideColon},
	{regexp.MustCompile(`^ *[\pL\d_.-]+:[^\s/]`), tightColon},
}

// yamlSlip looks for a key that was not taken as one. The parser reads such a line
// as text, and stumbles only on the next.
func yamlSlip(fault *yaml.LoadError, text string) (line int, cause string) {
	aboutAColon := strings.Contains(fault.Message, "':'") || strings.HasPrefix(fault.Message, "mapping values")
	if !aboutAColon {
		return 0, ""
	}
	lines := strings.Split(text, "\n")
	for _, line := range []int{fault.ContextMark.Line, fault.Mark.Line - 1, fault.Mark.Line} {
		if line < 1 || line > len(lines) {
			continue
		}
		if cause := firstSlip(yamlSlips, lines[line-1]); cause != "" {
			return line, cause
		}
	}
	return 0, ""
}

var startsAsAMember = regexp.MustCompile(`^[\pL\d_.-]+:\S`)

// isTightMember reports whether n is key:value, which YAML reads as one text.
func isTightMember(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && n.Style == 0 && startsAsAMember.MatchString(n.Value)
}

// propertySlips match an entry, which Java would take as a key that nothing reads.
var propertySlips = []slip{
	{regexp.MustCompile(`^([^\s=:\\]*[` + oddSpaces + `]\s*([=:]|$)|[` + oddSpaces + `])`), oddSpace},
	{regexp.MustCompile(`^[^\s=:\\]+[：＝]`), wideColon},
	{regexp.MustCompile(`^\[[^=:]*\]\s*$`), "properties have no [sections]; start each key with its section, as in db.url"},
}

// jsonSlips match the text from the character that the decoder refused.
var jsonSlips = []slip{
	{regexp.MustCompile(`^(//|/\*|#)`), "JSON has no comments"},
	{regexp.MustCompile(`^(NaN|Infinity)\b`), "JSON has no NaN or Infinity"},
	{regexp.MustCompile(`^['‘’“”]`), `JSON takes only straight double quotes`},
	{regexp.MustCompile(`^[` + oddSpaces + `]`), "there is a no-break or full-width space; type a plain space"},
}

func jsonSlip(before, from string) string {
	if strings.HasSuffix(strings.TrimRight(before, whiteSpace), ",") && strings.IndexAny(from, "}]") == 0 {
		return "JSON takes no comma after the last item"
	}
	return firstSlip(jsonSlips, from)
}
