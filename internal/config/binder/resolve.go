package binder

import (
	"slices"

	"github.com/rollcall/rollcall/internal/config/model"
)

// An offer is the texts that the struct may take from one layer.
type offer struct {
	newest   model.Lookup
	fallback model.Lookup  // the last texts that were taken; nil if those are the newest, or there are none
	canary   *model.Change // nil unless this process is a target
}

// An outcome is what became of an offer.
type outcome struct {
	refusal       error // why the newest texts are not taken
	canaryRefusal error
	canaryOnOld   bool // the canary is applied to the fallback, since the newest texts are refused even with it
}

// A resolution is the struct that a set of offers gives, and which of them it has refused.
type resolution struct {
	outcomes   []outcome
	effective  *snapshot   // has an error only if there was nothing to fall back on
	candidates []*snapshot // all that were decoded on the way
}

// resolve takes as much of the offers as makes a valid struct. It changes nothing,
// so a check can ask it what a change would do.
func (d *decoder) resolve(offers []offer, isSecret func(key string) bool, known []*snapshot) resolution {
	r := resolver{offers: offers, resolution: resolution{outcomes: make([]outcome, len(offers))}}
	r.decode = func(layers []model.Lookup) *snapshot {
		s := d.decode(layers, isSecret, slices.Concat(known, r.candidates))
		r.candidates = append(r.candidates, s)
		return s
	}
	if r.takeStable(); r.effective.err == nil {
		r.takeCanaries()
	}
	return r.resolution
}

type resolver struct {
	resolution
	offers []offer
	decode func(layers []model.Lookup) *snapshot
	layers []model.Lookup // as taken so far
}

// replace gives one layer other texts, or returns why the struct is not valid with them.
func (r *resolver) replace(layer int, with model.Lookup) error {
	layers := slices.Clone(r.layers)
	layers[layer] = with
	s := r.decode(layers)
	if s.err == nil {
		r.layers, r.effective = layers, s
	}
	return s.err
}

// takeStable takes every layer's newest texts or, if those are not valid together,
// each that is valid with the others' last good ones. So a bad revision of one
// layer neither holds up another nor is blamed on it.
func (r *resolver) takeStable() {
	for _, o := range r.offers {
		r.layers = append(r.layers, o.newest)
	}
	if r.effective = r.decode(r.layers); r.effective.err == nil {
		return
	}
	var refused []int
	for i, o := range r.offers {
		if o.fallback != nil {
			r.layers[i], r.outcomes[i].refusal, refused = o.fallback, r.effective.err, append(refused, i)
		}
	}
	if len(refused) == 0 {
		return
	}
	// Try each refused layer's newest texts by itself. Taking one may make another valid, so
	// repeat until none is taken. If only one layer has changed, it has been tried already.
	for again := len(refused) > 1; again; {
		before := len(refused)
		refused = slices.DeleteFunc(refused, func(i int) bool {
			r.outcomes[i].refusal = r.replace(i, r.offers[i].newest)
			return r.outcomes[i].refusal == nil
		})
		again = len(refused) < before
	}
	r.effective = r.decode(r.layers)
}

func (r *resolver) takeCanaries() {
	for i, o := range r.offers {
		if o.canary == nil {
			continue
		}
		result := &r.outcomes[i]
		result.canaryRefusal = r.replace(i, o.canary.Over(o.newest))
		if result.canaryRefusal != nil && result.refusal != nil {
			result.canaryRefusal = r.replace(i, o.canary.Over(o.fallback))
			result.canaryOnOld = result.canaryRefusal == nil
		}
	}
}
