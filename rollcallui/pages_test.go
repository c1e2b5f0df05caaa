package rollcallui_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

func TestAnEmptyViewSaysWhatToDoNext(t *testing.T) {
	s := newSite(t)
	for page, advice := range map[string]string{
		"/": "rollcall register", "/service?name=pay": "Start one", "/configs": "rollcall config import", "/processes": "is listed once it",
		"/config?name=shop": "See all configs", "/config?name=shop&new=1": "add one below", "/service": "See all services",
	} {
		assert.Contains(t, s.get(page).text(), advice, page)
	}
	s.bind("host-a")
	assert.Contains(t, s.get("/history?name=shop").text(), "Every key has its default")
}

func TestTheOverviewPutsWhatIsWrongFirst(t *testing.T) {
	s := newSite(t)
	ctx := t.Context()
	s.bind("host-a")
	gateway := s.process("gateway-host")
	gateway.Add("gateway", "gateway-1")
	s.process("pay-host").Add("pay", "pay-1")
	assert.NotContains(t, s.shows("/", "no process says how its calls go").text(), "all well")

	mail := gateway.Add("mail", "mail-1")
	_, err := gateway.Pick(ctx, "mail")
	require.NoError(t, err)
	require.NoError(t, mail.Unregister())
	_, err = s.console.Config("shop").StartCanary(ctx, rollcall.Change{Set: map[string]string{"note": "x"}}, rollcall.Target{Percent: 100})
	require.NoError(t, err)
	s.shows("/", "shop has a canary in 1 of 1 process")
	s.console.Set("shop", "limit", "0")
	s.shows("/", "shop has revision 1 refused by 1 of 1 process")
	s.shows("/", "mail is called by 1 process, and has no instance")
	testbed.StartLoad(t, 1, func() error { // so that it stays aside
		_, done, err := gateway.Begin(ctx, "pay")
		if err == nil {
			done(rollcall.ErrUnreachable)
		}
		return err
	})
	s.shows("/", "gateway calls pay") // a record may tell of what is aside before it tells of the call
	page := s.shows("/", "pay-1 of pay is avoided by 1 of 1 caller").text()

	assert.NotContains(t, page, "all well")
	assert.Less(t, strings.Index(page, "is avoided"), strings.Index(page, "Who calls whom"))
	assert.Contains(t, page, "gateway calls mail")
	assert.Contains(t, page, "gateway calls pay")
	assert.Regexp(t, `Called by gateway .* set aside by 1 of 1 gateway-host: \w+`, s.shows("/service?name=pay&state=aside", "pay-1").text())
	s.shows("/processes?q=GATEWAY-host", "pay-1 is set aside")
}

func TestAServiceIsSearchedSortedAndPaged(t *testing.T) {
	s := newSite(t)
	p := s.process("a")
	for i := range 120 {
		p.Must(rollcall.Instance{
			Service: "pay", ID: fmt.Sprintf("pay-%03d", i), Addr: "127.0.0.1:1", Load: i, Draining: i == 7,
			Metadata: map[string]string{"zone": fmt.Sprint("Zone", i%60)},
		})
	}
	rows := func(query string) (ids []string) {
		for _, row := range strings.Split(s.get("/service?name=pay"+query).body, `id="instance:`)[1:] {
			ids = append(ids, row[:len("pay-000")])
		}
		return ids
	}
	s.shows("/service?name=pay", "1–100 of 120")
	assert.Len(t, rows(""), 100)
	assert.Equal(t, "pay-100", rows("&page=2")[0])
	assert.Equal(t, rows("&page=2"), rows("&page=99"))
	assert.Equal(t, rows(""), rows("&page=-1&sort=x&state=x"))
	assert.Equal(t, "pay-119", rows("&sort=load")[0])
	assert.Equal(t, []string{"pay-059", "pay-119"}, rows("&q=zone%3Dzone59"))
	assert.Equal(t, []string{"pay-119"}, rows("&q=+ZONE59++pay-1"))
	assert.Equal(t, []string{"pay-007"}, rows("&state=draining"))
	assert.Contains(t, s.get("/service?name=pay&q=none").text(), "Nothing matches “none”")
}

func TestDrainAnInstanceOrAProcess(t *testing.T) {
	s := newSite(t)
	p := s.process("host-a")
	p.Add("pay", "http")
	p.Add("pay-grpc", "grpc")
	draining := func() []bool {
		return []bool{s.console.List("pay")[0].Draining, s.console.List("pay-grpc")[0].Draining}
	}

	assert.Contains(t, s.post("/drain", "service", "pay", "id", "http", "do", "drain").field("toast"), "Drained")
	assert.Equal(t, []bool{true, false}, draining())
	s.shows("/processes", "pay-grpc")
	processes, err := s.console.Processes(t.Context())
	require.NoError(t, err)
	s.post("/drain", "process", processes[0].ID, "do", "drain")
	assert.Equal(t, []bool{true, true}, draining())
	s.shows("/processes", "draining")
	s.post("/drain", "process", processes[0].ID, "do", "undrain")
	assert.Equal(t, []bool{false, false}, draining())

	p.Must(rollcall.Instance{Service: "mail", ID: "own", Addr: "127.0.0.1:1", Draining: true})
	assert.Contains(t, s.post("/drain", "service", "mail", "id", "own", "do", "undrain").field("toast"), "its own process says so")
	gone := s.post("/drain", "service", "pay", "id", "gone", "do", "drain")
	assert.Equal(t, http.StatusNotFound, gone.status)
	assert.Empty(t, gone.field("toast"))
}

func TestClearACache(t *testing.T) {
	s := newSite(t)
	got := make(chan rollcall.Invalidation, 10)
	_, err := s.process("a").OnInvalidate(t.Context(), "users", func(i rollcall.Invalidation) { got <- i })
	require.NoError(t, err)

	assert.Equal(t, http.StatusBadRequest, s.post("/invalidate", "cache", "users", "keys", " \n").status)
	s.post("/invalidate", "cache", " users ", "keys", "1\r\n\r\n 2 \r\n")
	assert.Equal(t, []string{"1", "2"}, testbed.Receive(t, got).Keys)
	s.post("/invalidate", "cache", "users", "do", "all")
	assert.True(t, testbed.Receive(t, got).All)
}

func TestAnOpenConfigFollowsWritesCanariesAndDeletion(t *testing.T) {
	testbed.Slow(t)
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		s, ctx := siteOn(t, server), t.Context()
		other := s.process("other")
		other.Set("shop", "note", "first")
		config, history := s.open("/config?name=shop"), s.open("/history?name=shop")
		config("first")
		binding := s.bind("host-a")
		config("duration")
		other.Set("shop", "note", "second")
		config("second")
		history("first → second")

		canary, err := other.Config("shop").StartCanary(ctx, rollcall.Change{Set: map[string]string{"note": "third"}}, rollcall.Target{Percent: 50})
		require.NoError(t, err)
		config("second → third")
		require.NoError(t, canary.Retarget(ctx, rollcall.Target{Percent: 75}))
		config("75%")
		require.NoError(t, canary.Abort(ctx))
		_, err = other.Config("shop").Apply(ctx, rollcall.Change{Secrets: []string{"note"}})
		require.NoError(t, err)
		assert.NotContains(t, history(ops.Mask), "second", "a mark is no revision, and still reaches an open page")
		require.NoError(t, binding.Close())
		require.NoError(t, other.Config("shop").Delete(ctx, ""))
		config("there is no config")
	})
}

func TestAnOverrideIsNamedAndItsValueIsNot(t *testing.T) {
	t.Setenv("SHOP_NOTE", "from the environment")
	s := siteOn(t, redistest.Mini(t))
	_, err := rollcall.BindWith[settings](t.Context(), s.process("host-a").Config("shop"), rollcall.BindOptions{EnvPrefix: "SHOP_"})
	require.NoError(t, err)

	assert.NotContains(t, s.shows("/config?name=shop", "overridden in 1").body, "from the environment")
	s.shows("/processes", "its environment overrides note of shop")
}
