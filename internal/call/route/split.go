package route

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/limits"
)

// A Split gives shares of a service's calls to the instances with certain Metadata.
// It has one side for each entry, and a last one for the instances that match none.
type Split []Entry

// An Entry is one side of a Split.
type Entry struct {
	Match Selector
	Share Share
}

// A Selector matches the instances whose Metadata has all of its pairs.
type Selector map[string]string

// A Share counts hundredths of a percent.
type Share int

// Shares of a service's calls.
const (
	Percent Share = 100
	All           = 100 * Percent
)

const (
	splitExample = "version=v2 5%"
	maxEntries   = 16
)

var (
	sharePattern = regexp.MustCompile(`(?:^|:? )([-+]?[0-9]*\.?[0-9]+) ?%`)
	tightPairs   = strings.NewReplacer(" = ", "=", " =", "=", "= ", "=")
	decimalComma = regexp.MustCompile(`\s[0-9]+,[0-9]+\s*%`)
)

// ParseSplit reads entries such as "version=v2 5%", parted by commas or lines. It
// also takes them as a JSON list, which is what a list in a file becomes.
func ParseSplit(text string) (Split, error) {
	var list []string
	if json.Unmarshal([]byte(text), &list) == nil {
		text = strings.Join(list, ",")
	}
	if share := decimalComma.FindString(text); share != "" {
		return nil, fmt.Errorf("%s has a comma, which parts entries; write a decimal point", limits.Quote(strings.TrimSpace(share)))
	}
	var split Split
	for typed := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == ';' || r == '\n' }) {
		if typed = strings.Join(strings.Fields(typed), " "); typed == "" {
			continue
		}
		entry, err := parseEntry(typed)
		if err != nil {
			return nil, err
		}
		split = append(split, entry)
	}
	return split, split.check()
}

func parseEntry(typed string) (entry Entry, err error) {
	shares := sharePattern.FindAllStringSubmatch(typed, 2)
	switch len(shares) {
	case 0:
		return entry, fmt.Errorf("%s has no share; write a space and a percentage, as in %q", limits.Quote(typed), splitExample)
	case 2:
		return entry, fmt.Errorf("%s has two shares; put a comma between entries", limits.Quote(typed))
	}
	percent, _ := strconv.ParseFloat(shares[0][1], 64)
	hundredths := percent * float64(Percent)
	switch entry.Share = Share(math.Round(hundredths)); {
	case percent < 0 || percent > 100:
		return entry, fmt.Errorf("%s: a share is from 0%% to 100%%", limits.Quote(typed))
	case math.Abs(hundredths-float64(entry.Share)) > 1e-6:
		return entry, fmt.Errorf("%s: a share goes in steps of 0.01%%", limits.Quote(typed))
	}
	entry.Match, err = ParseSelector(sharePattern.ReplaceAllString(typed, " "))
	return entry, err
}

func (s Split) check() error {
	switch {
	case len(s) == 0:
		return fmt.Errorf("it has no entry; write one such as %q, or off", splitExample)
	case len(s) > maxEntries:
		return fmt.Errorf("it has %d entries; the limit is %d", len(s), maxEntries)
	case s.Rest() < 0:
		return fmt.Errorf("the shares add up to %v; the most is 100%%", All-s.Rest())
	}
	for i, entry := range s {
		if first := s.Side(entry.Match); first < i {
			return fmt.Errorf("%s would get no instance, since %s comes before it and takes them all",
				limits.Quote(entry.Match.String()), limits.Quote(s[first].Match.String()))
		}
	}
	return nil
}

// ParseSelector reads pairs such as "version=v2 zone=a".
func ParseSelector(text string) (Selector, error) {
	text = strings.Join(strings.Fields(text), " ")
	if text == "" {
		return nil, errors.New("no instances are named; write KEY=VALUE of their Metadata, such as version=v2")
	}
	selector := Selector{}
	for pair := range strings.FieldsSeq(tightPairs.Replace(text)) {
		key, value, _ := strings.Cut(pair, "=")
		if len(value) > 2 && strings.ContainsAny(value[:1], `"'`) && value[0] == value[len(value)-1] {
			value = value[1 : len(value)-1]
		}
		if key == "" || value == "" || strings.ContainsAny(key+value, `=,;%"'[]{}!`) || limits.CheckName("pair", pair) != nil {
			return nil, fmt.Errorf("%s is not KEY=VALUE of instances' Metadata, such as version=v2", limits.Quote(pair))
		}
		if _, twice := selector[key]; twice {
			return nil, fmt.Errorf("%s names %s twice; give each value an entry with its own share", limits.Quote(text), limits.Quote(key))
		}
		selector[key] = value
	}
	return selector, nil
}

// Matches reports whether metadata has every pair.
func (s Selector) Matches(metadata map[string]string) bool {
	for key, value := range s {
		if metadata[key] != value {
			return false
		}
	}
	return true
}

// Side returns the index of the first entry that matches, or len(s) if none does.
func (s Split) Side(metadata map[string]string) int {
	for i, entry := range s {
		if entry.Match.Matches(metadata) {
			return i
		}
	}
	return len(s)
}

// Rest returns the share of the instances that match no entry.
func (s Split) Rest() Share {
	rest := All
	for _, entry := range s {
		rest -= entry.Share
	}
	return rest
}

// String returns the text that ParseSplit reads, or Off for no entries.
func (s Split) String() string {
	if len(s) == 0 {
		return Off
	}
	entries := make([]string, len(s))
	for i, entry := range s {
		entries[i] = entry.Match.String() + " " + entry.Share.String()
	}
	return strings.Join(entries, ", ")
}

func (s Selector) String() string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(s)) {
		pairs = append(pairs, key+"="+s[key])
	}
	return strings.Join(pairs, " ")
}

func (s Share) String() string {
	return strconv.FormatFloat(float64(s)/float64(Percent), 'f', -1, 64) + "%"
}
