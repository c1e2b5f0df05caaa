package rollcallui

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/internal/tool/ops"
)

func shownDifference(before, after string) (lines []string) {
	signs := map[string]string{"removed": "-", "added": "+"}
	for _, line := range differenceOf(ops.Difference{Old: &before, New: &after}).Lines {
		lines = append(lines, signs[line.Kind]+strings.TrimSpace(line.Text))
	}
	return lines
}

func TestADifferenceShowsWhatChanged(t *testing.T) {
	var rows []string
	for i := range 50_000 {
		rows = append(rows, fmt.Sprint(i))
	}
	table, long := "["+strings.Join(rows, ",")+"]", strings.Repeat("界", 1000)
	for name, c := range map[string]struct {
		before, after string
		want          []string
	}{
		"a line added":       {"a\nb", "a\nx\nb", []string{"a", "+x", "b"}},
		"a line removed":     {"a\nb\nc", "b\nc", []string{"-a", "b", "c"}},
		"from nothing":       {"", "a\nb", []string{"+a", "+b"}},
		"line ends":          {"a\r\nb", "a\nb", []string{`-a\r`, "+a", "b"}},
		"JSON on one line":   {table, strings.Replace(table, ",777,", ",0,", 1), []string{"⋯", "775,", "776,", "-777,", "+0,", "778,", "779,", "⋯"}},
		"far in a long line": {long + "a", long + "b", []string{"-…" + long[:60] + "a", "+…" + long[:60] + "b"}},
	} {
		assert.Equal(t, c.want, shownDifference(c.before, c.after), name)
	}
}

func TestALongDifferenceSaysThatItIsCut(t *testing.T) {
	lines := shownDifference(strings.Repeat("a\n", 100_000), strings.Repeat("b\n", 100_000))
	assert.Len(t, lines, maxDiffLines+1)
	assert.Contains(t, lines[maxDiffLines], "too long to show")
}
