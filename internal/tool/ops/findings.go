package ops

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/call/route"
)

// A Finding is one thing that is wrong in a namespace, or under way.
type Finding struct {
	Severity Severity `json:"severity"`
	Kind     string   `json:"kind"` // a word or two, such as "failing"

	// What it is about: a service, one of its instances, a config, or none for the whole namespace.
	Service  string `json:"service,omitempty"`
	Instance string `json:"instance,omitempty"`
	Config   string `json:"config,omitempty"`

	// Text follows the subject's name, as in "pay" "has no instance". It may quote users' text.
	Text string `json:"text"`
}

// A Severity says how bad a Finding is.
type Severity string

// The severities, worst first.
const (
	Critical Severity = "critical" // calls are lost, or a process cannot take its settings
	Warning  Severity = "warning"  // something is wrong, and is being worked around
	Note     Severity = "note"     // nothing is wrong
)

func (s Severity) rank() int { return slices.Index([]Severity{Critical, Warning, Note}, s) }

// finders each look for their kinds of trouble. Within a severity, findings keep this order.
var finders = []func(Overview) []Finding{
	Overview.unservedServices,
	Overview.failingServices,
	Overview.configFindings,
	Overview.unprotectedSecrets,
	Overview.lostValues,
	Overview.lapsedInstances,
	Overview.asideInstances,
	Overview.routeProblems,
	Overview.unreportedCalls,
	Overview.deniedConfigs,
}

func (v Overview) findings() []Finding {
	all := []Finding{}
	for _, find := range finders {
		found := find(v)
		slices.SortStableFunc(found, func(a, b Finding) int {
			return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.Instance, b.Instance), cmp.Compare(a.Config, b.Config))
		})
		all = append(all, found...)
	}
	slices.SortStableFunc(all, func(a, b Finding) int { return a.Severity.rank() - b.Severity.rank() })
	return all
}

// Troubled reports whether something is wrong.
func (v Overview) Troubled() bool { return len(v.Findings) > 0 && v.Findings[0].Severity != Note }

// callersByService counts the processes that call each service.
func (v Overview) callersByService() map[string]int {
	callers := map[string]int{}
	for _, p := range v.Processes {
		for _, service := range p.Calls {
			callers[service]++
		}
	}
	return callers
}

func (v Overview) unservedServices() (found []Finding) {
	lapses := v.lapses()
	for name, callers := range v.callersByService() {
		f, s := Finding{Severity: Critical, Kind: "no instance", Service: name}, ServiceOf(name, v.Services[name])
		calledBy := "is called by " + count(callers, "process", "processes")
		switch {
		case lapses[name].callers >= callers: // each has instances to call that are not listed
			continue
		case s.Instances == 0:
			f.Text = calledBy + ", and has no instance"
		case s.Draining == s.Instances:
			f.Text = calledBy + ", and all its instances are draining"
		case 2*s.Draining > s.Instances:
			f.Severity, f.Kind, f.Text = Warning, "draining", fmt.Sprintf("has %d of its %d instances draining", s.Draining, s.Instances)
		default:
			continue
		}
		found = append(found, f)
	}
	return found
}

// A lapse is the instances of a service that have lost Redis, and the callers that go on calling them.
type lapse struct {
	ids     map[string]bool
	callers int
}

func (v Overview) lapses() map[string]lapse {
	lapses := map[string]lapse{}
	for _, p := range v.Processes {
		for service, ids := range p.Lapsed {
			all := setOf(ids)
			maps.Copy(all, lapses[service].ids)
			lapses[service] = lapse{all, lapses[service].callers + 1}
		}
	}
	return lapses
}

func (v Overview) lapsedInstances() (found []Finding) {
	callers := v.callersByService()
	for service, l := range v.lapses() {
		text := fmt.Sprintf("has %s without a lease, still called by %s: check the way from there to Redis",
			count(len(l.ids), "instance", "instances"), ofCallers(l.callers, callers[service]))
		found = append(found, Finding{Severity: Warning, Kind: "lapsed", Service: service, Text: text})
	}
	return found
}

func (v Overview) routeProblems() (found []Finding) {
	for _, r := range v.Routes {
		for _, problem := range r.Problems {
			f := Finding{Severity: Warning, Kind: "route", Service: r.Service, Text: "has a route that is not fully in effect: " + problem}
			if r.Service == route.AnyService {
				f.Service, f.Config = "", rollcall.RoutesConfig
			}
			found = append(found, f)
		}
	}
	return found
}

// An accord is the processes that say the same of something, with the first one's reason.
type accord struct {
	processes int
	reason    string
}

func (a accord) plus(reason string) accord { return accord{a.processes + 1, cmp.Or(a.reason, reason)} }

func (v Overview) failingServices() (found []Finding) {
	failing, callers := map[string]accord{}, v.callersByService()
	for _, p := range v.Processes {
		for service, cause := range p.Failing {
			failing[service] = failing[service].plus(cause)
		}
	}
	for service, a := range failing {
		text := fmt.Sprintf("fails most of the recent calls of %s: %s", ofCallers(a.processes, callers[service]), a.reason)
		found = append(found, Finding{Severity: Critical, Kind: "failing", Service: service, Text: text})
	}
	return found
}

func (v Overview) asideInstances() (found []Finding) {
	aside, callers := map[instanceName]accord{}, v.callersByService()
	for _, p := range v.Processes {
		for _, a := range p.Aside {
			aside[a.instance()] = aside[a.instance()].plus(a.Reason)
		}
	}
	for service, list := range v.Services { // a caller may still name one that has left
		for _, instance := range list {
			if a, isAside := aside[instanceName{service, instance.ID}]; isAside {
				text := fmt.Sprintf("is avoided by %s: %s", ofCallers(a.processes, callers[service]), a.reason)
				found = append(found, Finding{Severity: Warning, Kind: "set aside", Service: service, Instance: instance.ID, Text: text})
			}
		}
	}
	return found
}

func (v Overview) configFindings() (found []Finding) {
	for _, c := range v.Configs {
		var refusing, refusingCanary accord
		var refused int64
		onCanary := 0
		for _, s := range c.Statuses {
			if s.Error != "" {
				refusing, refused = refusing.plus(s.Error), max(refused, s.Rejected)
			}
			if s.CanaryError != "" {
				refusingCanary = refusingCanary.plus(s.CanaryError)
			}
			if s.Canary {
				onCanary++
			}
		}
		add := func(severity Severity, kind, format string, args ...any) {
			found = append(found, Finding{Severity: severity, Kind: kind, Config: c.Name, Text: fmt.Sprintf(format, args...)})
		}
		all := count(len(c.Statuses), "process", "processes")
		if refusing.processes > 0 {
			add(Critical, "refused", "has revision %d refused by %d of %s: %s", refused, refusing.processes, all, refusing.reason)
		}
		if c.Canary != nil && refusingCanary.processes > 0 {
			add(Warning, "canary", "has its canary refused by %d of %s: %s", refusingCanary.processes, all, refusingCanary.reason)
		} else if len(c.Lapsed) > 0 {
			add(Warning, "canary", "has a canary on which %s stopped reporting, and may have crashed", count(len(c.Lapsed), "target", "targets"))
		} else if c.Canary != nil {
			add(Note, "canary", "has a canary in %d of %s", onCanary, all)
		}
	}
	return found
}

func (v Overview) unreportedCalls() []Finding {
	all, reporting := v.Callers()
	if all == reporting {
		return nil
	}
	text := fmt.Sprintf("failing calls would not show for %s: an earlier release does not report them", ofCallers(all-reporting, all))
	return []Finding{{Severity: Note, Kind: "unreported", Text: text}}
}

// ofCallers says "n of m callers". m is at least n, since a process's list of services may be incomplete.
func ofCallers(some, all int) string {
	return fmt.Sprintf("%d of %s", some, count(max(some, all), "caller", "callers"))
}

func count(n int, one, several string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", several)
}
