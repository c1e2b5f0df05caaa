package rollcallui

import (
	"strings"
	"unicode/utf8"
)

// A diffLine is one row of a difference: a line, or a stretch of a long one.
type diffLine struct {
	Kind   lineKind
	Number int // of the line
	Text   string
}

// A lineKind is also the class of its row.
type lineKind string

const (
	same    lineKind = "same"
	removed lineKind = "removed"
	added   lineKind = "added"
	gap     lineKind = "gap"
)

const (
	diffContext  = 2   // items around a change
	longestLine  = 120 // bytes; a longer one is compared item by item
	longestRow   = 480
	nearestMatch = 200 // how many items ahead nextMatch looks
)

// An item is what a difference compares: a line with its end, or a part of a long line.
type item struct {
	text string
	line int
}

// itemsOf splits long lines after each separator, so that every change within one shows by itself.
func itemsOf(value string) (items []item) {
	number := 0
	for line := range strings.Lines(value) {
		number++
		for isLong := len(line) > longestLine; line != ""; {
			end := len(line)
			if isLong {
				end = itemEnd(line)
			}
			items, line = append(items, item{line[:end], number}), line[end:]
		}
	}
	return items
}

func itemEnd(text string) int {
	end := min(len(text), longestLine)
	if at := strings.IndexAny(text[:end], ",; &|"); at >= 0 {
		return at + 1
	}
	for end > longestLine-utf8.UTFMax && end < len(text) && !utf8.RuneStart(text[end]) {
		end--
	}
	return end
}

// diffLines returns what differs, with a little around it, and stops soon after most rows.
// The result is correct but not always the shortest, for a cost that is linear in the input.
func diffLines(before, after string, most int) []diffLine {
	a, b := itemsOf(before), itemsOf(after)
	var rows []diffLine
	add := func(kind lineKind, items ...item) {
		for _, it := range items {
			text := visible(strings.TrimSuffix(it.text, "\n"))
			if last := len(rows) - 1; last >= 0 && rows[last].Kind == kind && rows[last].Number == it.line && len(rows[last].Text) < longestRow {
				rows[last].Text += text
			} else {
				rows = append(rows, diffLine{kind, it.line, text})
			}
		}
	}
	for atStart := true; len(a)+len(b) > 0 && len(rows) <= most; atStart = false {
		shared := 0
		for shared < min(len(a), len(b)) && a[shared].text == b[shared].text {
			shared++
		}
		trail, lead := diffContext, diffContext // after the last change, and before the next
		if atStart {
			trail = 0
		}
		if shared == len(a) && shared == len(b) {
			lead = 0
		}
		if shared <= trail+lead {
			add(same, b[:shared]...)
		} else {
			add(same, b[:trail]...)
			add(gap, item{text: "⋯"})
			add(same, b[shared-lead:shared]...)
		}
		a, b = a[shared:], b[shared:]

		gone, come := nextMatch(a, b)
		add(removed, a[:gone]...)
		add(added, b[:come]...)
		a, b = a[gone:], b[come:]
	}
	return rows
}

// nextMatch returns how many items of each side lie before the nearest that both
// have. Where there is none close by, it gives a stretch of each.
func nextMatch(a, b []item) (gone, come int) {
	for distance := 1; distance <= min(nearestMatch, len(a)+len(b)); distance++ {
		for i := range distance + 1 {
			if j := distance - i; i < len(a) && j < len(b) && a[i].text == b[j].text {
				return i, j
			}
		}
	}
	return min(len(a), nearestMatch/2), min(len(b), nearestMatch/2)
}
