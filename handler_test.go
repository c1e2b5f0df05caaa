package rollcall_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// behindHandler registers a server of "pay" that n's Handler wraps.
func behindHandler(t *testing.T, n *testbed.Node, id string, next http.HandlerFunc) (*httptest.Server, *rollcall.Registration) {
	return serve(t, n, id, n.Handler(next).ServeHTTP)
}

func TestAMisdirectedCallDoesNotRunAndGoesElsewhere(t *testing.T) {
	t.Parallel()
	for name, heir := range map[string]struct{ namespace, service string }{
		"another service":   {"default", "cart"},
		"another namespace": {"staging", "pay"},
	} {
		t.Run(name, func(t *testing.T) {
			s := redistest.Mini(t)
			n := join(t, s, inOrder(new(atomic.Pointer[rollcall.Endpoint])))
			stranger := join(t, s, rollcall.Options{Namespace: heir.namespace, TTL: steady.TTL})
			web, _ := serve(t, n, "a", stranger.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
				t.Error("the call ran")
			})).ServeHTTP)
			stranger.Must(rollcall.Instance{Service: heir.service, Addr: web.Listener.Addr().String()})
			client := httpClient(t, n, nil)

			err := errOf(send(t.Context(), client, http.MethodPost, "http://pay/charge", strings.NewReader("x")))
			require.ErrorIs(t, err, rollcall.ErrUnreachable)
			assert.ErrorContains(t, err, "belongs to another service or namespace")
			assert.NotEmpty(t, n.Health()[0].Aside)

			behindHandler(t, n, "b", echo)
			for _, body := range []io.Reader{strings.NewReader("x"), &oneShot{Reader: strings.NewReader("x")}} {
				n.Must(rollcall.Instance{Service: "pay", ID: "a", Addr: web.Listener.Addr().String()}) // anew, so not aside
				reply, err := send(t.Context(), client, http.MethodPost, "http://pay/charge", body)
				require.NoError(t, err)
				assert.Equal(t, "pay/charge x", reply)
				assert.NotEmpty(t, n.Health()[0].Aside)
			}
		})
	}
}

func TestHandlerRefusesOnlyWhatItKnowsToBeMisdirected(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	n, second := join(t, s, steady), join(t, s, steady)
	web := httptest.NewServer(n.Handler(http.HandlerFunc(echo), second.Client))
	defer web.Close()
	addr, client := web.Listener.Addr().String(), httpClient(t, join(t, s, steady), nil)
	call := func(url string) error { return errOf(send(t.Context(), client, http.MethodGet, url, nil)) }

	join(t, s, steady).Must(rollcall.Instance{Service: "legacy", Addr: addr}) // as by rollcall register
	require.NoError(t, call("http://legacy/"), "its clients have not registered that address")

	reg := n.Must(rollcall.Instance{Service: "pay", Addr: addr})
	other := second.Must(rollcall.Instance{Service: "cart", Addr: addr})
	assert.NoError(t, call("http://pay/"))
	assert.NoError(t, call("http://cart/"), "the second client's")
	assert.ErrorIs(t, call("http://legacy/"), rollcall.ErrUnreachable)

	require.NoError(t, other.Unregister())
	require.NoError(t, reg.Update(t.Context(), func(i *rollcall.Instance) { i.Addr = "127.0.0.1:1" }))
	assert.NoError(t, call("http://legacy/"), "they have given the address up")
	assert.NoError(t, errOf(send(t.Context(), web.Client(), http.MethodGet, web.URL, nil)), "not through Transport")
}

func TestAnApplications421IsReturnedAsAnyStatus(t *testing.T) {
	n, _ := ordered(t)
	behindHandler(t, n, "a", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "mine", http.StatusMisdirectedRequest) })
	behindHandler(t, n, "b", echo)
	reply, err := send(t.Context(), httpClient(t, n, nil), http.MethodGet, "http://pay/", nil)
	require.NoError(t, err)
	assert.Equal(t, "mine\n", reply)
	assert.Zero(t, n.Health()[0].Failures)
}

func TestOurHeadersReachNeitherNextNorTheCaller(t *testing.T) {
	n, _ := ordered(t)
	behindHandler(t, n, "a", func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		_, _ = fmt.Fprint(w, r.Header)
	})
	var hints textproto.MIMEHeader
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
		hints = header
		return nil
	}})
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://pay/", nil)
	require.NoError(t, err)
	req.Header.Set("Mine", "1")
	resp, err := httpClient(t, n, nil).Do(req)
	require.NoError(t, err)
	defer func() { _ = resp.Body.Close() }()
	seenByNext, _ := io.ReadAll(resp.Body)

	assert.Contains(t, string(seenByNext), "Mine")
	assert.NotNil(t, hints)
	assert.NotContains(t, fmt.Sprint(string(seenByNext), hints, resp.Header, req.Header), "Rollcall")
}

func TestALaneTravelsAsBaggage(t *testing.T) {
	n, _ := ordered(t)
	require.NoError(t, n.Config(rollcall.RoutesConfig).Set(t.Context(), "pay.lanes", "on"))
	for _, lane := range []string{"", "ann", "bob's"} {
		web := httptest.NewServer(n.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = fmt.Fprintf(w, "at %q in %q with %q", lane, rollcall.LaneFromContext(r.Context()), r.Header["Baggage"])
		})))
		t.Cleanup(web.Close)
		n.Must(rollcall.Instance{Service: "pay", Lane: lane, Addr: web.Listener.Addr().String()})
	}
	client := httpClient(t, n, nil)
	for _, c := range []struct {
		lane          *string
		baggage, want string
	}{
		{nil, "user=7", `at "" in "" with ["user=7"]`},
		{new("ann"), "", `at "ann" in "ann" with ["rollcall-lane=ann"]`},
		{new("bob's"), "user=7, rollcall-lane=ann", `at "bob's" in "bob's" with ["user=7,rollcall-lane=bob%27s"]`},
		{nil, "rollcall-lane=ann;x=1", `at "ann" in "ann" with ["rollcall-lane=ann;x=1"]`},
		{new("eve"), "", `at "" in "eve" with ["rollcall-lane=eve"]`},
		{new(""), "rollcall-lane=ann", `at "" in "" with []`},
	} {
		ctx := t.Context()
		if c.lane != nil {
			ctx = rollcall.WithLane(ctx, *c.lane)
		}
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://pay/", nil)
		require.NoError(t, err)
		if c.baggage != "" {
			req.Header.Set("Baggage", c.baggage)
		}
		resp, err := client.Do(req)
		require.NoError(t, err)
		reply, _ := io.ReadAll(resp.Body)
		require.NoError(t, resp.Body.Close())
		assert.Equal(t, c.want, string(reply))
		assert.Equal(t, c.baggage, req.Header.Get("Baggage"), "the caller's request is as it was")
	}
}
