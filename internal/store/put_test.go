package store

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/test/redistest"
)

func TestWhoOwnsAnID(t *testing.T) {
	// Two registrations of one client, and one of another.
	const a1, a2, b = "AAAAAAAAAAAAAAAA1", "AAAAAAAAAAAAAAAA2", "BBBBBBBBBBBBBBBB1"
	const first = 0 // a start that Redis has yet to set
	live := func(owner string, started int64, seq uint64) Record {
		return Record{State: Live, Owner: owner, Started: started, Seq: seq}
	}
	left := func(owner string, started int64) Record {
		return Record{State: Unregistered, Owner: owner, Started: started, Seq: 1}
	}
	cases := []struct {
		name     string
		writes   []Record
		conflict bool   // of the last write
		want     Record // but for its start
	}{
		{"a first registration takes the ID", []Record{live(a1, 5, 1), live(b, first, 1)}, false, live(b, 0, 1)},
		{"also from a start in the future", []Record{live(a1, 9e12, 1), live(b, first, 1)}, false, live(b, 0, 1)},
		{"the replaced one cannot return", []Record{live(a1, 5, 1), live(b, first, 1), live(a1, 5, 2)}, true, live(b, 0, 1)},
		{"nor can a repeat of its first write", []Record{live(a1, first, 1), live(b, first, 1), live(a1, first, 1)}, true, live(b, 0, 1)},
		{"nor can it unregister its successor", []Record{live(a1, 5, 1), live(b, first, 1), left(a1, 5)}, true, live(b, 0, 1)},
		{"after a loss, the later start wins if it is second", []Record{live(a1, 5, 1), live(b, 6, 1)}, false, live(b, 0, 1)},
		{"and if it is first", []Record{live(b, 6, 1), live(a1, 5, 1)}, true, live(b, 0, 1)},
		{"within a client the later number wins", []Record{live(a1, 9, 1), live(a2, 5, 1)}, false, live(a2, 0, 1)},
		{"so its delayed first write loses", []Record{live(a2, 5, 1), live(a1, first, 1)}, true, live(a2, 0, 1)},
		{"an update replaces the record", []Record{live(a1, 5, 1), live(a1, 5, 2)}, false, live(a1, 0, 2)},
		{"a delayed update is dropped", []Record{live(a1, 5, 3), live(a1, 5, 2)}, false, live(a1, 0, 3)},
		{"no update revives a tombstone", []Record{live(a1, 5, 1), left(a1, 5), live(a1, 5, 2)}, false, left(a1, 0)},
		{"a new registration does", []Record{live(a1, 5, 1), left(a1, 5), live(a2, first, 1)}, false, live(a2, 0, 1)},
	}
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		st := storeOn(t, s)
		for _, c := range cases {
			var last Outcome
			for _, r := range c.writes {
				r.ID, r.TTL, r.Body = "id", time.Hour, Body{Addr: "h:1", Weight: 1}
				outcomes, err := st.Put(t.Context(), []Claim{{Service: c.name, Record: r}})
				require.NoError(t, err, c.name)
				last = outcomes[0]
			}
			if c.conflict {
				assert.ErrorIs(t, last.Err, ErrConflict, c.name)
			} else {
				assert.NoError(t, last.Err, c.name)
			}
			_, records, err := st.ReadService(t.Context(), c.name)
			require.NoError(t, err, c.name)
			got := records.Good[0]
			assert.Equal(t, c.want, Record{State: got.State, Owner: got.Owner, Seq: got.Seq}, c.name)
		}
	})
}
