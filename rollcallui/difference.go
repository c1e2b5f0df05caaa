package rollcallui

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/tool/ops"
)

// A difference is what a change does to one key, as a page shows it.
type difference struct {
	Key      string
	Old, New string // for short values; empty for one that is not set
	Default  string // what holds while the key is not set; empty if none is known
	Note     string

	Lines      []diffLine // the first rows of a long value's difference
	IsAbridged bool       // there are more
	Rest       string     // the further rows as plain text, if the difference is shown in full
}

// How many rows of a difference to work out. What is about to be written is shown in full.
const (
	abridged = 200
	inFull   = math.MaxInt - 1
)

const keysShown = 50 // of an abridged change

// isAbridged reports whether some of a change is not shown.
func isAbridged(shown excerpt[difference]) bool {
	return shown.More > 0 || slices.ContainsFunc(shown.Shown, func(d difference) bool { return d.IsAbridged })
}

// differences takes the defaults from entries, which may be nil.
func differences(changes []ops.Difference, entries map[string]ops.Entry, rows int) []difference {
	all := make([]difference, len(changes))
	for i, change := range changes {
		all[i] = differenceOf(change, rows)
		if e := entries[change.Key]; e.Default != "" && !e.Secret {
			all[i].Default = brief(e.Default)
		}
	}
	return all
}

func differenceOf(change ops.Difference, rows int) difference {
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
	lines := diffLines(before, after, rows)
	// If JSON is on one line or has been formatted, every line differs. So both values are also
	// compared with the same indentation, where only the changed values differ.
	if a, b := indented(before), indented(after); strings.TrimSpace(a) == strings.TrimSpace(b) && json.Valid([]byte(a)) {
		d.Note = "Only spaces and line breaks change, which mean nothing in JSON."
	} else if a != before || b != after {
		if alike := diffLines(a, b, rows); len(alike) < len(lines) || !strings.Contains(strings.TrimSpace(before)+strings.TrimSpace(after), "\n") {
			lines, d.Note = alike, "Both values are indented alike here. What is written keeps its own spaces and line breaks."
		}
	}
	if d.Lines, d.IsAbridged = slices.Clone(lines[:min(len(lines), abridged)]), len(lines) > abridged; d.IsAbridged && rows == inFull {
		d.Rest = plainText(lines[abridged:])
	}
	return d
}

// plainText costs a browser far less than a row of elements for each line.
func plainText(lines []diffLine) string {
	signs := map[lineKind]string{removed: "−", added: "+", same: " "}
	var text strings.Builder
	for _, line := range lines {
		if line.Kind != gap {
			fmt.Fprintf(&text, "%7d %s ", line.Number, signs[line.Kind])
		}
		text.WriteString(line.Text + "\n")
	}
	return text.String()
}

// indented gives JSON a line for each value, and returns other text as it is.
func indented(value string) string {
	const deepest = 64 // the indentation grows with the square of the depth
	var out bytes.Buffer
	if depth(value) > deepest || json.Indent(&out, []byte(value), "", "  ") != nil {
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

type differenceView struct {
	Name, Revision string
	Changes        excerpt[difference]
}

// differencePage shows all of a revision or, without one, of the canary. That may be large, so a stream leaves it out.
func differencePage(v *visit) (any, error) {
	view := differenceView{Name: v.query.Get("name"), Revision: v.query.Get("revision")}
	if v.streaming {
		return view, nil
	}
	if view.Revision == "" {
		canary, err := v.op.Canary(v.ctx, view.Name)
		if err != nil {
			return nil, err
		}
		if canary == nil {
			return nil, failure(http.StatusNotFound, "no canary of this config is running; if one was promoted, the history has its change")
		}
		view.Changes.Shown = differences(canary.Changes, nil, inFull)
		return view, nil
	}
	history, err := v.op.History(v.ctx, view.Name)
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(history, func(r ops.Revision) bool { return strconv.FormatInt(r.Number, 10) == view.Revision })
	if at < 0 {
		return nil, failure(http.StatusNotFound, "that revision is not in the history")
	}
	view.Changes.Shown = differences(changesOf(history[at]), nil, inFull)
	return view, nil
}
