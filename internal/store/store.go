// Package store is the only code that knows rollcall's Redis keys, records and
// events. docs/storage.md describes them; they are frozen.
package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/task"
)

// A Store reads and writes one namespace. It is safe for concurrent use.
type Store struct {
	rdb           redis.UniversalClient
	keyPrefix     string
	channelPrefix string
	host          Host
	gatherer      gatherer
	token         string
	owners        atomic.Uint64
}

// Host is what a Store needs from the client that owns it.
type Host struct {
	Life    context.Context // when it ends, calls return its cause
	Tasks   *task.Group     // runs the calls
	Replied func()          // called after each call that succeeded
}

// New does no I/O.
func New(rdb redis.UniversalClient, namespace string, host Host) *Store {
	db := 0
	if single, ok := rdb.(interface{ Options() *redis.Options }); ok {
		db = single.Options().DB
	}
	prefix := "rollcall:{" + namespace + "}:"
	// Pub/sub ignores the DB number.
	return &Store{rdb: rdb, keyPrefix: prefix, channelPrefix: fmt.Sprintf("%s%d:", prefix, db), host: host, token: NewToken()}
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

// call returns when ctx ends, which go-redis does not: it ignores deadlines by
// default, and cancellation during I/O always. fn may then still be running.
func call[T any](ctx context.Context, s *Store, fn func(context.Context) (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	var zero T
	if err := errors.Join(context.Cause(s.host.Life), ctx.Err()); err != nil {
		return zero, err
	}
	inner, cancel := context.WithCancel(ctx)
	defer cancel() // ends go-redis's retries
	done := make(chan result, 1)
	s.host.Tasks.Go(func() {
		value, err := fn(inner)
		done <- result{value, err}
	})
	select {
	case r := <-done:
		if r.err == nil {
			s.host.Replied()
			return r.value, nil
		}
		if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
			return zero, context.DeadlineExceeded // go-redis reports it as an I/O timeout
		}
		return zero, explain(r.err)
	case <-ctx.Done():
		return zero, ctx.Err()
	case <-s.host.Life.Done():
		return zero, context.Cause(s.host.Life)
	}
}

// read runs plain commands in order, and returns Redis's time just before them.
// Writes may fall between them: a full Redis refuses even reads inside MULTI.
func (s *Store) read(ctx context.Context, queue func(redis.Pipeliner)) (time.Time, error) {
	pipe := s.rdb.Pipeline()
	// As a script, it also keeps a cluster client that reads from replicas on the master.
	clock := pipe.Eval(ctx, "return redis.call('TIME')", []string{s.serviceIndex()})
	queue(pipe)
	if _, err := call(ctx, s, pipe.Exec); err != nil {
		return time.Time{}, err
	}
	now, err := clock.Slice()
	return time.Unix(integer(reply(now).text(0)), 1000*integer(reply(now).text(1))), err
}

// Recover helps go-redis past a dead server or dead connections, after a call
// has failed. It returns at once.
func (s *Store) Recover(limit time.Duration) {
	if cluster, ok := s.rdb.(*redis.ClusterClient); ok {
		cluster.ReloadState(s.host.Life)
	}
	// Idle connections die together, and each would cost one more call its whole
	// timeout. Using all at once takes the dead ones out of the pool.
	for range min(s.rdb.PoolStats().IdleConns, 64) {
		s.host.Tasks.Go(func() {
			ctx, cancel := context.WithTimeout(s.host.Life, limit)
			defer cancel()
			s.rdb.ZCard(ctx, s.serviceIndex())
		})
	}
}

// LocalAddr returns this host's address on the route to Redis. It is not valid
// where that is unknown, as for a Unix socket.
func (s *Store) LocalAddr(ctx context.Context) (netip.Addr, error) {
	return call(ctx, s, func(ctx context.Context) (netip.Addr, error) {
		rdb := s.rdb
		if cluster, ok := rdb.(*redis.ClusterClient); ok {
			master, err := cluster.MasterForKey(ctx, s.serviceIndex())
			if err != nil {
				return netip.Addr{}, err
			}
			rdb = master
		}
		single, ok := rdb.(interface{ Options() *redis.Options })
		if !ok {
			return netip.Addr{}, nil
		}
		opts := single.Options()
		conn, err := opts.Dialer(ctx, opts.Network, opts.Addr)
		if err != nil {
			return netip.Addr{}, err
		}
		local, _ := conn.LocalAddr().(*net.TCPAddr)
		_ = conn.Close() // nothing was sent
		return local.AddrPort().Addr().Unmap(), nil
	})
}
