// Package rollout holds the rules by which a change spreads over a fleet: what
// one binding says of its progress, which processes a canary goes to, and when a
// wait for all of them is over. They are plain values, without I/O,
// which a [Driver] feeds from Redis.
package rollout

import (
	"fmt"

	"github.com/rollcall/rollcall/internal/store"
)

// A Position names a state of a config. A loss or a rewind reuses revisions'
// numbers, so the number alone does not.
type Position struct {
	Revision   int64
	Epoch, Tag string
}

// Progress is how far one binding has come with one config. A revision is first
// seen, then taken or refused, and settled once the observers have had it.
type Progress struct {
	seen     Position
	refusal  error // why seen is not taken
	inEffect int64
	settled  int64

	stableChange pendingChange
	changedAt    int64 // the revision that made the stable change

	canary        string // the ID of the one that this binding is a target of
	canaryTaken   bool
	canaryRefusal error
	canarySettled bool
	canaryChange  pendingChange
}

// A pendingChange is a change to the struct that the observers have yet to accept.
type pendingChange struct {
	open    bool
	failure error
}

// Take records that the state at a position is in effect. changed says that it
// gave the struct a new value.
func (p *Progress) Take(at Position, changed bool) {
	p.see(at)
	p.refusal, p.inEffect = nil, at.Revision
	if changed {
		p.stableChange.open, p.changedAt = true, at.Revision
	}
}

// Refuse records that the state at a position is not taken, and reports whether this refusal is new.
func (p *Progress) Refuse(at Position, reason error) bool {
	news := p.refusal == nil || p.seen.Tag != at.Tag
	p.see(at)
	p.refusal = reason
	return news
}

func (p *Progress) see(at Position) {
	if at.Tag != p.seen.Tag {
		// After a rewind, the numbers that were settled may name other revisions.
		p.settled, p.changedAt = min(p.settled, max(at.Revision-1, 0)), min(p.changedAt, at.Revision)
	}
	p.seen = at
}

// A Canary is what a binding makes of a canary that it is a target of.
type Canary struct {
	ID      string // empty for none
	Taken   bool
	Refusal error
}

// SetCanary records the canary's state. changed says that the struct has a new
// value for it. It reports whether the refusal is new.
func (p *Progress) SetCanary(k Canary, changed bool) bool {
	news := k.Refusal != nil && (k.ID != p.canary || p.canaryRefusal == nil)
	if k.ID != p.canary || k.Taken != p.canaryTaken {
		if p.canaryTaken && (changed || p.canaryChange.open) {
			// The canary has ended or been dropped, so the struct now counts as the stable
			// revision's. If an observer fails on it, that revision gets the blame.
			p.stableChange.open, p.changedAt = true, p.inEffect
		}
		p.canarySettled, p.canaryChange = false, pendingChange{open: k.Taken && changed}
	}
	p.canary, p.canaryTaken, p.canaryRefusal = k.ID, k.Taken, k.Refusal
	return news
}

// Observed records that a binding's observers have all accepted the current struct,
// or that one has failed. layers are the configs that it is made of.
//
// A failure is blamed on every change that the observers have yet to accept, with one
// exception. Say that a shared config's revision makes an observer fail, and then the
// binding's own config changes, and the observer fails again with the same text. The
// first change keeps the blame, and the second counts as accepted.
func Observed(layers []*Progress, failure error) {
	var changes []*pendingChange
	for _, p := range layers {
		changes = append(changes, &p.stableChange, &p.canaryChange)
	}
	explained := false
	for _, c := range changes {
		explained = explained || failure != nil && c.failure != nil && c.failure.Error() == failure.Error()
	}
	for _, c := range changes {
		switch {
		case failure == nil, explained && c.failure == nil:
			*c = pendingChange{}
		case c.open:
			c.failure = failure
		}
	}
	for _, p := range layers {
		p.settle()
	}
}

func (p *Progress) settle() {
	p.canarySettled = p.canaryTaken
	blamed := p.stableChange.failure != nil && p.changedAt == p.inEffect
	// Redis went back from revision 9 to 5, say, and the binding refused the new 6. It is
	// still on the old 9, and to report that would claim that it has taken the new 6.
	outdated := p.refusal != nil && p.inEffect >= p.seen.Revision
	if !blamed && !outdated {
		p.settled = p.inEffect
	}
}

// Revision returns the revision in effect.
func (p *Progress) Revision() int64 { return p.inEffect }

// Seen returns the position of the newest state.
func (p *Progress) Seen() Position { return p.seen }

// Refusal returns why the newest revision is not in effect.
func (p *Progress) Refusal() error { return p.refusal }

// Status returns the fields of a status that tell of progress. failing says that an
// observer has failed on the current struct. While an observer that failed earlier is
// being called again, failing is false, and its old failure is not reported.
func (p *Progress) Status(failing bool) store.Status {
	s := store.Status{Revision: p.settled, Epoch: p.seen.Epoch, Tag: p.seen.Tag, Canary: p.canary, InCanary: p.canarySettled}
	if p.refusal != nil {
		s.Rejected, s.Error = p.seen.Revision, Brief(p.refusal)
	} else if p.stableChange.failure != nil && failing {
		s.Rejected, s.Error = p.changedAt, Brief(p.stableChange.failure)
	}
	if p.canaryRefusal != nil {
		s.CanaryError = Brief(p.canaryRefusal)
	} else if p.canaryChange.failure != nil {
		s.CanaryError = Brief(p.canaryChange.failure)
	}
	return s
}

// Brief shortens an error's text to what a status or a verdict carries.
func Brief(err error) string { return fmt.Sprintf("%.2000s", err) }
