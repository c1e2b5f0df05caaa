package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"github.com/rollcall/rollcall/internal/printable"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

func escapeLines(text string) string { return printable.Escape(text, "\n\t") }

const briefRunes = 60

// brief fits a value into a line, and shows where one is empty or has spaces at an end.
func brief(value string) string {
	if utf8.RuneCountInString(value) > briefRunes {
		return fmt.Sprintf("%.*s... (%d bytes)", briefRunes, value, len(value))
	}
	if value == "" || value != strings.TrimSpace(value) {
		return `"` + value + `"`
	}
	return value
}

// briefAgainst is brief from near the first difference to other, where brief would not show that.
func briefAgainst(value, other string) string {
	const lead = briefRunes * 2 / 3
	same := 0
	for same < min(len(value), len(other)) && value[same] == other[same] {
		same++
	}
	if same <= lead || value == other || utf8.RuneCountInString(value) <= briefRunes {
		return brief(value)
	}
	from := max(same-lead, strings.LastIndexByte(value[:same], '\n')+1)
	for from < same && !utf8.RuneStart(value[from]) {
		from++
	}
	line, _, _ := strings.Cut(value[from:], "\n")
	return fmt.Sprintf("line %d: ...%.*s... (%d bytes)", strings.Count(value[:same], "\n")+1, briefRunes, line, len(value))
}

// differenceRows lays out each key with its old and new value.
func differenceRows(differences []ops.Difference) (rows [][]string) {
	for _, d := range differences {
		rows = append(rows, []string{d.Key, briefSide(d.Old, d.New), "->", briefSide(d.New, d.Old)})
	}
	return rows
}

// briefSide shows one side of a difference, where nil is not set.
func briefSide(value, other *string) string {
	switch {
	case value == nil:
		return "(not set)"
	case other == nil:
		return brief(*value)
	}
	return briefAgainst(*value, *other)
}

// spread gives each of lines a row, in that column. The first has the other cells too.
func spread(cells []string, column int, lines []string) [][]string {
	rows := [][]string{cells}
	for i, line := range lines {
		if i > 0 {
			rows = append(rows, make([]string, len(cells)))
		}
		rows[i][column] = line
	}
	return rows
}

// pairs shows metadata or labels.
func pairs(values map[string]string) string {
	var list []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		list = append(list, key+"="+brief(values[key]))
	}
	return strings.Join(list, " ")
}

// few lists the first names, and counts the rest.
func few(names []string) string {
	const most = 3
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// show prints data with --json, and otherwise rows as a table.
func (s *session) show(data any, rows ...[]string) error {
	if !s.cmd.Bool("json") {
		return printTable(s.cmd.Root().Writer, rows)
	}
	text, err := encodeJSON(data, "")
	if err == nil {
		_, err = io.WriteString(s.cmd.Root().Writer, text)
	}
	return err
}

func printTable(w io.Writer, rows [][]string) error {
	var text, trimmed strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			_, _ = io.WriteString(table, printable.Escape(cell, "")+"\t") // to memory
		}
		_, _ = io.WriteString(table, "\n")
	}
	_ = table.Flush()
	for line := range strings.Lines(text.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	_, err := io.WriteString(w, trimmed.String())
	return err
}

// encodeJSON gives text that cannot act on a terminal.
func encodeJSON(data any, indent string) (string, error) {
	var encoded, safe strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(data); err != nil {
		return "", err
	}
	for _, r := range encoded.String() {
		if r != '\n' && printable.Acts(r) { // encoding/json escapes only some
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String(), nil
}

// note writes a line for the operator, apart from the output.
func (s *session) note(format string, args ...any) {
	_, _ = fmt.Fprintln(s.cmd.Root().ErrWriter, printable.Escape(fmt.Sprintf(format, args...), ""))
}
