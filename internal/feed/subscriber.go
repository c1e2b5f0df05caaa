package feed

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/task"
)

// The subscriber keeps the one pub/sub connection joined to the channels that
// have listeners. It replaces a connection that fails, falls silent or misses events.
type subscriber struct {
	link        *link.Link
	source      Source
	reconnected func()
	start       sync.Once
	wake        task.Signal
	resynced    task.Signal  // a resync has had an answer
	missed      atomic.Int32 // how many events it has missed since the last message

	mu        sync.Mutex
	listeners map[string][]*listener // by channel; a list is replaced, never changed
	changed   map[string]struct{}    // channels to join or leave
	next      *ping                  // what barriers wait for; not yet sent
	down      error                  // why there is no connection, until the next one answers
}

type listener struct{ hear func(message string) }

// A ping is shared by the barriers that begin before it is sent.
type ping struct {
	done task.Signal // closed when the pong has come, or the connection has failed
	err  error       // set before that
}

func (p *ping) finish(err error) {
	if p != nil {
		p.err = err
		close(p.done)
	}
}

func newSubscriber(l *link.Link, source Source, reconnected func()) *subscriber {
	return &subscriber{
		link: l, source: source, reconnected: reconnected, wake: task.NewSignal(), resynced: task.NewSignal(),
		listeners: map[string][]*listener{}, changed: map[string]struct{}{},
	}
}

func (s *subscriber) listen(channel string, hear func(string)) (stop func()) {
	l := &listener{hear}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setListeners(channel, append(slices.Clone(s.listeners[channel]), l))
	s.start.Do(func() { s.link.Tasks.Go(s.run) })
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.setListeners(channel, slices.DeleteFunc(slices.Clone(s.listeners[channel]), func(other *listener) bool { return other == l }))
	}
}

// setListeners needs mu.
func (s *subscriber) setListeners(channel string, listeners []*listener) {
	if s.listeners[channel] = listeners; len(listeners) == 0 {
		delete(s.listeners, channel)
	}
	s.changed[channel] = struct{}{}
	s.wake.Raise()
}

func (s *subscriber) deliver(channel, message string) {
	s.mu.Lock()
	listeners := s.listeners[channel]
	s.mu.Unlock()
	for _, l := range listeners {
		l.hear(message)
	}
}

var errSilent = errors.New("the pub/sub connection is silent")

// barrier returns nil when Redis has answered a ping sent after the call. By
// then every channel is confirmed, and every earlier message has been delivered.
func (s *subscriber) barrier(ctx context.Context, patience time.Duration) error {
	s.mu.Lock()
	if s.down == nil && s.next == nil {
		s.next = &ping{done: task.NewSignal()}
	}
	p, down := s.next, s.down
	s.mu.Unlock()
	s.wake.Raise()
	if down != nil {
		return down
	}
	if finished, err := s.link.Await(ctx, p.done, patience); !finished {
		return cmp.Or(err, errSilent)
	}
	return p.err
}

// missedEvent says that the connection answers pings but did not bring an event.
// After a failover, it may still be on the old master.
func (s *subscriber) missedEvent() {
	s.missed.Add(1)
	s.wake.Raise()
}

func (s *subscriber) pongTimeout() time.Duration { return max(s.link.CallTimeout(), time.Second) }

// longestClose bounds the wait for a connection whose handshake hangs. go-redis closes
// it after its ReadTimeout, which may be turned off.
const longestClose = 5 * time.Second

// run makes one connection after another, whenever there is a listener.
func (s *subscriber) run() {
	l := s.link
	trouble := link.Trouble{Failed: "pub/sub is down; changes arrive with the periodic resync", Recovered: "pub/sub is back"}
	for l.Life.Err() == nil {
		if s.idle() {
			select {
			case <-s.wake:
			case <-l.Life.Done():
			}
			continue
		}
		conn := s.source.Subscription()
		// Each failure gives the next handshake more time, for a slow link.
		err := s.session(conn, s.pongTimeout()<<min(trouble.Failures, 2), func() {
			if trouble.Failures > 0 {
				s.reconnected()
			}
			trouble.Note(l, nil)
			s.setDown(nil)
		})
		closing, closed := context.WithTimeout(l.Life, longestClose)
		l.Tasks.Go(func() {
			defer closed()
			conn.Close()
		})
		if err != nil && l.Life.Err() == nil {
			s.setDown(err)
			trouble.Note(l, err)
			l.Recover(l.CallTimeout())
			_ = task.Sleep(l.Life, task.Backoff(trouble.Failures, min(max(l.RefreshInterval, time.Second), 5*time.Second)))
			<-closing.Done() // without this wait, each attempt during an outage would leave a connection open
		}
	}
}

// idle reports whether there is no listener. It then forgets the last failure, which
// must not fail the barrier of a listener that comes much later.
func (s *subscriber) idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.listeners) == 0 {
		s.down = nil
	}
	return len(s.listeners) == 0
}

func (s *subscriber) setDown(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down = err; err != nil {
		s.next.finish(err)
		s.next = nil
	}
}

// nextWork returns the channels to join and leave, which it notes in joined, and
// the ping that barriers wait for. A new connection joins all.
func (s *subscriber) nextWork(joined map[string]bool) (join, leave []string, p *ping) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(joined) == 0 {
		for channel := range s.listeners {
			s.changed[channel] = struct{}{}
		}
	}
	for channel := range s.changed {
		if wanted := s.listeners[channel] != nil; wanted && !joined[channel] {
			join, joined[channel] = append(join, channel), true
		} else if !wanted && joined[channel] {
			leave = append(leave, channel)
			delete(joined, channel)
		}
	}
	s.changed = map[string]struct{}{}
	p, s.next = s.next, nil
	return join, leave, p
}
