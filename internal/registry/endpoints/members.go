package endpoints

import (
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

// members are the instances of a service as one caller sees them. They follow Redis's records,
// except where an outage or a Redis that has gone back in time may have made those wrong.
// It is a plain value, with no lock and no clock.
type members struct {
	live     map[string]store.Record
	vanished map[string]time.Time     // those of live that Redis no longer lists, and since when
	left     map[string]time.Time     // by owner, registrations that have unregistered, and when to forget that
	changes  map[string]*store.Record // not yet shown; see Sink.Show
	unsaved  bool                     // the saved list is out of date; a change of Body.Load alone does not count
}

func newMembers() members {
	return members{
		live: map[string]store.Record{}, vanished: map[string]time.Time{}, left: map[string]time.Time{}, changes: map[string]*store.Record{},
	}
}

// isNewcomer reports whether r would list a registration that is not listed now.
func (m *members) isNewcomer(r store.Record) bool {
	return r.State == store.Live && m.live[r.ID].Owner != r.Owner && !m.hasLeft(r)
}

func (m *members) hasLeft(r store.Record) bool {
	_, left := m.left[r.Owner]
	return left
}

// read takes in a record of a snapshot or an event.
func (m *members) read(r store.Record, now time.Time) {
	if r.State == store.Unregistered {
		m.rememberLeaving(r, now)
	}
	known, isKnown := m.live[r.ID]
	switch {
	case r.State == store.Live && !m.hasLeft(r):
		m.list(r, known)
	case !isKnown:
		if r.State == store.Unregistered || r.State != store.Live && r.Drained() {
			m.changes[r.ID] = &r // it is not listed, but a caller may still call it as a lapsed instance, and must stop
		}
	case r.Owner != known.Owner && r.Started < known.Started, r.State == store.Live:
		m.vanish(r.ID, now) // Redis has gone back to an earlier registration of this ID
	case r.State == store.Unregistered, r.Drained() && !known.Drained():
		m.remove(r.ID)
		m.changes[r.ID] = &r
	default:
		// It has expired. With the zero time, expire removes it at once, unless an outage has
		// ended less than a TTL ago: that may be what kept it from renewing.
		m.vanish(r.ID, time.Time{})
	}
}

func (m *members) list(r, known store.Record) {
	if r.Owner == known.Owner && r.Seq < known.Seq {
		// Redis has gone back. The owner's next heartbeat repairs that, and until then
		// an instance that has begun to drain must not get calls again.
		r.Seq, r.Body = known.Seq, known.Body
	}
	known.Body.Load = r.Body.Load
	m.unsaved = m.unsaved || r.Owner != known.Owner || r.Drain != known.Drain || !r.Body.Equal(known.Body)
	m.live[r.ID], m.changes[r.ID] = r, &r
	delete(m.vanished, r.ID)
}

// rememberLeaving keeps an unregistered instance from coming back with an older copy of
// Redis. That is needed only for a TTL: by then its lease has lapsed in every copy, and
// withoutLapsedNewcomers leaves it out. The ten minutes allow for masters whose clocks differ.
func (m *members) rememberLeaving(r store.Record, now time.Time) {
	if !m.hasLeft(r) {
		m.left[strings.Clone(r.Owner)] = now.Add(r.TTL + 10*time.Minute) // the clone lets the event's text be freed
	}
}

func (m *members) forgetLeavings(now time.Time) {
	for owner, until := range m.left {
		if now.After(until) {
			delete(m.left, owner)
		}
	}
}

// replace takes in a snapshot.
func (m *members) replace(records []store.Record, now time.Time) {
	listed := make(map[string]bool, len(records))
	for _, r := range records {
		listed[r.ID] = true
		m.read(r, now)
	}
	for id := range m.live {
		if !listed[id] {
			m.vanish(id, now)
		}
	}
}

func (m *members) vanish(id string, since time.Time) {
	if _, already := m.vanished[id]; !already {
		m.vanished[id] = since
	}
}

func (m *members) remove(id string) {
	delete(m.live, id)
	delete(m.vanished, id)
	m.changes[id], m.unsaved = nil, true
}

// expire removes the vanished members that have had a TTL since the end of the
// last outage to register again. It returns the time until the next is due, or 0.
func (m *members) expire(regained, now time.Time) (next time.Duration) {
	for id, since := range m.vanished {
		if regained.After(since) {
			since = regained
		}
		if left := since.Add(m.live[id].TTL).Sub(now); left <= 0 {
			m.remove(id)
		} else {
			next = task.Sooner(next, left)
		}
	}
	return next
}
