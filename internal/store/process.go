package store

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/wire"
)

func (s *Store) processesKey() string { return s.keyPrefix + "processes" }

// The fields that the hash of processes has for each.
const (
	processLeasePrefix  = "l:"
	processRecordPrefix = "p:"
)

// A Process is what a client says of itself.
type Process struct {
	ID        string              `json:"-"`
	Labels    map[string]string   `json:"labels,omitempty"`
	Started   int64               `json:"started"` // Unix milliseconds on its own clock
	Serves    map[string][]string `json:"serves,omitempty"`
	Calls     []string            `json:"calls,omitempty"`
	Aside     []Aside             `json:"aside,omitempty"`
	Lapsed    map[string][]string `json:"lapsed,omitempty"`
	Overrides map[string][]string `json:"overrides,omitempty"`
	Lacking   map[string][]string `json:"lacking,omitempty"`

	// Routes is nil if the process calls no service, or is of the second release, which ignores routes.
	Routes *RoutesReport `json:"routes,omitempty"`
	// Failing gives the cause for each service to which most calls fail. It is nil in the same
	// cases as Routes, so an empty map says that the process can tell, and that none fails.
	Failing map[string]string `json:"failing,omitzero"`
}

// A RoutesReport says which state of the routes a caller has in effect. It is part of the
// process's record, since a status of its own would be one more thing for idle processes to renew.
type RoutesReport struct {
	Epoch    string `json:"epoch,omitempty"`
	Tag      string `json:"tag,omitempty"`
	Revision int64  `json:"revision,omitempty"`
	Rejected int64  `json:"rejected,omitempty"` // the latest revision to write a bad value that is still stored
	Unread   bool   `json:"unread,omitempty"`   // it calls without routes
	Error    string `json:"error,omitempty"`    // the cause of either
}

// An Aside is an instance that a process has set aside.
type Aside struct {
	Service string `json:"service"`
	ID      string `json:"id"`
	Reason  string `json:"reason"`
}

// A ProcessWrite stores a process's record or, without one, renews its lease.
type ProcessWrite struct {
	ID     string
	Seq    uint64 // rises with each change of the record
	Record string
}

// WriteProcess keeps the process listed for ttl; 0 ends that. It returns ErrMissing if
// Redis lacks the record and w has none.
func (s *Store) WriteProcess(ctx context.Context, ttl time.Duration, w ProcessWrite) error {
	result, err := s.renew(ctx, Batch{TTL: ttl, Process: &w})
	return cmp.Or(err, result.Process)
}

// Processes returns those whose lease is running, oldest first, but for corrupt ones.
func (s *Store) Processes(ctx context.Context) ([]Process, error) {
	hash, now, err := s.readHash(ctx, s.processesKey())
	if err != nil {
		return nil, err
	}
	var processes []Process
	for field, lease := range hash {
		id, isLease := strings.CutPrefix(field, processLeasePrefix)
		expiry, _, _ := strings.Cut(lease, " ")
		p := Process{ID: id}
		if isLease && wire.Integer(expiry) > now.UnixMilli() && json.Unmarshal([]byte(hash[processRecordPrefix+id]), &p) == nil {
			processes = append(processes, p)
		}
	}
	slices.SortFunc(processes, func(a, b Process) int { return cmp.Or(cmp.Compare(a.Started, b.Started), cmp.Compare(a.ID, b.ID)) })
	return processes, nil
}
