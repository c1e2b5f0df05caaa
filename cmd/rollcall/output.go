package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"
)

// mask stands for a secret's value. No command writes it to Redis.
const mask = "<masked secret>"

// hides reports whether a value must be masked.
func (s *session) hides(secret bool) bool { return secret && !s.cmd.Bool("show-secrets") }

// acts reports whether a character can move the cursor or reorder text.
func acts(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// escape writes such characters, and bytes that are not UTF-8, as Go does; except for those in kept.
func escape(text, kept string) string {
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		if acts(r) && !strings.Contains(kept, char) || r == utf8.RuneError && size == 1 {
			char = strings.Trim(strconv.Quote(char), `"`)
		}
		out.WriteString(char)
		text = text[size:]
	}
	return out.String()
}

func escapeLines(text string) string { return escape(text, "\n\t") }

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

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// show prints data with --json, and otherwise rows as a table.
func (s *session) show(data any, rows ...[]string) error {
	if s.cmd.Bool("json") {
		return s.printJSON(data, "")
	}
	return printTable(s.cmd.Root().Writer, rows)
}

func printTable(w io.Writer, rows [][]string) error {
	var text, trimmed strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			_, _ = io.WriteString(table, escape(cell, "")+"\t") // to memory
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

func (s *session) printJSON(data any, indent string) error {
	var encoded, safe strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(data); err != nil {
		return err
	}
	for _, r := range encoded.String() {
		if r != '\n' && acts(r) { // encoding/json escapes only some
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	_, err := io.WriteString(s.cmd.Root().Writer, safe.String())
	return err
}

// note writes a line for the operator, apart from the output.
func (s *session) note(format string, args ...any) {
	_, _ = fmt.Fprintln(s.cmd.Root().ErrWriter, escape(fmt.Sprintf(format, args...), ""))
}
