// Command mtls shows mutual TLS between services. Any user of a namespace can register
// under any name, so the certificates are what prove who answers and who calls.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/examples/internal/demoredis"
)

func main() { demoredis.Main(run) }

// mutualTLS is a service's config, for its server and for its calls.
func mutualTLS(own tls.Certificate, roots *x509.CertPool) *tls.Config {
	return &tls.Config{
		Certificates: []tls.Certificate{own}, // its DNS name is the service's name
		RootCAs:      roots,
		ClientCAs:    roots,
		ClientAuth:   tls.RequireAndVerifyClientCert,
	}
}

// onlyFrom lets one service call next.
func onlyFrom(service string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS.PeerCertificates[0].VerifyHostname(service) != nil {
			http.Error(w, "only "+service+" may call this", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// A process has a client, and the certificate of one service.
type process struct {
	rc      *demoredis.Process
	tls     *tls.Config
	client  *http.Client
	charges atomic.Int64 // that it has served
}

func start(r *demoredis.Redis, ca *authority, service string) (*process, error) {
	own, err := ca.issue(service)
	if err != nil {
		return nil, err
	}
	p := &process{tls: mutualTLS(own, ca.roots)}
	if p.rc, err = r.Process(rollcall.Options{Namespace: "mtls"}); err != nil {
		return nil, err
	}
	p.client = &http.Client{Transport: p.rc.Transport(&http.Transport{TLSClientConfig: p.tls})}
	return p, nil
}

// servePay registers as pay, whatever its certificate says.
func (p *process) servePay(ctx context.Context) (stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	charge := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		p.charges.Add(1)
		_, _ = fmt.Fprint(w, "charged")
	})
	server := &http.Server{
		Handler:   p.rc.Handler(onlyFrom("orders", charge)),
		TLSConfig: p.tls.Clone(),              // the server adds HTTP/2 to it
		ErrorLog:  log.New(io.Discard, "", 0), // handshakes fail on purpose here
	}
	go func() { _ = server.ServeTLS(listener, "", "") }() // until Close
	if _, err := p.rc.Register(ctx, rollcall.Instance{Service: "pay", Addr: listener.Addr().String()}); err != nil {
		return nil, errors.Join(err, server.Close())
	}
	return func() { _ = server.Close() }, nil
}

func (p *process) charge() (answer string, err error) {
	resp, err := p.client.Post("https://pay/charge", "text/plain", strings.NewReader("a card's number"))
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(resp.Body)
	return strings.TrimSpace(string(body)), errors.Join(err, resp.Body.Close())
}

func run(ctx context.Context, r *demoredis.Redis, out io.Writer) error {
	ca, err := newAuthority()
	if err != nil {
		return err
	}
	processes := map[string]*process{}
	for _, service := range []string{"pay", "orders", "blog"} {
		if processes[service], err = start(r, ca, service); err != nil {
			return err
		}
	}
	for _, service := range []string{"pay", "blog"} {
		stop, err := processes[service].servePay(ctx)
		if err != nil {
			return err
		}
		defer stop()
	}

	say := log.New(out, "", 0)
	for range 10 {
		if _, err := processes["orders"].charge(); err != nil {
			return err
		}
	}
	say.Println("blog has registered as pay too, and orders has made 10 calls to pay")
	say.Printf("pay got %d, and blog got %d", processes["pay"].charges.Load(), processes["blog"].charges.Load())

	answer, err := processes["blog"].charge()
	if err != nil {
		return err
	}
	say.Println("blog calls pay:", answer)
	return nil
}
