package endpoints

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/feed"
	"github.com/rollcall/rollcall/internal/store"
)

// A view turns a service's feed into changes for its Sink.
type view struct {
	*shared
	name string
	sink Sink

	saves atomic.Bool // its list goes to the state directory; false while only the console looks at it

	// Only the feed's goroutine changes members, and it may read them without mu.
	mu      sync.Mutex
	members members

	// Owned by the feed's goroutine.
	file          listFile
	loaded        bool // from Redis, at least once
	nextShow      time.Time
	nextForget    time.Time
	warnedCorrupt bool
}

func (*view) LoadsDoHarm() bool { return false }

func (v *view) Saved() (resume func()) {
	if !v.file.read() {
		return nil
	}
	return func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.members.replace(v.file.take(), time.Now())
	}
}

func (v *view) Load(ctx context.Context, _ store.Version) (loaded feed.Loaded, err error) {
	if !v.loaded {
		// If no client has been running, nobody has swept this service.
		if err := v.sweep(ctx, []string{v.name}); err != nil && !store.Refused(err) {
			return loaded, err
		}
	}
	version, records, err := v.store.ReadService(ctx, v.name)
	if err != nil {
		return loaded, err
	}
	believed := records.Good
	if v.loaded {
		if believed, err = v.withoutLapsedNewcomers(ctx, believed); err != nil {
			return loaded, err
		}
	}
	if records.Corrupt != nil && !v.warnedCorrupt {
		v.link.Log.Warn("rollcall: ignoring a corrupt record", "service", v.name, "error", records.Corrupt)
	}
	loaded.Version, v.warnedCorrupt = version, records.Corrupt != nil
	if len(believed) < len(records.Good) { // look again soon, since no event tells when a lease is renewed
		loaded.ReloadIn = min(v.link.RefreshInterval, v.link.TTL/4)
	}

	v.mu.Lock()
	defer v.mu.Unlock()
	now := time.Now()
	isLive := func(r store.Record) bool { return r.State == store.Live }
	if saved := v.file.take(); len(saved) > 0 && !slices.ContainsFunc(believed, isLive) {
		// An outage may have ended just before this process began, and the providers
		// not have renewed yet. The saved ones get a TTL to do so.
		v.members.replace(saved, now)
		v.members.replace(nil, now)
	}
	v.members.replace(believed, now)
	v.members.unsaved, v.loaded = v.members.unsaved || !v.loaded, true
	return loaded, nil
}

// withoutLapsedNewcomers guards against a Redis that has gone back in time: it saves,
// an instance stops, Redis restarts from the saved state, and the instance is listed
// again. So a record that is new to this caller counts only while its lease runs. A live
// instance whose lease lapsed in the outage is left out too, until a later snapshot shows it renewed.
func (v *view) withoutLapsedNewcomers(ctx context.Context, records []store.Record) ([]store.Record, error) {
	var newcomers []string
	for _, r := range records {
		if v.members.isNewcomer(r) {
			newcomers = append(newcomers, r.ID)
		}
	}
	if len(newcomers) == 0 {
		return records, nil
	}
	lapsed, err := v.store.Lapsed(ctx, v.name, newcomers)
	return slices.DeleteFunc(slices.Clone(records), func(r store.Record) bool { return lapsed[r.ID] }), err
}

func (v *view) Apply(event store.Event) bool {
	records, ok := store.DecodeRecords(event.Change)
	if !ok {
		return false
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	now := time.Now()
	for _, r := range records.Good {
		v.members.read(r, now)
	}
	return true
}

// showGap, times the number of instances, is the least time between two lists.
// A list costs time in proportion to its length, so without the gap a rolling
// restart would cost the square. A change after a quiet spell shows at once.
const showGap = 10 * time.Microsecond

func (v *view) Flush(urgent bool) time.Duration {
	now := time.Now()
	if wait := v.nextShow.Sub(now); wait > time.Millisecond && !urgent {
		return wait
	}
	next := v.expire(now)
	if v.members.unsaved && v.loaded && v.saves.Load() {
		v.members.unsaved = false
		v.file.save(len(v.members.live) == 0, v.records)
	}
	if changes := v.members.changes; len(changes) > 0 {
		v.members.changes = map[string]*store.Record{}
		if v.sink.Show(changes) {
			v.nextShow = now.Add(time.Duration(len(v.members.live)) * showGap)
		}
	}
	return next
}

func (v *view) expire(now time.Time) (next time.Duration) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if now.After(v.nextForget) {
		v.nextForget = now.Add(time.Minute)
		v.members.forgetLeavings(now)
	}
	if len(v.members.vanished) == 0 {
		return 0
	}
	regained, lost := v.link.Contact.Regained()
	if lost {
		return v.link.TTL / 10
	}
	return v.members.expire(regained, now)
}

func (v *view) Close() {
	v.sink.Stop()
	if v.loaded && v.saves.Load() && len(v.members.live) == 0 && !v.link.Closing() {
		v.file.remove()
	}
}

// records and isEmpty may be called from any goroutine.
func (v *view) records() []store.Record {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Collect(maps.Values(v.members.live))
}

func (v *view) isEmpty() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.members.live) == 0
}
