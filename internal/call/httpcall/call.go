// Package httpcall sends an HTTP request to the instances of a service.
//
// A Call chooses each attempt, by a retry.Plan, and an attempt sends the request to
// one instance. Attempts run on the caller's goroutine, unless the call may be
// hedged: then each has its own, in a race. A Service holds what outlasts a call.
package httpcall

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/rollcall/rollcall/internal/call/health"
	"github.com/rollcall/rollcall/internal/call/httpbody"
	"github.com/rollcall/rollcall/internal/call/retry"
	"github.com/rollcall/rollcall/internal/call/route"
	"github.com/rollcall/rollcall/internal/errs"
)

// A Pool chooses among a service's endpoints, of type E.
type Pool[E any] interface {
	Route() *route.Route
	// Pick chooses for a first attempt, which begins now.
	Pick(ctx context.Context, now time.Duration) (Target[E], error)
	// PickOther chooses one whose ID is not in tried, and reports whether there is one.
	PickOther(ctx context.Context, tried []string) (Target[E], bool)
}

// A Target is a picked endpoint, and where its attempts are reported.
type Target[E any] struct {
	Instance
	Endpoint E
	Monitor  *health.Monitor[E]
	Record   *health.Member

	MayBeLapsed bool // its lease may have lapsed, so each of its answers must have proof

	// AtZero says that a split gives it 0%. It may save a call that would fail, but gets no hedge.
	AtZero bool
}

// A Call is one request, with all its attempts. The goroutines of its attempts read the
// first group of fields, and call plan.TakeSend. The rest belongs to the caller's goroutine.
type Call[E any] struct {
	ctx        context.Context // the request's, with its lane
	req        *http.Request
	baggage    *string
	base       http.RoundTripper
	service    *Service
	replayable bool

	plan     retry.Plan
	pool     Pool[E]
	route    *route.Route
	body     httpbody.Request
	deadline time.Duration // by the route's timeout, on health.Now's clock; or 0
	tried    []string      // IDs

	next  *attempt[E] // begun and yet to be sent, where there is no race
	last  *attempt[E] // whose response or error the caller gets, unless a later one does better
	race  *race[E]    // nil unless the call may be hedged
	first attempt[E]  // here to share an allocation
}

// Begin chooses the first attempt of a request to service. Unless it fails, Run must follow.
func Begin[E any](r Request, base *Base, service *Service, pool Pool[E]) (*Call[E], error) {
	c := &Call[E]{ctx: r.Context, req: r.Request, baggage: r.Baggage, service: service, pool: pool, route: pool.Route(), body: httpbody.NewRequest(r.Request)}
	now := health.Now()
	target, err := pool.Pick(c.ctx, now)
	if err != nil {
		c.body.Release()
		return nil, err
	}
	c.base, c.replayable = base.roundTripper(c.req.URL), replayable(c.req)
	c.followRoute(now)
	c.plan.Begin()
	c.start(&c.first, target, c.body.First(), First, now)
	return c, nil
}

// followRoute sets the limits of a call that begins now.
func (c *Call[E]) followRoute(now time.Duration) {
	r := c.route
	c.plan.Retries = r.Retries
	c.plan.Repeatable = idempotent(c.req.Method) || r.Retries > 0 && r.Own(route.NameRetries) && c.req.Header.Get("Idempotency-Key") != ""
	if r.Timeout > 0 {
		if _, hasDeadline := c.ctx.Deadline(); !hasDeadline || r.Own(route.NameTimeout) {
			c.deadline = now + r.Timeout
		}
	}
	if hedges := r.Hedge > 0 || r.HedgeAuto; hedges && hedgeable(c.req) && c.body.CanCopy() {
		c.race = newRace[E](c.service.hedgeDelay(r))
	}
	c.service.noteCall(r, now)
}

func idempotent(method string) bool {
	switch method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return false
}

// Run makes attempts until one is good or none may follow, and returns as RoundTrip does.
//
// It is separate from Begin, and calls the base directly, so that few frames lie under net/http's.
// More would make the stack of a new goroutine grow once more, which costs a tenth of a fast call.
func (c *Call[E]) Run() (*http.Response, error) {
	for {
		a := c.next
		if c.next = nil; a != nil {
			a.finish(c.base.RoundTrip(&a.out))
		} else {
			a = c.awaitRace()
		}
		if c.isOverAfter(a) {
			return c.end()
		}
	}
}

// isOverAfter takes in a finished attempt, and starts the next if one follows.
func (c *Call[E]) isOverAfter(a *attempt[E]) bool {
	// An answer, even a 503, tells the caller more than that the next instance gave none.
	if c.last == nil || c.last.resp == nil || a.resp != nil || a.result == retry.Final {
		c.last.discard()
		c.last = a
	}
	if a.result == retry.Good {
		return true
	}
	if c.followUp(a); c.running() && a.resp != nil {
		a.response.End(nil) // its failure counts now, however long the others take
	}
	return !c.running()
}

func (c *Call[E]) end() (*http.Response, error) {
	c.endRace(c.last)
	c.body.Release()
	if c.last.resp == nil {
		return nil, ForClient(errs.Wrap(c.last.err, "instance %q of %q", c.last.upstream.ID, c.service.Name))
	}
	return c.last.resp, nil
}

// start begins an attempt, which Run then sends or waits for.
func (c *Call[E]) start(a *attempt[E], target Target[E], body httpbody.Body, kind Kind, now time.Duration) {
	a.begin(c, target, body, kind, now)
	if c.race != nil {
		c.race.enter(a)
	} else {
		c.next = a
	}
}

func (c *Call[E]) running() bool { return c.next != nil || c.race != nil && len(c.race.running) > 0 }

// followUp starts the attempt that follows a bad one, if any does.
func (c *Call[E]) followUp(a *attempt[E]) {
	if c.deadline != 0 {
		c.deadline += a.countdown.uploadTime()
	}
	if _, timedOut := errors.AsType[*Timeout](a.err); timedOut {
		c.service.note(timeouts)
	}
	if a.err == errMisdirected {
		c.body.UseRecording()
	}
	next := c.plan.After(a.result)
	if next == retry.Stop || a.result == retry.Unavailable && !c.body.CanCopy() {
		return
	}
	if target, ok := c.pickOther(); ok && (next == retry.Failover || c.service.spend(retries)) {
		c.startOther(target, Retry)
	}
}

// pickOther chooses the instance of a further attempt. In a race it prefers one that
// has a share of the calls, is not aside, and has no overdue call.
func (c *Call[E]) pickOther() (Target[E], bool) {
	if c.tried == nil {
		c.tried = []string{c.first.upstream.ID}
	}
	if c.race != nil {
		if overdue := c.service.overdue(); len(overdue) > 0 {
			if target, ok := c.pool.PickOther(c.ctx, append(overdue, c.tried...)); ok && !target.AtZero && !target.Record.Reason().Aside() {
				return target, true
			}
		}
	}
	return c.pool.PickOther(c.ctx, c.tried)
}

// startOther starts a further attempt, unless the call's time, its body or its sends are used up.
func (c *Call[E]) startOther(target Target[E], kind Kind) {
	now := health.Now()
	if c.deadline != 0 && now >= c.deadline || !c.plan.Begin() {
		return
	}
	nextBody := c.body.Again
	if c.running() {
		nextBody = c.body.Copy
	}
	if body, ok := nextBody(); ok {
		c.tried = append(c.tried, target.ID)
		c.start(new(attempt[E]), target, body, kind, now)
	}
}

// gaveUp returns context.DeadlineExceeded or context.Canceled once the caller has given up.
func (c *Call[E]) gaveUp() error {
	if err := c.ctx.Err(); err != nil {
		return err
	}
	select {
	case <-c.req.Cancel: //nolint:staticcheck // http.Client.Timeout closes it at the context's deadline, often just before that ends
		if deadline, ok := c.ctx.Deadline(); ok && !time.Now().Before(deadline) {
			return context.DeadlineExceeded
		}
		return context.Canceled
	default:
		return nil
	}
}

// ForClient returns err in the form that http.Client and url.Error understand. They
// look at the error itself, and not at what it wraps.
func ForClient(err error) error {
	if header, ok := errors.AsType[tls.RecordHeaderError](err); ok && string(header.RecordHeader[:]) == "HTTP/" {
		return header // becomes http.ErrSchemeMismatch
	}
	if cause, ok := errors.AsType[net.Error](err); ok {
		return &wrappedNetError{err, cause}
	}
	return err
}

// A wrappedNetError is a net.Error that answers as its cause does.
type wrappedNetError struct {
	error
	cause net.Error
}

func (e *wrappedNetError) Unwrap() error   { return e.error }
func (e *wrappedNetError) Timeout() bool   { return e.cause.Timeout() }
func (e *wrappedNetError) Temporary() bool { return e.cause.Temporary() } //nolint:staticcheck // part of net.Error
