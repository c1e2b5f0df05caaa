package store

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/redis/go-redis/v9"
)

// A Subscription is one pub/sub connection. After any error it must be closed
// and replaced: go-redis would reconnect by itself and hide the gap.
type Subscription interface {
	// Change joins and leaves channels; the first call connects. It does not wait for
	// Redis's answer: a refusal comes out of Receive, before the pong to any later ping.
	Change(ctx context.Context, join, leave []string) error
	// Ping asks for a Delivery with the given number, which must not be 0.
	Ping(ctx context.Context, number uint64) error
	// Receive blocks until something arrives or Close is called; it ignores ctx's end.
	Receive(ctx context.Context) (Delivery, error)
	// LeftBehind reports whether commands now go to another server than this connection
	// does. It asks Redis only if go-redis has dialled since the last answer. Calls must not overlap.
	LeftBehind(ctx context.Context) bool
	// Close may block for seconds behind a hung handshake.
	Close()
}

type subscription struct {
	store   *Store
	echo    string // a channel that only this connection joins
	dials   uint32 // go-redis's count when the two were last known to share a server
	connect sync.Once
	pubsub  *redis.PubSub // nil if Close came first, or the master is unknown
	err     error
}

// A Delivery is a message on a channel or, if Pong is not 0, the answer to that ping.
type Delivery struct {
	Channel, Message string
	Pong             uint64
}

// Subscription does no I/O.
func (s *Store) Subscription() Subscription {
	return &subscription{store: s, echo: s.channelPrefix + "echo:" + NewToken(), err: redis.ErrClosed}
}

func (s *subscription) Change(ctx context.Context, join, leave []string) error {
	s.connect.Do(func() {
		// On a replica, events would lag behind the versions that a resync reads, and scripts would not count this follower.
		var master redis.UniversalClient
		if master, s.err = s.store.master(ctx); s.err == nil {
			s.pubsub, join = master.Subscribe(ctx), append(slices.Clip(join), s.echo)
		}
	})
	if s.err != nil {
		return s.err
	}
	for part := range slices.Chunk(join, perScript) {
		if err := s.pubsub.Subscribe(ctx, part...); err != nil {
			return err
		}
	}
	for part := range slices.Chunk(leave, perScript) {
		if err := s.pubsub.Unsubscribe(ctx, part...); err != nil {
			return err
		}
	}
	return nil
}

func (s *subscription) Ping(ctx context.Context, number uint64) error {
	return s.pubsub.Ping(ctx, strconv.FormatUint(number, 10))
}

func (s *subscription) Receive(ctx context.Context) (Delivery, error) {
	for {
		received, err := s.pubsub.Receive(ctx)
		if redis.IsPermissionError(err) {
			return Delivery{}, fmt.Errorf("%w: %w", ErrChannelDenied, err)
		}
		if err != nil {
			return Delivery{}, err
		}
		switch m := received.(type) {
		case *redis.Message:
			return Delivery{Channel: m.Channel, Message: m.Payload}, nil
		case *redis.Pong:
			if number, err := strconv.ParseUint(m.Payload, 10, 64); err == nil {
				return Delivery{Pong: number}, nil
			}
		}
	}
}

// After a failover that moves an address, open connections stay on the old master.
// go-redis replaces those for commands when a write is refused. A subscription gets no
// error and its pings are answered, so this publishes a message on a command connection,
// to a channel that only the subscription has joined. No receiver means another server.
func (s *subscription) LeftBehind(ctx context.Context) bool {
	stats := s.store.rdb.PoolStats()
	if stats.Misses == s.dials {
		return false
	}
	r, err := s.store.run(ctx, echoScript, []string{s.store.serviceIndex()}, s.echo)
	if err != nil || r.number(0) < 0 {
		return false // a pool may hold connections to both servers, so the next call asks again
	}
	s.dials = stats.Misses
	return r.number(0) == 0
}

func (s *subscription) Close() {
	s.connect.Do(func() {})
	if s.pubsub != nil {
		_ = s.pubsub.Close() // the connection is given up either way
	}
}
