package binder

import (
	"fmt"
	"slices"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/store"
)

// A decision is what a binding did with one layer's newest state and canary: it took or refused each.
type decision struct {
	seen     *model.Config // the newest state
	taken    *model.Config // the state in effect, which is seen unless there is a refusal
	canaryID string        // empty unless this process is a target of one
	outcome
}

func (d decision) inCanary() bool { return d.canaryID != "" && d.canaryRefusal == nil }

// isNewSince reports whether d is about another revision than before was. It compares tags,
// since revisions' numbers are used again after Redis has lost data.
func (d decision) isNewSince(before decision) bool {
	return before.seen == nil || d.seen.Tag != before.seen.Tag
}

// progress is how far a binding has come with one layer. A revision is first seen, then
// taken or refused, and settled once the observers have had it.
type progress struct {
	decision
	settled       int64 // the last revision that the observers have had
	canarySettled bool  // they have had the canary

	stableChange, canaryChange pendingChange
	changedAt                  int64 // the revision that made stableChange
}

// A pendingChange is a change to the struct that the observers have yet to accept.
type pendingChange struct {
	open    bool
	failure error
}

// advance moves on to a new decision. changed says that the struct got a new value with it.
func (p *progress) advance(now decision, changed bool) {
	before := p.decision
	p.decision = now
	if now.isNewSince(before) {
		// If Redis has gone back from revision 9 to 5, say, then the 5 to 9 that the binding settled
		// were other revisions than those to come. It may report 4 at most.
		p.settled, p.changedAt = min(p.settled, max(now.seen.Revision-1, 0)), min(p.changedAt, now.seen.Revision)
	}
	if newlyTaken := now.refusal == nil && (now.isNewSince(before) || before.refusal != nil); newlyTaken && changed {
		p.stableChange.open, p.changedAt = true, now.taken.Revision
	}
	if now.canaryID == before.canaryID && now.inCanary() == before.inCanary() {
		return
	}
	if before.inCanary() && (changed || p.canaryChange.open) {
		// The canary has ended or been dropped, so the struct now counts as the stable
		// revision's. If an observer fails on it, that revision gets the blame.
		p.stableChange.open, p.changedAt = true, now.taken.Revision
	}
	p.canarySettled, p.canaryChange = false, pendingChange{open: now.inCanary() && changed}
}

// observed notes that a binding's observers have all accepted the current struct, or that one has failed.
//
// A failure is blamed on every change that the observers have yet to accept, with one
// exception. Say that a shared config's revision makes an observer fail, and then the
// binding's own config changes, and the observer fails again with the same text. The
// first change keeps the blame, and the second counts as accepted.
func observed(layers []*layer, failure error) {
	var changes []*pendingChange
	for _, l := range layers {
		changes = append(changes, &l.stableChange, &l.canaryChange)
	}
	blamedAlready := failure != nil && slices.ContainsFunc(changes, func(c *pendingChange) bool {
		return c.failure != nil && c.failure.Error() == failure.Error()
	})
	for _, c := range changes {
		switch {
		case failure == nil, blamedAlready && c.failure == nil:
			*c = pendingChange{}
		case c.open:
			c.failure = failure
		}
	}
	for _, l := range layers {
		l.canarySettled = l.inCanary()
		blamed := l.stableChange.failure != nil && l.changedAt == l.taken.Revision
		// Redis went back from revision 9 to 5, say, and the binding refused the new 6. It is
		// still on the old 9, and to report that would claim that it has taken the new 6.
		outdated := l.refusal != nil && l.taken.Revision >= l.seen.Revision
		if !blamed && !outdated {
			l.settled = l.taken.Revision
		}
	}
}

// status returns the fields of a status that tell of progress. failing says that an
// observer has failed on the current struct. While an observer that failed earlier is
// being called again, failing is false, and its old failure is not reported.
func (p *progress) status(failing bool) store.Status {
	s := store.Status{
		Revision: p.settled, Epoch: p.seen.Version.Epoch, Tag: p.seen.Tag,
		Canary: p.canaryID, InCanary: p.canarySettled, CanaryOnOld: p.canaryOnOld,
	}
	if p.refusal != nil {
		s.Rejected, s.Error = p.seen.Revision, brief(p.refusal)
	} else if p.stableChange.failure != nil && failing {
		s.Rejected, s.Error = p.changedAt, brief(p.stableChange.failure)
	}
	if p.canaryRefusal != nil {
		s.CanaryError = brief(p.canaryRefusal)
	} else if p.canaryChange.failure != nil {
		s.CanaryError = brief(p.canaryChange.failure)
	}
	return s
}

// brief shortens an error's text to what a status or a verdict carries.
func brief(err error) string { return fmt.Sprintf("%.2000s", err) }
