package rollcall

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/call/health"
	"github.com/rollcall/rollcall/internal/call/httpbody"
	"github.com/rollcall/rollcall/internal/errs"
)

// Transport returns a RoundTripper that takes a URL's host for a service name,
// as in http://pay/charge, and sends the request through base to an instance.
// There is no fall-back to DNS, and a port in the URL is ignored. A nil base
// means a copy of [http.DefaultTransport] without a proxy, that gives up on
// connecting after 2 seconds and keeps up to 1,024 idle connections to each instance.
//
// It tries another instance when a request was never sent, or has an idempotent
// method and got no response. Each attempt is reported as with [Client.Begin]: it
// is in flight until its body is read or closed; 502, 503 and 504 are failures,
// any other 5xx is [ErrInternal], and a cancellation before the headers is [ErrAbandoned].
//
// The Host header stays the service's name. So does the name that TLS verifies,
// if base is an [*http.Transport] without a ServerName; put middleware around
// the result rather than around base.
func (c *Client) Transport(base http.RoundTripper) http.RoundTripper {
	if base == nil {
		base = http.DefaultTransport
		if standard, ok := base.(*http.Transport); ok {
			standard = standard.Clone()
			standard.Proxy = nil // a proxy would look the service's name up in DNS
			standard.DialContext = (&net.Dialer{Timeout: dialTimeout}).DialContext
			standard.MaxIdleConns, standard.MaxIdleConnsPerHost = 0, max(standard.MaxIdleConnsPerHost, idlePerInstance)
			base = standard
		}
	}
	return &transport{pool: c.pool, base: base, secure: map[string]*http.Transport{}}
}

// dialTimeout allows for one lost SYN, and leaves a call time for another
// instance when a host has gone silent.
const dialTimeout = 2 * time.Second

// idlePerInstance lets a burst of calls find the connections of the last one.
// net/http keeps two, and closes the rest. Those left unused still time out.
const idlePerInstance = 1024

type transport struct {
	pool func(ctx context.Context, service string) (*Pool, error)
	base http.RoundTripper

	mu     sync.Mutex
	secure map[string]*http.Transport // by service
}

// A request that may itself be what brings servers down must not reach them all.
const (
	maxAttempts = 10
	maxSends    = 3
)

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.send(req)
	if err == nil {
		return resp, nil
	}
	// http.Client and url.Error look at the error itself, and not at what it wraps.
	if header, ok := errors.AsType[tls.RecordHeaderError](err); ok && string(header.RecordHeader[:]) == "HTTP/" {
		return nil, header // becomes http.ErrSchemeMismatch
	}
	if cause, ok := errors.AsType[net.Error](err); ok {
		return nil, &wrappedNetError{err, cause}
	}
	return nil, err
}

// A wrappedNetError is a net.Error because its cause is one.
type wrappedNetError struct {
	error
	cause net.Error
}

func (e *wrappedNetError) Unwrap() error   { return e.error }
func (e *wrappedNetError) Timeout() bool   { return e.cause.Timeout() }
func (e *wrappedNetError) Temporary() bool { return e.cause.Temporary() } //nolint:staticcheck // part of net.Error

// send tries one instance after another.
func (t *transport) send(req *http.Request) (*http.Response, error) {
	ctx, service := req.Context(), req.URL.Hostname()
	body := httpbody.NewRequest(req)
	defer body.Release()
	pool, err := t.pool(ctx, service)
	if err != nil {
		return nil, err
	}
	now := health.Now()
	e, err := pool.pickReported(ctx, now)
	if err != nil {
		return nil, err
	}

	base := t.roundTripper(req)
	var tried []string
	for sends := 0; ; now = health.Now() {
		a := &httpAttempt{req: req, body: &body}
		a.Begin(ctx, pool.monitor, e, e.record(), now)
		resp, err := a.send(base, e.Addr)
		if err == nil {
			return resp, nil
		}
		if tried = append(tried, e.ID); a.sent {
			sends++
		}
		err = errs.Wrap(err, "instance %q of %q", e.ID, service)
		if a.hopeless || a.sent && !idempotent(req.Method) || sends == maxSends || len(tried) == maxAttempts {
			return nil, err
		}
		if e = pool.pickOther(ctx, tried); e == nil || !body.Rewind() {
			return nil, err
		}
	}
}

func idempotent(method string) bool {
	switch method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return false
}

// replayed reports whether net/http may itself send req again when a reused
// connection breaks. A dial error then does not prove that it was never sent.
func replayed(req *http.Request) bool {
	_, keyed := req.Header["Idempotency-Key"]
	_, xKeyed := req.Header["X-Idempotency-Key"]
	return keyed || xKeyed || idempotent(req.Method)
}

// ended reports whether the caller has given up.
func ended(req *http.Request) bool {
	select {
	case <-req.Cancel: //nolint:staticcheck // http.Client.Timeout closes it, often before the context ends
		return true
	default:
		return req.Context().Err() != nil
	}
}

// An httpAttempt sends a request to one endpoint.
type httpAttempt struct {
	health.Attempt[*Endpoint]
	req  *http.Request
	body *httpbody.Request

	url              url.URL // like trace, kept here to share an allocation
	trace            httptrace.ClientTrace
	asked, connected atomic.Bool // for a connection

	status error // if the response's is a bad one

	// After an error:
	sent     bool // false only if it is certain that the server got none of it
	hopeless bool // no other instance would do better
}

func (a *httpAttempt) send(base http.RoundTripper, addr string) (*http.Response, error) {
	a.trace.GetConn = func(string) { a.asked.Store(true) }
	a.trace.GotConn = func(httptrace.GotConnInfo) { a.connected.Store(true) }
	out := a.req.WithContext(httptrace.WithClientTrace(a.req.Context(), &a.trace))
	a.url = *a.req.URL
	a.url.Host = addr
	out.URL, out.Host, out.Body = &a.url, cmp.Or(a.req.Host, a.req.URL.Host), a.body.Lend()

	tooLate := ended(a.req)
	resp, err := base.RoundTrip(out)
	if err != nil {
		_, traced := base.(*http.Transport)
		refused := traced && !a.asked.Load() && !a.connected.Load() // as for a malformed header
		return nil, a.fail(err, tooLate || refused)
	}

	switch code := resp.StatusCode; {
	case code == http.StatusBadGateway, code == http.StatusServiceUnavailable, code == http.StatusGatewayTimeout:
		a.status = fmt.Errorf("status %d", code)
	case code >= 500:
		a.status = errs.New(ErrInternal, "status %d", code)
	}
	a.Answered(a.status)
	resp.Request, resp.Body = a.req, httpbody.OnEnd(resp.Body, a.bodyEnded)
	return resp, nil
}

// fail ends an attempt that got no response, and returns the error for its caller.
func (a *httpAttempt) fail(err error, neverLeft bool) error {
	// A base that ignores the trace gives no proof but a dial error.
	unreachable := health.IsUnreachable(err) || a.asked.Load() && !a.connected.Load()
	a.sent = !unreachable || a.connected.Load() && replayed(a.req)
	a.hopeless = neverLeft || ended(a.req)
	if unreachable && !a.hopeless {
		err = errs.Mark(ErrUnreachable, err)
	}
	outcome := err
	switch {
	case neverLeft:
		outcome = ErrNotSent
	case a.body.Failed():
		outcome = context.Canceled // the caller's doing
	case errors.Is(a.req.Context().Err(), context.Canceled):
		outcome = ErrAbandoned
	}
	a.End(outcome)
	return err
}

func (a *httpAttempt) bodyEnded(readErr error) {
	outcome := a.status
	if outcome == nil && readErr != nil {
		if outcome = readErr; errors.Is(a.req.Context().Err(), context.Canceled) || a.body.Failed() {
			outcome = context.Canceled
		}
	}
	a.End(outcome)
}

// roundTripper returns base or, for TLS, a copy that verifies the service's name.
// net/http takes the name from the URL, which by then holds an address.
func (t *transport) roundTripper(req *http.Request) http.RoundTripper {
	standard, ok := t.base.(*http.Transport)
	if !ok || req.URL.Scheme != "https" {
		return t.base
	}
	service := req.URL.Hostname()
	t.mu.Lock()
	defer t.mu.Unlock()
	secure := t.secure[service]
	if secure == nil {
		secure = standard.Clone()
		config := cmp.Or(secure.TLSClientConfig, new(tls.Config))
		config.ServerName = cmp.Or(config.ServerName, service)
		secure.TLSClientConfig = config
		// Having a TLS config turns HTTP/2 off, though the config may offer it.
		secure.ForceAttemptHTTP2 = secure.ForceAttemptHTTP2 || slices.Contains(config.NextProtos, "h2")
		t.secure[service] = secure
	}
	return secure
}

// CloseIdleConnections is what [http.Client.CloseIdleConnections] calls.
func (t *transport) CloseIdleConnections() {
	if base, ok := t.base.(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, secure := range t.secure {
		secure.CloseIdleConnections()
	}
}
