package rollcall

import (
	"sync/atomic"

	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

// A service shows the records of one service to its Pool and its watchers.
type service struct {
	used     atomic.Bool
	pool     Pool
	name     string
	watchers task.Watchers[[]Instance]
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
	changed := s.pool.apply(changes)
	if changed {
		s.watchers.Send(s.pool.instances)
	}
	return changed
}
