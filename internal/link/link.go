// Package link holds what all of a client's mechanisms have in common: its
// life, its timings, what it knows of its contact with Redis, and the way it
// makes calls for itself.
package link

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

// A Link is safe for concurrent use. Its fields do not change once it is in use.
type Link struct {
	TTL, RefreshInterval time.Duration
	Log                  *slog.Logger

	// Recover prepares the next call after one that got no answer. It must not block.
	Recover func(limit time.Duration)

	Life    context.Context // ends in Close, after the last writes
	Tasks   task.Group      // the goroutines that End waits for
	Contact Contact

	end     context.CancelCauseFunc
	closing atomic.Bool
	queue   queue
}

// New returns a Link that lives until End.
func New(ttl, refreshInterval time.Duration, log *slog.Logger) *Link {
	l := &Link{TTL: ttl, RefreshInterval: refreshInterval, Log: log, Recover: func(time.Duration) {}}
	for i := range l.queue.lines {
		l.queue.lines[i] = make(chan struct{}, 1)
	}
	l.Life, l.end = context.WithCancelCause(context.Background())
	return l
}

// BeginClose makes Closing true. The last writes go between it and End.
func (l *Link) BeginClose() { l.closing.Store(true) }

// Closing reports whether the client's Close has been called.
func (l *Link) Closing() bool { return l.closing.Load() }

// stopTimeout bounds End's wait for calls that hang inside go-redis.
const stopTimeout = time.Second

// End ends Life, and waits for the tasks.
func (l *Link) End() {
	l.BeginClose()
	l.end(errs.ErrClientClosed)
	l.Tasks.Wait(stopTimeout)
}

// FarewellTimeout bounds the last write of Unregister and of either Close.
const FarewellTimeout = 2 * time.Second

// Farewell returns the context for such a write.
func Farewell(parent context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(store.Urgent(parent), FarewellTimeout)
}

// CallTimeout bounds a call that the client makes for itself. It leaves time to
// try a heartbeat again before the lease lapses.
func (l *Link) CallTimeout() time.Duration { return max(l.TTL/4, 500*time.Millisecond) }

// Background is Call for work that can wait for the client's other background work.
func (l *Link) Background(call func(context.Context) error) error {
	defer l.Enqueue()()
	return l.Call(call)
}

// Call makes a call that the client needs for itself, within CallTimeout. It does not wait
// for the background work, which must not delay the resync and the heartbeats.
func (l *Link) Call(call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(store.Urgent(l.Life), l.CallTimeout())
	defer cancel()
	err := call(ctx)
	if err != nil && !store.Refused(err) && l.Life.Err() == nil {
		l.Recover(l.CallTimeout())
	}
	return err
}

// Await reports whether signal, which may be nil, was raised within timeout. It
// returns an error if ctx or the client ends first.
func (l *Link) Await(ctx context.Context, signal task.Signal, timeout time.Duration) (bool, error) {
	select {
	case <-signal:
		return true, nil
	case <-time.After(timeout):
		return false, nil
	case <-l.Life.Done():
		return false, context.Cause(l.Life)
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// ErrOutage is wrapped by the error of a call that [Link.Try] gave up for an outage.
var ErrOutage = errors.New("cannot use Redis")

// outageAfter is how long Redis may be silent before a call with a fall-back takes it.
const outageAfter = 2 * time.Second

// Try makes a call that has something to fall back on. Its error wraps ErrOutage
// at once if Redis is known to be down, and otherwise as soon as the call finds
// it down or refusing writes, or Redis has answered nothing for two seconds.
func (l *Link) Try(ctx context.Context, call func(context.Context) error) error {
	if cause := l.Contact.Down(); cause != nil {
		return fmt.Errorf("%w: %w", ErrOutage, cause)
	}
	watched, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	l.Tasks.Go(func() {
		for left := outageAfter; left > 0; left = time.Until(l.Contact.Last().Add(outageAfter)) {
			if task.Sleep(watched, left) != nil {
				return
			}
		}
		l.Contact.Failed(errSilent)
		giveUp(errSilent)
	})
	err := call(watched)
	switch {
	case err == nil, ctx.Err() != nil, l.Life.Err() != nil:
		return err
	case watched.Err() != nil:
		return fmt.Errorf("%w: %w", ErrOutage, errSilent)
	case store.Unavailable(err), store.RefusesWrites(err):
		return fmt.Errorf("%w: %w", ErrOutage, err)
	}
	return err
}

// TryIf is Try if there is something to fall back on, and otherwise only makes the call.
func (l *Link) TryIf(ctx context.Context, hasFallback bool, call func(context.Context) error) error {
	if hasFallback {
		return l.Try(ctx, call)
	}
	return call(ctx)
}

var errSilent = fmt.Errorf("no answer in %v: %w", outageAfter, context.DeadlineExceeded)

// A Trouble logs a lasting failure once, and its end. It belongs to one goroutine.
type Trouble struct {
	Failed, Recovered string // the two lines
	Failures          int    // in a row
}

// Note takes the outcome of one attempt.
func (t *Trouble) Note(l *Link, err error, attrs ...any) {
	switch {
	case l.Closing():
	case err != nil && t.Failures == 0:
		l.Log.Warn("rollcall: "+t.Failed, append(attrs, "error", err)...)
	case err == nil && t.Failures > 0:
		l.Log.Info("rollcall: "+t.Recovered, attrs...)
	}
	if t.Failures++; err == nil {
		t.Failures = 0
	}
}
