package rollcall

import (
	"net/http"

	"github.com/rollcall/rollcall/internal/call/baggage"
	"github.com/rollcall/rollcall/internal/call/proof"
)

// Handler wraps an HTTP server that c registers. If other Clients register it too,
// name them. It is optional and does no I/O. Put it outside any middleware that may
// refuse a request. For calls through [Client.Transport] it does two things:
//
//   - A call that reaches this address but is meant for another service or namespace,
//     as when a crashed instance had the address before, does not run. It gets a 421,
//     and Transport takes it elsewhere.
//   - Each answer proves which registration gave it, until that drains. So if more than
//     half of a service's leases lapse, as when its instances lose only their way to
//     Redis, Transport goes on calling those that still answer.
//
// It also puts the lane of any request's baggage header in its context; see [WithLane].
func (c *Client) Handler(next http.Handler, also ...*Client) http.Handler {
	clients := append([]*Client{c}, also...)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if values := r.Header[proof.TargetHeader]; len(values) > 0 {
			delete(r.Header, proof.TargetHeader)
			if target, ok := proof.ParseTarget(values[0]); ok && answerFor(w, target, clients) {
				return
			}
		}
		if lane := baggage.Lane(r.Header[baggage.Header]); lane != "" {
			r = r.WithContext(WithLane(r.Context(), lane))
		}
		next.ServeHTTP(w, r)
	})
}

// answerFor sets the header that tells Transport whether it has reached its target. A misdirected
// call and a probe are not for the application, so it answers those in full, and reports that it has.
func answerFor(w http.ResponseWriter, target proof.Target, clients []*Client) (whole bool) {
	var ourAddr, ourService bool
	for _, c := range clients {
		for _, l := range c.leases.At(target.Addr) {
			ourAddr = true
			if l.Service == target.Service && c.opts.Namespace == target.Namespace {
				ourService = true
				if target.Started != 0 && l.TakesCalls(target.Started) {
					w.Header()[proof.AnswerHeader] = []string{proof.Proven}
				}
			}
		}
	}
	switch {
	case ourAddr && !ourService:
		w.Header()[proof.AnswerHeader] = []string{proof.Misdirected}
		w.WriteHeader(http.StatusMisdirectedRequest)
	case target.Probe:
		w.WriteHeader(http.StatusNoContent)
	default:
		return false
	}
	return true
}
