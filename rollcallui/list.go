package rollcallui

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// A listing is one page of the rows that a search has left.
type listing[T any] struct {
	Rows []T
	pager
}

type pager struct {
	Search             string
	First, Last, Total int    // counted from 1
	Previous, Next     string // links; empty at an end

	query url.Values
}

// With returns the link to the first page with one parameter changed, or removed if value is empty.
func (p pager) With(name, value string) string {
	query := maps.Clone(p.query)
	query.Del("page")
	query.Del("keep")
	query.Del("id")
	if query.Set(name, value); value == "" {
		query.Del(name)
	}
	return "?" + query.Encode()
}

// Get returns a parameter.
func (p pager) Get(name string) string { return p.query.Get(name) }

// Has reports whether the parameter has that value.
func (p pager) Has(name, value string) bool { return p.query.Get(name) == value }

func paginate[T any](rows []T, query url.Values, perPage int) listing[T] {
	pages := max((len(rows)+perPage-1)/perPage, 1)
	page, _ := strconv.Atoi(query.Get("page"))
	page = min(max(page, 1), pages) // the list may have shrunk since the link was made
	p := pager{Search: query.Get("q"), First: (page-1)*perPage + 1, Last: min(page*perPage, len(rows)), Total: len(rows), query: query}
	if page > 1 {
		p.Previous = p.With("page", strconv.Itoa(page-1))
	}
	if page < pages {
		p.Next = p.With("page", strconv.Itoa(page+1))
	}
	return listing[T]{rows[p.First-1 : p.Last], p}
}

// search returns the rows whose text has every word of the query's q, in any letter case.
func search[T any](rows []T, query url.Values, text func(T) string) []T {
	words := wordsOf(query.Get("q"))
	if len(words) == 0 {
		return rows
	}
	return where(rows, func(row T) bool {
		all := strings.ToLower(text(row))
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(all, word) })
	})
}

func wordsOf(search string) []string {
	const most = 10
	return first(most, strings.Fields(strings.ToLower(search))).Shown
}

// where returns the rows that match, as a new slice, since other requests share the rows that a memo gave.
func where[T any](rows []T, match func(T) bool) (matching []T) {
	for _, row := range rows {
		if match(row) {
			matching = append(matching, row)
		}
	}
	return matching
}

// pairs writes labels or metadata as key=value, which is what a search matches.
func pairs(labels map[string]string) string {
	var text strings.Builder
	for key, value := range labels {
		text.WriteString(" " + key + "=" + value)
	}
	return text.String()
}

// An excerpt is the start of a list that may be too long to show.
type excerpt[T any] struct {
	Shown []T
	More  int
}

func first[T any](most int, all []T) excerpt[T] {
	shown := all[:min(most, len(all))]
	return excerpt[T]{shown, len(all) - len(shown)}
}
