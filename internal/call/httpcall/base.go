package httpcall

import (
	"cmp"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"
)

const (
	// dialTimeout allows for one lost SYN, and leaves a call time for another
	// instance when a host has gone silent.
	dialTimeout = 2 * time.Second

	// idlePerInstance lets a burst of calls find the connections of the last one.
	// net/http keeps two, and closes the rest. Those left unused still time out.
	idlePerInstance = 1024

	// An HTTP/2 connection outlives the calls that time out on it, so one that has died
	// silently would take every later call. After pingAfter without a frame it gets a
	// ping, and after pingTimeout more it is closed.
	pingAfter   = 3 * time.Second
	pingTimeout = 4 * time.Second
)

// A Base is the caller's RoundTripper, with the copies of it that TLS and HTTP/2 need.
type Base struct {
	given http.RoundTripper

	mu     sync.Mutex
	copies map[string]*http.Transport // by the name that TLS verifies; "" without TLS
}

// NewBase takes nil for a copy of http.DefaultTransport that suits calls to instances.
func NewBase(given http.RoundTripper) *Base {
	if given == nil {
		given = http.DefaultTransport
		if standard, ok := given.(*http.Transport); ok {
			standard = standard.Clone()
			standard.Proxy = nil // a proxy would look the service's name up in DNS
			standard.DialContext = (&net.Dialer{Timeout: dialTimeout}).DialContext
			standard.MaxIdleConns, standard.MaxIdleConnsPerHost = 0, max(standard.MaxIdleConnsPerHost, idlePerInstance)
			given = standard
		}
	}
	return &Base{given: given, copies: map[string]*http.Transport{}}
}

// roundTripper returns what sends the requests for u, whose host is a service's name.
func (b *Base) roundTripper(u *url.URL) http.RoundTripper {
	standard, ok := b.given.(*http.Transport)
	var serverName string
	switch {
	case ok && u.Scheme == "https":
		serverName = u.Hostname()
	case !speaksH2C(b.given):
		return b.given
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.copies[serverName] == nil {
		b.copies[serverName] = adapted(standard, serverName)
	}
	return b.copies[serverName]
}

// speaksH2C reports whether rt is known to use HTTP/2 where there is no TLS.
func speaksH2C(rt http.RoundTripper) bool {
	standard, ok := rt.(*http.Transport)
	return ok && standard.Protocols != nil && standard.Protocols.UnencryptedHTTP2() && !standard.Protocols.HTTP1()
}

// adapted returns a copy of t that pings its HTTP/2 connections and verifies
// serverName. net/http would take that name from the URL, which by then holds an address.
func adapted(t *http.Transport, serverName string) *http.Transport {
	t = t.Clone()
	t.TLSClientConfig = cmp.Or(t.TLSClientConfig, new(tls.Config))
	t.TLSClientConfig.ServerName = cmp.Or(t.TLSClientConfig.ServerName, serverName)
	// Having a TLS config turns HTTP/2 off, though the config may offer it.
	t.ForceAttemptHTTP2 = t.ForceAttemptHTTP2 || slices.Contains(t.TLSClientConfig.NextProtos, "h2")
	if t.HTTP2 = cmp.Or(t.HTTP2, new(http.HTTP2Config)); t.HTTP2.SendPingTimeout == 0 {
		t.HTTP2.SendPingTimeout, t.HTTP2.PingTimeout = pingAfter, cmp.Or(t.HTTP2.PingTimeout, pingTimeout)
	}
	return t
}

// CloseIdleConnections closes those of the caller's RoundTripper, and of its copies.
func (b *Base) CloseIdleConnections() {
	if given, ok := b.given.(interface{ CloseIdleConnections() }); ok {
		given.CloseIdleConnections()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, t := range b.copies {
		t.CloseIdleConnections()
	}
}
