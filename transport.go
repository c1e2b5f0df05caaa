package rollcall

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/call/baggage"
	"github.com/rollcall/rollcall/internal/call/httpcall"
	"github.com/rollcall/rollcall/internal/call/lapse"
	"github.com/rollcall/rollcall/internal/call/route"
)

// Transport returns a RoundTripper that takes a URL's host for a service name,
// as in http://pay/charge, and sends the request through base to an instance.
// There is no fall-back to DNS, and a port in the URL is ignored. A nil base
// means a copy of [http.DefaultTransport] without a proxy, that gives up on
// connecting after 2 seconds and keeps up to 1,024 idle connections to each instance.
//
// It tries another instance when a request was never sent, or has an idempotent
// method and got no response. The service's route may add timeouts, retries and
// hedges; see [RoutesConfig]. A request is sent three times at most.
//
// Each attempt is reported as with [Client.Begin]: it is in flight until its body is
// read or closed; 502, 503 and 504 are failures, any other 5xx is [ErrInternal], and
// a cancellation before the headers is [ErrAbandoned].
//
// The Host header stays the service's name. If base is an [*http.Transport], so does
// the name that TLS verifies, unless base has a ServerName, and an HTTP/2 connection
// that goes silent is replaced, unless base has a SendPingTimeout of its own. So put
// middleware around the result rather than around base.
func (c *Client) Transport(base http.RoundTripper) http.RoundTripper {
	return &transport{service: c.service, base: httpcall.NewBase(base)}
}

type transport struct {
	service func(ctx context.Context, name string) (*service, error)
	base    *httpcall.Base
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	call, err := t.begin(req)
	if err != nil {
		return nil, err
	}
	return call.Run()
}

func (t *transport) begin(req *http.Request) (*httpcall.Call[*Endpoint], error) {
	s, err := t.service(req.Context(), req.URL.Hostname())
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close() // as net/http, which drops this error too
		}
		return nil, httpcall.ForClient(err)
	}
	h := s.overHTTP()
	return httpcall.Begin(inLane(req), t.base, &h.calls, h)
}

// CloseIdleConnections is what [http.Client.CloseIdleConnections] calls.
func (t *transport) CloseIdleConnections() { t.base.CloseIdleConnections() }

// inLane gives a request the same lane in its context and in its baggage header.
// If WithLane has been called, its lane replaces the header's. Otherwise the header's holds.
func inLane(req *http.Request) httpcall.Request {
	out := httpcall.Request{Request: req, Context: req.Context()}
	values := req.Header[baggage.Header]
	lane, given := baggage.FromContext(out.Context)
	switch sent := baggage.Lane(values); {
	case lane == sent:
	case given:
		out.Baggage = new(baggage.WithLane(values, lane))
	default:
		out.Context = WithLane(out.Context, sent)
	}
	return out
}

// An httpService is a service as Transport calls it.
type httpService struct {
	calls httpcall.Service
	pool  atomic.Pointer[Pool] // the service's own Pool or, while lapsed instances get calls, wider

	wider      *Pool // has the lapsed instances too; it is separate because Pick and Begin must not see them
	lapses     *lapse.Watch[Instance]
	stopLapses func()
}

func (s *service) overHTTP() *httpService {
	if h := s.http.Load(); h != nil {
		return h
	}
	h := s.pool.client.newHTTPService(s)
	// Nobody else will stop h if another call has stored its own first, or if the service's
	// Stop ran before h was stored.
	if !s.http.CompareAndSwap(nil, h) || s.pool.monitor.Stopped() {
		h.stopLapses()
	}
	return s.http.Load()
}

func (h *httpService) Route() *route.Route { return h.pool.Load().route() }

func (h *httpService) Pick(ctx context.Context, now time.Duration) (httpcall.Target[*Endpoint], error) {
	for {
		p := h.pool.Load()
		e, err := p.pickReported(ctx, now)
		if err == nil {
			return h.target(p, e), nil
		}
		if p == h.pool.Load() { // if the Pool was replaced meanwhile, and so emptied, try the new one
			return httpcall.Target[*Endpoint]{}, err
		}
	}
}

func (h *httpService) PickOther(ctx context.Context, tried []string) (target httpcall.Target[*Endpoint], ok bool) {
	p := h.pool.Load()
	e, atZero := p.pickOther(ctx, tried)
	if e != nil {
		target = h.target(p, e)
		target.AtZero = atZero
	}
	return target, e != nil
}

func (h *httpService) target(p *Pool, e *Endpoint) httpcall.Target[*Endpoint] {
	return httpcall.Target[*Endpoint]{Instance: e.registration(), Endpoint: e, Monitor: p.monitorOf(e), Record: e.record(), MayBeLapsed: p == h.wider}
}

func (i *Instance) registration() httpcall.Instance {
	return httpcall.Instance{ID: i.ID, Addr: i.Addr, Started: i.Started.UnixMilli()}
}
