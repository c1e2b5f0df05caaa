package httpcall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/call/baggage"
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

// KindOf takes the context with which an attempt is reported.
func KindOf(ctx context.Context) Kind {
	kind, _ := ctx.Value(kindKey{}).(Kind)
	return kind
}

// An attempt sends a call's request to one instance.
type attempt[E any] struct {
	call   *Call[E]
	peer   *peer
	body   httpbody.Body
	out    *http.Request
	report health.Attempt[E]
	began  time.Duration
	ctx    context.Context
	cancel context.CancelCauseFunc
	clock  *clock // nil without a timeout

	wantsProof bool
	tooLate    bool // the caller had given up when it began

	// net/http's hooks set these.
	asked atomic.Bool  // for a connection
	sends atomic.Int32 // connections that it was let use

	// finish sets result, and resp or err.
	result   retry.Result
	resp     *http.Response
	status   error         // if the response's is a bad one
	answered time.Duration // when the response came
	err      error

	overdue bool // owned by the race

	// These are here to share an allocation.
	url      url.URL
	trace    httptrace.ClientTrace
	response httpbody.Response
}

func (a *attempt[E]) begin(c *Call[E], target Target[E], body httpbody.Body, kind Kind, now time.Duration) {
	a.call, a.peer, a.body, a.began = c, c.service.peer(target.Instance), body, now
	reported := c.ctx
	if kind != First {
		reported = context.WithValue(c.ctx, kindKey{}, kind)
	}
	a.report.Begin(reported, target.Monitor, target.Endpoint, target.Record, now)
	a.wantsProof = target.MayBeLapsed || a.peer.wantsProof(now)
	if a.wantsProof && c.req.GetBody == nil {
		body.Record() // the address may have changed hands
	}
	// A context that can be cancelled costs five allocations, which a plain POST is spared.
	a.ctx, a.cancel = c.ctx, noCancel
	if c.replayable || c.deadline != 0 || c.route.TryTimeout != 0 {
		a.ctx, a.cancel = context.WithCancelCause(c.ctx)
	}
	a.clock = startClock(c.route, c.deadline, now, a.cancel)
	a.out, a.tooLate = a.request(), c.gaveUp() != nil // now, since a loser may run on after the caller has its request back
}

func noCancel(error) {}

var errMisdirected = errs.New(errs.ErrUnreachable, "its address now belongs to another service or namespace")

// finish takes what the base has returned for a.out.
func (a *attempt[E]) finish(resp *http.Response, err error) {
	if timeout := a.clock.stop(); timeout != nil && err == nil {
		// The response came as the time ran out, so its body is being cancelled.
		a.cancel(timeout)
		closeBody(resp)
		err = timeout
	}
	if err != nil {
		_, traced := a.call.base.(*http.Transport)
		refused := traced && !a.asked.Load() && a.sends.Load() == 0 // as for a malformed header
		a.fail(err, a.tooLate || refused)
		return
	}

	a.answered = health.Now()
	answer := a.peer.answered(resp)
	misdirected := answer == proof.Misdirected && resp.StatusCode == http.StatusMisdirectedRequest
	if a.wantsProof || misdirected {
		a.peer.weigh(answer, resp.StatusCode, a.call.base, a.out)
	}
	if misdirected {
		closeBody(resp)
		a.end(retry.NotRun, errMisdirected, errMisdirected)
		return
	}
	a.result, a.status = resultOf(resp.StatusCode)
	a.report.Answered(a.status)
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

// request returns the call's request, addressed to the attempt's instance.
func (a *attempt[E]) request() *http.Request {
	req := a.call.req
	a.trace.GetConn, a.trace.GotConn = func(string) { a.asked.Store(true) }, a.gotConn
	if a.clock != nil && !a.body.Empty() {
		a.trace.WroteHeaders = a.clock.pause
		a.trace.WroteRequest = func(httptrace.WroteRequestInfo) { a.clock.resume() }
	}
	if theirs := httptrace.ContextClientTrace(a.ctx); theirs != nil && theirs.Got1xxResponse != nil {
		a.trace.Got1xxResponse = removeAnswer // runs before theirs, with which ReverseProxy passes the headers on
	}

	out := req.WithContext(httptrace.WithClientTrace(a.ctx, &a.trace))
	a.url = *req.URL
	a.url.Host = a.peer.Addr
	out.URL, out.Host, out.Body = &a.url, cmp.Or(req.Host, req.URL.Host), a.body.Reader
	out.Header = make(http.Header, len(req.Header)+1)
	maps.Copy(out.Header, req.Header)
	target := a.peer.target
	if a.wantsProof {
		target = a.peer.targetForProof
	}
	out.Header[proof.TargetHeader] = target
	switch value := a.call.baggage; {
	case value == nil:
	case *value == "":
		delete(out.Header, baggage.Header)
	default:
		out.Header[baggage.Header] = []string{*value}
	}
	return out
}

func removeAnswer(_ int, header textproto.MIMEHeader) error {
	delete(header, proof.AnswerHeader)
	return nil
}

// fail ends an attempt that got no response.
func (a *attempt[E]) fail(err error, neverLeft bool) {
	// A base that ignores the trace shows only by a dial error that it had no connection.
	connected := a.sends.Load() > 0
	unreachable := health.IsUnreachable(err) || a.asked.Load() && !connected
	result := retry.Broken
	if unreachable && (!connected || !a.call.replayable) {
		result = retry.NotRun
	}

	cause := context.Cause(a.ctx)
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
		a.peer.disprove()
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
	outcome := a.status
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
