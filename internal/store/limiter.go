package store

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/task"
)

// A limiter bounds the connections that a client's calls make go-redis open.
//
// go-redis dials for each call that finds no idle connection, goes on dialling after
// the call's context has ended, and keeps the late connection for 30 minutes. Without
// a bound, every call that times out during a stall would leave one behind, and a
// fleet would fill maxclients at the moment when Redis returns.
//
// So a call needs a permit, and gives it back when Redis answers. A client has one
// permit, and gets more while Redis answers an application's simultaneous calls. If
// Redis is silent, the calls that wait stay unsent, and probes find out when it is back.
// A probe is never cancelled, so it leaves no dial behind.
type limiter struct {
	tasks *task.Group
	probe func() error // a harmless command

	mu       sync.Mutex
	permits  int       // that no call has; 0 while any waits
	waiting  []*waiter // the next one first
	watching bool      // a timer is going to call watch
	inFlight int       // calls and probes inside go-redis, whether or not their callers still wait
	probes   int       // of those

	lastSent   time.Time     // a call or a probe
	latency    time.Duration // of the last answer
	failing    bool          // a call or a probe has failed since that answer
	stallEnded time.Time     // the last answer that was slow, followed a failure, or was to a probe
	trimmed    time.Time     // when the spare permits were last taken back
}

type waiter struct {
	since  time.Time
	urgent bool
	result chan error // nil is a permit
}

type urgentKey struct{}

// Urgent marks a call that the client makes for itself. Such calls share one connection,
// and go before an application's: after a stall, a lease would lapse while its heartbeat
// waited behind the calls that have piled up.
func Urgent(ctx context.Context) context.Context { return context.WithValue(ctx, urgentKey{}, true) }

const (
	// patience is how long a slow call or a dead connection holds up the other calls.
	patience = 200 * time.Millisecond
	// probeGap is half of go-redis's ReadTimeout, after which a probe tries a new
	// connection. So on a silent network, two probes try one every 2.5 s between them.
	probeGap = 2500 * time.Millisecond
	// Probes stop at these. With pub/sub, and a dial that a call has left behind, that is four connections.
	mostProbes, mostInFlight = 2, 3
	stallAfter               = time.Second
	// longestSilence is for a go-redis client without timeouts, whose calls on dead connections never return.
	longestSilence = 2 * time.Minute
)

var errNoAnswer = errors.New("no answer from Redis in two minutes")

// do calls send once it has a permit.
func (l *limiter) do(ctx context.Context, send func() error) error {
	w := &waiter{since: time.Now(), urgent: ctx.Value(urgentKey{}) != nil, result: make(chan error, 1)}
	if err := l.acquire(ctx, w); err != nil {
		return err
	}
	sent := time.Now()
	err := send()

	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.noteReturn(sent, err):
		if !w.urgent {
			l.permits += l.simultaneous()
		}
	case ctx.Err() == nil:
		l.permits = 1 // go-redis has given up by itself, and has no dial left: one call may try again
	default:
		l.permits = 0 // its dial may be going on, so only probes try
	}
	l.admit()
	return err
}

func (l *limiter) acquire(ctx context.Context, w *waiter) error {
	l.mu.Lock()
	// Spare permits are taken back once a second. If a stall began long after a burst,
	// they would let as many calls through, and each might have to dial.
	if w.since.Sub(l.trimmed) > time.Second {
		l.permits, l.trimmed = min(l.permits, 1), w.since
	}
	at := len(l.waiting)
	for w.urgent && at > 0 && !l.waiting[at-1].urgent {
		at--
	}
	l.waiting = slices.Insert(l.waiting, at, w)
	l.admit()
	l.mu.Unlock()

	select {
	case err := <-w.result:
		return err
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if at := slices.Index(l.waiting, w); at >= 0 {
		l.waiting = slices.Delete(l.waiting, at, at+1)
	} else if <-w.result == nil { // it got a permit just as it gave up
		l.inFlight, l.permits = max(l.inFlight-1, 0), l.permits+1
		l.admit()
	}
	return ctx.Err()
}

// admit gives the free permits to the calls that wait. It needs mu, as do the methods below.
func (l *limiter) admit() {
	for ; l.permits > 0 && len(l.waiting) > 0; l.waiting = l.waiting[1:] {
		l.waiting[0].result <- nil
		l.inFlight, l.permits, l.lastSent = l.inFlight+1, l.permits-1, time.Now()
	}
	if !l.watching {
		l.watch(time.Now())
	}
}

// noteReturn takes the result of a call or a probe, and reports whether Redis has answered it.
func (l *limiter) noteReturn(sent time.Time, err error) (answered bool) {
	l.inFlight = max(l.inFlight-1, 0) // after longestSilence it was no longer counted
	if Unavailable(err) && !Refused(err) {
		l.failing = true
		return false
	}
	l.permits++
	if l.latency = time.Since(sent); l.failing || l.latency > stallAfter {
		l.stallEnded, l.failing = time.Now(), false
	}
	return true
}

// simultaneous counts the application's calls that wait. It is 0 until those that a
// stall has piled up are through: a fleet would open connections for all at once.
func (l *limiter) simultaneous() (count int) {
	for _, w := range l.waiting {
		if w.since.Before(l.stallEnded) {
			return 0
		} else if !w.urgent {
			count++
		}
	}
	return count
}

// watch sends a probe if one is due, and repeats itself for as long as calls wait.
func (l *limiter) watch(began time.Time) {
	if l.watching = len(l.waiting) > 0; !l.watching {
		return
	}
	silence := time.Since(l.lastSent)
	switch {
	case silence > longestSilence && l.inFlight > 0:
		l.inFlight, l.probes = 0, 0
		l.fail(l.lastSent, errNoAnswer)
	case l.probes >= mostProbes || l.inFlight >= mostInFlight:
	case l.inFlight > 0 && time.Since(began) < patience: // this process may have been paused, and not yet read the answer
	case silence >= probeGap, l.probes == 0 && silence >= patience+4*l.latency: // a Redis that is only slow needs none
		l.sendProbe()
	}
	time.AfterFunc(patience/4, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.watch(began)
	})
}

func (l *limiter) sendProbe() {
	sent := time.Now()
	l.inFlight, l.probes, l.lastSent = l.inFlight+1, l.probes+1, sent
	l.tasks.Go(func() {
		err := l.probe()
		l.mu.Lock()
		defer l.mu.Unlock()
		l.probes = max(l.probes-1, 0)
		if l.noteReturn(sent, err) {
			l.stallEnded = time.Now()
		} else {
			l.fail(sent, err)
		}
		l.admit()
	})
}

// fail gives err to the calls that have waited since before a time. Later ones may find that Redis is back.
func (l *limiter) fail(before time.Time, err error) {
	l.waiting = slices.DeleteFunc(l.waiting, func(w *waiter) bool {
		if w.since.After(before) {
			return false
		}
		w.result <- err
		return true
	})
}
