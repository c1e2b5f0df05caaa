package store

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/wire"
)

type callTimeoutKey struct{}

// WithCallTimeout bounds each call to Redis that is made with the context. It is for
// work of many calls, such as a download, that may take long as a whole.
func WithCallTimeout(ctx context.Context, timeout time.Duration) context.Context {
	return context.WithValue(ctx, callTimeoutKey{}, timeout)
}

// call returns when ctx ends, which go-redis does not: it ignores deadlines by
// default, and cancellation during I/O always. fn may then still be running.
func call[T any](ctx context.Context, s *Store, fn func(context.Context) (T, error)) (T, error) {
	var zero T
	if err := errors.Join(context.Cause(s.host.Life), ctx.Err()); err != nil {
		return zero, err
	}
	if timeout, isSet := ctx.Value(callTimeoutKey{}).(time.Duration); isSet {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	inner, cancel := context.WithCancel(ctx)
	defer cancel() // ends go-redis's retries
	var value T
	done := make(chan error, 1)
	s.host.Tasks.Go(func() {
		growStack()
		done <- s.limiter.do(inner, func() (err error) {
			value, err = fn(inner)
			return err
		})
	})
	select {
	case err := <-done:
		if err == nil {
			s.host.Replied()
			return value, nil
		}
		if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
			s.host.Failed(nil)
			return zero, context.DeadlineExceeded // go-redis reports it as an I/O timeout
		}
		if Unavailable(err) && ctx.Err() == nil {
			s.host.Failed(err)
		}
		return zero, explain(err)
	case <-ctx.Done():
		s.host.Failed(nil)
		return zero, ctx.Err()
	case <-s.host.Life.Done():
		return zero, context.Cause(s.host.Life)
	}
}

// growStack gives a new goroutine the stack that go-redis needs, while there is nothing to
// copy. Growing it several times in the middle of a call would add a tenth to a write's CPU.
//
//go:noinline
func growStack() {
	var room [8 << 10]byte
	runtime.KeepAlive(&room)
}

// read runs plain commands in order, and returns Redis's time just before them.
// Writes may fall between them: a full Redis refuses even reads inside MULTI.
// queue may be called again, for a second attempt.
func (s *Store) read(ctx context.Context, queue func(redis.Pipeliner)) (time.Time, error) {
	var clock *redis.Cmd
	_, err := call(ctx, s, func(inner context.Context) ([]redis.Cmder, error) {
		return s.pipeline(inner, func(p redis.Pipeliner) {
			// A cluster client may send reads to a replica, but not a pipeline that has a script.
			clock = p.Eval(ctx, "return redis.call('TIME')", []string{s.serviceIndex()})
			queue(p)
		})
	})
	if err != nil {
		return time.Time{}, err
	}
	now, err := clock.Slice()
	return time.Unix(wire.Integer(reply(now).text(0)), 1000*wire.Integer(reply(now).text(1))), err
}

// readOne is read for one command, and returns its result.
func readOne[T any, C interface{ Val() T }](ctx context.Context, s *Store, queue func(redis.Pipeliner) C) (result T, now time.Time, err error) {
	var cmd C
	if now, err = s.read(ctx, func(p redis.Pipeliner) { cmd = queue(p) }); err == nil {
		result = cmd.Val()
	}
	return result, now, err
}

func (s *Store) readHash(ctx context.Context, key string) (map[string]string, time.Time, error) {
	return readOne(ctx, s, func(p redis.Pipeliner) *redis.MapStringStringCmd { return p.HGetAll(ctx, key) })
}

func (s *Store) readFields(ctx context.Context, key string, fields ...string) (reply, error) {
	values, _, err := readOne(ctx, s, func(p redis.Pipeliner) *redis.SliceCmd { return p.HMGet(ctx, key, fields...) })
	return values, err
}

// publish returns the number of receivers. A Cluster counts only those of one node.
func (s *Store) publish(ctx context.Context, channel, message string) (int64, error) {
	return call(ctx, s, func(ctx context.Context) (int64, error) { return s.rdb.Publish(ctx, channel, message).Result() })
}

// Now returns Redis's time.
func (s *Store) Now(ctx context.Context) (time.Time, error) {
	return s.read(ctx, func(redis.Pipeliner) {})
}

// pipeline borrows a connection of the main pool where it can. go-redis would use
// a pool of its own for pipelines, which is one more connection for each process.
func (s *Store) pipeline(ctx context.Context, queue func(redis.Pipeliner)) ([]redis.Cmder, error) {
	queued := func(p redis.Pipeliner) error { queue(p); return nil }
	if _, single := s.rdb.(singleServer); !single {
		return s.rdb.Pipelined(ctx, queued)
	}
	// Without keys, Watch sends nothing and only lends a connection. Client.Conn would
	// too, but its handshake races with the client's own on their shared options.
	attempt := func() (cmds []redis.Cmder, err error) {
		err = s.rdb.Watch(ctx, func(lent *redis.Tx) error {
			cmds, err = lent.Pipelined(ctx, queued)
			return err
		})
		return cmds, err
	}
	cmds, err := attempt()
	// go-redis does not replace a borrowed connection that breaks.
	if wasBroken := len(cmds) > 0 && cmds[0].Err() != nil && !Refused(cmds[0].Err()); wasBroken && ctx.Err() == nil {
		return attempt()
	}
	return cmds, err
}

// Recover helps go-redis past a dead or demoted server, or dead connections, after
// a call has failed. It returns at once.
func (s *Store) Recover(limit time.Duration) {
	if cluster, ok := s.rdb.(*redis.ClusterClient); ok {
		cluster.ReloadState(s.host.Life)
	}
	// Idle connections die together, and each would cost one more call its whole
	// timeout. Using all at once takes the dead ones out of the pool.
	useAll := func(idle uint32, send func(context.Context)) {
		for range min(idle, 64) {
			s.host.Tasks.Go(func() {
				ctx, cancel := context.WithTimeout(s.host.Life, limit)
				defer cancel()
				send(ctx)
			})
		}
	}
	s.host.Tasks.Go(func() { // PoolStats may block, since a cluster client asks for the slots first
		stats := s.rdb.PoolStats()
		_, single := s.rdb.(singleServer)
		if single && stats.TotalConns <= mostInFlight {
			// With so few, the limiter's probes soon reach a new connection. Using them all would make the next call dial.
			return
		}
		useAll(stats.IdleConns, func(ctx context.Context) { s.probe(ctx, s.rdb) })
		if !single && stats.PipelineStats != nil {
			useAll(stats.PipelineStats.IdleConns, func(ctx context.Context) {
				_, _ = s.pipeline(ctx, func(p redis.Pipeliner) { s.probe(ctx, p) })
			})
		}
	})
}

// probe is a write that changes nothing. Unlike PING, it reaches the namespace's shard,
// and makes go-redis drop a connection to a server that has become a replica.
func (s *Store) probe(ctx context.Context, on redis.Cmdable) *redis.IntCmd {
	return on.ZRem(ctx, s.serviceIndex(), "")
}
