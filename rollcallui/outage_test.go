package rollcallui_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/rollcallui"
)

func TestWithRedisDownPagesSaySoAndShowWhatWasKnown(t *testing.T) {
	if testing.Short() {
		t.Skip("slow; run without -short")
	}
	s := newSite(t)
	s.bind("host-a")
	s.process("host-b").Add("pay", "pay-1")
	s.console.Set("shop", "note", "the last note")
	pages := map[string]string{
		"/": "pay", "/service?name=pay": "pay-1", "/configs": "shop", "/processes": "host-b",
		"/config?name=shop": "the last note", "/history?name=shop": "the last note",
	}
	for page, text := range pages {
		s.shows(page, text)
	}
	await := s.open("/")
	await("No trouble is reported")

	s.console.Link.Cut()
	assert.NotContains(t, await("Redis is unreachable"), "No trouble is reported")
	for page, text := range pages {
		a := s.get(page)
		assert.Equal(t, http.StatusOK, a.status, page)
		assert.Contains(t, a.text(), "Redis is unreachable. This is what the console last knew", page)
		assert.Contains(t, a.text(), text, page)
	}
	assert.Contains(t, s.get("/config?name=other").text(), "Nothing is known of this yet")
	assert.Regexp(t, "Redis is unreachable.*Clear a local cache", s.get("/caches").text())
	assert.Equal(t, http.StatusServiceUnavailable, s.do("PATCH", shopURL, `{"set":{"note":"lost"}}`).status)

	s.console.Link.Restore()
	assert.NotContains(t, await("No trouble is reported"), "unreachable")
}

func TestAnOutageShowsNoValueThatHasSinceBecomeSecret(t *testing.T) {
	t.Parallel()
	for name, mark := range map[string]func(*site){
		"by the API": func(s *site) { s.do("PATCH", shopURL, `{"set":{"pw":"new"},"secrets":["pw"]}`) },
		"by the form": func(s *site) {
			s.post("/change", "config", "shop", "key", "pw", "value:pw", "new", "mark:pw", "on", "do", "write", "version", s.read("shop").Version)
		},
		"elsewhere": func(s *site) {
			_, err := s.console.Config("shop").Apply(s.t.Context(), rollcall.Change{Set: map[string]string{"pw": "new"}, Secrets: []string{"pw"}})
			require.NoError(s.t, err)
			s.get(shopURL)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.console.Set("shop", "pw", "hunter2")
			paths := []string{shopURL, "/config?name=shop", "/history?name=shop"}
			for _, path := range paths {
				s.shows(path, "hunter2")
			}
			mark(s)
			require.True(t, s.read("shop").Entries["pw"].Secret)

			s.console.Link.Cut()
			for _, path := range paths {
				assert.NotContains(t, s.get(path).body, "hunter2", path)
			}
		})
	}
}

func TestWithRedisDownDiscoveryGivesTheLastListOrFails(t *testing.T) {
	if testing.Short() {
		t.Skip("slow; run without -short")
	}
	t.Parallel()
	for name, fail := range map[string]func(*redistest.Proxy){
		"refusing": (*redistest.Proxy).Cut,
		"silent":   func(link *redistest.Proxy) { link.BlackHole(redistest.Everything) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			p := s.process("a")
			p.Add("pay", "pay-1")
			p.Add("users", "users-1")
			known := map[string]string{}
			for _, path := range []string{"prometheus", "prometheus?service=pay", "services", "services/pay"} {
				known[path] = s.shows("/api/v1/"+path, "pay").body
			}

			require.Equal(t, http.StatusOK, s.get("/api/v1/services/empty").status)

			fail(s.console.Link)
			redistest.Until(t, "the client notices", func() bool { return !s.console.Stats().Connected })
			for _, path := range []string{"services/empty", "prometheus?service=empty"} {
				assert.Equal(t, http.StatusServiceUnavailable, s.get("/api/v1/"+path).status, path)
			}
			for path, body := range known {
				a := s.get("/api/v1/" + path)
				assert.Equal(t, body, a.body, path)
				assert.Equal(t, "true", a.header.Get("Rollcall-Stale"), path)
			}
			if name == "refusing" { // the other would wait out each timeout
				fresh := s.serving(rollcallui.New(s.console.Client, rollcallui.Options{}))
				for _, path := range []string{"prometheus", "prometheus?service=other", "services", "services/other"} {
					assert.Equal(t, http.StatusServiceUnavailable, fresh.get("/api/v1/"+path).status, path)
				}
			}
		})
	}
}

func TestARedisThatReturnsEmptyEmptiesNoList(t *testing.T) {
	s := newSite(t)
	p := s.process("a")
	p.Add("pay", "pay-1")
	before := s.shows("/api/v1/prometheus", "pay-1").body

	p.Link.Cut() // so that it cannot register again
	s.redis.Do("FLUSHALL")
	s.console.Exchanges(10)
	assert.Equal(t, before, s.get("/api/v1/prometheus").body)
}

func TestAWaitOutlastsAnOutage(t *testing.T) {
	s := newSite(t)
	p := s.process("a")
	p.Set("shop", "note", "before")
	etag := s.get(shopURL).header.Get("ETag")

	s.console.Link.Cut()
	answered := make(chan answer, 1)
	go func() { answered <- s.get(shopURL+"?wait=5m", "If-None-Match", etag) }()
	assert.Equal(t, http.StatusNotModified, s.get(shopURL+"?wait=100ms", "If-None-Match", etag).status)
	p.Set("shop", "note", "after")
	s.console.Link.Restore()
	redistest.Until(t, "the wait ends", func() bool { return len(answered) > 0 })
	assert.Contains(t, (<-answered).body, "after")
}
