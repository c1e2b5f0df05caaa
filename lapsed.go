package rollcall

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/call/httpcall"
	"github.com/rollcall/rollcall/internal/call/lapse"
	"github.com/rollcall/rollcall/internal/task"
)

// This file lets calls go on to instances whose leases have lapsed; see package lapse.

// WatchConnected is [Client.WatchAll] for an adapter that keeps connections of its own,
// as the one for gRPC does. When leases lapse, its lists go on holding each instance
// for which connected reports an unbroken connection since the given time. Such an
// instance is Draining unless more than half of the service's leases have lapsed.
//
// One false, an Unregister, an operator's drain or 15 minutes without a call to the
// service takes it off. connected runs on the client's goroutines, and must return promptly.
//
// A list is made only when the one before has been received, so a slow reader costs
// little. If the service has changed while a list waited, the newest follows at once.
func (c *Client) WatchConnected(ctx context.Context, name string, connected func(inst Instance, since time.Time) bool) (<-chan []Instance, error) {
	return c.watch(ctx, name, func(s *service) (<-chan []Instance, func()) { return c.watchConnected(s, connected) })
}

func (c *Client) watchConnected(s *service, connected func(Instance, time.Time) bool) (lists <-chan []Instance, stop func()) {
	w := c.newLapseWatch(s.name)
	w.Evidence = func(inst Instance, lapsed time.Time) lapse.Evidence {
		// A caller learns of a lapse up to a TTL and two resyncs after the last heartbeat. The instance
		// may have died right after that, so a later connection may be to whatever took its address over.
		if connected(inst, lapsed.Add(-c.opts.TTL-2*c.opts.RefreshInterval)) {
			return lapse.Proven
		}
		return lapse.Gone
	}
	// A snapshot is cheap to take, since it only points to immutable state. Calling it copies the
	// list, which the goroutine below does once the reader has received the one before.
	type snapshot func() []Instance
	take := func(v lapse.Selection[Instance]) snapshot {
		listed := s.pool.state.Load().endpoints
		return func() []Instance { return listWith(listed, v.Kept, v.Waiting) }
	}
	var newest task.Watchers[snapshot]
	w.Show = func(v lapse.Selection[Instance]) { newest.Send(func() snapshot { return take(v) }) }
	stopWatch := c.lapses.Add(s.name, w)
	snapshots, stopSnapshots := newest.Add(func() snapshot { return take(lapse.Selection[Instance]{}) })

	made, stopped := make(chan []Instance), make(chan struct{})
	var making sync.WaitGroup
	making.Go(func() {
		defer close(made)
		for list := range snapshots {
			select {
			case made <- list():
			case <-stopped:
			}
		}
	})
	return made, func() {
		stopWatch()
		stopSnapshots()
		close(stopped)
		making.Wait()
	}
}

func (c *Client) newLapseWatch(service string) *lapse.Watch[Instance] {
	return &lapse.Watch[Instance]{
		Period: c.opts.TTL / 10, Log: c.log.With("service", service), Changed: c.presence.Changed,
		Calls: func() (calls uint64) {
			c.calls.Each(func(of string, e *Endpoint) {
				if of == service {
					ended, _ := e.run.Calls()
					calls += ended
				}
			})
			return calls
		},
	}
}

// listWith returns a copy of the listed instances and of the lapsed ones, sorted by ID. Those that wait are Draining.
func listWith(listed []*Endpoint, kept, waiting map[string]Instance) []Instance {
	var list []Instance
	for _, inst := range kept {
		list = append(list, inst.clone())
	}
	for _, inst := range waiting {
		inst.Draining = true
		list = append(list, inst.clone())
	}
	// An instance leaves the Pool just after its lapse is noted. Until then it is here twice, and the first counts.
	list = append(list, instancesOf(listed)...)
	slices.SortStableFunc(list, func(a, b Instance) int { return cmp.Compare(a.ID, b.ID) })
	return slices.CompactFunc(list, func(a, b Instance) bool { return a.ID == b.ID })
}

// newHTTPService goes by the proofs that [Client.Handler] gives, and renews them with probes.
func (c *Client) newHTTPService(s *service) *httpService {
	h, wider, w := new(httpService), c.NewPool(s.name, nil), c.newLapseWatch(s.name)
	h.calls = httpcall.Service{Namespace: c.opts.Namespace, Name: s.name, Log: w.Log, Disproved: w.Review}
	h.wider, h.lapses = wider, w
	h.pool.Store(&s.pool)
	w.Evidence = func(inst Instance, _ time.Time) lapse.Evidence {
		switch age, proven := h.calls.ProofAge(inst.registration()); {
		case !proven, age >= lapse.Patience:
			return lapse.Gone
		case age >= c.opts.TTL-w.Period: // it would be too old before the next review
			return lapse.Stale
		}
		return lapse.Proven
	}
	w.Renew = func(inst Instance) {
		if age, _ := h.calls.ProofAge(inst.registration()); age > c.opts.TTL/3 {
			c.link.Tasks.Go(func() {
				ctx, cancel := context.WithTimeout(c.link.Life, max(c.opts.TTL/2, leastProbeTime))
				defer cancel()
				if h.calls.Probe(ctx, inst.registration()) {
					w.Review()
				}
			})
		}
	}
	w.Show = func(v lapse.Selection[Instance]) {
		if len(v.Kept) > 0 {
			wider.Set(listWith(s.pool.state.Load().endpoints, v.Kept, nil))
			h.pool.Store(wider)
		} else {
			h.pool.Store(&s.pool)
			wider.Set(nil)
		}
		h.calls.Retain(func(id string) bool { return s.lists(id) || v.Has(id) })
	}
	h.stopLapses = c.lapses.Add(s.name, w)
	return h
}

// leastProbeTime lets a probe to a silent host end as a failure to connect, also under a short TTL.
const leastProbeTime = 3 * time.Second

func (s *service) lists(id string) bool {
	_, found := slices.BinarySearchFunc(s.pool.state.Load().endpoints, id, func(e *Endpoint, id string) int { return cmp.Compare(e.ID, id) })
	return found
}

// takesOrdinaryCalls is true of the instances that may be kept after a lapse. Only they count
// in whether more than half of a service has lapsed.
func takesOrdinaryCalls(inst *Instance) bool { return !inst.Draining && inst.Lane == "" }

// noteLapses tells the service's watches of changes. Call it before those go into the Pool, so that
// a lapsed instance is kept before it is removed, and call applied afterwards. An instance that
// is removed has lapsed, unless it is among the dismissed.
func (s *service) noteLapses(changes map[string]*Instance, dismissed map[string]bool) (applied func()) {
	watches := s.pool.client.lapses.Of(s.name)
	if len(watches) == 0 {
		return func() {}
	}
	lapsed, listed := map[string]Instance{}, 0
	for _, e := range s.pool.state.Load().endpoints {
		switch inst, changed := changes[e.ID]; {
		case !takesOrdinaryCalls(&e.Instance):
		case !changed:
			listed++
		case inst == nil && !dismissed[e.ID]:
			lapsed[e.ID] = e.Instance
		}
	}
	var ids []string
	for id, inst := range changes {
		if inst != nil {
			if ids = append(ids, id); takesOrdinaryCalls(inst) {
				listed++
			}
		}
	}
	if len(lapsed) > 0 {
		for _, w := range watches {
			w.Lapse(lapsed, listed)
		}
	}
	return func() {
		for _, w := range watches {
			w.Listed(ids, dismissed, listed)
		}
	}
}
