package endpoints

import "github.com/rollcall/rollcall/internal/store"

// Record returns the record of a listed instance. It is the zero Record if the
// service is not followed, or does not list that ID.
func (s *Set[S]) Record(service, id string) store.Record {
	f := s.hub.Find(feedOf(service))
	if f == nil {
		return store.Record{}
	}
	v := f.View().(*view)
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.members.live[id]
}
