package binder

import (
	"slices"

	"github.com/rollcall/rollcall/internal/config/model"
)

// An offer is what one layer has for the struct.
type offer struct {
	newest   model.Lookup
	fallback model.Lookup  // the last that were taken; nil if those are the newest, or there are none
	canary   *model.Change // nil unless this process is a target
}

// An answer is what became of an offer.
type answer struct {
	refusal       error // why the newest texts are not taken
	canaryRefusal error
	canaryOnOld   bool // the canary is applied to the fallback, since the newest texts are refused even with it
}

// A resolution is what a struct makes of its layers.
type resolution struct {
	answers   []answer
	stable    *snapshot   // without canaries; if it is bad, there was nothing to fall back on
	effective *snapshot   // with them
	attempts  []*snapshot // all that were made on the way
}

// resolve takes as much of the offers as makes a valid struct. It changes nothing,
// so a check can ask it what a change would do.
func (d *decoder) resolve(offers []offer, secret map[string]bool, known []*snapshot) resolution {
	r := resolver{decoder: d, offers: offers, secret: secret, known: known}
	r.answers = make([]answer, len(offers))
	r.takeStable()
	if r.effective = r.stable; r.stable.err == nil {
		r.takeCanaries()
	}
	return r.resolution
}

type resolver struct {
	resolution
	decoder *decoder
	offers  []offer
	secret  map[string]bool
	known   []*snapshot
	layers  []model.Lookup // as taken so far
}

func (r *resolver) attempt(layers []model.Lookup) *snapshot {
	s := r.decoder.decode(layers, r.secret, slices.Concat(r.known, r.attempts))
	r.attempts = append(r.attempts, s)
	return s
}

// replace gives one layer other texts, if the struct is valid with them.
func (r *resolver) replace(layer int, with model.Lookup) *snapshot {
	layers := slices.Clone(r.layers)
	layers[layer] = with
	s := r.attempt(layers)
	if s.err == nil {
		r.layers = layers
	}
	return s
}

// takeStable takes every layer's newest texts or, if those are not valid together,
// each that is valid with the others' last good ones. So a bad revision of one
// layer neither holds up another nor is charged to it.
func (r *resolver) takeStable() {
	for _, o := range r.offers {
		r.layers = append(r.layers, o.newest)
	}
	if r.stable = r.attempt(r.layers); r.stable.err == nil {
		return
	}
	var refused []int
	for i, o := range r.offers {
		if o.fallback != nil {
			r.layers[i], r.answers[i].refusal, refused = o.fallback, r.stable.err, append(refused, i)
		}
	}
	if len(refused) == 0 {
		return
	}
	// Try each refused layer's newest texts by itself. Taking one may make another valid, so
	// repeat until none is taken. If only one layer has changed, that was the first attempt.
	for again := len(refused) > 1; again; {
		before := len(refused)
		refused = slices.DeleteFunc(refused, func(i int) bool {
			r.answers[i].refusal = r.replace(i, r.offers[i].newest).err
			return r.answers[i].refusal == nil
		})
		again = len(refused) < before
	}
	r.stable = r.attempt(r.layers)
}

func (r *resolver) takeCanaries() {
	for i, o := range r.offers {
		if o.canary == nil {
			continue
		}
		a, s := &r.answers[i], r.replace(i, o.canary.Over(o.newest))
		if s.err != nil && a.refusal != nil {
			s = r.replace(i, o.canary.Over(o.fallback))
			a.canaryOnOld = s.err == nil
		}
		if a.canaryRefusal = s.err; s.err == nil {
			r.effective = s
		}
	}
}
