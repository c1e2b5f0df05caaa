// Package spelling finds the word that was meant.
package spelling

import (
	"fmt"
	"strings"

	"github.com/rollcall/rollcall/internal/limits"
)

// Nearest returns the candidate that key is most likely a slip for, or "" if none is close.
func Nearest(key string, candidates []string) string {
	if len(key) > limits.NameBytes { // it is no name, and each comparison would cost its length
		return ""
	}
	typed := []rune(strings.ToLower(key))
	nearest, least := "", max(2, len(typed)/2)+1
	for _, candidate := range candidates {
		d := editDistance(typed, []rune(strings.ToLower(candidate)))
		if strings.HasSuffix(candidate, "."+key) {
			d = 1 // the group was left out
		}
		if d < least {
			nearest, least = candidate, d
		}
	}
	return nearest
}

func editDistance(a, b []rune) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i, x := range a {
		diagonal := row[0]
		row[0] = i + 1
		for j, y := range b {
			replace := diagonal
			if x != y {
				replace++
			}
			diagonal = row[j+1]
			row[j+1] = min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// Hint returns the end of a message that suggests the nearest name, or "" if none is near.
func Hint(name string, names []string) string {
	if nearest := Nearest(name, names); nearest != "" {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}
