package lapse

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// Each script is steps for five instances, a to e, that all have proof at first.
func TestWhoGetsCallsAfterALapse(t *testing.T) {
	for name, c := range map[string]struct{ script, kept, waiting string }{
		"a minority waits":                     {"lapse ab", "", "ab"},
		"a majority is kept, also the first":   {"lapse a, wait 1, lapse bc", "abc", ""},
		"half is not more than half":           {"unlist e, lapse ab", "", "ab"},
		"one without proof counts for half":    {"gone a, lapse abc", "bc", ""},
		"stale proof gets no calls":            {"lapse abc, stale a", "bc", "a"},
		"until it is renewed":                  {"lapse abc, stale a, proven a", "abc", ""},
		"gone is for good":                     {"lapse abc, gone a, proven a", "bc", ""},
		"a dismissed one goes":                 {"lapse abc, dismiss b", "ac", ""},
		"it ends when most are listed again":   {"lapse abcde, relist abc", "", "de"},
		"one that is listed again starts anew": {"lapse abc, dismiss a, relist a, lapse a", "abc", ""},
		"calls keep it going":                  {"lapse abc, gone a, wait 10, call, wait 10, call, wait 10", "bc", ""},
		"15 minutes without a call end it":     {"lapse abc, wait 10, wait 5, call", "", ""},
		"a minority is forgotten":              {"lapse a, call, wait 10, call, wait 5", "", ""},
		"old crashes make no majority":         {"lapse ab, gone ab, wait 15, lapse c", "", "c"},
	} {
		var v Selection[string]
		tr, now := tracker[string]{listed: 5}, time.Now()
		evidence := map[string]Evidence{"a": Proven, "b": Proven, "c": Proven, "d": Proven, "e": Proven}
		for step := range strings.SplitSeq(c.script, ", ") {
			verb, object, _ := strings.Cut(step, " ")
			if minutes, err := strconv.Atoi(object); err == nil {
				now, object = now.Add(time.Duration(minutes)*time.Minute), ""
			} else if verb == "call" {
				tr.lastCall = now
			}
			for id := range strings.SplitSeq(object, "") {
				switch verb {
				case "lapse":
					tr.lapse(id, id, now)
					tr.listed--
				case "relist":
					tr.relist(id)
					tr.listed++
				case "unlist":
					tr.listed--
				case "dismiss":
					tr.dismiss(id)
				default:
					evidence[id] = map[string]Evidence{"gone": Gone, "stale": Stale, "proven": Proven}[verb]
				}
			}
			v = tr.review(now, func(id string, _ time.Time) Evidence { return evidence[id] })
		}
		assert.Equal(t, c.kept, strings.Join(slices.Sorted(maps.Values(v.Kept)), ""), name)
		assert.Equal(t, c.waiting, strings.Join(slices.Sorted(maps.Values(v.Waiting)), ""), name)
	}
}
