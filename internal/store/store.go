// Package store is the only code that knows rollcall's Redis keys, records and
// events. docs/storage.md describes them; they are frozen.
package store

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/task"
)

// A Store reads and writes one namespace. It is safe for concurrent use.
type Store struct {
	rdb           redis.UniversalClient
	db            int
	keyPrefix     string
	channelPrefix string
	host          Host
	limiter       limiter
	token         string
	owners        atomic.Uint64
	reportBatches atomic.Uint64
	lastScript    atomic.Pointer[scriptRun]
}

// Host is what a Store needs from the client that owns it.
type Host struct {
	Life    context.Context    // when it ends, calls return its cause
	Tasks   *task.Group        // runs the calls
	Replied func()             // called after each call that succeeded
	Failed  func(outage error) // called after each that got no answer; outage is nil if the caller gave up first
}

// New does no I/O.
func New(rdb redis.UniversalClient, namespace string, host Host) *Store {
	prefix, db := "rollcall:{"+namespace+"}:", dbNumber(rdb)
	// Pub/sub ignores the DB number.
	s := &Store{rdb: rdb, db: db, keyPrefix: prefix, channelPrefix: fmt.Sprintf("%s%d:", prefix, db), host: host, token: NewToken()}
	s.limiter = limiter{tasks: host.Tasks, probe: func() error { return s.probe(host.Life, rdb).Err() }, permits: 1}
	return s
}

// key puts the name last, so that no name can pose as another kind of key.
func (s *Store) key(kind Kind, name string) string { return s.keyPrefix + string(kind) + ":" + name }

func (s *Store) serviceIndex() string { return s.keyPrefix + "services" }
func (s *Store) configIndex() string  { return s.keyPrefix + "configs" }

// NewToken returns 80 random bits as letters and digits.
func NewToken() string { return rand.Text()[:16] }

// NewOwner returns a registration's token. Those of one Store are in order, so
// that an attempt that the network has delayed cannot take the ID from its retry.
func (s *Store) NewOwner() string { return s.token + strconv.FormatUint(s.owners.Add(1), 10) }
