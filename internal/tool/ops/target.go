package ops

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/limits"
)

// A Target chooses the processes of a canary: a share of those that have all the labels.
type Target struct {
	Labels  map[string]string `json:"labels,omitempty"`
	Percent int               `json:"percent,omitempty"`
}

// ParseTarget reads a share, labels or both: "10%", "zone=b" or "zone=b,50%".
func ParseTarget(text string) (Target, error) {
	if len(text) > 2*limits.LabelBytes {
		return Target{}, errs.New(rollcall.ErrInvalid, "the target has %d bytes, and a process's labels have at most 4 KiB", len(text))
	}
	var target Target
	for part := range strings.SplitSeq(text, ",") {
		name, value, isLabel := strings.Cut(part, "=")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		_, repeated := target.Labels[name]
		switch {
		case !isLabel && target.Percent == 0:
			percent, ok := parseShare(name)
			if !ok {
				return Target{}, errs.New(rollcall.ErrInvalid, "%q is neither a share from 1%% to 100%% nor a label such as zone=b", name)
			}
			target.Percent = percent
		case !isLabel:
			return Target{}, errs.New(rollcall.ErrInvalid, "%q has more than one part that is no label; write a target as 10%%, zone=b or zone=b,10%%", text)
		case name == "" || value == "":
			return Target{}, errs.New(rollcall.ErrInvalid, "%q is not a label such as zone=b", part)
		case repeated:
			return Target{}, errs.New(rollcall.ErrInvalid, "label %q is given twice, and a process has one value for it", name)
		case target.Labels == nil:
			target.Labels = map[string]string{name: value}
		default:
			target.Labels[name] = value
		}
	}
	return target, nil
}

func parseShare(text string) (percent int, ok bool) {
	digits, hasSign := strings.CutSuffix(strings.TrimSpace(text), "%")
	percent, err := strconv.Atoi(strings.TrimSpace(digits))
	return percent, hasSign && err == nil && percent >= 1 && percent <= 100
}

// String gives what ParseTarget reads.
func (t Target) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(t.Labels)) {
		parts = append(parts, name+"="+t.Labels[name])
	}
	if t.Percent > 0 {
		parts = append(parts, fmt.Sprint(t.Percent, "%"))
	}
	return strings.Join(parts, ",")
}

// Covers reports whether a canary that goes from old to t stays on every process that has it.
func (t Target) Covers(old Target) bool {
	for name, value := range t.Labels {
		if old.Labels[name] != value {
			return false
		}
	}
	return cmp.Or(t.Percent, 100) >= cmp.Or(old.Percent, 100)
}
