// Package dnsserver answers A, AAAA and SRV queries for NAME.rollcall. from
// memory, over UDP and TCP. While Redis is down it gives the last list, or SERVFAIL.
package dnsserver

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/miekg/dns"
)

// A Server holds one port, for both UDP and TCP.
type Server struct {
	udp net.PacketConn
	tcp net.Listener
}

// Listen takes the port. Call Serve or Close after it.
func Listen(addr string) (*Server, error) {
	_, port, _ := net.SplitHostPort(addr)
	for attempt := 1; ; attempt++ {
		tcp, err := net.Listen("tcp", addr)
		if err != nil {
			return nil, err
		}
		udp, err := net.ListenPacket("udp", tcp.Addr().String())
		if err == nil {
			return &Server{udp, tcp}, nil
		}
		_ = tcp.Close()                  // it was never used
		if port != "0" || attempt == 5 { // a port that the kernel chose for TCP may be taken for UDP
			return nil, err
		}
	}
}

// Addr is where it listens.
func (s *Server) Addr() net.Addr { return s.tcp.Addr() }

// Close gives up the port. After Serve it does nothing.
func (s *Server) Close() { _, _ = s.udp.Close(), s.tcp.Close() }

// Serve answers until ctx ends, and then returns nil.
func (s *Server) Serve(ctx context.Context, registry Registry) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	catalog := newCatalog(registry)
	serve := func(server *dns.Server) error {
		server.Handler = dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
			_ = w.WriteMsg(catalog.index.Load().reply(query, server.PacketConn != nil)) // the client asks again
		})
		var shutdown sync.WaitGroup
		defer shutdown.Wait()
		defer stop()
		server.NotifyStartedFunc = func() { // before this, Shutdown would do nothing
			shutdown.Go(func() {
				<-ctx.Done()
				_ = server.Shutdown() // it has started, and there is no deadline
			})
		}
		return server.ActivateAndServe()
	}
	var tasks sync.WaitGroup
	var udpErr, tcpErr error
	tasks.Go(func() { udpErr = serve(&dns.Server{PacketConn: s.udp, UDPSize: maxUDPSize}) })
	// A proxy keeps its connection and asks on it for as long as it runs.
	tasks.Go(func() { tcpErr = serve(&dns.Server{Listener: boundedListener{s.tcp}, MaxTCPQueries: -1}) })
	catalog.run(ctx)
	tasks.Wait()
	return errors.Join(udpErr, tcpErr)
}

// boundedListener gives writes a deadline, which package dns does not: a client that
// stops reading would hold its goroutine, and Shutdown, for ever.
type boundedListener struct{ net.Listener }

func (l boundedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return boundedConn{conn}, nil
}

type boundedConn struct{ net.Conn }

func (c boundedConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(callTimeout)) // if it is closed, Write says so
	n, err := c.Conn.Write(p)
	if err != nil {
		_ = c.Close() // half a message has spoilt the stream
	}
	return n, err
}
