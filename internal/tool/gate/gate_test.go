package gate

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/test/redistest"
)

const readToken, writeToken = "read-0123456789abcdef", "write-0123456789abcdef"

var (
	loopback = netip.MustParseAddr("127.0.0.1")
	tokens   = Options{ReadToken: readToken, WriteToken: writeToken, Listen: loopback}
)

// gated tells who has come through.
func gated(t *testing.T, opts Options) http.Handler {
	g, err := New(opts)
	require.NoError(t, err)
	return g.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, write, err := Authorize(r)
		assert.NoError(t, err)
		_, _ = fmt.Fprintf(w, "%s write=%v at %s", user, write, r.URL.RequestURI())
	}))
}

// call takes headers as names and values in turn, and posts a form that is not nil.
func call(h http.Handler, target string, form url.Values, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(http.MethodGet, target, nil)
	if form != nil {
		r = httptest.NewRequest(http.MethodPost, target, strings.NewReader(form.Encode()))
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func TestOptionsThatAreNotSafeAreRefused(t *testing.T) {
	for _, listen := range []netip.Addr{{}, netip.IPv4Unspecified(), netip.IPv6Unspecified(), netip.MustParseAddr("192.0.2.1")} {
		_, err := New(Options{Listen: listen, UserHeader: "X-User"})
		assert.ErrorIs(t, err, ErrNoToken)
		_, err = New(Options{Listen: listen, ReadToken: readToken})
		assert.NoError(t, err)
	}
	for cause, opts := range map[string]Options{
		"the read token must be one word":  {ReadToken: "short"},
		"the write token must be one word": {WriteToken: writeToken + "\n" + readToken},
		"are the same":                     {ReadToken: readToken, WriteToken: readToken},
		"not the name of a header":         {Listen: loopback, UserHeader: "X-User:"},
		"not a host name":                  {Listen: loopback, Hosts: []string{"https://ops.example.com"}},
	} {
		_, err := New(opts)
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "0123456789")
	}
	_, _, err := Authorize(httptest.NewRequest(http.MethodGet, "/", nil))
	assert.Error(t, err, "a request that has gone around the gate")
}

func TestOnLoopbackTheHostIsChecked(t *testing.T) {
	h := gated(t, Options{Listen: loopback, Hosts: []string{"Ops.example.com:443"}})
	for _, host := range []string{"localhost:7070", "LOCALHOST.", "a.localhost", "127.0.0.1:7070", "[::1]:7070", "ops.example.com"} {
		assert.Equal(t, "localhost write=true at /", call(h, "http://"+host+"/", nil).Body.String(), host)
	}
	for _, host := range []string{"example.com:7070", "localhost.example.com", "127.0.0.1.example.com", "0.0.0.0:7070"} {
		assert.Equal(t, http.StatusForbidden, call(h, "http://"+host+"/", nil).Code, host)
	}
	assert.Equal(t, http.StatusOK, call(gated(t, Options{ReadToken: readToken}), "http://example.com/healthz", nil).Code)
}

func TestProgramsSendABearerToken(t *testing.T) {
	h := gated(t, tokens)
	assert.Equal(t, "read token write=false at /", call(h, "http://localhost/", nil, "Authorization", "Bearer "+readToken).Body.String())
	assert.Equal(t, "write token write=true at /", call(h, "http://localhost/", nil, "Authorization", "bearer  "+writeToken).Body.String())
	for _, header := range []string{"", "Bearer", "Bearer ", "Bearer " + writeToken + "x", "Basic " + writeToken} {
		w := call(gated(t, Options{WriteToken: writeToken}), "http://localhost/api/v1/services", nil, "Authorization", header)
		assert.Equal(t, http.StatusUnauthorized, w.Code, header)
		assert.Contains(t, w.Body.String(), `{"error":`)
	}
}

func TestABrowserSignsInAndOutUnderAPrefix(t *testing.T) {
	server := httptest.NewServer(http.StripPrefix("/ops", gated(t, tokens)))
	defer server.Close()
	browser := server.Client()
	browser.Jar, _ = cookiejar.New(nil)
	text := func(resp *http.Response, err error) string {
		require.NoError(t, err)
		defer func() { _ = resp.Body.Close() }()
		body, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		return string(body)
	}
	get := func(path string) string {
		r, _ := http.NewRequest(http.MethodGet, server.URL+"/ops"+path, nil)
		r.Header.Set("Accept", "text/html")
		return text(browser.Do(r))
	}
	post := func(form url.Values) string { return text(browser.PostForm(server.URL+"/ops/signin", form)) }

	form := get("/a/b?name=pay")
	assert.Contains(t, form, `action="../signin"`)
	assert.Contains(t, form, `name="next" value="a/b?name=pay"`)
	assert.Contains(t, post(url.Values{"name": {`"><b>`}, "token": {"wrong"}}), `value="&#34;&gt;&lt;b&gt;"`)
	assert.Contains(t, post(url.Values{"name": {" "}, "token": {writeToken}}), "Give your name")
	assert.Contains(t, get("/"), "Sign in")

	assert.Equal(t, "张伟 write=true at /a/b?name=pay",
		post(url.Values{"name": {" 张伟 "}, "token": {writeToken + "\r\n"}, "next": {"a/b?name=pay"}}))
	assert.Contains(t, get("/signin"), "signed in as <bdi>张伟")
	assert.Contains(t, post(url.Values{"signout": {""}}), "Sign in")
	assert.Equal(t, `a\nb write=false at /`, post(url.Values{"name": {"a\nb"}, "token": {readToken}}))
}

func TestSignInStaysOnTheSite(t *testing.T) {
	h, base := gated(t, tokens), &url.URL{Scheme: "https", Host: "localhost", Path: "/signin"}
	for _, next := range []string{"//example.com", "/example.com", "https://example.com", "..//example.com"} {
		w := call(h, base.String(), url.Values{"name": {"ann"}, "token": {readToken}, "next": {next}})
		to, err := base.Parse(w.Header().Get("Location"))
		require.NoError(t, err)
		assert.Equal(t, "localhost", to.Host)
		assert.Regexp(t, "; HttpOnly; Secure; SameSite=Lax$", w.Header().Get("Set-Cookie"))
	}
	w := call(h, base.String(), url.Values{"name": {"ann"}, "token": {readToken}}, "Sec-Fetch-Site", "cross-site")
	assert.Equal(t, http.StatusForbidden, w.Code)
}

func TestACookieEndsWithItsTimeOrItsToken(t *testing.T) {
	writer, soon := signer{writeToken, "write"}, time.Now().Add(time.Hour)
	good := writer.seal("ann", soon)
	assert.Equal(t, "ann write=true at /", call(gated(t, tokens), "http://localhost/", nil, "Cookie", "rollcall="+good).Body.String())
	for _, value := range []string{
		writer.seal("ann", time.Now().Add(-time.Second)), signer{"an-earlier-token-0123", "write"}.seal("ann", soon),
		signer{readToken, "write"}.seal("ann", soon), strings.Replace(good, "YW5u", "Ym9i", 1), "9" + good, "", "..",
	} {
		assert.Equal(t, http.StatusUnauthorized, call(gated(t, tokens), "http://localhost/", nil, "Cookie", "rollcall="+value).Code, value)
	}
}

func TestAHeaderNamesTheUserOnlyIfTrustedAndLetsNobodyIn(t *testing.T) {
	trusting := tokens
	trusting.UserHeader = "x-forwarded-user"
	as := func(opts Options, token string) *httptest.ResponseRecorder {
		return call(gated(t, opts), "http://localhost/", nil, "X-Forwarded-User", "ann", "Authorization", "Bearer "+token)
	}
	assert.Equal(t, "ann write=false at /", as(trusting, readToken).Body.String())
	assert.Equal(t, "read token write=false at /", as(tokens, readToken).Body.String())
	assert.Equal(t, http.StatusUnauthorized, as(trusting, "").Code)
}

func TestAtTheEndStreamsStopAndWritesFinish(t *testing.T) {
	g, err := New(Options{Listen: loopback})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	ln, ended, streamEnded := redistest.Listen(t), make(chan error), make(chan struct{})
	go func() {
		ended <- g.Serve(ctx, ln, nil, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet {
				w.(http.Flusher).Flush()
				<-r.Context().Done()
				close(streamEnded)
				return
			}
			stop()
			<-streamEnded
			assert.NoError(t, r.Context().Err())
		}), slog.New(slog.DiscardHandler))
	}()
	stream, err := http.Get("http://" + ln.Addr().String())
	require.NoError(t, err)
	defer func() { _ = stream.Body.Close() }()
	write, err := http.Post("http://"+ln.Addr().String(), "", nil)
	require.NoError(t, err)
	assert.NoError(t, write.Body.Close())
	assert.NoError(t, <-ended)
}
