package rollcallui_test

import (
	"html"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/rollcallui"
)

// follow returns the page behind the link with that text.
func (s *site) follow(from answer, text string) answer {
	s.t.Helper()
	link := regexp.MustCompile(`href="([^"]+)"[^>]*>` + regexp.QuoteMeta(text) + `</a>`).FindStringSubmatch(from.body)
	require.NotNil(s.t, link, "no link %q in: %s", text, from.text())
	target := html.UnescapeString(link[1])
	if strings.HasPrefix(target, "?") {
		return s.get(from.path + target)
	}
	return s.get("/" + target)
}

func TestAnInstanceAndItsProcessLeadToEachOther(t *testing.T) {
	s := newSite(t)
	s.process("host-a").Must(rollcall.Instance{Service: "pay", Addr: "127.0.0.1:81"})
	s.process("host-b").Must(rollcall.Instance{Service: "pay", Addr: "127.0.0.1:8181"})
	s.shows("/service?name=pay", "on host-b")

	process := s.follow(s.shows("/service?name=pay", "on host-a"), "host-a")
	assert.NotContains(t, process.text(), "host-b")
	instance := s.follow(process, "127.0.0.1:81")
	assert.Contains(t, instance.text(), "on host-a")
	assert.NotContains(t, instance.text(), "8181")

	assert.Contains(t, s.get("/processes?q=127.0.0.1:8181").text(), "host-b")
	assert.NotContains(t, s.get("/service?name=pay&q=host-b").text(), "host-a")
}

func TestAConfigsProcessesOnOneHostAreToldApartAndLinked(t *testing.T) {
	s := newSite(t)
	for _, id := range []string{"pay-1", "pay-2"} {
		p := s.process("shared-host")
		p.Add("pay", id)
		testbed.Bind[settings](p, "shop")
	}
	s.shows("/config?name=shop", "serves pay as pay-1")
	page := s.shows("/config?name=shop", "serves pay as pay-2")

	rows := regexp.MustCompile(`(?s)<li id="binding:.*?</li>`).FindAllString(page.body, -1)
	require.Len(t, rows, 2)
	instances := regexp.MustCompile(`pay-\d`)
	for _, row := range rows {
		process := s.follow(answer{body: row}, "shared-host")
		assert.Equal(t, instances.FindAllString(textOf(row), -1), instances.FindAllString(process.text(), -1))
	}
}

func TestEveryBindingOfAConfigCanBeReached(t *testing.T) {
	s := newSite(t)
	p := s.process("host")
	for range 32 {
		testbed.Bind[settings](p, "shop")
	}
	all := s.follow(s.shows("/config?name=shop", "Show 2 more"), "Show 2 more")
	assert.Equal(t, 32, strings.Count(all.body, `<li id="binding:`))
}

func TestTheLinksToCallersListExactlyThose(t *testing.T) {
	s := newSite(t)
	s.process("server-host").Add("pay", "pay-1")
	orders, script, other := s.process("orders-host"), s.process("script-host"), s.process("other-host")
	orders.Add("orders", "orders-1")
	orders.Add("payroll", "payroll-1")
	for caller, service := range map[*testbed.Node]string{orders: "pay", script: "pay", other: "payroll"} {
		_, err := caller.Pick(t.Context(), service)
		require.NoError(t, err)
	}
	s.shows("/service?name=payroll", "1 caller")
	page := s.shows("/service?name=pay", "Called by clients, orders, payroll 2 callers")
	hosts := func(a answer) []string { return regexp.MustCompile(`\w+-host`).FindAllString(a.text(), -1) }
	assert.Equal(t, []string{"orders-host", "script-host"}, hosts(s.follow(page, "2 callers")))
	assert.Equal(t, []string{"script-host"}, hosts(s.follow(page, "clients")))
}

func TestAdviceCarriesTheNamespace(t *testing.T) {
	s := newSite(t)
	for namespace, flag := range map[string]string{"fresh": "-n fresh", "ann's test": `-n 'ann'\''s test'`} {
		client := testbed.Join(t, s.redis, rollcall.Options{Namespace: namespace, TTL: redistest.Patience})
		s := s.serving(rollcallui.New(client.Client, rollcallui.Options{}))
		assert.Contains(t, s.get("/").text(), "rollcall "+flag+" register")
		assert.Contains(t, s.get("/configs").text(), "rollcall "+flag+" config import")
		for _, page := range []string{"/", "/configs", "/processes"} {
			assert.Contains(t, s.get(page).text(), `rollcall.Options{Namespace: "`+namespace+`"`, page)
		}
	}
}

func TestAnUnknownPathLeadsBack(t *testing.T) {
	s := newSite(t)
	for _, path := range []string{"/nothing", "/deep/down/nothing"} {
		page := s.get(path)
		assert.Equal(t, http.StatusNotFound, page.status)
		assert.Contains(t, page.body, `href="./`+strings.Repeat("../", strings.Count(path, "/")-1)+`">Open the overview`)
	}
}
