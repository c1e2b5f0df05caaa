package store

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"
)

// A Subscription is one pub/sub connection. After any error it must be closed
// and replaced: go-redis would reconnect by itself and hide the gap.
type Subscription struct{ pubsub *redis.PubSub }

// A Delivery is a message on a channel or, if Pong is not 0, the answer to that ping.
type Delivery struct {
	Channel, Message string
	Pong             uint64
}

// Subscription does no I/O. The first Change connects; in a cluster, to the
// node that holds the namespace.
func (s *Store) Subscription() *Subscription {
	return &Subscription{s.rdb.Subscribe(s.host.Life)}
}

// Change joins and leaves channels. It does not wait for Redis's answer: a
// refusal comes out of Receive, before the pong to any later ping.
func (s *Subscription) Change(ctx context.Context, join, leave []string) error {
	for batch := range slices.Chunk(join, batchSize) {
		if err := s.pubsub.Subscribe(ctx, batch...); err != nil {
			return err
		}
	}
	for batch := range slices.Chunk(leave, batchSize) {
		if err := s.pubsub.Unsubscribe(ctx, batch...); err != nil {
			return err
		}
	}
	return nil
}

// Ping asks for a Delivery with the given number, which must not be 0.
func (s *Subscription) Ping(ctx context.Context, number uint64) error {
	return s.pubsub.Ping(ctx, strconv.FormatUint(number, 10))
}

// Receive blocks until something arrives or the Subscription is closed; it ignores ctx's end.
func (s *Subscription) Receive(ctx context.Context) (Delivery, error) {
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

// Close may block for seconds behind a hung handshake.
func (s *Subscription) Close() {
	_ = s.pubsub.Close() // the connection is given up either way
}
