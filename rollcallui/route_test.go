package rollcallui_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestARouteIsEditedOnItsServicesPageAndItsSharesAreCounted(t *testing.T) {
	testbed.Slow(t)
	s := newSite(t)
	p := s.process("pay-host")
	for _, version := range []string{"v1", "v2"} {
		p.Must(rollcall.Instance{Service: "pay", ID: "pay-" + version, Addr: "127.0.0.1:1", Metadata: map[string]string{"version": version}})
	}
	s.console.Set(rollcall.RoutesConfig, "*.timeout", "2s")
	s.shows("/service?name=pay", "timeout 2s from *")

	form := append(s.opened("/service?name=pay&key=pay.split&key=pay.retries"), "value:pay.retries", "")
	assert.Contains(t, s.change("review", append(form, "value:pay.split", "version=v2 150%")).field("error"), "pay.split")
	form = append(form, "value:pay.split", "version=v2 100 %, version=v3 0%")
	review := s.change("review", form).field("review")
	assert.Contains(t, textOf(review), "pay.split not set → version=v2 100%")
	assert.NotContains(t, review, "canary")
	written := s.change("write", s.reviewed(form))
	require.Equal(t, http.StatusOK, written.status, written.body)
	assert.Equal(t, "service?name=pay", written.field("go"))

	s.avoid(s.process("caller"), "pay")
	assert.Regexp(t, `version=v21100%100% 100% version=v300%0% 0% the others10%0% 0%`, textOf(s.open("/service?name=pay")("Calls by caller")))
}

func TestASideSaysHowManyOfItsInstancesAreSetAside(t *testing.T) {
	s := newSite(t)
	p := s.process("pay-host")
	for id, version := range map[string]string{"old": "v1", "sick": "v2", "well": "v2"} {
		p.Must(rollcall.Instance{Service: "pay", ID: id, Addr: "127.0.0.1:1", Metadata: map[string]string{"version": version}})
	}
	p.Set(rollcall.RoutesConfig, "pay.split", "version=v2 50%")
	s.avoid(s.process("caller"), "pay", "sick")
	s.shows("/service?name=pay", "version=v22 1 aside")
}

func TestAnInstanceInALaneIsShownAsSuchAndIsDrainingToPrograms(t *testing.T) {
	s := newSite(t)
	p := s.process("a")
	p.Add("pay", "ordinary")
	p.Must(rollcall.Instance{Service: "pay", ID: "branch", Addr: "127.0.0.1:2", Lane: "ann"})

	page := s.shows("/service?name=pay", "in lane ann").text()
	assert.Contains(t, page, "All 2 Serving 1 Set aside 0 Draining 0 In lanes 1")
	assert.Contains(t, page, "get no calls without lanes=on")
	assert.NotContains(t, page, "draining itself")
	assert.Regexp(t, `"id":"branch"[^}]*"draining":true[^}]*"lane":"ann"`, s.get("/api/v1/services/pay").body)
	assert.Regexp(t, `_draining":"true"[^}]*_lane":"ann"`, s.get("/api/v1/prometheus").body)
}
