package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

const readToken, writeToken = "read-0123456789abcdef", "write-0123456789abcdef"

// A serving is a running rollcall serve, with the addresses that it printed.
type serving struct {
	Console, DNS, Redis string

	t      *testing.T
	log    testbed.Buffer
	client *http.Client
	stop   func()
}

func startServe(t *testing.T, redisURL string, args ...string) *serving {
	t.Helper()
	s := &serving{t: t, client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
	ctx, interrupt := context.WithCancel(context.Background())
	printed, stdout := io.Pipe()
	code := make(chan int, 1)
	go func() {
		own := []string{"rollcall", "serve", "--json", "--redis", redisURL, "--listen", "127.0.0.1:0", "--dns", "127.0.0.1:0"}
		code <- run(ctx, append(own, args...), nil, stdout, &s.log)
		_ = stdout.Close()
	}()
	s.stop = sync.OnceFunc(func() {
		interrupt()
		assert.Zero(t, testbed.Receive(t, code), s.log.String())
	})
	t.Cleanup(s.stop)
	require.NoError(t, json.NewDecoder(printed).Decode(s))
	return s
}

type reply struct {
	status int
	header http.Header
	body   string
}

// call takes headers as names and values in turn.
func (s *serving) call(method, path, body string, headers ...string) reply {
	s.t.Helper()
	req, err := http.NewRequest(method, s.Console+path, strings.NewReader(body))
	require.NoError(s.t, err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := s.client.Do(req)
	require.NoError(s.t, err)
	defer func() { _ = resp.Body.Close() }()
	text, err := io.ReadAll(resp.Body)
	require.NoError(s.t, err)
	return reply{resp.StatusCode, resp.Header, string(text)}
}

func (s *serving) get(path string, headers ...string) reply {
	return s.call(http.MethodGet, path, "", headers...)
}

func (s *serving) set(pairs string, headers ...string) reply {
	return s.call(http.MethodPatch, "api/v1/configs/app", `{"set": {`+pairs+`}}`, headers...)
}

func (s *serving) lookUp(service string) *dns.Msg {
	answer, _, err := (&dns.Client{Timeout: redistest.Patience}).Exchange(new(dns.Msg).SetQuestion(service+".rollcall.", dns.TypeSRV), s.DNS)
	require.NoError(s.t, err)
	return answer
}

func fileWith(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestServeEmbeddedNeedsNothingElse(t *testing.T) {
	t.Parallel()
	s := startServe(t, "redis://:pw@localhost:0/2", "--embedded")
	sh := shell{t: t, url: "redis://:pw@" + s.Redis + "/2"}
	n := testbed.On(t, redis.NewClient(&redis.Options{Addr: s.Redis, Password: "pw", DB: 2}), testbed.Steady)
	n.Add("pay", "a")
	sh.ok("config", "set", "app", "a=1")

	overview := s.get("").body
	assert.Contains(t, overview, "service?name=pay")
	assert.Contains(t, overview, "<title>overview · default · rollcall</title>")
	assert.NotContains(t, overview, "signin")
	for path, command := range map[string]string{"services": "services", "services/pay": "instances pay", "configs/app": "config get app"} {
		assert.JSONEq(t, sh.ok(strings.Fields(command+" --json")...), s.get("api/v1/"+path).body)
	}
	redistest.Until(t, "DNS has it", func() bool { return len(s.lookUp("PAY").Answer) == 1 })
	shell{t: t, url: "redis://" + s.Redis}.fails(exitFailure, "NOAUTH", "services")

	require.NoError(t, n.Redis.Set(t.Context(), "brief", "", time.Millisecond).Err())
	redistest.Until(t, "a key expires", func() bool { return n.Redis.Exists(t.Context(), "brief").Val() == 0 })
}

func TestServeHasATokenToReadAndOneToWrite(t *testing.T) {
	t.Setenv("ROLLCALL_READ_TOKEN", readToken+"\n")
	t.Setenv("ROLLCALL_WRITE_TOKEN", "the-flag-wins-over-this")
	r, cert := redistest.Mini(t), redistest.NewCertificate(t)
	sh := shell{t: t, url: "redis://" + r.Addr}
	sh.ok("config", "set", "app", "a=1")
	s := startServe(t, r.Addr, "--write-token-file", fileWith(t, "\ufeff "+writeToken+"\r\n"), "--tls-cert", cert.File,
		"--user-header", "X-Forwarded-User", "--show-secrets")
	s.client.Transport.(*http.Transport).TLSClientConfig = &tls.Config{RootCAs: cert.Roots}
	require.Contains(t, s.Console, "https://")
	as := func(token string, more ...string) []string { return append(more, "Authorization", "Bearer "+token) }

	for _, path := range []string{"", "events/", "api/v1/services", "api/v1/prometheus", "api/v1/configs/app"} {
		assert.Equal(t, http.StatusUnauthorized, s.get(path, as("the-flag-wins-over-this")...).status, path)
	}
	assert.Equal(t, "ok\n", s.get("healthz").body)
	assert.Contains(t, s.get("", as(readToken)...).body, `href="signin"`)
	assert.Equal(t, http.StatusForbidden, s.set(`"a": "2"`, as(readToken)...).status)
	assert.Equal(t, "1\n", sh.ok("config", "get", "app", "a"))

	assert.Equal(t, http.StatusOK, s.set(`"a": "3"`, as(writeToken)...).status)
	assert.Equal(t, http.StatusOK, s.set(`"a": "4"`, as(writeToken, "X-Forwarded-User", "ann")...).status)
	s.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	signedIn := s.call(http.MethodPost, "signin", "name=bob&token="+writeToken, "Content-Type", "application/x-www-form-urlencoded")
	cookie, _, _ := strings.Cut(signedIn.header.Get("Set-Cookie"), ";")
	assert.Equal(t, http.StatusOK, s.set(`"a": "5"`, "Cookie", cookie).status)
	assert.Regexp(t, `(?s)"bob".*"ann".*"write token"`, sh.ok("config", "history", "app", "--json"))

	shown := s.call(http.MethodPatch, "api/v1/configs/app", `{"set": {"pw": "hunter2"}, "secrets": ["pw"]}`, as(writeToken)...).body
	assert.Equal(t, "hunter2\n", sh.ok("config", "get", "app", "pw", "--show-secrets"))
	for _, path := range []string{"api/v1/configs/app", "config?name=app", "history?name=app"} {
		page := s.get(path, as(writeToken)...)
		assert.Equal(t, http.StatusOK, page.status, path)
		shown += page.body
	}
	assert.NotRegexp(t, "hunter2|0123456789abcdef", shown+s.log.String())
}

func TestServeWithoutATokenIsForThisHostAlone(t *testing.T) {
	t.Parallel()
	r := redistest.Mini(t)
	shell{t: t, url: r.Addr}.ok("config", "set", "app", "a=1")
	s := startServe(t, r.Addr, "--allow-host", "ops.example.com")
	assert.Equal(t, http.StatusOK, s.set(`"a": "2"`).status)
	assert.Equal(t, http.StatusOK, s.get("", "Host", "ops.example.com").status)
	assert.Equal(t, http.StatusForbidden, s.get("", "Host", "example.com").status)
	assert.Equal(t, http.StatusForbidden, s.set(`"a": "3"`, "Origin", "https://example.com").status)
	assert.Equal(t, http.StatusRequestHeaderFieldsTooLarge, s.get("", "Cookie", strings.Repeat("x", 80<<10)).status)
	assert.Contains(t, s.get("").header.Get("Content-Security-Policy"), "default-src 'none'")
}

func TestServeRefusesToStartUnsafely(t *testing.T) {
	r := redistest.Mini(t)
	// Every address below has a port that is taken, so that none can open even if its check is lost.
	_, port, _ := net.SplitHostPort(r.Addr)
	fails := func(code int, cause string, args ...string) {
		t.Helper()
		shell{t: t, url: r.Addr}.fails(code, cause, append([]string{"serve", "--listen", r.Addr}, args...)...)
	}
	fails(exitUsage, "so it needs a token", "--listen", ":"+port)
	fails(exitUsage, "so it needs a token", "--listen", "0.0.0.0:"+port, "--user-header", "X-User")
	for _, addr := range []string{"", port, "127.0.0.1", "http://" + r.Addr} {
		fails(exitUsage, "write HOST:PORT", "--listen", addr)
		fails(exitUsage, "write HOST:PORT", "--dns", addr)
	}
	fails(exitFailure, "--listen: listen tcp "+r.Addr)
	fails(exitFailure, "--dns: listen tcp "+r.Addr, "--dns", r.Addr)
	fails(exitUsage, "usage: rollcall serve", "now")
	fails(exitUsage, "16 to 512", "--read-token-file", fileWith(t, "short"))
	fails(exitUsage, "is empty", "--read-token-file", fileWith(t, " "))
	fails(exitFailure, "--write-token-file: open", "--write-token-file", "")
	fails(exitUsage, "needs a certificate", "--tls-key", fileWith(t, "key"))
	fails(exitFailure, "--tls-cert and --tls-key", "--tls-cert", fileWith(t, "no PEM"))

	free := "--listen=127.0.0.1:0"
	fails(exitFailure, "drop --embedded", free, "--embedded")
	fails(exitUsage, "on loopback only", free, "--embedded", "--redis", "0.0.0.0:"+port)
	fails(exitUsage, "one plain server", free, "--embedded", "--redis", "rediss://"+r.Addr)
	r.Mini.RequireAuth("secret")
	fails(exitFailure, "cannot use Redis at "+r.Addr, free)
	t.Setenv("ROLLCALL_WRITE_TOKEN", "")
	fails(exitUsage, "ROLLCALL_WRITE_TOKEN is empty")
}

func TestServeGivesTheLastListOrFailsWhileRedisIsDown(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	r := redistest.Real(t)
	provider := testbed.Join(t, r, testbed.Steady)
	provider.Add("pay", "a")
	provider.Crash() // so that nothing is written back
	s := startServe(t, r.Addr)
	listed := func() bool {
		return len(s.lookUp("pay").Answer) == 1 && strings.Contains(s.get("api/v1/prometheus").body, `"127.0.0.1:1"`)
	}
	redistest.Until(t, "it is listed", listed)

	r.Kill()
	redistest.Until(t, "DNS knows of the outage", func() bool { return s.lookUp("other").Rcode == dns.RcodeServerFailure })
	assert.True(t, listed())
	assert.Contains(t, s.get("api/v1/prometheus?service=pay").body, `"127.0.0.1:1"`)
	assert.Equal(t, http.StatusServiceUnavailable, s.get("api/v1/prometheus?service=other").status)

	late := startServe(t, r.Addr)
	assert.Contains(t, late.log.String(), "starting without Redis")
	assert.Equal(t, "ok\n", late.get("healthz").body)
	assert.Equal(t, dns.RcodeServerFailure, late.lookUp("pay").Rcode)
	assert.Equal(t, http.StatusServiceUnavailable, late.get("api/v1/prometheus").status)

	r.Restart() // empty
	redistest.Until(t, "DNS knows that Redis is back", func() bool { return s.lookUp("other").Rcode == dns.RcodeNameError })
	assert.True(t, listed(), "the instance has a TTL to register again")
}

func TestServeEndsAnOpenPageWhenInterrupted(t *testing.T) {
	t.Parallel()
	s := startServe(t, redistest.Mini(t).Addr)
	stream, err := s.client.Get(s.Console + "events/")
	require.NoError(t, err)
	defer func() { _ = stream.Body.Close() }()
	require.Contains(t, stream.Header.Get("Content-Type"), "text/event-stream")
	s.stop()
	_, err = io.ReadAll(stream.Body)
	assert.NoError(t, err, "the stream is ended, not cut")
}
