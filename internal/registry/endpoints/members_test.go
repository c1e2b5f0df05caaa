package endpoints

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/internal/store"
)

func TestWhatACallerBelieves(t *testing.T) {
	const ttl = 10 * time.Second
	// Registration n of the ID "a", at its seq-th update.
	record := func(state store.State, n int64, seq uint64) []store.Record {
		return []store.Record{{
			ID: "a", State: state, Owner: fmt.Sprint("owner", n), Started: n, Seq: seq, TTL: ttl, Body: store.Body{Addr: fmt.Sprint(n, ":", seq)},
		}}
	}
	live, gone, expired := store.Live, store.Unregistered, store.Expired
	type snapshots [][]store.Record
	for name, c := range map[string]struct {
		snapshots  snapshots
		outage     bool   // has just ended
		now, later string // the address listed at once, and a TTL later
	}{
		"an update":                         {snapshots{record(live, 1, 1), record(live, 1, 2)}, false, "1:2", "1:2"},
		"a restart":                         {snapshots{record(live, 1, 5), record(live, 2, 1)}, false, "2:1", "2:1"},
		"a restart after leaving":           {snapshots{record(live, 1, 1), record(gone, 1, 1), record(live, 2, 1)}, false, "2:1", "2:1"},
		"leaving":                           {snapshots{record(live, 1, 1), record(gone, 1, 1)}, true, "", ""},
		"expiry":                            {snapshots{record(live, 1, 1), record(expired, 1, 1)}, false, "", ""},
		"expiry after an outage":            {snapshots{record(live, 1, 1), record(expired, 1, 1)}, true, "1:1", ""},
		"a return after expiry":             {snapshots{record(live, 1, 1), record(expired, 1, 1), record(live, 1, 1)}, true, "1:1", "1:1"},
		"a wipe":                            {snapshots{record(live, 1, 1), nil}, false, "1:1", ""},
		"a rewind to before it left":        {snapshots{record(live, 1, 1), record(gone, 1, 1), record(live, 1, 1)}, true, "", ""},
		"a rewind to before an update":      {snapshots{record(live, 1, 2), record(live, 1, 1)}, true, "1:2", "1:2"},
		"a rewind to a forerunner's end":    {snapshots{record(live, 2, 1), record(gone, 1, 1)}, false, "2:1", ""},
		"a rewind to a forerunner who left": {snapshots{record(gone, 1, 1), record(live, 2, 1), record(live, 1, 1)}, false, "2:1", ""},
	} {
		t.Run(name, func(t *testing.T) {
			m, now, regained := newMembers(), time.Now(), time.Time{}
			if c.outage {
				regained = now
			}
			for _, records := range c.snapshots {
				m.replace(records, now)
			}
			m.expire(regained, now)
			assert.Equal(t, c.now, m.live["a"].Body.Addr)
			m.expire(regained, now.Add(ttl))
			assert.Equal(t, c.later, m.live["a"].Body.Addr)
		})
	}
}

func TestANewLoadAloneIsNotWorthSaving(t *testing.T) {
	m, r := newMembers(), store.Record{ID: "a", State: store.Live, Owner: "owner", Seq: 1}
	m.read(r, time.Now())
	m.unsaved = false
	r.Seq, r.Body.Load = 2, 7
	m.read(r, time.Now())
	assert.False(t, m.unsaved)
	r.Seq, r.Body.Draining = 3, true
	m.read(r, time.Now())
	assert.True(t, m.unsaved)
}

func TestLeavingsAreForgotten(t *testing.T) {
	m, now := newMembers(), time.Now()
	m.read(store.Record{ID: "a", State: store.Unregistered, Owner: "old"}, now.Add(-time.Hour))
	m.read(store.Record{ID: "b", State: store.Unregistered, Owner: "recent"}, now)
	m.forgetLeavings(now)
	assert.Equal(t, []string{"recent"}, slices.Collect(maps.Keys(m.left)))
}
