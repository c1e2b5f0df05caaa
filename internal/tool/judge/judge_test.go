package judge_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/tool/judge"
)

// An instance is its calls in one window.
type instance struct {
	calls, failures uint64
	ms              time.Duration
	asideBy         int
}

// A fleet has the instances by ID. Those whose ID begins with t are tried, once the step has begun.
type fleet map[string]instance

func (f fleet) window(stepping bool) judge.Window {
	w := judge.Window{Tried: map[string]bool{}, Calls: map[string]rollcall.Tally{}, Aside: map[string][]string{}, Callers: 4}
	for id, i := range f {
		if id != "lane" {
			w.Tried[id] = stepping && strings.HasPrefix(id, "t")
		}
		w.Calls[id] = rollcall.Tally{Calls: i.calls, Failures: i.failures, TotalTime: time.Duration(i.calls) * i.ms * time.Millisecond}
		w.Aside[id] = slices.Repeat([]string{"by gateway: unreachable"}, i.asideBy)
	}
	return w
}

func assess(before fleet, step ...fleet) (v judge.Assessment) {
	var j judge.Judge
	j.Add(before.window(false))
	j.BeginStep()
	for _, f := range step {
		v = j.Add(f.window(true))
	}
	return v
}

func times(n int, f fleet) []fleet { return slices.Repeat([]fleet{f}, n) }

func TestTheTriedInstancesAreWorseOnlyWhenTheCallsShowIt(t *testing.T) {
	const fine, fails, slow, aside = "", "fail clearly more", "several times as long", "set aside t, by gateway"
	well, dead := instance{100, 0, 10, 0}, instance{5, 5, 1, 1}
	shaky, sluggish := instance{100, 20, 10, 0}, instance{100, 0, 50, 0}
	for name, test := range map[string]struct {
		before fleet
		step   []fleet
		want   string
	}{
		"all do well":                         {nil, times(9, fleet{"t": well, "a": well}), fine},
		"no calls":                            {nil, times(9, fleet{"t": {}, "a": {}}), fine},
		"one failure":                         {nil, times(1, fleet{"t": {10, 1, 10, 0}, "a": well}), fine},
		"a few calls that all fail":           {nil, times(1, fleet{"t": {3, 3, 1, 0}, "a": well}), fails},
		"five points more":                    {nil, times(5, fleet{"t": {100, 6, 10, 0}, "a": {300, 3, 10, 0}}), fails},
		"too few calls to see 10% against 5%": {nil, times(10, fleet{"t": {20, 2, 10, 0}, "a": {400, 20, 10, 0}}), fine},
		"enough calls to see 8% against 5%":   {nil, times(19, fleet{"t": {25, 2, 10, 0}, "a": {400, 20, 10, 0}}), fails},
		"as much, but after the main look":    {nil, append(times(5, fleet{"t": {100, 5, 10, 0}, "a": {2000, 100, 10, 0}}), fleet{"t": {100, 22, 10, 0}, "a": {2000, 100, 10, 0}}), fine},
		"a little more, where few fail":       {nil, times(5, fleet{"t": {100, 1, 10, 0}, "a": {2000, 4, 10, 0}}), fine},
		"a trifle more, in very many":         {nil, times(9, fleet{"t": {1e7, 2.1e6, 10, 0}, "a": {1e7, 2e6, 10, 0}}), fine},
		"all fail alike":                      {fleet{"t": well, "a": well, "b": well}, times(9, fleet{"t": shaky, "a": shaky, "b": shaky}), fine},
		"no others, and worse than before":    {fleet{"t": well}, times(1, fleet{"t": shaky}), fails},
		"no others, and as before":            {fleet{"t": shaky}, times(9, fleet{"t": shaky}), fine},
		"the others are idle":                 {fleet{"t": well, "a": {}}, times(1, fleet{"t": shaky, "a": {}}), fails},
		"a new build takes all calls":         {fleet{"a": well}, times(1, fleet{"t": shaky, "a": {}}), fails},
		"it failed more before, too":          {fleet{"t": shaky, "a": well}, times(9, fleet{"t": shaky, "a": well}), fine},
		"an unrelated one fails":              {nil, times(1, fleet{"t": shaky, "a": well, "b": {100, 100, 1, 0}}), fails},
		"the only other one fails":            {fleet{"t": well, "a": well}, times(1, fleet{"t": shaky, "a": {100, 100, 1, 0}}), fails},
		"an instance that is not listed":      {nil, times(1, fleet{"t": shaky, "a": shaky, "lane": {1e4, 0, 10, 0}}), fine},

		"five times the latency":          {nil, times(5, fleet{"t": sluggish, "a": well}), slow},
		"twice the latency":               {nil, times(9, fleet{"t": {100, 0, 200, 0}, "a": {100, 0, 100, 0}}), fine},
		"five times a millisecond":        {nil, times(9, fleet{"t": {100, 0, 5, 0}, "a": {100, 0, 1, 0}}), fine},
		"slow while it warms up":          {nil, append(times(4, fleet{"t": {100, 0, 900, 0}, "a": well}), fleet{"t": well, "a": well}), fine},
		"all become slow":                 {nil, append(times(50, fleet{"t": well, "a": well}), times(5, fleet{"t": sluggish, "a": sluggish})...), fine},
		"it is far away, and was slow":    {fleet{"t": sluggish, "a": well}, times(9, fleet{"t": sluggish, "a": well}), fine},
		"no others, and slower than ever": {fleet{"t": well}, times(5, fleet{"t": sluggish}), slow},

		"set aside by a caller that does not count": {nil, times(1, fleet{"t": {asideBy: 1}, "a": {}}), aside},
		"aside, as is one other":                    {nil, times(1, fleet{"t": {asideBy: 1}, "a": {asideBy: 1}, "b": {}}), aside},
		"aside, as are most others":                 {nil, times(1, fleet{"t": {asideBy: 1}, "a": {asideBy: 1}, "b": {asideBy: 1}, "c": {}}), fine},
		"aside, as were most others already":        {fleet{"a": {asideBy: 1}, "b": {asideBy: 1}}, times(1, fleet{"t": {asideBy: 1}, "a": {asideBy: 1}, "b": {asideBy: 1}}), aside},
		"aside for one caller, where a fifth fail":  {nil, times(1, fleet{"t": {100, 20, 10, 1}, "a": shaky}), fine},
		"aside for most, where a fifth fail":        {nil, times(1, fleet{"t": {asideBy: 3}, "a": shaky}), aside},
		"aside since before":                        {fleet{"t": {asideBy: 1}, "a": well}, times(9, fleet{"t": dead, "a": well}), fine},
		"aside before, back, and aside again":       {fleet{"t": {asideBy: 1}}, []fleet{{"t": well}, {"t": dead}}, aside},
	} {
		v := assess(test.before, test.step...)
		if test.want == fine {
			assert.Empty(t, v.Worse, name)
		} else {
			assert.Contains(t, v.Worse, test.want, name)
		}
	}
}

func TestAnAssessmentSaysWhatItGoesBy(t *testing.T) {
	well, idle := instance{100, 0, 10, 0}, instance{}
	for want, got := range map[judge.Assessment]judge.Assessment{
		{Basis: "no call"}:                assess(nil, fleet{"t": idle}),
		{Basis: "no call", Untried: true}: assess(fleet{"t": {asideBy: 1}}, fleet{"t": {asideBy: 1}}),
		{Basis: "100 calls (1.0% failed; mean 10.0ms), against 200 calls (0.0% failed; mean 10.0ms) to the others", Calls: 100}: assess(
			nil, fleet{"t": {100, 1, 10, 0}, "a": well}, fleet{"t": idle, "a": well}),
		{Basis: "20 calls (0.0% failed; mean 90.0ms), against 100 calls (0.0% failed; mean 10.0ms) before the step", Calls: 20, Called: true, Suspect: true}: assess(
			fleet{"t": well}, fleet{"t": {20, 0, 90, 0}}),
	} {
		assert.Equal(t, want, got)
	}
}
