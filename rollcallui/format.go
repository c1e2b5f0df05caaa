package rollcallui

import (
	"fmt"
	"html/template"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rollcall/rollcall/internal/printable"
)

var templateFuncs = template.FuncMap{
	"age": age, "brief": brief, "count": count, "link": link, "number": number, "plural": plural,
	"short": short, "size": size, "some": some, "text": visible, "isLong": isLong, "join": strings.Join, "isAbridged": isAbridged,
	"crop": crop, "tone": toneOf, "figure": figure, "percent": percent, "millis": millis,
	"firstFew": func(names []string) excerpt[string] { return first(3, names) },
	"utc":      func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
}

// age is coarse, so that a page is not sent again every second for it.
func age(t time.Time) string {
	switch d := time.Since(t); {
	case d < time.Minute:
		return "<1 min"
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h", d/time.Hour)
	default:
		return fmt.Sprintf("%d days", d/(24*time.Hour))
	}
}

// number groups the digits in threes.
func number(n int) string {
	digits := strconv.Itoa(n)
	first := strings.IndexFunc(digits, unicode.IsDigit)
	for at := len(digits) - 3; at > first; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

// figure writes a measurement with one decimal below ten, and with none above.
func figure(x float64) string {
	if x < 9.95 && x != math.Trunc(x) {
		return strconv.FormatFloat(x, 'f', 1, 64)
	}
	return number(int(math.Round(x)))
}

// percent takes a share from 0 to 1. A tiny share is never shown as 0%.
func percent(share float64) string {
	if share > 0 && share < 0.001 {
		return "<0.1%"
	}
	return figure(100*share) + "%"
}

func millis(ms float64) string {
	if ms < 0.1 {
		return "<0.1 ms"
	}
	return figure(ms) + " ms"
}

func plural(n int, one, many string) string {
	if n == 1 {
		return one
	}
	return many
}

func count(n int, one, many string) string { return number(n) + " " + plural(n, one, many) }

// some joins the first few names of a list that may be long.
func some(names []string) string {
	const most = 5
	if len(names) > most {
		return visible(strings.Join(names[:most], ", ")) + " and " + number(len(names)-most) + " more"
	}
	return visible(strings.Join(names, ", "))
}

func size(text string) string {
	if len(text) < 10<<10 {
		return count(len(text), "byte", "bytes")
	}
	return number(len(text)>>10) + " KiB"
}

// visible escapes the characters that a page would hide, and those that reverse the direction of text.
func visible(text string) string { return printable.Escape(text, "\n\t") }

// isLong reports whether a value needs more than a short line.
func isLong(value string) bool { return len(value) > 80 || strings.Contains(value, "\n") }

// crop keeps the first characters of a text.
func crop(text string, most int) string {
	if start := fmt.Sprintf("%.*s", most, text); len(start) < len(text) {
		return start + "…"
	}
	return text
}

// short fits a name into a line that links to its page. Generated names differ at their ends, so the middle goes.
func short(name string) string {
	const start, end = 44, 20
	if runes := []rune(name); len(runes) > start+end {
		name = string(runes[:start]) + "…" + string(runes[len(runes)-end:])
	}
	return visible(name)
}

// brief fits a value into a table's cell, and shows where one is empty or has spaces at an end.
func brief(value string) string {
	const most = 120
	if start := crop(value, most); strings.Contains(start, "\n") || utf8.RuneCountInString(start) > most {
		return visible(crop(strings.Join(strings.Fields(crop(value, 4*most)), " "), most))
	}
	if value == "" || value != strings.TrimSpace(value) {
		value = `"` + value + `"`
	}
	return visible(value)
}

// link returns the relative URL of a page, with a query of pairs: a name, its value, a name, and so on.
func link(route string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Add(pairs[i], pairs[i+1])
		}
	}
	return route + "?" + query.Encode()
}
