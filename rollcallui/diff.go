package rollcallui

import (
	"bytes"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/rollcall/rollcall/internal/tool/ops"
)

// A difference is what a change does to one key, cut down to what a page shows.
type difference struct {
	Key      string
	Old, New string // for short values; empty for one that is not set
	Default  string // what holds while the key is not set; empty if none is known
	Lines    []diffLine
}

type diffLine struct {
	Kind   string // "same", "removed", "added" or "gap"
	Number int
	Text   string
}

const (
	diffContext  = 2
	maxDiffLines = 200
	maxLineRunes = 240
)

// differences takes the defaults from entries, which may be nil.
func differences(changes []ops.Difference, entries map[string]ops.Entry) excerpt[difference] {
	const most = 50
	shown := excerpt[difference]{More: max(len(changes)-most, 0)}
	for _, change := range changes[:len(changes)-shown.More] {
		d := differenceOf(change)
		if e := entries[change.Key]; e.Default != "" && !e.Secret {
			d.Default = brief(e.Default)
		}
		shown.Shown = append(shown.Shown, d)
	}
	return shown
}

func differenceOf(change ops.Difference) difference {
	d := difference{Key: change.Key}
	var before, after string
	if change.Old != nil {
		before, d.Old = *change.Old, brief(*change.Old)
	}
	if change.New != nil {
		after, d.New = *change.New, brief(*change.New)
	}
	if before == after || !isLong(before) && !isLong(after) {
		return d
	}
	if a, b := indented(before), indented(after); a != b {
		before, after = a, b
	}
	d.Lines = diffLines(linesOf(before), linesOf(after))
	return d
}

// indented breaks JSON that is all on one line into lines, so that a change within it shows.
func indented(value string) string {
	const deepest = 64 // the indentation grows with the square of the depth
	var out bytes.Buffer
	if strings.Contains(strings.TrimSpace(value), "\n") || depth(value) > deepest || json.Indent(&out, []byte(value), "", "  ") != nil {
		return value
	}
	return out.String()
}

// depth estimates how deep JSON nests: it counts the brackets in strings too.
func depth(value string) (deepest int) {
	open := 0
	for _, r := range value {
		switch r {
		case '[', '{':
			open++
			deepest = max(deepest, open)
		case ']', '}':
			open = max(open-1, 0)
		}
	}
	return deepest
}

func linesOf(value string) []string {
	if value == "" {
		return nil
	}
	return strings.Split(value, "\n")
}

// diffLines returns the lines that differ, with a few around them. The result is
// correct but not always the shortest, for a cost that is linear in the input.
func diffLines(a, b []string) []diffLine {
	var lines []diffLine
	add := func(kind string, index int, text string) {
		lines = append(lines, diffLine{kind, index + 1, visible(crop(text, maxLineRunes))})
	}
	for i, j := 0, 0; (i < len(a) || j < len(b)) && len(lines) <= maxDiffLines; {
		same := 0
		for i+same < len(a) && j+same < len(b) && a[i+same] == b[j+same] {
			same++
		}
		atStart, atEnd := i+j == 0, i+same == len(a) && j+same == len(b)
		for k := range same {
			if !atStart && k < diffContext || !atEnd && k >= same-diffContext {
				add("same", j+k, b[j+k])
			} else if len(lines) == 0 || lines[len(lines)-1].Kind != "gap" {
				lines = append(lines, diffLine{Kind: "gap", Text: "⋯"})
			}
		}
		i, j = i+same, j+same

		removed, added := nextMatch(a[i:], b[j:])
		if removed == 1 && added == 1 {
			before, after := fromDifference(a[i], b[j])
			add("removed", i, before)
			add("added", j, after)
		} else {
			for k := range min(removed, maxDiffLines+1) {
				add("removed", i+k, a[i+k])
			}
			for k := range min(added, maxDiffLines+1) {
				add("added", j+k, b[j+k])
			}
		}
		i, j = i+removed, j+added
	}
	if len(lines) > maxDiffLines {
		lines = append(lines[:maxDiffLines:maxDiffLines], diffLine{Kind: "gap", Text: "⋯ the rest of the difference is too long to show"})
	}
	return lines
}

// nextMatch returns how many lines of each side lie before the nearest that both
// have. Where there is none close by, it gives a stretch of each.
func nextMatch(a, b []string) (removed, added int) {
	for distance := 1; distance <= maxDiffLines; distance++ {
		for i := range distance + 1 {
			if j := distance - i; i < len(a) && j < len(b) && a[i] == b[j] {
				return i, j
			}
		}
	}
	return min(len(a), maxDiffLines/2), min(len(b), maxDiffLines/2)
}

// fromDifference drops the start that two lines share, where a crop would show nothing else.
func fromDifference(a, b string) (string, string) {
	const lead = maxLineRunes / 4
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	if same <= 2*lead {
		return a, b
	}
	from := same - lead
	for from < same && !utf8.RuneStart(a[from]) {
		from++
	}
	return "…" + a[from:], "…" + b[from:]
}
