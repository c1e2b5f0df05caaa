package httpcall

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/textproto"

	"github.com/rollcall/rollcall/internal/call/baggage"
	"github.com/rollcall/rollcall/internal/call/proof"
)

// A Request is the caller's request, with the context and the baggage header that its
// attempts have in place of its own. The two differ from the caller's only by the lane.
type Request struct {
	Request *http.Request
	Context context.Context
	Baggage *string // "" removes the header, and nil keeps the caller's
}

// address fills a.out with a copy of the call's request that goes to the attempt's instance.
// A RoundTripper must not change the caller's request, so the URL and the headers are copied too.
func (a *attempt[E]) address(ctx context.Context) {
	req := a.call.req
	a.out = *req.WithContext(a.traced(ctx))
	a.url = *req.URL
	a.url.Host = a.upstream.Addr
	a.out.URL, a.out.Host, a.out.Body = &a.url, cmp.Or(req.Host, req.URL.Host), a.body.Reader

	header := make(http.Header, len(req.Header)+1)
	maps.Copy(header, req.Header)
	header[proof.TargetHeader] = a.upstream.targetHeader(a.wantsProof)
	switch value := a.call.baggage; {
	case value == nil:
	case *value == "":
		delete(header, baggage.Header)
	default:
		header[baggage.Header] = []string{*value}
	}
	a.out.Header = header
}

// traced returns a context under which net/http tells the attempt how far the request has got.
func (a *attempt[E]) traced(ctx context.Context) context.Context {
	a.trace.GetConn, a.trace.GotConn = func(string) { a.askedForConn.Store(true) }, a.gotConn
	if a.countdown != nil && !a.body.Empty() {
		a.trace.WroteHeaders = a.countdown.pause
		a.trace.WroteRequest = func(httptrace.WroteRequestInfo) { a.countdown.resume() }
	}
	// ReverseProxy passes on the headers of a 1xx response from its own hook, which runs after ours.
	if callers := httptrace.ContextClientTrace(ctx); callers != nil && callers.Got1xxResponse != nil {
		a.trace.Got1xxResponse = removeAnswer
	}
	return httptrace.WithClientTrace(ctx, &a.trace)
}

func removeAnswer(_ int, header textproto.MIMEHeader) error {
	delete(header, proof.AnswerHeader)
	return nil
}
