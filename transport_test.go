package rollcall_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// serve registers a real server as an instance of "pay".
func serve(t *testing.T, n *testbed.Node, id string, handler http.HandlerFunc) (*httptest.Server, *rollcall.Registration) {
	web := httptest.NewUnstartedServer(handler)
	_ = web.Listener.Close()
	web.Listener = redistest.Listen(t)
	web.Start()
	t.Cleanup(web.Close)
	return web, n.Must(rollcall.Instance{Service: "pay", ID: id, Addr: web.Listener.Addr().String()})
}

// dead registers an instance that refuses connections.
func dead(t *testing.T, n *testbed.Node, id string) {
	web, _ := serve(t, n, id, nil)
	web.Close()
}

func httpClient(t *testing.T, n *testbed.Node, base http.RoundTripper) *http.Client {
	client := &http.Client{Transport: n.Transport(base)}
	t.Cleanup(client.CloseIdleConnections)
	return client
}

func send(ctx context.Context, client *http.Client, method, url string, body io.Reader) (string, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return "", err
	}
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer func() { _ = resp.Body.Close() }()
	reply, err := io.ReadAll(resp.Body)
	return string(reply), err
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = fmt.Fprintf(w, "%s%s %s", r.Host, r.URL, body)
}

func hangUp(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.ReadAll(r.Body)
	panic(http.ErrAbortHandler)
}

// inOrder always picks the first instance, and shows it to the test.
func inOrder(first *atomic.Pointer[rollcall.Endpoint]) rollcall.Options {
	return rollcall.Options{TTL: time.Minute, Balancer: rollcall.BalancerFunc(func(endpoints []*rollcall.Endpoint) rollcall.Picker {
		first.CompareAndSwap(nil, endpoints[0])
		return func(context.Context) *rollcall.Endpoint { return endpoints[0] }
	})}
}

func ordered(t *testing.T) (*testbed.Node, *atomic.Pointer[rollcall.Endpoint]) {
	t.Parallel()
	first := new(atomic.Pointer[rollcall.Endpoint])
	return join(t, redistest.Mini(t), inOrder(first)), first
}

func TestARollingRestartFailsNoCall(t *testing.T) {
	testbed.Slow(t)
	each(t, func(t *testing.T, s *server) {
		// Drain waits for a second, which a caller on a busy machine may need.
		n := join(t, s, rollcall.Options{TTL: time.Minute, RefreshInterval: 800 * time.Millisecond})
		var webs [5]*httptest.Server
		var regs [5]*rollcall.Registration
		for i := range webs {
			webs[i], regs[i] = serve(t, n, fmt.Sprint("old-", i), echo)
		}
		client := httpClient(t, join(t, s, steady), nil)
		load := testbed.StartLoad(t, 4, func() error {
			return errOf(send(t.Context(), client, http.MethodPost, "http://pay/charge", strings.NewReader("x")))
		})
		for i := range webs {
			require.NoError(t, regs[i].Drain(t.Context()))
			require.NoError(t, webs[i].Config.Shutdown(t.Context()))
			require.NoError(t, regs[i].Unregister())
			serve(t, n, fmt.Sprint("new-", i), echo)
			load.Run(50)
		}
		assert.Empty(t, load.Stop())
	})
}

func TestAKilledInstanceFailsNoIdempotentCall(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, steady)
		serve(t, n, "a", echo)
		serve(t, n, "b", echo)
		var doomed atomic.Bool
		caught := make(chan struct{}, 100)
		victim, _ := serve(t, n, "c", func(w http.ResponseWriter, r *http.Request) {
			if echo(w, r); doomed.Load() {
				caught <- struct{}{}
				<-r.Context().Done()
			}
		})
		client := httpClient(t, join(t, s, steady), nil)
		load := testbed.StartLoad(t, 4, func() error {
			reply, err := send(t.Context(), client, http.MethodPut, "http://pay/x", strings.NewReader("body"))
			if err == nil && reply != "pay/x body" {
				err = fmt.Errorf("got %q", reply)
			}
			return err
		})
		doomed.Store(true)
		testbed.Receive(t, caught) // it dies in the middle of a call
		require.NoError(t, victim.Config.Close())
		load.Run(300)
		assert.Empty(t, load.Stop())
	})
}

func TestAPostThatReachedAServerIsNeverSentTwice(t *testing.T) {
	n, _ := ordered(t)
	var arrivals atomic.Int32
	for i := range 5 {
		serve(t, n, fmt.Sprint(i), func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/warm" {
				arrivals.Add(1)
				hangUp(w, r)
			}
		})
	}
	client := httpClient(t, n, nil)
	for _, body := range []io.Reader{nil, strings.NewReader("x"), io.MultiReader(strings.NewReader("x"))} {
		require.NoError(t, errOf(send(t.Context(), client, http.MethodGet, "http://pay/warm", nil))) // for a reused connection
		require.Error(t, errOf(send(t.Context(), client, http.MethodPost, "http://pay/", body)))
		assert.EqualValues(t, 1, arrivals.Swap(0))
	}
	require.Error(t, errOf(send(t.Context(), client, http.MethodGet, "http://pay/", nil)))
	assert.EqualValues(t, 3, arrivals.Load(), "a GET that brings servers down does not reach them all")
}

// net/http tries the dead address again by itself, and reports only the dial error.
func TestARequestThatKillsItsServerDoesNotReachThemAll(t *testing.T) {
	t.Parallel()
	for method, most := range map[string]int32{http.MethodGet: 3, http.MethodPost: 1} {
		n := join(t, redistest.Mini(t), steady)
		var killed atomic.Int32
		var webs [8]atomic.Pointer[httptest.Server]
		for i := range webs {
			web, _ := serve(t, n, fmt.Sprint(i), func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/kill" {
					killed.Add(1)
					_ = webs[i].Load().Listener.Close()
					hangUp(w, r)
				}
			})
			webs[i].Store(web)
		}
		client := httpClient(t, n, nil)
		for range webs {
			require.NoError(t, errOf(send(t.Context(), client, http.MethodGet, "http://pay/warm", nil)))
		}
		req, err := http.NewRequest(method, "http://pay/kill", strings.NewReader("x"))
		require.NoError(t, err)
		req.Header.Set("Idempotency-Key", "k")
		require.Error(t, errOf(client.Do(req)))
		assert.Equal(t, most, killed.Load(), method)
	}
}

func TestARequestThatItsClientTimesOutGoesNoFurther(t *testing.T) {
	n, _ := ordered(t)
	timeout := make(chan struct{})
	serve(t, n, "a", func(_ http.ResponseWriter, r *http.Request) {
		close(timeout)
		<-r.Context().Done()
	})
	serve(t, n, "b", echo)
	req, err := http.NewRequest(http.MethodGet, "http://pay/", nil)
	require.NoError(t, err)
	req.Cancel = timeout //nolint:staticcheck // as http.Client.Timeout does
	assert.ErrorContains(t, errOf(httpClient(t, n, nil).Do(req)), `instance "a"`)
}

// A oneShot is a body without GetBody that cannot be read after Close.
type oneShot struct {
	io.Reader
	closes atomic.Int32
}

func (b *oneShot) Read(p []byte) (int, error) {
	if b.closes.Load() > 0 {
		return 0, io.ErrClosedPipe
	}
	return b.Reader.Read(p)
}

func (b *oneShot) Close() error {
	b.closes.Add(1)
	return nil
}

func TestAnUnsentRequestMovesOnWithItsBody(t *testing.T) {
	n, _ := ordered(t)
	client := httpClient(t, n, nil)
	post := func(url string) (string, error) {
		body := &oneShot{Reader: strings.NewReader("intact")}
		defer until(t, "the body is closed once", func() bool { return body.closes.Load() == 1 })
		return send(t.Context(), client, http.MethodPost, url, body)
	}
	assert.ErrorIs(t, errOf(post("http://localhost/")), rollcall.ErrNoInstances, "no fall-back to DNS")
	dead(t, n, "a")
	dead(t, n, "b")
	assert.ErrorIs(t, errOf(post("http://pay/")), rollcall.ErrUnreachable)

	dead(t, n, "c")
	serve(t, n, "d", echo)
	reply, err := post("http://pay/charge?x=1")
	require.NoError(t, err)
	assert.Equal(t, "pay/charge?x=1 intact", reply)
}

func TestACallIsInFlightUntilItsBodyCloses(t *testing.T) {
	n, first := ordered(t)
	serve(t, n, "a", echo)
	resp, err := httpClient(t, n, nil).Get("http://pay/")
	require.NoError(t, err)
	assert.Equal(t, "pay", resp.Request.URL.Host)
	assert.Equal(t, 1, first.Load().InFlight())
	require.NoError(t, resp.Body.Close())
	assert.Zero(t, first.Load().InFlight())
}

func TestOnlyGatewayErrorsBlameTheInstance(t *testing.T) {
	t.Parallel()
	first := new(atomic.Pointer[rollcall.Endpoint])
	opts := inOrder(first)
	opts.KeepOutliers = true // or the 500s would have it try b, which is idle
	n := join(t, redistest.Mini(t), opts)
	cancels := make(chan context.CancelFunc, 1)
	serve(t, n, "a", func(w http.ResponseWriter, r *http.Request) {
		var code int
		if _, err := fmt.Sscanf(r.URL.Path, "/%d", &code); err != nil {
			(<-cancels)()
			<-r.Context().Done()
			return
		}
		w.WriteHeader(code)
	})
	serve(t, n, "b", echo)
	client := httpClient(t, n, nil)
	for range 10 {
		ctx, cancel := context.WithCancel(t.Context())
		cancels <- cancel
		require.ErrorIs(t, errOf(send(ctx, client, http.MethodGet, "http://pay/cancel", nil)), context.Canceled)
	}
	assert.Zero(t, first.Load().Latency(), "nothing was recorded")
	for _, code := range []int{500, 500, 500, 500, 500, 502, 503, 504, 502, 503} {
		reply, err := send(t.Context(), client, http.MethodGet, fmt.Sprint("http://pay/", code), nil)
		require.NoError(t, err)
		require.Empty(t, reply, "a answered, and its answer stands")
	}
	inst, err := n.Pick(t.Context(), "pay")
	require.NoError(t, err)
	assert.Equal(t, "b", inst.ID)
}

// What LeastLatency makes of that is tested on a fake clock, with the balancers.
func TestTransportTellsTheBalancerHowLongAnAnswerTook(t *testing.T) {
	t.Parallel()
	var picked atomic.Pointer[rollcall.Endpoint]
	first := rollcall.BalancerFunc(func(endpoints []*rollcall.Endpoint) rollcall.Picker {
		return func(context.Context) *rollcall.Endpoint {
			picked.Store(endpoints[0])
			return endpoints[0]
		}
	})
	n := join(t, redistest.Mini(t), rollcall.Options{TTL: time.Minute, Balancer: first})
	const least = 20 * time.Millisecond // a busy machine can only add to it
	serve(t, n, "a", func(http.ResponseWriter, *http.Request) { time.Sleep(least) })
	require.NoError(t, errOf(send(t.Context(), httpClient(t, n, nil), http.MethodGet, "http://pay/", nil)))
	assert.GreaterOrEqual(t, picked.Load().Latency(), least)
}

func TestTLSVerifiesTheServicesName(t *testing.T) {
	n, _ := ordered(t)
	cert := redistest.NewCertificate(t, "pay")
	web := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.TLS.ServerName, " ", r.Host, " ", r.Proto)
	}))
	web.TLS, web.EnableHTTP2 = &tls.Config{Certificates: []tls.Certificate{cert.Certificate}}, true
	web.Config.ErrorLog = log.New(io.Discard, "", 0)
	web.StartTLS()
	t.Cleanup(web.Close)
	for _, service := range []string{"pay", "ledger"} {
		n.Must(rollcall.Instance{Service: service, Addr: web.Listener.Addr().String()})
	}
	client := httpClient(t, n, &http.Transport{TLSClientConfig: &tls.Config{RootCAs: cert.Roots}, ForceAttemptHTTP2: true})
	reply, err := send(t.Context(), client, http.MethodGet, "https://pay/", nil)
	require.NoError(t, err)
	assert.Equal(t, "pay pay HTTP/2.0", reply)
	assert.ErrorContains(t, errOf(send(t.Context(), client, http.MethodGet, "https://ledger/", nil)), "valid for pay, not ledger")
}

func TestAReverseProxyPassesRequestsAndUpgrades(t *testing.T) {
	n, _ := ordered(t)
	dead(t, n, "a")
	serve(t, n, "b", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") == "" {
			echo(w, r)
			return
		}
		conn, rw, _ := http.NewResponseController(w).Hijack()
		defer func() { _ = conn.Close() }()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(conn, rw)
	})
	front := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: "pay"}) },
		Transport: httpClient(t, n, nil).Transport,
	})
	t.Cleanup(front.Close)

	reply, err := send(t.Context(), front.Client(), http.MethodPost, front.URL+"/charge", strings.NewReader("x"))
	require.NoError(t, err)
	assert.Equal(t, "pay/charge x", reply)

	conn, err := net.Dial("tcp", front.Listener.Addr().String())
	require.NoError(t, err)
	defer func() { _ = conn.Close() }()
	_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	r := bufio.NewReader(conn)
	resp, err := http.ReadResponse(r, nil)
	require.NoError(t, err)
	require.Equal(t, http.StatusSwitchingProtocols, resp.StatusCode)
	_, _ = io.WriteString(conn, "both ways\n")
	line, err := r.ReadString('\n')
	require.NoError(t, err)
	assert.Equal(t, "both ways\n", line)
}
