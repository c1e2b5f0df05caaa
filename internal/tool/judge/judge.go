// Package judge decides from callers' counts whether the instances that are trying a
// change, or a build, do worse than the rest of their service. A Judge is a plain
// value: it reads no clock and does no I/O.
package judge

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rollcall/rollcall"
)

// A Window is what was seen of one service over a short time.
type Window struct {
	Tried   map[string]bool           // each listed instance, by ID, and whether it has the change
	Calls   map[string]rollcall.Tally // by instance ID, over all callers
	Aside   map[string][]string       // by instance ID, a line from each caller that has set it aside
	Callers int
}

// A Judge follows one service through the steps of a rollout. The zero value is ready.
// Windows that it gets before the first BeginStep tell it how things were.
type Judge struct {
	tried  map[string]bool  // every instance that has been listed, also if it has left
	before map[string]calls // by instance, in earlier steps while it did not have the change
	step   map[string]calls // by instance, in this step

	aside       map[string]bool // in the last window
	asideBefore map[string]bool // aside without a break since before they had the change
	failures    failureTest
	latency     latencyTest
}

// An Assessment is what the calls of a step have shown so far.
type Assessment struct {
	Worse   string // how the tried instances do worse; empty if they do not
	Basis   string // the calls that it goes by
	Calls   uint64 // to the tried instances, in this step
	Called  bool   // they had some of them in the last window
	Suspect bool   // they have just been slow, and more calls will tell whether that lasts

	// Untried says that every tried instance has been aside since before it had the change.
	Untried bool
}

// BeginStep makes the calls so far the past that the next are compared with.
func (j *Judge) BeginStep() {
	j.init()
	for id, c := range j.step {
		if !j.tried[id] {
			j.before[id] = j.before[id].plus(c)
		}
	}
	for id := range j.aside {
		j.asideBefore[id] = j.asideBefore[id] || !j.tried[id]
	}
	j.step, j.latency, j.failures.windows = map[string]calls{}, latencyTest{}, 0
}

func (j *Judge) init() {
	if j.tried == nil {
		j.tried, j.asideBefore = map[string]bool{}, map[string]bool{}
		j.before, j.step = map[string]calls{}, map[string]calls{}
	}
}

// Add takes in the next window.
func (j *Judge) Add(w Window) Assessment {
	j.init()
	maps.Copy(j.tried, w.Tried)
	maps.DeleteFunc(j.asideBefore, func(id string, _ bool) bool { return len(w.Aside[id]) == 0 })
	latest := map[string]calls{}
	for id, tally := range w.Calls {
		// The trial calls of an instance that was sick already say nothing of the change.
		if _, known := j.tried[id]; known && !j.asideBefore[id] {
			latest[id] = calls(tally)
			j.step[id] = j.step[id].plus(calls(tally))
		}
	}
	triedNow, othersNow := j.sums(latest)
	tried, _ := j.sums(j.step)
	forFailures, forLatency := j.references()

	v := Assessment{Calls: tried.Calls, Called: triedNow.Calls > 0, Untried: j.allTriedWereAside(w), Basis: tried.String()}
	failing := j.failures.add(tried, forFailures.calls)
	slow := j.latency.add(triedNow, othersNow, forLatency.calls)
	v.Suspect = j.latency.slowSamples > 0
	against := forFailures
	switch aside := j.triedAside(w, chanceOfAside(tried, forFailures.calls)); {
	case len(aside) > 0:
		v.Worse = "callers have set aside " + strings.Join(aside, "; ")
	case failing:
		v.Worse = "their calls fail clearly more often"
	case slow:
		v.Worse, against = "their calls take several times as long", forLatency
	}
	if against.Calls > 0 {
		v.Basis += fmt.Sprintf(", against %v %s", against.calls, against.whose)
	}
	return v
}

func (j *Judge) sums(byInstance map[string]calls) (tried, others calls) {
	for id, c := range byInstance {
		if j.tried[id] {
			tried = tried.plus(c)
		} else {
			others = others.plus(c)
		}
	}
	return tried, others
}

// A reference is calls that the tried ones are compared with.
type reference struct {
	calls
	whose string
}

// references returns the other instances' calls in this step. It takes earlier calls
// where the others have too few, or where the tried were worse than they to begin with.
func (j *Judge) references() (forFailures, forLatency reference) {
	ownBefore, othersBefore := j.sums(j.before)
	own := reference{ownBefore, "before the step"}
	past := own
	if past.Calls < fewCalls { // as for a new build
		past.calls = ownBefore.plus(othersBefore)
	}
	others := reference{j.healthyOthers(past.calls), "to the others"}
	if others.Calls < fewCalls && past.Calls > 0 {
		others = reference{past.plus(others.calls), past.whose}
	}
	forFailures, forLatency = others, others
	if failsMore(ownBefore, othersBefore) {
		forFailures = own
	}
	if ownBefore.Calls > 0 && othersBefore.Calls > 0 && ownBefore.mean() >= 2*othersBefore.mean() && ownBefore.mean() > others.mean() {
		forLatency = own
	}
	return forFailures, forLatency
}

// healthyOthers sums the other instances' calls in this step. It leaves out the one with the
// most failures if that is clearly sick, since it would make the tried ones look no worse.
func (j *Judge) healthyOthers(past calls) calls {
	var all, worst calls
	for id, c := range j.step {
		if j.tried[id] {
			continue
		}
		if all = all.plus(c); c.Failures > worst.Failures || c.Failures == worst.Failures && c.Calls < worst.Calls {
			worst = c
		}
	}
	rest := all.minus(worst)
	if failsMore(worst, rest) || rest.Calls < fewCalls && failsMore(worst, past) {
		return rest
	}
	return all
}

// triedAside notes which instances are aside, and describes the tried ones that count as
// failing for it. byChance is the chance that some caller sets one aside for no cause.
func (j *Judge) triedAside(w Window, byChance float64) (lines []string) {
	j.aside = map[string]bool{}
	var tried, others, othersAside int
	for id, isTried := range w.Tried {
		by := len(w.Aside[id])
		byMost := by > 1 && 2*by > w.Callers
		if by > 0 && (byMost || byChance < chanceLimit) {
			j.aside[id] = true
		}
		newlyAside := j.aside[id] && !j.asideBefore[id]
		if isTried {
			if tried++; newlyAside {
				lines = append(lines, id+", "+w.Aside[id][0])
			}
		} else if others++; newlyAside {
			othersAside++
		}
	}
	// The change is not to blame if the other instances are being set aside too, at half the rate
	// of the tried ones or more. One of the others is left out, since it may be sick by itself.
	if othersAside > 1 && 2*(othersAside-1)*tried >= len(lines)*(others-1) {
		return nil
	}
	slices.Sort(lines)
	const most = 3
	if len(lines) > most {
		return append(lines[:most], fmt.Sprint("and ", len(lines)-most, " more"))
	}
	return lines
}

func (j *Judge) allTriedWereAside(w Window) (all bool) {
	for id, isTried := range w.Tried {
		if isTried && !j.asideBefore[id] {
			return false
		}
		all = all || isTried
	}
	return all
}
