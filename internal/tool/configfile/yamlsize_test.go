package configfile

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestYAMLThatCannotFitIsRefusedWithoutParsingIt(t *testing.T) {
	t.Parallel()
	kib := strings.Repeat("x", 1<<10)
	mib := func(count int, line string) string { return strings.Repeat(line, count<<10) }
	const tooLarge = "line 2: the value is too large"
	for name, c := range map[string]struct{ text, cause string }{
		"a list":               {"a: 1\nitems:\n" + mib(5, "- "+kib+"\n"), tooLarge},
		"a table":              {"a: 1\nitems:\n" + mib(5, "  - id: 1\n\n    name: "+kib+"\n"), tooLarge},
		"a list on one line":   {"a: 1\nitems: [" + mib(5, kib+", ") + "]\n", tooLarge},
		"keys":                 {mib(20, "k: "+kib+"\n"), "the limit is 16 MiB"},
		"two lists that fit":   {"a:\n" + mib(3, "- "+kib+"\n") + "b:\n" + mib(3, "- "+kib+"\n"), ""},
		"comments and padding": {"a:\n" + mib(5, "- x # "+kib+"\n"+strings.Repeat(" ", 1<<10)+"\n"), ""},
		"escapes":              {`a: "` + mib(4, strings.Repeat(`\x01`, 1<<10)) + `"`, ""},
		"the largest value":    {`a: "` + mib(4, kib) + "\"\nb: 1\n", ""},
	} {
		if c.cause == "" {
			assert.NoError(t, checkYAMLSize(c.text), name)
			continue
		}
		// The parser would stop at the first byte.
		_, err := Read("@"+c.text, YAML, Options{})
		assert.ErrorContains(t, err, c.cause, name)
	}
}
