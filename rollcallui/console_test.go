package rollcallui_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/rollcallui"
)

var writes = []struct{ method, path string }{
	{"POST", "/drain"}, {"POST", "/invalidate"}, {"POST", "/change"}, {"POST", "/canary"}, {"PATCH", "/api/v1/configs/shop"},
}

func TestWithoutAuthorizeEveryoneReadsAndNobodyWrites(t *testing.T) {
	s := newSite(t)
	s.process("a").Add("pay", "pay-1")
	s = s.serving(rollcallui.New(s.console.Client, rollcallui.Options{}))

	page := s.shows("/service?name=pay", "pay-1")
	assert.Contains(t, page.text(), "read-only")
	assert.NotContains(t, page.body, "<form")
	for _, w := range writes {
		assert.Equal(t, http.StatusForbidden, s.do(w.method, w.path, `{"set":{"limit":"1"}}`).status, w.path)
	}
	assert.Zero(t, s.read("shop").Revision)
}

func TestAnErrorFromAuthorizeRefusesEverything(t *testing.T) {
	s := newSite(t)
	s = s.serving(rollcallui.New(s.console.Client, rollcallui.Options{
		Authorize: func(*http.Request) (string, bool, error) { return "ada", true, errors.New("sign in first") },
	}))
	for _, path := range []string{"/", "/events/", "/static/base.css", "/api/v1/services", "/api/v1/prometheus"} {
		a := s.get(path)
		assert.Equal(t, http.StatusForbidden, a.status, path)
		assert.Contains(t, a.body, "sign in first")
	}
}

func TestAWriteFromAnotherSiteIsRefused(t *testing.T) {
	s := newSite(t)
	const body = `{"set":{"limit":"1"}}`
	for _, w := range writes {
		for _, header := range [][]string{
			{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "https://elsewhere.example"}, {"Origin", "null"},
		} {
			a := s.do(w.method, w.path, body, header...)
			assert.Equal(t, http.StatusForbidden, a.status, w.path, header)
			assert.Contains(t, a.body, "another site")
		}
	}
	assert.Zero(t, s.read("shop").Revision)
	assert.Equal(t, http.StatusOK, s.do("PATCH", "/api/v1/configs/shop", body, "Origin", s.url).status)
}

func TestPagesLoadOnlyTheirOwnAssets(t *testing.T) {
	s := newSite(t)
	page := s.get("/")
	policy := page.header.Get("Content-Security-Policy")
	assert.Contains(t, policy, "default-src 'none'")
	assert.Contains(t, policy, "frame-ancestors 'none'")
	assert.NotContains(t, policy, "unsafe")

	assets := regexp.MustCompile(`<(?:link|script|img)[^>]*(?:src|href)="([^"]*)"`).FindAllStringSubmatch(page.body, -1)
	require.NotEmpty(t, assets)
	for _, asset := range assets {
		a := s.get("/" + asset[1])
		assert.Equal(t, http.StatusOK, a.status, asset[1])
		assert.Equal(t, http.StatusNotModified, s.get("/"+asset[1], "If-None-Match", a.header.Get("ETag")).status)
	}
	assert.Equal(t, http.StatusNotFound, s.get("/static/..%2Ftmpl%2Flayout.html").status)
}

func TestItWorksUnderAnyPrefix(t *testing.T) {
	s := newSite(t)
	s.process("a").Add("pay/eu", "pay-1")
	mux := http.NewServeMux()
	mux.Handle("/mounted/deep/", s.handler)
	mux.Handle("/teams/{team}/", s.handler)
	mux.Handle("/rest/{rest...}", s.handler)
	mux.Handle("/stripped/", http.StripPrefix("/stripped", s.handler))
	mux.Handle("/slash/", http.StripPrefix("/slash/", s.handler))
	mux.Handle("/bare", http.StripPrefix("/bare", s.handler))
	mux.Handle("/bare/", http.StripPrefix("/bare", s.handler))
	s = s.serving(mux)

	for _, prefix := range []string{"/mounted/deep", "/teams/x", "/rest", "/stripped", "/slash", "/bare"} {
		overview := s.shows(prefix, "pay/eu")
		assert.NotRegexp(t, `(href|src|action)="/`, overview.body)
		assert.Contains(t, s.get(prefix+"/service?name=pay%2Feu").text(), "pay-1", prefix)
		assert.Contains(t, s.get(prefix+"/api/v1/services/pay%2Feu").body, "pay-1", prefix)
		assert.Equal(t, http.StatusOK, s.get(prefix+"/static/base.css").status, prefix)
	}
}

func TestABodyPastTheLimitIsRefused(t *testing.T) {
	s := newSite(t)
	for _, w := range writes {
		req := httptest.NewRequest(w.method, w.path, strings.NewReader(strings.Repeat("x", 32<<20+1)))
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		response := httptest.NewRecorder()
		s.handler.ServeHTTP(response, req)
		assert.Equal(t, http.StatusRequestEntityTooLarge, response.Code, w.path)
		assert.Contains(t, response.Body.String(), "32 MiB")
	}
}

func TestOpenRequestsAreLimitedAndTheirPlacesComeFree(t *testing.T) {
	s := newSite(t)
	s.process("a").Add("pay", "pay-1")
	etag := s.shows("/api/v1/services/pay", "pay-1").header.Get("ETag")
	s.handler = rollcallui.NewWithSlots(s.console.Client, 3)

	for _, path := range []string{"/events/caches", "/api/v1/services/pay?wait=1m"} {
		for range 2 { // the second time, on the places that the first has left
			ctx, hangUp := context.WithCancel(t.Context())
			var open sync.WaitGroup
			statuses := make(chan int, 4)
			for range cap(statuses) {
				open.Go(func() {
					req, response := httptest.NewRequestWithContext(ctx, "GET", path, nil), httptest.NewRecorder()
					req.Header.Set("If-None-Match", etag)
					s.handler.ServeHTTP(response, req)
					statuses <- response.Code
				})
			}
			redistest.Until(t, "one is refused", func() bool { return len(statuses) > 0 })
			assert.Equal(t, http.StatusTooManyRequests, <-statuses, path)
			hangUp()
			open.Wait()
			for range 3 {
				assert.NotEqual(t, http.StatusTooManyRequests, <-statuses, path)
			}
		}
	}
}

func TestTextStaysText(t *testing.T) {
	s := newSite(t)
	const markup = `"'></textarea></title><img src=x onerror=alert(1)>{{.}}&amp;`
	const reversed = "\u202egnp.exe"
	name := url.QueryEscape(markup)
	p := s.process(markup)
	p.Must(rollcall.Instance{Service: markup, ID: markup, Addr: "127.0.0.1:1", Metadata: map[string]string{markup: markup + reversed}})
	_, err := p.Pick(t.Context(), markup)
	require.NoError(t, err)
	_, err = p.Config(markup).Apply(t.Context(), rollcall.Change{Set: map[string]string{markup: markup}, Author: markup, Comment: markup + reversed})
	require.NoError(t, err)

	for _, page := range []string{
		"/?", "/processes?", "/configs?", "/service?name=" + name, "/history?name=" + name, "/config?name=" + name + "&key=" + name,
		"/config?name=" + name + "&rollback=" + name, "/config?name=x" + name, "/?q=x" + name,
	} {
		for _, body := range []string{s.shows(page, markup).body, s.open(page)(markup)} {
			assert.NotContains(t, body, "<img src=x", page)
			assert.NotContains(t, body, reversed, page)
		}
	}
	review := s.post("/change", "config", markup, "key", markup, "value:"+markup, markup+"!").field("review")
	assert.Contains(t, textOf(review), markup+"!")
	assert.NotContains(t, review, "<img")
}

func TestSecretsCanBeSetAndNeverLeave(t *testing.T) {
	s := newSite(t)
	binding := s.bind("host-a")
	var seen []string
	ok := func(a answer) {
		t.Helper()
		require.Equal(t, http.StatusOK, a.status, a.body)
		seen = append(seen, a.body, a.header.Get("ETag"))
	}
	ok(s.do("PATCH", "/api/v1/configs/shop", `{"set":{"password":"first-hunter2"}}`))
	s.console.Set("shop", "note", "open-hunter2")
	ok(s.do("PATCH", "/api/v1/configs/shop", `{"set":{"note":"hidden-hunter2"},"secrets":["note"]}`))
	form := func(do, secret string) []string {
		return []string{"config", "shop", "key", "password", "secret:password", secret, "do", do, "target", "100%", "version", s.read("shop").Version}
	}
	ok(s.post("/change", form("review", "second-hunter2")...))
	ok(s.post("/change", form("write", "second-hunter2")...))
	ok(s.post("/change", "config", "shop", "rollback", "1"))
	ok(s.post("/change", form("canary", "third-hunter2")...))
	redistest.Until(t, "the process has the secret", func() bool { return binding.Get().Password == "third-hunter2" })

	for _, page := range []string{"/", "/configs", "/config?name=shop&key=password&key=note", "/history?name=shop", "/processes"} {
		ok(s.get(page))
		seen = append(seen, s.open(page)("e"))
	}
	ok(s.get("/api/v1/configs/shop"))
	for _, body := range []string{`{"set":{"password":hunter2}}`, `{"set":{"limit":"hunter2"},"secrets":["limit"]}`} {
		a := s.do("PATCH", "/api/v1/configs/shop", body)
		assert.Equal(t, http.StatusBadRequest, a.status, a.body)
		seen = append(seen, a.body)
	}
	for _, text := range seen {
		assert.NotContains(t, text, "hunter2")
	}
}
