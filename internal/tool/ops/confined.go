package ops

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/reserved"
)

// lostValues finds the values that Redis has lost and processes may not write back. It goes by
// the processes' records, since a config that Redis has lost whole is not among the configs.
func (v Overview) lostValues() (found []Finding) {
	keys, keepers := map[string][]string{}, map[string]int{}
	for _, p := range v.Processes {
		for config, lacking := range p.Lacking {
			keys[config] = append(keys[config], lacking...)
			keepers[config]++
		}
	}
	for config, lacking := range keys {
		slices.Sort(lacking)
		advice := "set them again, or run rollcall restore"
		if slices.Contains(lacking, reserved.Recipients) {
			advice = "run rollcall restore, or else rollcall config encrypt before you set them again"
		}
		text := fmt.Sprintf("has lost values in Redis, which remain only in the memory of %s: %s; %s",
			count(keepers[config], "process", "processes"), strings.Join(slices.Compact(lacking), ", "), advice)
		found = append(found, Finding{Severity: Critical, Kind: "lost", Config: config, Text: text})
	}
	return found
}

func (v Overview) deniedConfigs() []Finding {
	denied := 0
	for _, c := range v.Configs {
		if c.Denied {
			denied++
		}
	}
	if denied == 0 {
		return nil
	}
	text := fmt.Sprintf("trouble would not show for %s that this Redis user may not read", count(denied, "config", "configs"))
	return []Finding{{Severity: Note, Kind: "unread", Text: text}}
}
