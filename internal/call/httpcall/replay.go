package httpcall

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"

	"github.com/rollcall/rollcall/internal/call/health"
)

// When a reused connection breaks, net/http sends a request again by itself, and goes
// on for as long as it finds idle connections. So a GET that makes its handler panic
// would run once for each of them. This file counts those replays as sends, and limits them.

// replayable reports whether net/http may replay req after a server has got it.
func replayable(req *http.Request) bool {
	_, keyed := req.Header["Idempotency-Key"]
	_, xKeyed := req.Header["X-Idempotency-Key"]
	return keyed || xKeyed || idempotent(req.Method)
}

// sendsPerAttempt allows one replay, for an idle connection that the server has just
// closed, and leaves a send for another instance.
const sendsPerAttempt = 2

var errNoReplay = errors.New("the connection broke before an answer came")

// gotConn runs before each of net/http's writes of the request. A write on a closed
// connection sends nothing, and makes net/http look for another unless the context has ended.
func (a *attempt[E]) gotConn(info httptrace.GotConnInfo) {
	sends := a.sends.Load()
	switch {
	case sends == 0:
		a.sends.Add(1)
	case !a.call.replayable, a.isHTTP2(info.Conn):
		// net/http repeats these when the server has not taken them. Other calls share an HTTP/2 connection.
	case info.IdleTime > health.Now()-a.began:
		// It was idle when the last one broke, and may be as dead, as when a NAT has
		// forgotten them all. The replay is saved for one that is known to work.
		closeConn(info.Conn)
	case sends < sendsPerAttempt && a.call.plan.TakeSend():
		a.sends.Add(1)
	default:
		a.cancel(errNoReplay)
		closeConn(info.Conn)
	}
}

func (a *attempt[E]) isHTTP2(conn net.Conn) bool {
	if secure, ok := conn.(*tls.Conn); ok {
		return secure.ConnectionState().NegotiatedProtocol == "h2"
	}
	return speaksH2C(a.call.base)
}

// closeConn allows for a RoundTripper of the caller's that traces no connection.
func closeConn(conn net.Conn) {
	if conn != nil {
		_ = conn.Close() // net/http sees that it is closed, which is all that matters
	}
}
