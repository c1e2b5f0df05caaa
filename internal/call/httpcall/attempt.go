package httpcall

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/call/health"
	"github.com/rollcall/rollcall/internal/call/httpbody"
	"github.com/rollcall/rollcall/internal/call/proof"
	"github.com/rollcall/rollcall/internal/call/retry"
	"github.com/rollcall/rollcall/internal/errs"
)

// A Kind says why an attempt was made.
type Kind uint8

// The kinds.
const (
	First Kind = iota
	Retry      // an earlier attempt went badly
	Hedge      // an earlier attempt is overdue
)

type kindKey struct{}

// KindOf returns the Kind of the attempt that was reported to the health monitor with ctx.
func KindOf(ctx context.Context) Kind {
	kind, _ := ctx.Value(kindKey{}).(Kind)
	return kind
}

// An attempt sends a call's request to one instance.
//
// Each call allocates one, and the time of a fast call grows with the bytes that it allocates.
// So the attempt holds its parts by value, and its small fields stand together.
type attempt[E any] struct {
	call      *Call[E]
	upstream  *upstream
	report    health.Attempt[E]
	began     time.Duration
	cancel    context.CancelCauseFunc // of out's context
	countdown *countdown              // nil without a timeout

	out   http.Request
	url   url.URL               // of out
	trace httptrace.ClientTrace // of out
	body  httpbody.Body         // of out

	// finish sets these.
	resp     *http.Response    // nil if none came
	response httpbody.Response // resp's body
	err      error             // why there is no response, or else the response's status if that is bad
	result   retry.Result

	wantsProof bool
	tooLate    bool // the caller had given up before the attempt began
	overdue    bool // the hedge's delay has passed; the race sets it

	// net/http's hooks set these.
	askedForConn atomic.Bool
	sends        atomic.Int32 // the connections that it was allowed to use
}

func (a *attempt[E]) begin(c *Call[E], target Target[E], body httpbody.Body, kind Kind, now time.Duration) {
	a.call, a.upstream, a.body, a.began = c, c.service.upstream(target.Instance), body, now
	reported := c.ctx
	if kind != First {
		reported = context.WithValue(c.ctx, kindKey{}, kind)
	}
	a.report.Begin(reported, target.Monitor, target.Endpoint, target.Record, now)
	a.wantsProof = target.MayBeLapsed || a.upstream.wantsProof(now)
	if a.wantsProof && c.req.GetBody == nil {
		body.Record() // if the address has changed hands, the body must be sent again elsewhere
	}
	// A context that can be cancelled costs five allocations, which a plain POST is spared.
	ctx, cancel := c.ctx, context.CancelCauseFunc(noCancel)
	if c.replayable || c.deadline != 0 || c.route.TryTimeout != 0 {
		ctx, cancel = context.WithCancelCause(c.ctx)
	}
	a.cancel, a.countdown = cancel, startCountdown(c.route, c.deadline, now, cancel)
	// The loser of a race may be sent after RoundTrip has returned and the caller has changed
	// its request. So the request is copied here, on the caller's goroutine.
	a.address(ctx)
	a.tooLate = c.gaveUp() != nil
}

func noCancel(error) {}

var errMisdirected = errs.New(errs.ErrUnreachable, "its address now belongs to another service or namespace")

// finish takes what the base has returned for a.out.
func (a *attempt[E]) finish(resp *http.Response, err error) {
	if timeout := a.countdown.stop(); timeout != nil && err == nil {
		// The response came as the time ran out, so its body is being cancelled.
		a.cancel(timeout)
		closeBody(resp)
		err = timeout
	}
	if err != nil {
		_, traced := a.call.base.(*http.Transport)
		malformed := traced && !a.askedForConn.Load() && a.sends.Load() == 0 // net/http refused it, as for a bad header
		a.fail(err, a.tooLate || malformed)
		return
	}

	answer := a.upstream.answered(resp)
	misdirected := answer == proof.Misdirected && resp.StatusCode == http.StatusMisdirectedRequest
	if a.wantsProof || misdirected {
		a.upstream.noteProof(answer, resp.StatusCode, a.call.base, &a.out)
	}
	if misdirected {
		closeBody(resp)
		a.end(retry.NotRun, errMisdirected, errMisdirected)
		return
	}
	a.result, a.err = resultOf(resp.StatusCode)
	a.report.Answered(a.err)
	resp.Request, resp.Body = a.call.req, a.response.Wrap(resp.Body, a)
	a.resp = resp
}

// resultOf returns the result of an answer and, if that is bad, its outcome.
func resultOf(code int) (retry.Result, error) {
	switch {
	case code == http.StatusBadGateway, code == http.StatusServiceUnavailable, code == http.StatusGatewayTimeout:
		return retry.Unavailable, fmt.Errorf("status %d", code)
	case code >= 500:
		return retry.Erred, errs.New(health.ErrInternal, "status %d", code)
	}
	return retry.Good, nil
}

// closeBody allows for a RoundTripper of the caller's that gives no body.
func closeBody(resp *http.Response) {
	if resp.Body != nil {
		_ = resp.Body.Close() // nobody wants it
	}
}

// fail ends an attempt that got no response. neverLeft says that no instance was even tried.
func (a *attempt[E]) fail(err error, neverLeft bool) {
	// A base that ignores the trace shows only by a dial error that it had no connection.
	connected := a.sends.Load() > 0
	unreachable := health.IsUnreachable(err) || a.askedForConn.Load() && !connected
	result := retry.Broken
	// net/http dials again after a connection has broken, but for a request that is not
	// replayable only if it had written nothing. A replayable one may have run by then.
	if unreachable && (!connected || !a.call.replayable) {
		result = retry.NotRun
	}

	cause := context.Cause(a.out.Context())
	timeout, timedOut := errors.AsType[*Timeout](cause)
	switch gaveUp := a.call.gaveUp(); {
	case neverLeft:
		a.end(retry.Final, err, health.ErrNotSent)
	case a.body.Failed(), cause == errLostRace:
		a.end(retry.Final, err, context.Canceled)
	case cause == errHangs: // before gaveUp, since the caller has its answer and may have cancelled since
		a.end(retry.Final, cause, cause)
	case gaveUp == context.Canceled:
		a.end(retry.Final, err, health.ErrAbandoned)
	case gaveUp != nil:
		a.end(retry.Final, err, errs.Mark(gaveUp, err))
	case timedOut:
		a.end(timeout.result(result), timeout, timeout)
	case unreachable:
		a.upstream.disprove()
		err = errs.Mark(errs.ErrUnreachable, err)
		a.end(result, err, err)
	default:
		a.end(result, err, err)
	}
}

// end settles an attempt that has no response to give. err is for the caller, and
// outcome says what it shows of the instance.
func (a *attempt[E]) end(result retry.Result, err, outcome error) {
	a.result, a.err = result, err
	a.cancel(nil)
	a.report.End(outcome)
}

// BodyEnded reports an attempt that had a response.
func (a *attempt[E]) BodyEnded(readErr error) {
	outcome := a.err
	if outcome == nil && readErr != nil {
		switch gaveUp := a.call.gaveUp(); {
		case gaveUp == context.Canceled, a.body.Failed():
			outcome = context.Canceled
		case gaveUp != nil:
			outcome = errs.Mark(gaveUp, readErr)
		default:
			outcome = readErr
		}
	}
	a.report.End(outcome)
}

// BodyReleased frees the attempt's context.
func (a *attempt[E]) BodyReleased() { a.cancel(nil) }

// A response that nobody wants is read this far, so that its connection can be used again.
const (
	discardBytes = 4 << 10
	discardTime  = time.Second
)

// discard drops the attempt's response, if it has one, and does not wait for that. a may be nil.
func (a *attempt[E]) discard() {
	if a == nil || a.resp == nil {
		return
	}
	a.response.End(nil)
	go func() {
		defer time.AfterFunc(discardTime, a.BodyReleased).Stop()
		_, _ = io.CopyN(io.Discard, a.resp.Body, discardBytes) // after an error, Close closes the connection
		closeBody(a.resp)
	}()
}
