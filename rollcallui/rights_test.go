package rollcallui_test

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/rollcallui"
)

// newTeamSite is a site on which ada may write only the names that start with "orders".
func newTeamSite(t *testing.T) *site {
	s := newSite(t)
	return s.serving(rollcallui.New(s.console.Client, rollcallui.Options{
		Authorize: func(*http.Request) (string, bool, error) { return "ada", true, nil },
		MayWrite:  func(user, _, name string) bool { return user == "ada" && strings.HasPrefix(name, "orders") },
	}))
}

// processServing starts a process with an instance of each service, and returns its ID.
func (s *site) processServing(host string, services ...string) (id string) {
	n := s.process(host)
	for _, service := range services {
		n.Add(service, host)
	}
	redistest.Until(s.t, host+" is listed with its services", func() bool {
		processes, err := n.Processes(s.t.Context())
		require.NoError(s.t, err)
		for _, p := range processes {
			if p.Labels["host"] == host && len(p.Serves) == len(services) {
				id = p.ID
			}
		}
		return id != ""
	})
	return id
}

func TestEveryRouteThatWritesAsksForTheRight(t *testing.T) {
	s := newTeamSite(t)
	// A new route that writes needs a line here: its kind, and a request for a given name.
	routes := map[string]struct {
		kind string
		send func(name string) answer
	}{
		"POST /drain":      {"service", func(name string) answer { return s.post("/drain", "service", name, "id", "a") }},
		"POST /invalidate": {"cache", func(name string) answer { return s.post("/invalidate", "cache", name, "do", "all") }},
		"POST /change":     {"config", func(name string) answer { return s.post("/change", "config", name, "key", "a", "value:a", "1") }},
		"POST /canary":     {"config", func(name string) answer { return s.post("/canary", "config", name, "canary", "1", "do", "abort") }},
		"PATCH /api/v1/configs/{name...}": {"config", func(name string) answer {
			return s.do(http.MethodPatch, "/api/v1/configs/"+name, `{"set": {"a": "1"}}`)
		}},
	}
	require.Equal(t, rollcallui.WriteRoutes(), slices.Sorted(maps.Keys(routes)))
	for pattern, route := range routes {
		refused := route.send("pay")
		assert.Equal(t, http.StatusForbidden, refused.status, pattern)
		assert.Equal(t, "you may not write the "+route.kind+` "pay"`, refused.field("error"), pattern)
	}
	assert.Zero(t, s.read("pay").Revision)
	for pattern, route := range routes {
		assert.NotEqual(t, http.StatusForbidden, route.send("orders").status, pattern)
	}
	assert.Equal(t, "1", s.read("orders").Entries["a"].Value)
}

func TestDrainingAProcessNeedsEachOfItsServices(t *testing.T) {
	s := newTeamSite(t)
	mixed, own := s.processServing("mixed", "orders", "pay"), s.processServing("own", "orders")
	assert.Equal(t, http.StatusForbidden, s.post("/drain", "process", mixed, "service", "orders").status)
	assert.False(t, slices.ContainsFunc(s.console.List("orders"), func(i rollcall.Instance) bool { return i.Draining }))
	assert.Equal(t, http.StatusOK, s.post("/drain", "process", own).status)

	page := s.get("/processes").body
	assert.Contains(t, page, `name="process" value="`+own)
	assert.NotContains(t, page, `name="process" value="`+mixed)
}

func TestRoutesBelongToTheirService(t *testing.T) {
	s := newTeamSite(t)
	patch := func(body string) int { return s.do(http.MethodPatch, "/api/v1/configs/rollcall.routes", body).status }
	require.Equal(t, http.StatusOK, patch(`{"set": {"orders.timeout": "2s", "orders.eu.retries": "1"}}`))
	for _, body := range []string{
		`{"set": {"orders.timeout": "3s", "pay.timeout": "2s"}}`, `{"set": {"*.timeout": "2s"}}`, `{"set": {"orders": "2s"}}`,
		`{"delete": ["pay.timeout"]}`, `{"secrets": ["pay.timeout"]}`, `{}`,
	} {
		assert.Equal(t, http.StatusForbidden, patch(body), body)
	}
	change := func(fields ...string) int {
		return s.post("/change", append(fields, "config", "rollcall.routes")...).status
	}
	assert.Equal(t, http.StatusOK, change("key", "orders.timeout", "value:orders.timeout", "3s"))
	assert.Equal(t, http.StatusForbidden, change("key", "pay.timeout", "value:pay.timeout", "3s"))
	assert.Equal(t, http.StatusForbidden, change("key", "orders.timeout", "rollback", "0"), "a rollback covers every service")
	assert.EqualValues(t, 1, s.read("rollcall.routes").Revision)
}

func TestPagesOfferOnlyWhatTheUserMayWrite(t *testing.T) {
	s := newTeamSite(t)
	for _, name := range []string{"orders", "pay"} {
		s.console.Add(name, "a")
		s.console.Set(name, "a", "1")
		s.console.Set(name, "a", "2")
	}
	for page, offer := range map[string]string{
		"/service?name=":          `action="drain"`,
		"/service?sort=age&name=": `title="Edit retries"`,
		"/config?name=":           ">Edit<",
		"/config?key=a&name=":     ">Review<",
		"/history?name=":          "rollback=",
	} {
		assert.Contains(t, s.get(page+"orders").body, offer, page)
		assert.NotContains(t, s.get(page+"pay").body, offer, page)
	}
}
