//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	kratoserrors "github.com/go-kratos/kratos/v2/errors"
	"github.com/go-kratos/kratos/v2/selector"
	"github.com/go-kratos/kratos/v2/selector/p2c"

	"github.com/rollcall/rollcall"
)

func (s *server) serveHTTP(handler http.Handler) (addr string) {
	web := httptest.NewServer(handler)
	s.cleanups = append(s.cleanups, func() { _ = web.Config.Close() })
	return web.Listener.Addr().String()
}

func handlerWith(i illness) http.Handler {
	next := i.answers()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch next() {
		case well:
			_, _ = io.WriteString(w, "ok")
		case hangs:
			<-r.Context().Done()
		case errs:
			w.WriteHeader(http.StatusInternalServerError)
		case unavailable:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
}

func startHTTP(s *server, i illness) string { return s.serveHTTP(handlerWith(i)) }

// tuned returns a transport that keeps a connection for each caller.
func (s *server) tuned() *http.Transport {
	t := &http.Transport{MaxIdleConnsPerHost: 1024}
	s.cleanups = append(s.cleanups, t.CloseIdleConnections)
	return t
}

func post(ctx context.Context, client *http.Client, url string) error {
	return fetch(client, must(http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(`{"cents":100}`))), io.Discard)
}

// fetch copies the response's body to w. Any status but 200 is an error.
func fetch(client *http.Client, req *http.Request, w io.Writer) error {
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if _, err = io.Copy(w, resp.Body); err == nil && resp.StatusCode != http.StatusOK {
		err = errors.New(resp.Status)
	}
	return err
}

// postsTo returns the users of a proxy. The key is the path.
func (s *server) postsTo(proxy string) userCall {
	client := &http.Client{Transport: s.tuned()}
	return func(ctx context.Context, key string) error { return post(ctx, client, "http://"+proxy+"/"+key) }
}

func (s *server) reverseProxy(transport http.RoundTripper, keyed bool) userCall {
	return s.postsTo(s.serveHTTP(&httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			if r.Out.URL.Scheme, r.Out.URL.Host = "http", service; keyed {
				r.Out = r.Out.WithContext(rollcall.WithKey(r.Out.Context(), r.In.URL.Path))
			}
		},
	}))
}

func httpContenders() []contender {
	all := builtIn(func(s *server, c *rollcall.Client, keyed bool) userCall {
		return s.reverseProxy(c.Transport(nil), keyed)
	})
	for _, peer := range []contender{{name: "nginx", over: nginxOver}, {name: "haproxy", over: haproxyOver}} {
		if installed(peer.name) {
			all = append(all, peer)
		}
	}
	return append(all, contender{name: "Kratos, p2c", over: func(s *server, addrs []string) userCall {
		var list []rollcall.Instance
		for _, addr := range addrs {
			list = append(list, rollcall.Instance{ID: addr, Addr: addr})
		}
		return s.reverseProxy(kratosTransport{kratosOver(p2c.New(), list), s.tuned()}, false)
	}})
}

// A kratosTransport tells a selector what Kratos's HTTP client does: an error, or a bad status as one.
type kratosTransport struct {
	selector selector.Selector
	base     http.RoundTripper
}

func (t kratosTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	node, done, err := t.selector.Select(req.Context())
	if err != nil {
		return nil, err
	}
	req = req.Clone(req.Context())
	req.URL.Host = node.Address()
	resp, err := t.base.RoundTrip(req)
	outcome := err
	if err == nil && resp.StatusCode >= http.StatusMultipleChoices {
		outcome = kratoserrors.New(resp.StatusCode, "", "")
	}
	done(req.Context(), selector.DoneInfo{Err: outcome})
	return resp, err
}

func installed(program string) bool {
	_, err := exec.LookPath(program)
	if err != nil {
		fmt.Printf("\nSkipped: %s is not in PATH. Debian's package of that name puts it in /usr/sbin.\n", program)
	}
	return err == nil
}

// startProxy runs a program that listens on addr, with the path of config as its last argument.
func (s *server) startProxy(addr, config, program string, args ...string) {
	dir := must(os.MkdirTemp(scratch, program))
	file := filepath.Join(dir, "proxy.conf")
	check(os.WriteFile(file, []byte(config), 0o600))
	cmd, proxy := child(program, append(args, file)...), &server{addr: addr}
	cmd.Dir, cmd.Stderr = dir, nil // they log each failure
	s.cleanups = append(s.cleanups, proxy.stop)
	proxy.start(cmd)
}

// startNginx takes servers as addresses, each with any options of its own, and directives for the location.
func (s *server) startNginx(servers []string, directives string) (addr string) {
	addr = freeAddr()
	s.startProxy(addr, fmt.Sprintf(`
daemon off; master_process off; pid nginx.pid;
events {}
http {
	access_log off;
	client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
	keepalive_requests 1000000;
	upstream pay { server %s; keepalive 128; keepalive_requests 1000000; }
	server {
		listen %s;
		location / {
			proxy_pass http://pay;
			proxy_http_version 1.1;
			proxy_set_header Connection "";
			%s
		}
	}
}
`, strings.Join(servers, "; server "), addr, directives), "nginx", "-p", ".", "-e", "stderr", "-c")
	return addr
}

// startHAProxy takes the same. Its directives override the timeouts.
func (s *server) startHAProxy(servers []string, directives string) (addr string) {
	addr = freeAddr()
	config := fmt.Sprintf(`
global
	maxconn 1000
defaults
	timeout connect 2s
	timeout client 30s
	timeout server 30s
listen pay
	bind %s
	mode http
	balance roundrobin
	%s
`, addr, directives)
	for i, backend := range servers {
		config += fmt.Sprintf("\tserver s%d %s\n", i, backend)
	}
	s.startProxy(addr, config, "haproxy", "-db", "-f")
	return addr
}

func nginxOver(s *server, addrs []string) userCall {
	return s.postsTo(s.startNginx(addrs, "proxy_next_upstream error timeout http_500 http_503;"))
}

const haproxyObserves = "default-server check observe layer7 on-error mark-down"

func haproxyOver(s *server, addrs []string) userCall {
	return s.postsTo(s.startHAProxy(addrs, haproxyObserves))
}

// runBackend is the role of a healthy instance behind Handler. It answers with its version.
func runBackend(addr, redisAddr, version string) {
	c := (&server{addr: redisAddr}).rollcall()
	must(c.Register(ctx, rollcall.Instance{Service: service, Addr: addr, Metadata: map[string]string{"version": version}}))
	check(http.ListenAndServe(addr, c.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, version)
	}))))
}

// startBackends starts a process for each version, which registers in s.
func (s *server) startBackends(versions ...string) (addrs []string) {
	for _, version := range versions {
		backend := &server{addr: freeAddr()}
		s.cleanups = append(s.cleanups, backend.stop)
		backend.start(child(must(os.Executable()), "as-backend", backend.addr, s.addr, version))
		addrs = append(addrs, backend.addr)
	}
	return addrs
}

// A headerAdder does the least that a RoundTripper must do to give a request another address and one more header.
type headerAdder struct {
	base http.RoundTripper
	next func() (addr string)
}

var addedHeader = []string{"default pay 127.0.0.1:40000 0"}

func (h headerAdder) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.URL.Host, req.Header["Rollcall-Target"] = h.next(), addedHeader
	return h.base.RoundTrip(req)
}

// benchTransport has 32 callers POST to three instances, each a process behind Handler, as fast as they
// can: through Transport(nil); straight to the addresses in turn, through an http.Transport that keeps its
// connections; and through a headerAdder around such a transport. They alternate in rounds of 250 ms, and
// a ratio is the median of the rounds'.
func benchTransport() {
	s := startRedis()
	defer s.stop()
	addrs := s.startBackends("v1", "v1", "v1")
	var urls []string
	for _, addr := range addrs {
		urls = append(urls, "http://"+addr+"/charge")
	}
	var turn atomic.Uint64
	ours, tuned := &http.Client{Transport: s.rollcall().Transport(nil)}, &http.Client{Transport: s.tuned()}
	least := &http.Client{Transport: headerAdder{s.tuned(), func() string { return addrs[turn.Add(1)%3] }}}
	defer ours.CloseIdleConnections()
	calls := []func() error{
		func() error { return post(ctx, ours, "http://"+service+"/charge") },
		func() error { return post(ctx, tuned, urls[turn.Add(1)%3]) },
		func() error { return post(ctx, least, "http://"+service+"/charge") },
	}

	heading("POSTs a second", "Transport(nil)", "a tuned http.Transport", "Transport / tuned", "tuned with a header added / tuned")
	for _, load := range []struct {
		name      string
		callsEach int
	}{{"32 callers", 100}, {"bursts of 32", 1}} {
		var rates [3][]float64
		for range sized(41, 3) {
			for i, call := range calls {
				rates[i] = append(rates[i], callRate(load.callsEach, call))
			}
		}
		row(load.name, fmt.Sprintf("%.0f", median(rates[0])), fmt.Sprintf("%.0f", median(rates[1])),
			atLeast(medianRatio(rates[0], rates[1]), 0.9), fmt.Sprint(rounded(medianRatio(rates[2], rates[1]))))
	}
}

// callRate runs 32 callers for about 250 ms. They wait for one another after callsEach calls.
func callRate(callsEach int, call func() error) float64 {
	began, calls := time.Now(), 0
	for time.Since(began) < 250*time.Millisecond {
		var callers sync.WaitGroup
		failures := make([]error, 32)
		for i := range failures {
			callers.Go(func() {
				for n := 0; n < callsEach && failures[i] == nil; n++ {
					failures[i] = call()
				}
			})
		}
		callers.Wait()
		check(errors.Join(failures...))
		calls += len(failures) * callsEach
	}
	return float64(calls) / time.Since(began).Seconds()
}
