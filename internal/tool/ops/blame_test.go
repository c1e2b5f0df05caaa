package ops

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestACanaryIsBlamedOnlyWhenCallersSingleItsInstancesOut(t *testing.T) {
	ofTarget := map[instanceName]bool{{"pay", "t1"}: true, {"pay", "t2"}: true}
	target, second, stable := Aside{"pay", "t1", "500"}, Aside{"pay", "t2", "500"}, Aside{"pay", "s", "500"}
	for name, test := range map[string]struct {
		before          []Aside
		callers         [][]Aside
		blamed, awaited int
	}{
		"nothing aside":                       {nil, [][]Aside{{}}, 0, 0},
		"the target alone":                    {nil, [][]Aside{{target}, {}}, 1, 0},
		"two of the target's":                 {nil, [][]Aside{{target, second}}, 2, 0},
		"a stable one alone":                  {nil, [][]Aside{{stable}}, 0, 0},
		"a stable one too":                    {nil, [][]Aside{{target, stable}}, 0, 0},
		"one of another service too":          {nil, [][]Aside{{target, {"stock", "t1", "500"}}}, 1, 0},
		"the same ID in another service":      {nil, [][]Aside{{{"stock", "t1", "500"}}}, 0, 0},
		"a stable one too, by another caller": {nil, [][]Aside{{target}, {target, stable}}, 1, 0},
		"a stable one that was sick already":  {[]Aside{stable}, [][]Aside{{target, stable}}, 1, 0},
		"both were sick already":              {[]Aside{target, stable}, [][]Aside{{target, stable}}, 0, 0},
		"the target was sick already":         {[]Aside{target}, [][]Aside{{target}}, 0, 1},
	} {
		var processes []Process
		for _, aside := range test.callers {
			processes = append(processes, Process{ID: "caller", Aside: aside})
		}
		since, before := singledOut(processes, ofTarget, asideIn([]Process{{Aside: test.before}}))
		assert.Len(t, since, test.blamed, name)
		assert.Len(t, before, test.awaited, name)
	}
}
