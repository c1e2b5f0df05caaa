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
// a bound, every call that times out during an outage would leave one behind, and a
// fleet would fill maxclients at the moment when Redis returns.
//
// So a call needs a permit, and gives it back when Redis answers. A client starts with one
// permit. Each answer to an application's call adds one for each such call that waits, so
// a healthy Redis gets them side by side. If Redis is silent, the calls that wait stay unsent,
// and probes find out when it is back. A probe is never cancelled, so it leaves no dial behind.
type limiter struct {
	tasks *task.Group
	probe func() error // a harmless command

	mu       sync.Mutex
	permits  int       // the free ones; 0 while any call waits
	waiting  []*waiter // the next one first
	timerSet bool      // a timer is going to call probeIfDue
	inFlight int       // calls and probes inside go-redis, whether or not their callers still wait
	probes   int       // how many of inFlight are probes

	lastSent    time.Time     // when the last call or probe was sent
	latency     time.Duration // of the last answer
	inOutage    bool          // since that answer, a call has failed or a probe has been sent
	outageEnded time.Time     // when an answer last came in an outage, or took longer than slowAnswer
	trimmed     time.Time     // when the spare permits were last taken back
}

type waiter struct {
	since  time.Time
	urgent bool
	result chan error // nil is a permit
}

type urgentKey struct{}

// Urgent is for the calls that the client makes for itself. They add no permits, and go
// before an application's calls. Otherwise a lease could lapse after an outage, while its
// heartbeat waited behind the calls that have piled up.
func Urgent(ctx context.Context) context.Context { return context.WithValue(ctx, urgentKey{}, true) }

const (
	// patience is how long a slow call or a dead connection holds up the other calls.
	patience = 200 * time.Millisecond
	// probeGap is the time between two probes, and half of go-redis's default ReadTimeout. A probe
	// dials again after each such timeout, so on a silent network one of the two dials every 2.5 s.
	probeGap = 2500 * time.Millisecond
	// No probe is sent beyond these. The most connections are then four: two probes, one call
	// or the dial that it has left behind, and pub/sub.
	mostProbes, mostInFlight = 2, 3
	// An answer that takes longer than slowAnswer counts as the end of an outage.
	slowAnswer = time.Second
	// After longestSilence, the calls in flight are no longer counted. If a go-redis client has
	// no timeouts, its calls on dead connections never return, and would keep probes out for good.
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
	// Spare permits are taken back once a second. If an outage began long after a burst,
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
	if !l.timerSet {
		l.probeIfDue(time.Now())
	}
}

// noteReturn takes the result of a call or a probe, and reports whether Redis has answered it.
func (l *limiter) noteReturn(sent time.Time, err error) (answered bool) {
	l.inFlight = max(l.inFlight-1, 0) // it may have been left out of the count after longestSilence
	if Unavailable(err) && !Refused(err) {
		l.inOutage = true
		return false
	}
	l.permits++
	if l.latency = time.Since(sent); l.inOutage || l.latency > slowAnswer {
		l.outageEnded, l.inOutage = time.Now(), false
	}
	return true
}

// simultaneous counts the application's calls that wait. It is 0 while any has waited since
// the last outage: if all of those went at once, a fleet would open a connection for each.
func (l *limiter) simultaneous() (count int) {
	for _, w := range l.waiting {
		if w.since.Before(l.outageEnded) {
			return 0
		} else if !w.urgent {
			count++
		}
	}
	return count
}

// probeIfDue repeats itself for as long as calls wait. began is when they began to.
func (l *limiter) probeIfDue(began time.Time) {
	if l.timerSet = len(l.waiting) > 0; !l.timerSet {
		return
	}
	silence := time.Since(l.lastSent)
	switch {
	case silence > longestSilence && l.inFlight > 0:
		l.inFlight, l.probes = 0, 0
		l.fail(l.lastSent, errNoAnswer)
	case l.probes >= mostProbes || l.inFlight >= mostInFlight:
	case l.inFlight > 0 && time.Since(began) < patience:
		// The silence may be long only because this process was paused, with the answer still unread.
	case silence >= probeGap, l.probes == 0 && silence >= patience+4*l.latency:
		l.sendProbe() // the first waits longer if Redis has been slow, since it may only be slow again
	}
	time.AfterFunc(patience/4, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.probeIfDue(began)
	})
}

func (l *limiter) sendProbe() {
	sent := time.Now()
	l.inFlight, l.probes, l.lastSent = l.inFlight+1, l.probes+1, sent
	l.inOutage = true
	l.tasks.Go(func() {
		err := l.probe()
		l.mu.Lock()
		defer l.mu.Unlock()
		l.probes = max(l.probes-1, 0)
		if !l.noteReturn(sent, err) {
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
