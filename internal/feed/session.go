package feed

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

// A session is one pub/sub connection. go-redis may block in any of its I/O, so that
// runs on goroutines of its own, and the session's goroutine only watches the timeouts.
type session struct {
	*subscriber
	conn  store.Subscription
	life  context.Context
	fail  context.CancelCauseFunc
	pongs chan uint64
	heard atomic.Bool // a message has arrived since this was last cleared

	locating task.Chore // runs endIfLeftBehind, one call at a time
}

// resyncsPerPing spaces the pings on a quiet connection. They can be rare, since a
// resync that finds a missed event pings at once.
const resyncsPerPing = 4

// session serves the listeners until conn fails or, returning nil, until
// none is left. It calls up when the connection first answers.
func (s *subscriber) session(conn store.Subscription, handshake time.Duration, up func()) error {
	se := &session{subscriber: s, conn: conn, pongs: make(chan uint64, 1)}
	se.life, se.fail = context.WithCancelCause(s.link.Life)
	defer se.fail(nil)
	s.missed.Store(0)

	joined := map[string]bool{}
	quiet := time.NewTicker(resyncsPerPing * s.link.RefreshInterval)
	defer quiet.Stop()
	for number, mustPing, timeout := uint64(1), false, handshake; ; {
		join, leave, p := s.nextWork(joined)
		if len(joined) == 0 {
			p.finish(errSilent)
			return nil
		}
		if mustPing || p != nil || len(join)+len(leave) > 0 {
			err := se.exchange(join, leave, number, timeout)
			p.finish(err)
			if err != nil {
				return err
			}
			if number == 1 {
				up()
			}
			number, timeout = number+1, s.pongTimeout()
		}
		select {
		case <-s.wake:
			mustPing = false
		case <-s.resynced:
			mustPing = false
			se.locating.Start(&s.link.Tasks, se.endIfLeftBehind)
		case <-quiet.C:
			mustPing = !se.heard.Swap(false)
		case <-se.life.Done():
			return context.Cause(se.life)
		}
		if s.missed.Load() >= 2 {
			return errors.New("the pub/sub connection keeps missing events")
		}
	}
}

func (se *session) endIfLeftBehind() {
	ctx, cancel := context.WithTimeout(store.Urgent(se.life), se.link.CallTimeout())
	defer cancel()
	if se.conn.LeftBehind(ctx) {
		se.fail(errors.New("commands go to another server than the pub/sub connection"))
	}
}

// exchange changes the subscriptions, pings, and waits for the pong.
func (se *session) exchange(join, leave []string, number uint64, timeout time.Duration) error {
	se.link.Tasks.Go(func() {
		err := se.conn.Change(se.life, join, leave)
		if err == nil {
			err = se.conn.Ping(se.life, number)
		}
		if err == nil && number == 1 {
			err = se.read()
		}
		if err != nil {
			se.fail(err)
		}
	})
	for {
		select {
		case pong := <-se.pongs:
			if pong == number {
				return nil
			}
		case <-time.After(timeout):
			if !se.heard.Swap(false) { // while messages keep arriving, the pong is only queued behind them
				return fmt.Errorf("%w: no answer to a ping in %v", errSilent, timeout)
			}
		case <-se.life.Done():
			return context.Cause(se.life)
		}
	}
}

// read hands messages to their listeners. It runs no user code and waits for none.
func (se *session) read() error {
	for {
		d, err := se.conn.Receive(se.life)
		if err != nil || se.life.Err() != nil {
			return err
		}
		if d.Pong != 0 {
			select {
			case se.pongs <- d.Pong:
			case <-se.life.Done():
			}
			continue
		}
		se.heard.Store(true)
		se.missed.Store(0)
		se.deliver(d.Channel, d.Message)
	}
}
