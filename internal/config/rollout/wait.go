// Package rollout is the writer's side of a change that spreads over a fleet: which
// processes a canary goes to, what the bindings say of a change, and when a wait for
// them is over. The rules are plain values without I/O, which a [Driver] feeds from Redis.
package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/store"
)

// stragglerTimeout is how long a Wait, once it has a refusal, waits for more reasons.
const stragglerTimeout = time.Second

// longestGap is the most time between two readings of the statuses. A longer one means that Redis was away.
const longestGap = time.Second

// A Wait decides when the bindings have all taken a revision or a canary, which is its subject,
// or one has refused it. It is given one reading of their statuses after another. Its times are on Redis's clock.
type Wait struct {
	subject string // in errors
	ttl     time.Duration

	pending  map[string]store.Status // by ID, the bindings that must answer and have not
	refusals map[string]string       // by ID, their lines in the error
	leaving  map[string]store.Status // by ID, the former targets that still had the canary at the last reading
	taken    int                     // how many bindings had the subject in effect at the last reading

	// absent are the bindings whose statuses had lapsed before the Wait first saw them. Either
	// they crashed earlier, or Redis has only just come back, and then they will report soon.
	absent map[string]store.Status
	gone   map[string]bool // those of them that did not return in time

	began        time.Time // the first reading, or the first after a gap
	read         time.Time // the last reading
	graceEnds    time.Time // before this, a lapsed status is no sign of a crash
	firstRefusal time.Time
}

// NewWait returns a Wait for subject, such as "revision 7". ttl is the waiter's own.
func NewWait(subject string, ttl time.Duration) *Wait {
	return &Wait{
		subject: subject, ttl: ttl,
		pending: map[string]store.Status{}, refusals: map[string]string{}, absent: map[string]store.Status{}, gone: map[string]bool{},
	}
}

// A reaction is what one status says of the subject. The zero value is that of a binding that has yet to see it.
type reaction struct {
	unconcerned bool // the subject is not meant for it
	leaving     bool // it still has a canary that is no longer meant for it; its silence is no refusal
	taken       bool
	refusal     string
	expected    bool // it is a known target of the canary, so its silence is a refusal even if it was never seen running
}

// Revision takes in a reading, and reports whether a revision's outcome is known.
func (w *Wait) Revision(fleet store.Fleet, revision int64) bool {
	// If Redis had lost the config when revision was written, bindings never see that number:
	// they get its values in the revision that the write-back makes.
	wanted := max(revision, fleet.Restored)
	return w.update(fleet, func(s store.Status) reaction {
		switch {
		case s.LanesOnly:
			return reaction{unconcerned: true}
		case !fleet.Recognizes(s):
			return reaction{}
		case s.Rejected != 0 && s.Rejected == revision, s.Rejected != 0 && s.Rejected >= wanted && s.Revision < wanted:
			return reaction{refusal: cmp.Or(s.Error, "no reason given")}
		}
		return reaction{taken: s.Revision >= wanted}
	})
}

// Canary takes in a reading, and reports whether a canary's outcome is known.
// Only reports on revision, or a later one, count.
func (w *Wait) Canary(fleet store.Fleet, k *store.Canary, revision int64) bool {
	return w.update(fleet, func(s store.Status) reaction {
		switch {
		case !TargetsBinding(k, s):
			return reaction{unconcerned: true, leaving: s.Canary == k.ID && s.InCanary}
		case !reportsOn(fleet, s, k, revision):
			return reaction{expected: k.Chosen[s.Process] || s.Canary == k.ID}
		}
		return reaction{taken: s.InCanary && s.CanaryError == "", refusal: s.CanaryError, expected: true}
	})
}

// reportsOn reports whether s tells what its binding makes of k over revision, or a later one.
func reportsOn(fleet store.Fleet, s store.Status, k *store.Canary, revision int64) bool {
	return s.Canary == k.ID && fleet.Recognizes(s) && max(s.Revision, s.Rejected) >= revision
}

// update takes in a reading, and reports whether the outcome is known.
func (w *Wait) update(fleet store.Fleet, reactionOf func(store.Status) reaction) bool {
	now := fleet.Now
	if w.read.IsZero() {
		w.began = now
	} else if now.Sub(w.read) > longestGap {
		w.began, w.graceEnds = now, now.Add(w.ttl) // Redis was away, so the bindings need time to report again
	}
	w.read, w.taken, w.leaving = now, 0, map[string]store.Status{}

	for _, s := range fleet.Statuses {
		_, awaited := w.pending[s.ID]
		delete(w.pending, s.ID)
		delete(w.absent, s.ID)
		// A binding that stops while it is awaited may have died of the change. One that had stopped before has not.
		neverSeenRunning := !awaited && !s.Running(now)
		switch r := reactionOf(s); {
		case r.leaving && s.Running(now):
			w.leaving[s.ID] = s
		case r.unconcerned, neverSeenRunning && s.Closed, neverSeenRunning && r.taken && !r.expected: // nothing to wait for
		case neverSeenRunning && w.mayReturn(s):
			w.absent[s.ID] = s
		case neverSeenRunning && !r.expected:
			w.gone[s.ID] = true
		case r.refusal != "":
			w.refuse(s, r.refusal)
		case r.taken && !neverSeenRunning:
			w.taken++
		case !s.Closed:
			w.pending[s.ID] = s
		}
	}
	maps.DeleteFunc(w.absent, func(_ string, s store.Status) bool { return !w.mayReturn(s) })
	for _, s := range w.pending {
		if !s.Running(now) && now.After(w.graceEnds) {
			w.refuse(s, "it stopped reporting, and may have crashed")
		}
	}
	if len(w.refusals) > 0 {
		return len(w.pending) == 0 || now.Sub(w.firstRefusal) > stragglerTimeout
	}
	return len(w.pending)+len(w.absent)+len(w.leaving) == 0 && !fleet.Lost
}

// mayReturn reports whether a binding whose status has lapsed may be alive and about
// to report, which it does at least every half TTL. One of the first release does not
// say its TTL, so the waiter's stands in.
func (w *Wait) mayReturn(s store.Status) bool {
	return w.read.Sub(w.began) < cmp.Or(time.Duration(s.TTL)*time.Millisecond, w.ttl)/2
}

func (w *Wait) refuse(s store.Status, reason string) {
	if len(w.refusals) == 0 {
		w.firstRefusal = w.read
	}
	delete(w.pending, s.ID)
	w.refusals[s.ID] = line(s.Host, s.ID, reason)
}

// Gone returns the IDs of the bindings whose statuses had lapsed, and that did not report again in time.
func (w *Wait) Gone() []string { return slices.Collect(maps.Keys(w.gone)) }

// Refused returns nil, or an ErrRejected with a line for each refusal.
func (w *Wait) Refused() error {
	return rejection(w.subject, slices.Collect(maps.Values(w.refusals)))
}

// Unanswered returns the error of a Wait that cause has cut short.
func (w *Wait) Unanswered(cause error) error {
	var names []string
	for _, silent := range []map[string]store.Status{w.pending, w.absent, w.leaving} {
		for _, s := range silent {
			names = append(names, oneLine(fmt.Sprintf("%s (%s)", s.Host, s.ID)))
		}
	}
	slices.Sort(names)
	if len(names) > 10 {
		names = append(names[:10], fmt.Sprint(len(names)-10, " more"))
	}
	return fmt.Errorf("%s: no answer yet from %s: %w", w.subject, cmp.Or(strings.Join(names, ", "), "the bindings"), cause)
}

// rejection returns an ErrRejected that lists lines, or nil if there are none.
func rejection(subject string, lines []string) error {
	if len(lines) == 0 {
		return nil
	}
	return errs.New(errs.ErrRejected, "%s was rejected by:\n  %s", subject, strings.Join(slices.Sorted(slices.Values(lines)), "\n  "))
}

// line is one binding's part of a rejection.
func line(host, id, reason string) string {
	return oneLine(fmt.Sprintf("%s (%s): %s", host, id, reason))
}

func oneLine(text string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsControl(c) {
			return ' '
		}
		return c
	}, text)
}
