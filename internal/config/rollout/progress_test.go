package rollout

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

// A step acts on a binding of two configs: its own, and a shared one.
type step func(own, shared *Progress)

func at(revision int64, tag string) Position {
	return Position{revision, "e", fmt.Sprint(tag, revision)}
}

func change(revision int64) step { return func(p, _ *Progress) { p.Take(at(revision, ""), true) } }
func unrelated(revision int64) step {
	return func(p, _ *Progress) { p.Take(at(revision, ""), false) }
}
func changeShared(revision int64) step {
	return func(_, p *Progress) { p.Take(at(revision, ""), true) }
}
func refuse(position Position) step {
	return func(p, _ *Progress) { p.Refuse(position, errors.New("bad")) }
}
func canary(k Canary, changed bool) step { return func(p, _ *Progress) { p.SetCanary(k, changed) } }
func fail(reason string) step {
	return func(own, shared *Progress) { Observed([]*Progress{own, shared}, errors.New(reason)) }
}
func observed(own, shared *Progress) { Observed([]*Progress{own, shared}, nil) }

func describe(p *Progress) string {
	s := p.Status(true)
	text := fmt.Sprint("at ", s.Revision)
	if s.Error != "" {
		text += fmt.Sprintf(", rejected %d: %s", s.Rejected, s.Error)
	}
	if s.InCanary {
		text += ", in " + s.Canary
	}
	if s.CanaryError != "" {
		text += ", canary: " + s.CanaryError
	}
	return text
}

func TestProgress(t *testing.T) {
	taken := canary(Canary{ID: "k", Taken: true}, true)
	for _, test := range []struct {
		name        string
		steps       []step
		own, shared string
	}{
		{"a revision is not settled before the observers finish", []step{change(6)}, "at 5", "at 5"},
		{"it is after", []step{change(6), observed}, "at 6", "at 5"},
		{"a refusal leaves the last good one", []step{refuse(at(6, "")), observed}, "at 5, rejected 6: bad", "at 5"},
		{"a good one just before a bad one settles", []step{change(6), refuse(at(7, "")), observed}, "at 6, rejected 7: bad", "at 5"},
		{"the next good one ends a refusal", []step{refuse(at(6, "")), change(7), observed}, "at 7", "at 5"},
		{"a number from before a rewind does not count", []step{refuse(at(4, "other")), observed}, "at 3, rejected 4: bad", "at 5"},
		{"nor does a reused one", []step{refuse(at(5, "other")), observed}, "at 4, rejected 5: bad", "at 5"},
		{"an observer's failure is charged to the change", []step{change(6), fail("x")}, "at 5, rejected 6: x", "at 5"},
		{"and not to an unrelated revision", []step{change(6), fail("x"), unrelated(7), fail("x")}, "at 7, rejected 6: x", "at 5"},
		{"but to a further change", []step{change(6), fail("x"), change(7), fail("x")}, "at 5, rejected 7: x", "at 5"},
		{"a retry that succeeds settles it", []step{change(6), fail("x"), observed}, "at 6", "at 5"},
		{"the same failure is not charged to another layer", []step{change(6), fail("x"), changeShared(6), fail("x")}, "at 5, rejected 6: x", "at 6"},
		{"only the layer that changed is charged", []step{changeShared(6), fail("x")}, "at 5", "at 5, rejected 6: x"},
		{"a canary counts once the observers finish", []step{taken}, "at 5", "at 5"},
		{"a canary in effect", []step{taken, observed}, "at 5, in k", "at 5"},
		{"a refused canary leaves the revision alone", []step{canary(Canary{ID: "k", Refusal: errors.New("no")}, false), observed}, "at 5, canary: no", "at 5"},
		{"so does one that an observer fails on", []step{taken, fail("x"), change(6), fail("x")}, "at 6, in k, canary: x", "at 5"},
		{"its failure ends with it", []step{taken, fail("x"), canary(Canary{}, true), observed}, "at 5", "at 5"},
		{"unless a revision keeps its values", []step{taken, fail("x"), unrelated(6), canary(Canary{}, false), fail("x")}, "at 5, rejected 6: x", "at 5"},
	} {
		t.Run(test.name, func(t *testing.T) {
			var own, shared Progress
			for _, step := range append([]step{change(5), changeShared(5), observed}, test.steps...) {
				step(&own, &shared)
			}
			assert.Equal(t, test.own, describe(&own))
			assert.Equal(t, test.shared, describe(&shared))
		})
	}
}

func TestARefusalIsNewsOnce(t *testing.T) {
	var p Progress
	bad := errors.New("bad")
	assert.Equal(t, []bool{true, false, true}, []bool{p.Refuse(at(1, ""), bad), p.Refuse(at(1, ""), bad), p.Refuse(at(2, ""), bad)})
	k := Canary{ID: "k", Refusal: bad}
	assert.Equal(t, []bool{true, false}, []bool{p.SetCanary(k, false), p.SetCanary(k, false)})
}
