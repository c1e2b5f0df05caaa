package redistest

import (
	"bufio"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A Proxy is one client's network to a server. It ends with its test.
type Proxy struct {
	Addr string

	route    atomic.Pointer[route]
	listener net.Listener
	running  sync.WaitGroup
	filter   atomic.Pointer[func(Frame)]

	mu    sync.Mutex
	links map[*link]struct{}
	cut   bool
	muted bool // new connections start out black-holed
}

// A route is where new connections go.
type route struct {
	target string
	clock  *Clock // nil for the machine's
}

// A link is one connection through the proxy.
type link struct {
	client, server net.Conn
	route          *route
	pubsub, mute   atomic.Bool
}

func (l *link) close() {
	_ = l.client.Close()
	_ = l.server.Close()
}

// NewProxy returns a proxy that passes everything on.
func NewProxy(t testing.TB, target string) *Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &Proxy{Addr: listener.Addr().String(), listener: listener, links: map[*link]struct{}{}}
	p.Reroute(target, nil)
	p.Restore()
	p.running.Go(p.accept)
	t.Cleanup(func() {
		_ = listener.Close()
		p.Cut()
		p.running.Wait()
	})
	return p
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		route := p.route.Load()
		server, err := net.Dial("tcp", route.target)
		if err != nil {
			_ = client.Close()
			continue
		}
		l := &link{client: client, server: server, route: route}
		p.mu.Lock()
		if p.links[l] = struct{}{}; p.cut || route != p.route.Load() {
			l.close()
		}
		l.mute.Store(p.muted)
		p.mu.Unlock()
		p.running.Go(func() { p.pump(l, true) })
		p.running.Go(func() { p.pump(l, false) })
	}
}

func (p *Proxy) pump(l *link, requests bool) {
	from := l.server
	if requests {
		from = l.client
	}
	for r := bufio.NewReader(from); ; {
		text, err := readFrame(r, nil)
		if err != nil {
			break
		}
		f := Frame{Text: string(text), Request: requests, link: l}
		if f.Is("subscribe") {
			l.pubsub.Store(true)
		}
		if l.route.clock != nil {
			f.Text = l.route.clock.shift(f)
		}
		if !l.mute.Load() {
			(*p.filter.Load())(f)
		}
	}
	if !requests && l.mute.Load() {
		return // the client does not even learn that the server has gone
	}
	l.close()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.links, l)
}

// Intercept gives every frame to filter, which forwards it or not. It is called
// concurrently, and holds up the frames behind it.
func (p *Proxy) Intercept(filter func(Frame)) { p.filter.Store(&filter) }

// Delay holds up every frame.
func (p *Proxy) Delay(d time.Duration) {
	p.Intercept(func(f Frame) {
		time.Sleep(d)
		f.Forward()
	})
}

// DropMessages loses what is published, and nothing else.
func (p *Proxy) DropMessages() {
	p.Intercept(func(f Frame) {
		if !f.IsMessage() {
			f.Forward()
		}
	})
}

// Cut closes every connection, and each new one until Restore.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut = true
	for l := range p.links {
		l.close()
	}
}

// Reroute closes every connection, and leads new ones to another server, as the
// failover of a managed Redis does. clock may be nil.
func (p *Proxy) Reroute(target string, clock *Clock) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.route.Store(&route{target, clock})
	for l := range p.links {
		l.close()
	}
}

// Redirect is Reroute for a failover that only moves an address: connections that are
// open stay on the old server.
func (p *Proxy) Redirect(target string, clock *Clock) { p.route.Store(&route{target, clock}) }

// Connections selects what to black-hole.
type Connections int

// The choices for BlackHole.
const (
	Commands   Connections = iota // the open connections that have not subscribed
	PubSub                        // the open connections that have
	Everything                    // all, and new ones until Restore
)

// BlackHole has connections stay open and swallow all, in both directions, for good.
func (p *Proxy) BlackHole(which Connections) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.muted = which == Everything
	for l := range p.links {
		if which == Everything || l.pubsub.Load() == (which == PubSub) {
			l.mute.Store(true)
		}
	}
}

// Restore lets new connections and later frames through.
func (p *Proxy) Restore() {
	p.Intercept(Frame.Forward)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut, p.muted = false, false
}
