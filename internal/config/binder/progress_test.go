package binder

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/link"
)

// An event happens to a binding of two configs: its own, and a shared one.
type event func(own, shared *layer)

func at(revision int64, tag string) *model.Config {
	return &model.Config{Revision: revision, Tag: fmt.Sprint(tag, revision)}
}

func take(l *layer, revision int64, changed bool) {
	now := l.decision
	now.seen, now.taken, now.refusal = at(revision, ""), at(revision, ""), nil
	l.advance(now, changed)
}

func change(revision int64) event       { return func(l, _ *layer) { take(l, revision, true) } }
func unrelated(revision int64) event    { return func(l, _ *layer) { take(l, revision, false) } }
func changeShared(revision int64) event { return func(_, l *layer) { take(l, revision, true) } }
func refuse(state *model.Config) event {
	return func(l, _ *layer) {
		now := l.decision
		now.seen, now.refusal = state, errors.New("bad")
		l.advance(now, false)
	}
}
func canary(id string, refusal error, changed bool) event {
	return func(l, _ *layer) {
		now := l.decision
		now.canaryID, now.canaryRefusal = id, refusal
		l.advance(now, changed)
	}
}
func fail(reason string) event {
	return func(own, shared *layer) { observed([]*layer{own, shared}, errors.New(reason)) }
}
func accept(own, shared *layer) { observed([]*layer{own, shared}, nil) }

func describe(l *layer) string {
	s := l.status(true)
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
	taken := canary("k", nil, true)
	for _, test := range []struct {
		name        string
		events      []event
		own, shared string
	}{
		{"a revision is not settled before the observers finish", []event{change(6)}, "at 5", "at 5"},
		{"it is after", []event{change(6), accept}, "at 6", "at 5"},
		{"a refusal leaves the last good one", []event{refuse(at(6, "")), accept}, "at 5, rejected 6: bad", "at 5"},
		{"a good one just before a bad one settles", []event{change(6), refuse(at(7, "")), accept}, "at 6, rejected 7: bad", "at 5"},
		{"the next good one ends a refusal", []event{refuse(at(6, "")), change(7), accept}, "at 7", "at 5"},
		{"a number from before a rewind does not count", []event{refuse(at(4, "other")), accept}, "at 3, rejected 4: bad", "at 5"},
		{"nor does a reused one", []event{refuse(at(5, "other")), accept}, "at 4, rejected 5: bad", "at 5"},
		{"an observer's failure is charged to the change", []event{change(6), fail("x")}, "at 5, rejected 6: x", "at 5"},
		{"and not to an unrelated revision", []event{change(6), fail("x"), unrelated(7), fail("x")}, "at 7, rejected 6: x", "at 5"},
		{"but to a further change", []event{change(6), fail("x"), change(7), fail("x")}, "at 5, rejected 7: x", "at 5"},
		{"a retry that succeeds settles it", []event{change(6), fail("x"), accept}, "at 6", "at 5"},
		{"the same failure is not charged to another layer", []event{change(6), fail("x"), changeShared(6), fail("x")}, "at 5, rejected 6: x", "at 6"},
		{"only the layer that changed is charged", []event{changeShared(6), fail("x")}, "at 5", "at 5, rejected 6: x"},
		{"a canary counts once the observers finish", []event{taken}, "at 5", "at 5"},
		{"a canary in effect", []event{taken, accept}, "at 5, in k", "at 5"},
		{"a refused canary leaves the revision alone", []event{canary("k", errors.New("no"), false), accept}, "at 5, canary: no", "at 5"},
		{"so does one that an observer fails on", []event{taken, fail("x"), change(6), fail("x")}, "at 6, in k, canary: x", "at 5"},
		{"its failure ends with it", []event{taken, fail("x"), canary("", nil, true), accept}, "at 5", "at 5"},
		{"unless a revision keeps its values", []event{taken, fail("x"), unrelated(6), canary("", nil, false), fail("x")}, "at 5, rejected 6: x", "at 5"},
	} {
		t.Run(test.name, func(t *testing.T) {
			var own, shared layer
			for _, happen := range append([]event{change(5), changeShared(5), accept}, test.events...) {
				happen(&own, &shared)
			}
			assert.Equal(t, test.own, describe(&own))
			assert.Equal(t, test.shared, describe(&shared))
		})
	}
}

func TestARefusalIsLoggedOnce(t *testing.T) {
	var log strings.Builder
	set := &Set{Link: &link.Link{Log: slog.New(slog.NewTextHandler(&log, nil))}}
	l, badCanary := &layer{binding: &Binding{set: set}}, canary("k", errors.New("bad"), false)
	var lines []int
	for _, happen := range []event{change(1), refuse(at(2, "")), refuse(at(2, "")), refuse(at(3, "")), badCanary, badCanary} {
		before := l.decision
		happen(l, nil)
		l.logRefusals(before)
		lines = append(lines, strings.Count(log.String(), "\n"))
	}
	assert.Equal(t, []int{0, 1, 1, 2, 3, 3}, lines)
	assert.EqualValues(t, 2, set.Rejected.Load())
}
