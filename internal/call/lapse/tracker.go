// Package lapse decides which instances still get calls after their leases have lapsed.
//
// When more than half of a service's leases lapse, the likely cause is that its
// instances have lost their way to Redis, and not that they have died. A caller then
// goes on with each one that proves to be still there. What counts as proof is up to
// the protocol.
package lapse

import (
	"maps"
	"slices"
	"time"
)

// Patience is how long a lapsed instance is remembered while it gets no calls.
const Patience = 15 * time.Minute

// Evidence is what a caller knows of a lapsed instance.
type Evidence uint8

// The kinds of evidence.
const (
	Gone   Evidence = iota // nothing more is expected of it
	Stale                  // it has given proof, but too long ago to get calls
	Proven                 // the registration that lapsed is still there
)

// A tracker holds the lapsed instances of one service. It is a plain value, with no lock and no clock.
type tracker[I any] struct {
	listed   int // instances that Redis lists, and that take calls
	lapsed   map[string]*entry[I]
	lastCall time.Time
	keeping  bool // at the last review most had lapsed, and not all of those were gone
}

type entry[I any] struct {
	instance I
	at       time.Time
	gone     bool // for good, but it still counts toward the half
}

// A Selection sorts the lapsed instances that are not gone, each list by ID.
type Selection[I any] struct {
	Kept    []I // get calls
	Waiting []I // may get calls later: their proof is stale, or too few have lapsed

	keptIDs, waitingIDs []string
	majority            bool
}

// Has reports whether either list has that ID.
func (v Selection[I]) Has(id string) bool {
	_, kept := slices.BinarySearch(v.keptIDs, id)
	_, waiting := slices.BinarySearch(v.waitingIDs, id)
	return kept || waiting
}

func (t *tracker[I]) lapse(id string, instance I, now time.Time) {
	if t.lapsed == nil {
		t.lapsed = map[string]*entry[I]{}
	}
	if !t.keeping {
		t.lastCall = now // calls are not counted while all are listed, so Patience starts here
	}
	t.lapsed[id] = &entry[I]{instance: instance, at: now}
}

func (t *tracker[I]) relist(id string) { delete(t.lapsed, id) }

func (t *tracker[I]) dismiss(id string) {
	if e := t.lapsed[id]; e != nil {
		e.gone = true
	}
}

// review asks for the evidence of each instance that is not gone, with the time of its lapse.
func (t *tracker[I]) review(now time.Time, evidence func(I, time.Time) Evidence) (v Selection[I]) {
	// While lapsed instances are kept, none is forgotten: with one fewer, they might
	// no longer be the majority, and the others would lose their calls.
	if !t.keeping {
		maps.DeleteFunc(t.lapsed, func(_ string, e *entry[I]) bool { return now.Sub(e.at) >= Patience })
	}
	v.majority = len(t.lapsed) > t.listed
	for _, id := range slices.Sorted(maps.Keys(t.lapsed)) {
		e, found := t.lapsed[id], Gone
		if !e.gone && now.Sub(t.lastCall) < Patience {
			found = evidence(e.instance, e.at)
		}
		switch {
		case found == Gone:
			e.gone = true
		case found == Proven && v.majority:
			v.Kept, v.keptIDs = append(v.Kept, e.instance), append(v.keptIDs, id)
		default:
			v.Waiting, v.waitingIDs = append(v.Waiting, e.instance), append(v.waitingIDs, id)
		}
	}
	t.keeping = v.majority && len(v.Kept)+len(v.Waiting) > 0
	return v
}
