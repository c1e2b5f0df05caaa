package httpcall

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/call/health"
	"github.com/rollcall/rollcall/internal/call/route"
)

// These tests run net/http's client and server over pipes, on synctest's clock. So
// their times are exact, however busy the machine is.

const ms = time.Millisecond

// A fleet is a service "pay", and a client that calls it.
type fleet struct {
	t         *testing.T
	instances []*instance
	route     *route.Route
	rotate    bool // or else the first that serves gets every call
	monitor   *health.Monitor[*instance]
	service   *Service
	transport *http.Transport
	base      *Base
	client    *http.Client

	mu   sync.Mutex
	turn int
	log  strings.Builder
}

type instance struct {
	id       string
	record   health.Member
	server   *http.Server
	accepted chan net.Conn
	closed   chan struct{}
	runs     atomic.Int32 // of its handler
	era      atomic.Int32 // connections of an earlier one are dead
}

func bubble(t *testing.T, test func(t *testing.T)) {
	t.Parallel()
	synctest.Test(t, test)
}

// start takes a route as "timeout=2s *.retries=1". The instances are a, b and so on.
func start(t *testing.T, settings string, handlers ...http.HandlerFunc) *fleet {
	stored := map[string]string{}
	for setting := range strings.FieldsSeq(settings) {
		key, value, _ := strings.Cut(setting, "=")
		if !strings.Contains(key, ".") {
			key = "pay." + key
		}
		stored[key] = value
	}
	table := new(route.Table).Next(stored)
	require.Empty(t, table.Problems)

	f := &fleet{t: t, route: table.For("pay")}
	f.service = &Service{Namespace: "default", Name: "pay", Log: slog.New(slog.NewTextHandler(f, nil)), Disproved: func() {}}
	f.transport = &http.Transport{DialContext: f.dial, MaxIdleConnsPerHost: 1000}
	f.base, f.client = NewBase(f.transport), &http.Client{Transport: f}
	for i, handler := range handlers {
		f.instances = append(f.instances, serve(t, string(rune('a'+i)), handler))
	}
	f.monitor = &health.Monitor[*instance]{
		Service: "pay", Log: f.service.Log, Key: func(context.Context) string { return "" },
		Member: func(in *instance) *health.Member { return &in.record },
		Rebuild: func() {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.monitor.Review(f.instances)
		},
	}
	f.monitor.Rebuild()
	t.Cleanup(f.base.CloseIdleConnections)
	return f
}

func serve(t *testing.T, id string, handler http.HandlerFunc) *instance {
	in := &instance{id: id, accepted: make(chan net.Conn), closed: make(chan struct{})}
	in.server = &http.Server{ErrorLog: log.New(io.Discard, "", 0), Protocols: new(http.Protocols)}
	in.server.Protocols.SetHTTP1(true)
	in.server.Protocols.SetUnencryptedHTTP2(true)
	in.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		in.runs.Add(1)
		w.Header().Set("Instance", id)
		handler(w, r)
	})
	go func() { _ = in.server.Serve(in) }()
	t.Cleanup(func() {
		_ = in.server.Close()
		time.Sleep(time.Hour) // for handlers that are asleep
	})
	return in
}

func (in *instance) Accept() (net.Conn, error) {
	select {
	case conn := <-in.accepted:
		return conn, nil
	case <-in.closed:
		return nil, net.ErrClosed
	}
}

func (in *instance) Close() error {
	close(in.closed)
	return nil
}

func (in *instance) Addr() net.Addr { return &net.TCPAddr{} }

func (f *fleet) dial(_ context.Context, _, addr string) (net.Conn, error) {
	in := f.instances[addr[0]-'a']
	ours, theirs := net.Pipe()
	select {
	case in.accepted <- theirs:
		return &conn{ours, in, in.era.Load()}, nil
	case <-in.closed:
		return nil, &net.OpError{Op: "dial", Err: net.ErrClosed}
	}
}

// A conn swallows what is written once its era has passed, as when a NAT has forgotten it.
type conn struct {
	net.Conn
	to  *instance
	era int32
}

func (c *conn) Write(p []byte) (int, error) {
	if c.era != c.to.era.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (f *fleet) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.Write(line)
}

func (f *fleet) logged(text string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Count(f.log.String(), text)
}

func (f *fleet) RoundTrip(req *http.Request) (*http.Response, error) {
	call, err := Begin(Request{Request: req, Context: req.Context()}, f.base, f.service, f)
	if err != nil {
		return nil, err
	}
	return call.Run()
}

func (f *fleet) Route() *route.Route { return f.route }

func (f *fleet) Pick(ctx context.Context, _ time.Duration) (Target[*instance], error) {
	if f.rotate {
		f.mu.Lock()
		f.turn++
		f.mu.Unlock()
	}
	target, _ := f.PickOther(ctx, nil)
	return target, nil
}

func (f *fleet) PickOther(_ context.Context, tried []string) (Target[*instance], bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, aside := range []bool{false, true} {
		for i := range f.instances {
			if in := f.instances[(f.turn+i)%len(f.instances)]; !slices.Contains(tried, in.id) && in.record.Reason().Aside() == aside {
				return Target[*instance]{Instance: Instance{ID: in.id, Addr: in.id + ":80"}, Endpoint: in, Monitor: f.monitor, Record: &in.record}, true
			}
		}
	}
	return Target[*instance]{}, false
}

// runs returns how often each handler has run since the last call.
func (f *fleet) runs() (runs []int) {
	synctest.Wait()
	for _, in := range f.instances {
		runs = append(runs, int(in.runs.Swap(0)))
	}
	return runs
}

// failures returns how many calls have counted against each instance.
func (f *fleet) failures() (failures []int) {
	synctest.Wait()
	for _, in := range f.instances {
		_, bad := in.record.Calls()
		failures = append(failures, int(bad))
		require.Zero(f.t, in.record.InFlight(), in.id)
	}
	return failures
}

// A reply is what the caller got, and when it had all of it.
type reply struct {
	from   string
	status int
	body   string
	took   time.Duration
	err    error
}

func (f *fleet) request(method, path string, body io.Reader) *http.Request {
	req, err := http.NewRequest(method, "http://pay"+path, body)
	require.NoError(f.t, err)
	return req
}

func (f *fleet) do(req *http.Request) reply {
	began := time.Now()
	resp, err := f.client.Do(req)
	if err != nil {
		return reply{took: time.Since(began), err: err}
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	return reply{resp.Header.Get("Instance"), resp.StatusCode, string(body), time.Since(began), err}
}

func (f *fleet) get(path string) reply { return f.do(f.request(http.MethodGet, path, nil)) }

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
}

func hang(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(code)
		_, _ = fmt.Fprint(w, "status ", code)
	}
}

func after(d time.Duration, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(d)
		next(w, r)
	}
}
