package rollcall

import (
	"slices"
	"sync/atomic"

	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

// A service shows the records of one service to its Pool and its watchers.
type service struct {
	used atomic.Bool
	pool Pool
	name string
	http atomic.Pointer[httpService] // nil until Transport calls it

	watchers, allWatchers task.Watchers[[]Instance] // the latter get the instances of lanes too
}

func (c *Client) newService(name string) *service {
	s := &service{name: name}
	c.initPool(&s.pool, name)
	return s
}

func (s *service) use() {
	if !s.used.Load() { // a store on every pick would bounce between cores
		s.used.Store(true)
	}
}

// WasUsed is also true while lapsed instances may get calls, since the list may be empty then.
func (s *service) WasUsed() bool {
	h := s.http.Load()
	return s.used.Swap(false) || h != nil && h.lapses.Open()
}

func (s *service) Stop() {
	s.pool.stop()
	if h := s.http.Load(); h != nil {
		h.stopLapses()
		h.wider.stop()
	}
}

func (s *service) Show(records map[string]*store.Record) bool {
	changes := make(map[string]*Instance, len(records))
	dismissed := map[string]bool{}
	for id, r := range records {
		switch changes[id] = nil; {
		case r == nil:
		case r.State == store.Live:
			changes[id] = new(instanceOf(s.name, *r))
		default:
			dismissed[id] = true
		}
	}
	applied := s.noteLapses(changes, dismissed)
	defer applied()
	before := s.pool.state.Load().ordinary.endpoints
	if !s.pool.apply(changes) {
		return false
	}
	s.allWatchers.Send(s.pool.allInstances)
	if !slices.Equal(before, s.pool.state.Load().ordinary.endpoints) {
		s.watchers.Send(s.pool.instances)
		s.pool.client.routes.listChanged(s)
	}
	return true
}

func watchOrdinary(s *service) (lists <-chan []Instance, stop func()) {
	return s.watchers.Add(s.pool.instances)
}

func watchAll(s *service) (lists <-chan []Instance, stop func()) {
	return s.allWatchers.Add(s.pool.allInstances)
}
