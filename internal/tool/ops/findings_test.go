package ops

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall"
)

func TestFindingsComeWorstFirst(t *testing.T) {
	pay := func(draining ...bool) map[string][]rollcall.Instance {
		var list []rollcall.Instance
		for i, d := range draining {
			list = append(list, rollcall.Instance{ID: fmt.Sprint("p", i), Draining: d})
		}
		return map[string][]rollcall.Instance{"pay": list}
	}
	content := Process{Calls: []string{"pay"}, Failing: map[string]string{}}
	for name, test := range map[string]struct {
		Overview
		want     []string
		troubled bool
	}{
		"nothing is wrong":         {Overview{Services: pay(false, true), Processes: []Process{content}}, nil, false},
		"nobody calls the drained": {Overview{Services: pay(true)}, nil, false},
		"two of three are draining": {
			Overview{Services: pay(false, true, true), Processes: []Process{content}},
			[]string{"warning pay has 2 of its 3 instances draining"}, true,
		},
		"all are draining": {
			Overview{Services: pay(true), Processes: []Process{content}},
			[]string{"critical pay is called by 1 process, and all its instances are draining"}, true,
		},
		"a caller of an earlier release": {
			Overview{Services: pay(false), Processes: []Process{content, {Calls: []string{"pay"}}}},
			[]string{"note failing calls would not show for 1 of 2 callers: an earlier release does not report them"}, false,
		},
		"all have lost Redis, and still answer": {
			Overview{Processes: []Process{{Calls: []string{"pay"}, Failing: map[string]string{}, Lapsed: map[string][]string{"pay": {"a", "b"}}}}},
			[]string{"warning pay has 2 instances without a lease, still called by 1 of 1 caller: check the way from there to Redis"}, true,
		},
		"routes": {
			Overview{Routes: []Route{{Service: "*", Problems: []string{"this"}}, {Service: "mail"}, {Service: "pay", Problems: []string{"that"}}}},
			[]string{"warning rollcall.routes has a route that is not fully in effect: this", "warning pay has a route that is not fully in effect: that"}, true,
		},
		"everything at once": {
			Overview{
				Services: pay(false, false),
				Processes: []Process{content, {
					Calls: []string{"mail", "pay"}, Failing: map[string]string{"pay": "status 500"},
					Aside: []Aside{{"pay", "p1", "unreachable"}, {"pay", "gone", "unreachable"}},
				}},
				Configs: []ConfigRollout{
					{Name: "a", Canary: &Canary{}, Statuses: []rollcall.BindingStatus{{Canary: true}, {}}},
					{Name: "b", Canary: &Canary{}, Statuses: []rollcall.BindingStatus{{Rejected: 7, Error: "too big"}, {CanaryError: "unlucky"}}},
				},
			},
			[]string{
				"critical mail is called by 1 process, and has no instance",
				"critical pay fails most of the recent calls of 1 of 2 callers: status 500",
				"critical b has revision 7 refused by 1 of 2 processes: too big",
				"warning b has its canary refused by 1 of 2 processes: unlucky",
				"warning pay p1 is avoided by 1 of 2 callers: unreachable",
				"note a has a canary in 1 of 2 processes",
			}, true,
		},
	} {
		test.Findings = test.findings()
		var got []string
		for _, f := range test.Findings {
			got = append(got, strings.Join(strings.Fields(fmt.Sprintln(f.Severity, f.Service, f.Instance, f.Config, f.Text)), " "))
		}
		assert.Equal(t, test.want, got, name)
		assert.Equal(t, test.troubled, test.Troubled(), name)
	}
}
