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

func (s *service) WasUsed() bool { return s.used.Swap(false) }
func (s *service) Stop()         { s.pool.stop() }

func (s *service) Show(records map[string]*store.Record) bool {
	changes := make(map[string]*Instance, len(records))
	for id, r := range records {
		if changes[id] = nil; r != nil {
			changes[id] = new(instanceOf(s.name, *r))
		}
	}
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

func (s *service) watch(withLanes bool) (lists <-chan []Instance, stop func()) {
	if withLanes {
		return s.allWatchers.Add(s.pool.allInstances)
	}
	return s.watchers.Add(s.pool.instances)
}
