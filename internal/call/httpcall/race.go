package httpcall

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/call/health"
	"github.com/rollcall/rollcall/internal/call/retry"
	"github.com/rollcall/rollcall/internal/errs"
)

// hedgeable reports whether two instances may work on req at once. An upgrade would open two sessions.
func hedgeable(req *http.Request) bool {
	reads := req.Method == "" || req.Method == http.MethodGet || req.Method == http.MethodHead
	return reads && req.Header.Get("Upgrade") == ""
}

// A race runs the attempts of a call that may be hedged. It belongs to the caller's goroutine.
type race[E any] struct {
	running []*attempt[E]
	done    chan *attempt[E] // receives each of running, when it has finished
	hedge   *time.Timer
	wait    time.Duration // for which the timer was last set
}

func newRace[E any](delay time.Duration) *race[E] {
	return &race[E]{done: make(chan *attempt[E]), hedge: time.NewTimer(delay), wait: delay}
}

func (r *race[E]) enter(a *attempt[E]) {
	r.running = append(r.running, a)
	go func() {
		a.finish(a.call.base.RoundTrip(&a.out))
		r.done <- a
	}()
}

// awaitRace returns the next attempt to finish, and meanwhile sends the hedge if that is due.
func (c *Call[E]) awaitRace() *attempt[E] {
	for {
		select {
		case a := <-c.race.done:
			c.race.running = slices.DeleteFunc(c.race.running, func(other *attempt[E]) bool { return other == a })
			if a.overdue {
				a.upstream.overdueCalls.Add(-1)
			}
			return a
		case <-c.race.hedge.C:
			c.hedge()
		}
	}
}

// longestHedgeWait limits the wait before an overdue call asks the budget again.
const longestHedgeWait = 250 * time.Millisecond

// hedge counts the running attempts as overdue, and starts another. If the budget has no
// room for that, it sets the timer again, for twice as long.
func (c *Call[E]) hedge() {
	r := c.race
	for _, a := range r.running {
		if !a.overdue {
			a.overdue = true
			a.upstream.overdueCalls.Add(1)
		}
	}
	if !c.plan.HasRoom() {
		return
	}
	target, ok := c.pickOther()
	switch {
	case !ok, target.AtZero:
	case c.service.spend(hedges):
		c.startOther(target, Hedge)
	default:
		r.wait = min(2*r.wait, longestHedgeWait)
		r.hedge.Reset(r.wait)
	}
}

// The causes with which a loser is cancelled. Only the second counts against its instance.
var (
	errLostRace = errors.New("another instance answered first")
	errHangs    = errs.New(context.DeadlineExceeded, "it answers nothing, and hedges have had to stand in")
)

// endRace cancels the attempts that are still running, and does not wait for them.
func (c *Call[E]) endRace(winner *attempt[E]) {
	r := c.race
	if r == nil {
		return
	}
	r.hedge.Stop()
	if winner.result == retry.Good && c.route.HedgeAuto {
		c.service.observe(health.Now() - winner.began)
	}
	for _, loser := range r.running {
		cause := errLostRace
		if loser.overdue {
			if c.service.overtaken(loser.upstream, loser.began) {
				cause = errHangs
			}
			loser.upstream.overdueCalls.Add(-1)
		}
		loser.cancel(cause)
		go func() { (<-r.done).discard() }()
	}
}
