// Package lapse decides which instances still get calls after their leases have lapsed.
//
// When more than half of a service's leases lapse, the likely cause is that its
// instances have lost their way to Redis, and not that they have died. A caller then
// goes on with each one that proves to be still there. What counts as proof is up to
// the protocol.
package lapse

import (
	"maps"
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
	gone     bool // it never gets calls again, but still counts as one that has lapsed
}

// A Selection holds the lapsed instances that are not gone, by ID.
type Selection[I any] struct {
	Kept    map[string]I // get calls
	Waiting map[string]I // may get calls later: their proof is stale, or too few have lapsed
}

// Has reports whether the instance is kept or waiting.
func (v Selection[I]) Has(id string) bool {
	_, kept := v.Kept[id]
	_, waiting := v.Waiting[id]
	return kept || waiting
}

func (v Selection[I]) empty() bool { return len(v.Kept)+len(v.Waiting) == 0 }

func (t *tracker[I]) lapse(id string, instance I, now time.Time) {
	if t.lapsed == nil {
		t.lapsed = map[string]*entry[I]{}
	}
	if !t.keeping {
		t.lastCall = now // nobody has noted calls until now, so Patience starts here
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
func (t *tracker[I]) review(now time.Time, evidence func(I, time.Time) Evidence) Selection[I] {
	// While lapsed instances are kept, none is forgotten: with one fewer, they might
	// no longer be the majority, and the others would lose their calls.
	if !t.keeping {
		maps.DeleteFunc(t.lapsed, func(_ string, e *entry[I]) bool { return now.Sub(e.at) >= Patience })
	}
	v, majority := Selection[I]{map[string]I{}, map[string]I{}}, len(t.lapsed) > t.listed
	for id, e := range t.lapsed {
		found := Gone
		if !e.gone && now.Sub(t.lastCall) < Patience {
			found = evidence(e.instance, e.at)
		}
		switch {
		case found == Gone:
			e.gone = true
		case found == Proven && majority:
			v.Kept[id] = e.instance
		default:
			v.Waiting[id] = e.instance
		}
	}
	t.keeping = majority && !v.empty()
	return v
}
