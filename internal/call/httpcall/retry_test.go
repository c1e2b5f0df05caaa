package httpcall

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestRetries(t *testing.T) {
	type handlers = []http.HandlerFunc
	sick := handlers{status(503), echo}
	for name, c := range map[string]struct {
		route, method string
		keyed, stream bool // it has an Idempotency-Key; its body can be read only once
		handlers      handlers
		body          string // of the answer
		runs          []int
	}{
		"none without a route":           {"", "GET", false, false, sick, "status 503", []int{1, 0}},
		"a GET":                          {"retries=1", "GET", false, false, sick, "body", []int{1, 1}},
		"a PUT, by the default":          {"*.retries=1", "PUT", false, false, sick, "body", []int{1, 1}},
		"the default is off here":        {"*.retries=1 retries=off", "GET", false, false, sick, "status 503", []int{1, 0}},
		"not a 500":                      {"retries=2", "GET", false, false, handlers{status(500), echo}, "status 500", []int{1, 0}},
		"not a POST":                     {"retries=1", "POST", false, false, sick, "status 503", []int{1, 0}},
		"a POST with a key":              {"retries=1", "POST", true, false, sick, "body", []int{1, 1}},
		"but not by the default":         {"*.retries=1", "POST", true, false, sick, "status 503", []int{1, 0}},
		"not a body that is gone":        {"retries=1", "PUT", false, true, sick, "status 503", []int{1, 0}},
		"never the same instance":        {"retries=2", "GET", false, false, handlers{status(503)}, "status 503", []int{1}},
		"as many as the route says":      {"retries=1", "GET", false, false, handlers{status(503), status(502), echo}, "status 502", []int{1, 1, 0}},
		"the last answer stands":         {"retries=2", "GET", false, false, handlers{status(503), status(502), status(504), echo}, "status 504", []int{1, 1, 1, 0}},
		"also if no other one follows":   {"retries=2 try-timeout=1s", "GET", false, false, handlers{status(503), hangUp, hang, echo}, "status 503", []int{1, 1, 1, 0}},
		"beside hedges that are not due": {"retries=1 hedge=1s", "GET", false, false, sick, "body", []int{1, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				f := start(t, c.route, c.handlers...)
				var body io.Reader = strings.NewReader("body")
				if c.stream {
					body = io.MultiReader(body)
				}
				req := f.request(c.method, "/", body)
				if c.keyed {
					req.Header.Set("Idempotency-Key", "17")
				}
				got := f.do(req)
				assert.NoError(t, got.err)
				assert.Equal(t, c.body, got.body)
				assert.Equal(t, c.runs, f.runs())
				assert.Equal(t, 1, f.failures()[0])
			})
		})
	}
}

func TestInAChainOfThreeThatRetryTheLoadOnTheLastGrowsByLessThanDouble(t *testing.T) {
	bubble(t, func(t *testing.T) {
		const calls, route = 300, "retries=2"
		last := start(t, route, status(503), status(503), status(503))
		first := last
		for range 2 {
			next := first
			forward := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(next.get("/").status) }
			first = start(t, route, forward, forward, forward)
		}
		for range calls {
			assert.Equal(t, 503, first.get("/").status)
			time.Sleep(10 * ms)
		}
		runs := last.runs()
		load := runs[0] + runs[1] + runs[2]
		assert.Less(t, load, 2*calls)
		assert.Greater(t, load, calls*3/2, "each did retry")
	})
}

func TestTheLogSaysWhenEventsBeginAndEnd(t *testing.T) {
	bubble(t, func(t *testing.T) {
		handler := func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/hang" {
				hang(w, r)
			}
		}
		f := start(t, "try-timeout=10ms hedge=2ms", handler, handler, handler)
		for range 30 {
			f.get("/hang")
		}
		time.Sleep(2 * time.Minute)
		f.get("/")
		f.get("/")
		for _, m := range messages {
			assert.Equal(t, 1, f.logged(m.began), m.began)
			assert.Equal(t, 1, f.logged(m.ended), m.ended)
		}
	})
}
