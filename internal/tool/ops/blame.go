package ops

import "fmt"

// singledOut describes each instance of a target that a caller has set aside: since
// the canary's start, or already before it. It leaves one out if that caller has also
// set aside one of the same service that is no target's, since the cause is then a
// common one. But one that was aside before is no excuse for one that has gone since.
func singledOut(processes []Process, ofTarget, asideBefore map[instanceName]bool) (since, before []string) {
	for _, caller := range processes {
		others, newOthers := map[string]bool{}, map[string]bool{} // by service
		for _, a := range caller.Aside {
			if !ofTarget[a.instance()] {
				others[a.Service] = true
				newOthers[a.Service] = newOthers[a.Service] || !asideBefore[a.instance()]
			}
		}
		for _, a := range caller.Aside {
			wasAside := asideBefore[a.instance()]
			if hasCompany := newOthers[a.Service] || wasAside && others[a.Service]; hasCompany || !ofTarget[a.instance()] {
				continue
			}
			line := fmt.Sprintf("%s %s, by %s: %s", a.Service, a.ID, caller.Host(), a.Reason)
			if wasAside {
				before = append(before, line)
			} else {
				since = append(since, line)
			}
		}
	}
	return since, before
}

// asideIn returns the instances that any of processes has set aside.
func asideIn(processes []Process) map[instanceName]bool {
	aside := map[instanceName]bool{}
	for _, p := range processes {
		for _, a := range p.Aside {
			aside[a.instance()] = true
		}
	}
	return aside
}
