package binder

import (
	"slices"
	"sync"
)

// appendLast appends item, and drops from the front what would make list longer than limit.
func appendLast[T any](list []T, item T, limit int) []T {
	return append(list[max(len(list)+1-limit, 0):], item)
}

// recentIDs remembers the last 1,000 IDs that were added. It is safe for concurrent use.
type recentIDs struct {
	mu  sync.Mutex
	ids []string
}

// add reports whether id is new.
func (r *recentIDs) add(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.Contains(r.ids, id) {
		return false
	}
	r.ids = appendLast(r.ids, id, 1000)
	return true
}

func (r *recentIDs) has(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Contains(r.ids, id)
}

func (r *recentIDs) remove(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ids = slices.DeleteFunc(r.ids, func(other string) bool { return other == id })
}
