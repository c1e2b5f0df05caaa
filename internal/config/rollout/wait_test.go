package rollout

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/store"
)

var start = time.Unix(1_000_000, 0)

const ttl = 10 * time.Second

// running returns a status that lasts until start plus ttl.
func running(id string, revision int64) store.Status {
	return store.Status{ID: id, Host: "h", Process: id, Expires: start.Add(ttl), Revision: revision, Epoch: "e", Tag: fmt.Sprint("t", revision)}
}

func with(s store.Status, edit func(*store.Status)) store.Status {
	edit(&s)
	return s
}

func lapsed(s *store.Status)   { s.Expires = start.Add(-time.Second) }
func renewed(s *store.Status)  { s.Expires = start.Add(time.Hour) }
func closed(s *store.Status)   { s.Closed = true }
func rejects(s *store.Status)  { s.Rejected, s.Error, s.Tag = 7, "bad\nvalue", "t7" }
func inCanary(s *store.Status) { s.Canary, s.InCanary = "k", true }

// A phase is statuses that stand from some time on.
type phase struct {
	from     time.Duration
	statuses []store.Status
}

func from(d time.Duration, statuses ...store.Status) phase { return phase{d, statuses} }

// run reads the fleet every half second, but for the outage, and returns when the outcome was known.
func run(phases []phase, outage [2]time.Duration, feed func(store.Fleet) bool) time.Duration {
	for now := time.Duration(0); now < time.Minute; now += time.Second / 2 {
		fleet := store.Fleet{Now: start.Add(now), Revision: 7, Epoch: "e", Tag: "t7"}
		for _, p := range phases {
			if p.from <= now {
				fleet.Statuses = p.statuses
			}
		}
		if down := outage[0] < now && now < outage[1]; !down && feed(fleet) {
			return now
		}
	}
	return -1
}

func outcome(w *Wait) string {
	if err := w.Refused(); err != nil {
		return err.Error()
	}
	return ""
}

func TestWaitForARevision(t *testing.T) {
	const s, refused, crashed = time.Second, "it was rejected by:\n  h (a): bad value", "it was rejected by:\n  h (a): it stopped reporting, and may have crashed"
	old, done := running("a", 6), running("a", 7)
	for _, test := range []struct {
		name    string
		phases  []phase
		outage  [2]time.Duration
		known   time.Duration
		outcome string
		gone    []string
	}{
		{name: "nobody to wait for"},
		{name: "all take it", phases: []phase{from(0, old, running("b", 7)), from(2*s, done, running("b", 7))}, known: 2 * s},
		{name: "one refuses", phases: []phase{from(0, with(old, rejects))}, outcome: refused},
		{name: "a straggler gets a second", phases: []phase{from(0, with(old, rejects), running("b", 6))}, known: 3 * s / 2, outcome: refused},
		{name: "one closes", phases: []phase{from(0, old), from(s, with(old, closed))}, known: s},
		{name: "one stops reporting", phases: []phase{from(0, old)}, known: ttl, outcome: crashed},
		{name: "its status is lost", phases: []phase{from(0, old), from(s)}, known: ttl, outcome: crashed},
		{name: "a reused number does not count", phases: []phase{from(0, with(done, func(s *store.Status) { s.Tag = "other" })), from(s, done)}, known: s},
		{name: "a lapse in an outage is forgiven", phases: []phase{from(0, old), from(22*s, with(done, renewed))}, outage: [2]time.Duration{s, 20 * s}, known: 22 * s},
		{name: "one that lapsed in an outage just before refuses", phases: []phase{from(0, with(old, lapsed)), from(3*s, with(old, rejects))}, known: 3 * s, outcome: refused},
		{name: "one that crashed earlier is not blamed", phases: []phase{from(0, with(old, lapsed))}, known: ttl / 2, gone: []string{"a"}},
		{name: "one that closed earlier is not awaited", phases: []phase{from(0, with(with(old, lapsed), closed))}},
		{name: "an observer's older failure is not charged", phases: []phase{from(0, with(done, func(s *store.Status) { s.Rejected, s.Error = 6, "x" }))}},
	} {
		t.Run(test.name, func(t *testing.T) {
			w := NewWait("it", ttl)
			assert.Equal(t, test.known, run(test.phases, test.outage, func(f store.Fleet) bool { return w.Revision(f, 7) }))
			assert.Equal(t, test.outcome, outcome(w))
			assert.Equal(t, test.gone, w.Gone())
		})
	}
}

func TestWaitForACanary(t *testing.T) {
	k := &store.Canary{ID: "k", Target: store.Target{Percent: 50}, Chosen: map[string]bool{"a": true}}
	target, other := running("a", 7), running("b", 7)
	for _, test := range []struct {
		name    string
		phases  []phase
		known   time.Duration
		taken   int
		outcome string
	}{
		{"only targets are awaited", []phase{from(0, target, other), from(time.Second, with(target, inCanary), other)}, time.Second, 1, ""},
		{"a report on an older revision does not count", []phase{from(0, with(running("a", 6), inCanary)), from(time.Second, with(target, inCanary))}, time.Second, 1, ""},
		{"a refusal", []phase{from(0, with(target, func(s *store.Status) { s.Canary, s.CanaryError = "k", "no" }))}, 0, 0, "h (a): no"},
		{"a target that took it and died", []phase{from(0, with(with(target, inCanary), lapsed))}, ttl / 2, 0, "stopped reporting"},
		{"a former target has to let go", []phase{from(0, with(target, inCanary), with(other, inCanary)), from(time.Second, with(target, inCanary), other)}, time.Second, 1, ""},
		{"a former target that died is not blamed", []phase{from(0, with(with(target, inCanary), renewed), with(other, inCanary))}, ttl, 1, ""},
		{"a target that closed", []phase{from(0, with(with(target, inCanary), closed), other)}, 0, 0, ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			w := NewWait("it", ttl)
			assert.Equal(t, test.known, run(test.phases, [2]time.Duration{}, func(f store.Fleet) bool { return w.Canary(f, k, 7) }))
			assert.Equal(t, test.taken, w.taken)
			assert.Equal(t, test.outcome == "", w.Refused() == nil)
			assert.Contains(t, outcome(w), test.outcome)
		})
	}
}

func TestChoose(t *testing.T) {
	fleet := store.Fleet{Now: start}
	for i, id := range []string{"a", "b", "c", "d", "e", "f"} {
		fleet.Statuses = append(fleet.Statuses, with(running(id, 1), func(s *store.Status) { s.Labels = map[string]string{"zone": fmt.Sprint(i / 3)} }))
	}
	released, second := with(running("0", 1), func(s *store.Status) { s.Process = "" }), with(running("a2", 1), func(s *store.Status) { s.Process = "a" })
	fleet.Statuses = append(fleet.Statuses, released, second, with(running("1", 1), lapsed))
	zone := map[string]string{"zone": "1"}
	earlier := func(percent int, chosen ...string) *store.Canary {
		k := &store.Canary{Target: store.Target{Percent: percent}, Chosen: map[string]bool{}}
		for _, id := range chosen {
			k.Chosen[id] = true
		}
		return k
	}
	for _, test := range []struct {
		name    string
		target  store.Target
		earlier *store.Canary
		want    []string
	}{
		{"rounds up", store.Target{Percent: 1}, nil, []string{"a"}},
		{"counts running processes that can take it", store.Target{Percent: 50}, nil, []string{"a", "b", "c"}},
		{"a share of those with the labels", store.Target{Labels: zone, Percent: 50}, nil, []string{"d", "e"}},
		{"all are not named", store.Target{Labels: zone}, nil, nil},
		{"widening keeps", store.Target{Percent: 50}, earlier(10, "f"), []string{"a", "b", "f"}},
		{"also where the fleet has shrunk", store.Target{Percent: 11}, earlier(10, "e", "f"), []string{"e", "f"}},
		{"and from a zone to the fleet", store.Target{Percent: 60}, &store.Canary{Target: store.Target{Labels: zone}}, []string{"a", "d", "e", "f"}},
		{"narrowing adds none", store.Target{Percent: 10}, earlier(50, "d", "e", "f"), []string{"d"}},
	} {
		chosen, err := Choose(fleet, test.target, test.earlier)
		require.NoError(t, err, test.name)
		assert.Equal(t, test.want, slices.Sorted(maps.Keys(chosen)), test.name)
	}
	for _, bad := range []store.Target{{}, {Percent: -1}, {Percent: 101}, {Labels: map[string]string{"zone": "2"}}, {Labels: map[string]string{"rack": ""}}} {
		_, err := Choose(fleet, bad, nil)
		assert.Error(t, err, "%v", bad)
	}
}
