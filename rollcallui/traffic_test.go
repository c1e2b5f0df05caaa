package rollcallui_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestAServiceThatFailsEveryCallShowsOnTheOverviewTheMapAndItsPage(t *testing.T) {
	testbed.Slow(t)
	s := newSite(t)
	p, caller := s.process("pay-host"), s.process("orders-host")
	p.Add("pay", "pay-1")
	p.Add("stock", "stock-1")
	caller.Add("orders", "orders-1")
	s.avoid(caller, "stock")
	s.shows("/", "all well")
	s.avoid(caller, "pay", "pay-1")

	s.shows("/", "pay fails most of the recent calls of 1 of 1 caller")
	overview := s.shows("/", "orders calls pay, and most of the calls fail")
	assert.Regexp(t, `class="arrow good"[^>]*><title>orders calls stock<`, overview.body)
	page := s.open("/service?name=pay")("Calls by caller")
	assert.Regexp(t, `Most calls fail, for 1 of 1 caller.* calls/s 100% failed .*pay-1 .* 100% .* orders-host of orders [\d.,]+ 100% `, textOf(page))
	assert.Regexp(t, `class="calls" d="M120.0 100v-100.*class="failures" d="M120.0 100v-100`, page)
	assert.Contains(t, s.open("/service?name=stock")("Calls by caller"), `class="failures" d=""`)
}

func TestAServiceThatHangsOrAnswers500ShowsOnTheOverview(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		ids     []string
		handler http.HandlerFunc
	}{
		"a sole instance hangs":      {[]string{"sole"}, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }},
		"every instance answers 500": {[]string{"a", "b"}, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			for _, id := range c.ids {
				server := httptest.NewServer(c.handler)
				t.Cleanup(server.Close)
				s.process("pay-host").Must(rollcall.Instance{Service: "pay", ID: id, Addr: server.Listener.Addr().String()})
			}
			caller := s.process("orders-host")
			caller.Sees("pay", c.ids...)
			client := &http.Client{Transport: caller.Transport(nil), Timeout: 50 * time.Millisecond}
			testbed.StartLoad(t, 4, func() error {
				resp, err := client.Get("http://pay/")
				if err == nil {
					err = resp.Body.Close()
				}
				return err
			})

			overview := s.shows("/", "pay fails most of the recent calls of 1 of 1 caller")
			assert.NotContains(t, overview.text(), "all well")
			assert.Contains(t, overview.body, `class="arrow bad"`)
		})
	}
}

func TestEveryFindingCanBeReachedWorstFirst(t *testing.T) {
	s := newSite(t)
	p := s.process("host")
	for i, draining := range []bool{true, true, false} {
		p.Must(rollcall.Instance{Service: "a-pay", ID: fmt.Sprint(i), Addr: "127.0.0.1:1", Draining: draining})
	}
	_, err := p.Pick(t.Context(), "a-pay")
	require.NoError(t, err)
	for i := range 10 {
		gone := p.Add(fmt.Sprint("gone-", i), "1")
		_, err := p.Pick(t.Context(), fmt.Sprint("gone-", i))
		require.NoError(t, err)
		require.NoError(t, gone.Unregister())
	}
	page := s.shows("/", "Show 3 more")
	assert.Equal(t, 8, strings.Count(page.text(), "has no instance"))
	all := s.follow(page, "Show 3 more").text()
	assert.Regexp(t, regexp.MustCompile(`(has no instance.*){10}a-pay has 2 of its 3 instances draining`), all)
}
