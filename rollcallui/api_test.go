package rollcallui_test

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

const shopURL = "/api/v1/configs/shop"

func TestAnEmptyListIsAnArray(t *testing.T) {
	s := newSite(t)
	for _, path := range []string{"services", "services/pay", "processes", "configs", "prometheus", "prometheus?service=pay"} {
		a := s.get("/api/v1/" + path)
		assert.Equal(t, "application/json", a.header.Get("Content-Type"), path)
		assert.JSONEq(t, "[]", a.body, path)
	}
}

func TestDocumentsAreTheCommandsJSON(t *testing.T) {
	s := newSite(t)
	s.bind("host-a")
	s.process("host-b").Add("pay", "pay-1")
	s.shows("/api/v1/processes", "host-a") // Bind waits for its status, but not for its record
	s.shows("/api/v1/processes", "pay-1")
	op, ctx := ops.Operator{Client: s.console.Client}, t.Context()
	asJSON := func(value any, err error) string {
		require.NoError(t, err)
		text, err := json.Marshal(value)
		require.NoError(t, err)
		return string(text)
	}
	assert.JSONEq(t, `[{"name":"pay","instances":1,"draining":0}]`, s.get("/api/v1/services").body)
	assert.JSONEq(t, `["shop"]`, s.get("/api/v1/configs").body)
	assert.JSONEq(t, asJSON(op.Instances(ctx, "pay")), s.get("/api/v1/services/pay").body)
	assert.JSONEq(t, asJSON(op.Processes(ctx)), s.get("/api/v1/processes").body)
	assert.JSONEq(t, asJSON(op.Config(ctx, "shop")), s.get(shopURL).body)

	missing := s.get("/api/v1/configs/shoop")
	assert.Equal(t, http.StatusNotFound, missing.status)
	assert.Contains(t, missing.field("error"), `did you mean "shop"`)
	assert.Contains(t, s.get("/api/v1/service").field("error"), "there are services")
}

func TestAnyNameFitsInAPath(t *testing.T) {
	s := newSite(t)
	for _, name := range []string{"a/b", "a//b/", "支付 服务", "100%", "?#", ".."} {
		path := "/api/v1/configs/" + strings.ReplaceAll(url.PathEscape(name), ".", "%2E")
		require.Equal(t, http.StatusOK, s.do("PATCH", path, `{"set":{"k":"v"}}`).status, name)
		assert.Equal(t, "v", s.read(name).Entries["k"].Value, name)
		assert.Equal(t, http.StatusOK, s.get(path).status, name)
	}
}

func TestAWaitEndsAtAChange(t *testing.T) {
	s := newSite(t)
	p := s.process("a")
	p.Add("pay", "pay-1")
	p.Set("shop", "note", "before")
	for path, change := range map[string]func(){
		"/api/v1/services/pay": func() { p.Add("pay", "after") },
		shopURL:                func() { p.Set("shop", "note", "after") },
	} {
		etag := s.get(path).header.Get("ETag")
		assert.Equal(t, http.StatusNotModified, s.get(path, "If-None-Match", "W/"+etag).status)
		assert.Equal(t, http.StatusOK, s.get(path+"?wait=5m").status, "without a tag there is nothing to wait for")

		answered := make(chan answer, 1)
		go func() { answered <- s.get(path+"?wait=5m", "If-None-Match", etag) }()
		assert.Equal(t, http.StatusNotModified, s.get(path+"?wait=300ms", "If-None-Match", etag).status)
		require.Empty(t, answered)
		change()
		a := testbed.Receive(t, answered)
		assert.Contains(t, a.body, "after")
		assert.NotEqual(t, etag, a.header.Get("ETag"))

		for _, wait := range []string{"30", "-1s", "6m"} {
			assert.Contains(t, s.get(path+"?wait="+wait).field("error"), "at most 5m, such as 30s")
		}
	}
}

func TestAPatchIsCheckedAndNamesItsUser(t *testing.T) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		s := siteOn(t, server)
		binding := s.bind("host-a")
		redistest.Until(t, "the process answers", func() bool { // on a busy machine it may miss a check
			return strings.Contains(s.post("/change", "config", "shop", "key", "limit", "value:limit", "2").body, "accepted")
		})
		refused := s.do("PATCH", shopURL, `{"set":{"limit":"0"}}`)
		assert.Equal(t, http.StatusUnprocessableEntity, refused.status)
		assert.Regexp(t, `"verdicts":.*"host":"host-a".*limit must be at least 1`, refused.body)
		assert.Zero(t, s.read("shop").Revision)

		s.console.Set("shop", "note", "old")
		written := s.do("PATCH", shopURL, "\ufeff"+`{"set":{"limit":7,"timeout":"5s"},"delete":["note"],"comment":"why"}`+"\r\n")
		require.Equal(t, http.StatusOK, written.status, written.body)
		assert.Contains(t, written.body, `"revision":2,"written":true`)
		redistest.Until(t, "the process has it", func() bool { return binding.Get().Limit == 7 && binding.Get().Note == "" })
		history, err := s.console.Config("shop").History(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []string{"ada", "why"}, []string{history[0].Author, history[0].Comment})
	})
}

func TestIfMatchGuardsAPatch(t *testing.T) {
	s := newSite(t)
	s.console.Set("shop", "note", "first")
	etag := s.get(shopURL).header.Get("ETag")
	assert.Equal(t, http.StatusOK, s.do("PATCH", shopURL, `{"set":{"note":"second"}}`, "If-Match", etag).status)
	for _, stale := range []string{etag, `"other"`, ""} {
		assert.Equal(t, http.StatusPreconditionFailed, s.do("PATCH", shopURL, `{"set":{"note":"third"}}`, "If-Match", stale).status, stale)
	}
	assert.Equal(t, "second", s.read("shop").Entries["note"].Value)
}

func TestABadPatchNamesItsFaultAndWritesNothing(t *testing.T) {
	s := newSite(t)
	s.bind("host-a")
	for body, want := range map[string]string{
		``:                                        "the body must be like",
		`limit=5`:                                 "bad JSON at byte 1",
		`{"limit":"5"}`:                           `unknown field "limit"`,
		`{"set":["limit"]}`:                       `"set" is not an object`,
		`{"set":{"limit":null}}`:                  `list it in "delete"`,
		`{"set":{"limit":1,"limit":2}}`:           "set twice",
		`{"set":{"limit":1}}{}`:                   "more after its end",
		`{"set":{"limit":1}}}`:                    "more after its end",
		"{\"set\":{\"note\":\"\xe9\"}}":           "not UTF-8",
		`{"set":{"note":"x","limt":"5"}}`:         `did you mean "limit"`,
		`{"set":{"timeout":30}}`:                  "no unit",
		`{"set":{"password":"` + ops.Mask + `"}}`: "is a mask",
	} {
		a := s.do("PATCH", shopURL, body)
		assert.Equal(t, http.StatusBadRequest, a.status, body)
		assert.Contains(t, a.field("error"), want, body)
	}
	assert.Zero(t, s.read("shop").Revision)
}

func TestPrometheusGetsValidLabelsForAnyMetadata(t *testing.T) {
	s := newSite(t)
	p := s.process("a")
	p.Must(rollcall.Instance{Service: "pay", ID: "pay-1", Addr: "127.0.0.1:1", Metadata: map[string]string{"k8s.io/pod-name": "a\"\nb", "区": "北"}})
	p.Must(rollcall.Instance{Service: "users", ID: "users-1", Addr: "[::1]:2", Weight: 5, Draining: true})
	const pay = `{"targets":["127.0.0.1:1"],"labels":{
		"__meta_rollcall_service":"pay","__meta_rollcall_id":"pay-1","__meta_rollcall_weight":"100","__meta_rollcall_draining":"false",
		"__meta_rollcall_metadata_k8s_io_pod_name":"a\"\nb","__meta_rollcall_metadata__":"北"}}`
	const users = `{"targets":["[::1]:2"],"labels":{
		"__meta_rollcall_service":"users","__meta_rollcall_id":"users-1","__meta_rollcall_weight":"5","__meta_rollcall_draining":"true"}}`

	assert.JSONEq(t, "["+pay+","+users+"]", s.get("/api/v1/prometheus").body)
	assert.JSONEq(t, "["+pay+","+users+"]", s.get("/api/v1/prometheus?service=users&service=pay&service=pay").body)
	assert.JSONEq(t, "["+pay+"]", s.get("/api/v1/prometheus?service=pay").body)
}

func TestAWrongMethodIsToldTheRightOne(t *testing.T) {
	s := newSite(t)
	for path, allowed := range map[string]string{shopURL: "GET, HEAD, PATCH", "/api/v1/services/pay": "GET, HEAD"} {
		a := s.do("PUT", path, `{"set":{"note":"x"}}`)
		assert.Equal(t, http.StatusMethodNotAllowed, a.status)
		assert.Equal(t, allowed, a.header.Get("Allow"))
		assert.JSONEq(t, `{"error": "the API takes GET, and PATCH for /api/v1/configs/NAME"}`, a.body)
	}
}
