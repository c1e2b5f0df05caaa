package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// A gate bounds the connections that a client's calls make go-redis open.
//
// go-redis dials for each call that finds no idle connection, goes on dialling after
// the call's context has ended, and keeps the late connection for 30 minutes. Without
// a bound, every call that times out during a stall would leave one behind, and a
// fleet would fill maxclients at the moment when Redis returns.
//
// So once a call has been sent, the next waits until Redis answers something. If Redis
// stays silent, the gate sends at most two probes, and nothing else. A probe is never
// cancelled, so it leaves no dial behind.
type gate struct {
	host  *Host
	probe func() error // a harmless command

	mu       sync.Mutex
	shut     bool          // a call has been sent since the last answer
	inFlight int           // calls and probes inside go-redis, whether or not their callers still wait
	latency  time.Duration // of the last answer
	waiting  []*waiter     // oldest first
	answered chan struct{} // closed at the next answer; nil unless watch is running

	silentSince time.Time // when a call first had to wait, since the last answer
	stallEnded  time.Time
}

type waiter struct {
	since  time.Time
	urgent bool
	result chan error // nil lets it pass
}

type urgentKey struct{}

// Urgent marks calls that go before the others that wait. After a stall, an application's
// calls go one at a time, and a lease would lapse while its heartbeat waited behind them.
func Urgent(ctx context.Context) context.Context { return context.WithValue(ctx, urgentKey{}, true) }

const (
	// ownCalls is how many calls a client can have waiting for itself: a resync, a
	// heartbeat, and one from the queue of background work. It is also the most calls in
	// flight, but for an application's bursts.
	ownCalls = 3
	// firstProbeAfter is how long a slow call or a dead connection holds up the others.
	firstProbeAfter = 200 * time.Millisecond
	// secondProbeAfter is half of go-redis's ReadTimeout, after which a probe fails and
	// is replaced. So on a silent network the two try one every 2.5 s between them.
	secondProbeAfter = 2500 * time.Millisecond
	// stallAfter is how long a silence must last to count as a stall.
	stallAfter = time.Second
	// probeLimit gives up on probes, for a go-redis client that has no timeouts.
	probeLimit = 2 * time.Minute
)

var errNoAnswer = errors.New("no answer from Redis in two minutes")

// enter returns nil when the caller may send its call. It must then call leave.
func (g *gate) enter(ctx context.Context) error {
	g.mu.Lock()
	if !g.shut && g.inFlight < ownCalls {
		g.shut = true
		g.inFlight++
		g.mu.Unlock()
		return nil
	}
	w := &waiter{since: time.Now(), urgent: ctx.Value(urgentKey{}) != nil, result: make(chan error, 1)}
	g.waiting = append(g.waiting, w)
	g.startWatch()
	g.mu.Unlock()

	select {
	case err := <-w.result:
		return err
	case <-ctx.Done():
	case <-g.host.Life.Done():
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if at := slices.Index(g.waiting, w); at >= 0 {
		g.waiting = slices.Delete(g.waiting, at, at+1)
	} else if <-w.result == nil {
		g.noteReturn()
		g.admit(1) // it was let through just as it gave up, so another takes its place
	}
	return errors.Join(context.Cause(g.host.Life), ctx.Err())
}

// leave takes the result of a call, and whether its caller had given up by then.
func (g *gate) leave(err error, sent time.Time, abandoned bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.noteReturn()
	switch {
	case isAnswer(err):
		if !g.silentSince.IsZero() && time.Since(g.silentSince) > stallAfter {
			g.stallEnded = time.Now()
		}
		g.silentSince, g.latency = time.Time{}, time.Since(sent)
		g.endWatch()
		g.admit(g.perAnswer())
	case !abandoned: // go-redis has given up by itself, and so has no dial left
		g.admit(1)
	}
}

// noteReturn needs mu. The call may be one that writeOff has stopped counting.
func (g *gate) noteReturn() { g.inFlight = max(g.inFlight-1, 0) }

// writeOff stops counting the calls in flight. Without timeouts, go-redis may never return
// from those on dead connections, and three of them would keep every later call waiting.
func (g *gate) writeOff() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inFlight = 0
}

// perAnswer is how many waiters an answer lets through. One takes over the connection
// that has just become free, and each further one may need a new connection. That is
// right for an application that makes many calls at once, but not for the client's own
// calls, nor for those that a stall has piled up. It needs mu.
func (g *gate) perAnswer() int {
	if len(g.waiting) <= ownCalls || g.waiting[0].since.Before(g.stallEnded) {
		return 1
	}
	return len(g.waiting) - ownCalls + 1
}

func isAnswer(err error) bool { return Refused(err) || !Unavailable(err) }

// admit lets waiters through or, if there is none, the next call to come: the oldest
// urgent one, and then the oldest. It needs mu, as do startWatch and endWatch.
func (g *gate) admit(count int) {
	if at := slices.IndexFunc(g.waiting, func(w *waiter) bool { return w.urgent }); at > 0 {
		urgent := g.waiting[at]
		copy(g.waiting[1:], g.waiting[:at])
		g.waiting[0] = urgent
	}
	admitted := g.waiting[:min(count, len(g.waiting))]
	for _, w := range admitted {
		w.result <- nil
	}
	g.inFlight += len(admitted)
	g.shut, g.waiting = len(admitted) > 0, g.waiting[len(admitted):]
	g.startWatch()
}

func (g *gate) startWatch() {
	if g.answered == nil && len(g.waiting) > 0 {
		answered := make(chan struct{})
		g.answered, g.silentSince = answered, cmp.Or(g.silentSince, time.Now())
		patience := min(firstProbeAfter+4*g.latency, secondProbeAfter) // a Redis that is slow needs no probes on top
		g.host.Tasks.Go(func() { g.watch(answered, patience) })
	}
}

func (g *gate) endWatch() {
	if g.answered != nil {
		close(g.answered)
		g.answered = nil
	}
}

// watch probes a Redis that keeps calls waiting. The first probe may meet a dead idle
// connection. The second then gets a new one.
func (g *gate) watch(answered <-chan struct{}, patience time.Duration) {
	select {
	case <-time.After(patience):
	case <-answered:
		return
	case <-g.host.Life.Done():
		return
	}
	failures := make(chan failedProbe, 2)
	next, limit := time.After(0), time.After(probeLimit)
	for running := 0; ; {
		select {
		case <-next:
			if next = time.After(firstProbeAfter); g.sendProbe(failures) {
				next = time.After(secondProbeAfter)
				if running++; running == 2 {
					next = nil
				}
			}
		case failure := <-failures:
			running--
			if g.fail(answered, failure, running == 0); running == 0 {
				return
			}
			next, limit = time.After(firstProbeAfter), time.After(probeLimit)
		case <-limit:
			g.writeOff()
			g.fail(answered, failedProbe{time.Now(), errNoAnswer}, true)
			return
		case <-answered:
			return
		case <-g.host.Life.Done():
			return
		}
	}
}

type failedProbe struct {
	sent time.Time
	err  error
}

// sendProbe reports false if too many calls are in flight.
func (g *gate) sendProbe(failures chan<- failedProbe) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.inFlight >= ownCalls {
		return false
	}
	g.inFlight++
	g.host.Tasks.Go(func() {
		sent := time.Now()
		err := g.probe()
		if g.leave(err, sent, true); !isAnswer(err) {
			failures <- failedProbe{sent, err}
		}
	})
	return true
}

// fail gives a probe's error to the calls that were waiting when it was sent. Later ones
// may find that Redis is back: if it was the last probe, the next of them tries.
func (g *gate) fail(answered <-chan struct{}, probe failedProbe, last bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.answered != answered {
		return
	}
	for len(g.waiting) > 0 && g.waiting[0].since.Before(probe.sent) {
		g.waiting[0].result <- probe.err
		g.waiting = g.waiting[1:]
	}
	if last {
		g.endWatch()
		g.admit(1)
	}
}
