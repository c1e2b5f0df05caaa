package httpcall

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTimeouts(t *testing.T) {
	for name, c := range map[string]struct {
		route, method string
		deadline      time.Duration
		second        http.HandlerFunc
		took          time.Duration
		err           string
		runs          []int
	}{
		"timeout ends the call":            {"timeout=2s", "GET", 0, echo, 2000 * ms, "timeout of 2s", []int{1, 0, 0}},
		"try-timeout moves a GET on":       {"try-timeout=300ms", "GET", 0, echo, 300 * ms, "", []int{1, 1, 0}},
		"try-timeout fails a POST":         {"try-timeout=300ms retries=2", "POST", 0, echo, 300 * ms, "try-timeout of 300ms", []int{1, 0, 0}},
		"three sends":                      {"try-timeout=300ms", "GET", 0, hang, 900 * ms, "try-timeout of 300ms", []int{1, 1, 1}},
		"timeout covers all attempts":      {"timeout=500ms try-timeout=300ms", "GET", 0, hang, 500 * ms, "'s timeout of 500ms", []int{1, 1, 0}},
		"and a hedge":                      {"timeout=500ms hedge=20ms", "GET", 0, hang, 500 * ms, "'s timeout of 500ms", []int{1, 1, 0}},
		"the default, without a deadline":  {"*.timeout=1s", "GET", 0, echo, 1000 * ms, "timeout of 1s", []int{1, 0, 0}},
		"the default yields to a deadline": {"*.timeout=1s", "GET", 5000 * ms, echo, 5000 * ms, "deadline exceeded", []int{1, 0, 0}},
		"the service's own does not":       {"timeout=1s", "GET", 5000 * ms, echo, 1000 * ms, "timeout of 1s", []int{1, 0, 0}},
		"an earlier deadline holds":        {"timeout=1s try-timeout=900ms", "GET", 100 * ms, echo, 100 * ms, "deadline exceeded", []int{1, 0, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				f := start(t, c.route, hang, c.second, hang)
				req := f.request(c.method, "/", strings.NewReader("body"))
				if c.deadline != 0 {
					ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
					defer cancel()
					req = req.WithContext(ctx)
				}
				got := f.do(req)
				assert.Equal(t, c.took, got.took)
				assert.Equal(t, c.runs, f.runs())
				assert.Equal(t, 1, f.failures()[0])
				if c.err == "" {
					assert.Equal(t, reply{"b", 200, "body", c.took, nil}, got)
					return
				}
				require.ErrorContains(t, got.err, c.err)
				assert.ErrorIs(t, got.err, context.DeadlineExceeded)
				assert.True(t, got.err.(*url.Error).Timeout())
			})
		})
	}
}

const timeouts2s = "timeout=2s try-timeout=1s"

func TestATimeoutNeverCutsABody(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := start(t, timeouts2s, func(w http.ResponseWriter, _ *http.Request) {
			_ = http.NewResponseController(w).Flush()
			time.Sleep(time.Minute)
			_, _ = io.WriteString(w, "at last")
		})
		assert.Equal(t, reply{"a", 200, "at last", time.Minute, nil}, f.get("/"))
	})
}

func TestATimeoutNeverCutsAnUploadAndRunsOnAfterIt(t *testing.T) {
	slowStream := func() io.Reader {
		r, w := io.Pipe()
		go func() {
			time.Sleep(time.Minute)
			_, _ = io.WriteString(w, "body")
			_ = w.Close()
		}()
		return r
	}
	large := strings.Repeat("x", 1<<20)
	for name, h2 := range map[string]bool{"HTTP/1": false, "HTTP/2": true} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				f := start(t, timeouts2s, func(w http.ResponseWriter, r *http.Request) {
					map[string]http.HandlerFunc{"/echo": echo, "/hang": hang, "/slow-reader": after(time.Minute, status(200))}[r.URL.Path](w, r)
				})
				f.transport.Protocols = new(http.Protocols)
				f.transport.Protocols.SetUnencryptedHTTP2(h2)
				f.transport.Protocols.SetHTTP1(!h2)
				assert.Equal(t, reply{"a", 200, "body", time.Minute, nil}, f.do(f.request("POST", "/echo", slowStream())))
				assert.NoError(t, f.do(f.request("POST", "/slow-reader", strings.NewReader(large+large))).err)

				got := f.do(f.request("POST", "/hang", slowStream()))
				assert.ErrorIs(t, got.err, context.DeadlineExceeded)
				assert.Equal(t, time.Minute+time.Second, got.took)
			})
		})
	}
}

func TestAWebSocketOutlastsTheTimeoutAndIsNotHedged(t *testing.T) {
	bubble(t, func(t *testing.T) {
		upgrade := after(100*ms, func(w http.ResponseWriter, _ *http.Request) {
			conn, rw, _ := http.NewResponseController(w).Hijack()
			defer func() { _ = conn.Close() }()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			_, _ = io.Copy(conn, rw)
		})
		f := start(t, timeouts2s+" hedge=10ms", upgrade, upgrade)
		req := f.request("GET", "/", nil)
		req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
		resp, err := f.client.Do(req)
		require.NoError(t, err)
		defer func() { _ = resp.Body.Close() }()

		time.Sleep(time.Hour)
		_, err = io.WriteString(resp.Body.(io.Writer), "still open\n")
		require.NoError(t, err)
		line, _ := bufio.NewReader(resp.Body).ReadString('\n')
		assert.Equal(t, "still open\n", line)
		assert.Equal(t, []int{1, 0}, f.runs())
	})
}
