package rollcallui

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/internal/tool/ops"
)

func shownDifference(before, after string) (lines []string) {
	signs := map[lineKind]string{removed: "-", added: "+"}
	for _, line := range differenceOf(ops.Difference{Old: &before, New: &after}, inFull).Lines {
		lines = append(lines, signs[line.Kind]+strings.TrimSpace(line.Text))
	}
	return lines
}

func TestADifferenceShowsWhatChanged(t *testing.T) {
	var rows []string
	for i := range 5000 {
		rows = append(rows, fmt.Sprint(i))
	}
	table, long := "["+strings.Join(rows, ",")+"]", strings.Repeat("界", 1000)
	list, rowALine := strings.Join(rows[:100], ","), strings.ReplaceAll(table, "00,", "00,\n")
	for name, c := range map[string]struct {
		before, after string
		want          []string
	}{
		"a line added":       {"a\nb", "a\nx\nb", []string{"a", "+x", "b"}},
		"a line removed":     {"a\nb\nc", "b\nc", []string{"-a", "b", "c"}},
		"from nothing":       {"", "a\nb", []string{"+a", "+b"}},
		"line ends":          {"a\r\nb", "a\nb", []string{`-a\r`, "+a", "b"}},
		"JSON on one line":   {table, strings.Replace(table, ",777,", ",0,", 1), []string{"⋯", "775,", "776,", "-777,", "+0,", "778,", "779,", "⋯"}},
		"far in a long line": {long + "a", long + "b", []string{"⋯", long[:240], "-a", "+b"}},
		"twice in a long line": {list, strings.NewReplacer(",10,", ",x,", ",70,", ",y,").Replace(list),
			[]string{"⋯", "8,9,", "-10,", "+x,", "11,12,", "⋯", "68,69,", "-70,", "+y,", "71,72,", "⋯"}},
		"JSON laid out anew": {rowALine, indented(strings.Replace(rowALine, ",777,", ",0,", 1)), []string{"⋯", "775,", "776,", "-777,", "+0,", "778,", "779,", "⋯"}},
	} {
		assert.Equal(t, c.want, shownDifference(c.before, c.after), name)
	}
}

func TestALongDifferenceIsWholeInAReviewAndSaysElsewhereThatItIsAbridged(t *testing.T) {
	change := ops.Difference{Old: new(strings.Repeat("a\n", 5000)), New: new(strings.Repeat("b\n", 4999) + "the last")}
	whole, part := differenceOf(change, inFull), differenceOf(change, abridged)
	assert.Equal(t, 10_000, len(whole.Lines)+strings.Count(whole.Rest, "\n"))
	assert.Contains(t, whole.Rest, "5000 + the last")
	assert.Equal(t, difference{Old: part.Old, New: part.New, Lines: whole.Lines, IsAbridged: true}, part)
}
