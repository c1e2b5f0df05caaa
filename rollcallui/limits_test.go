package rollcallui_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/rollcallui"
)

func TestAPatchPastALimitGetsAShortRefusal(t *testing.T) {
	s := newSite(t)
	var set strings.Builder
	for i := range 10_001 {
		fmt.Fprintf(&set, `"k%d":"v",`, i)
	}
	long := strings.Repeat("x", 1<<20)
	for body, cause := range map[string]string{
		`{"set":{` + set.String() + `"last":"v"}}`:              "the limit is 10,000",
		`{"delete":[` + strings.Repeat(`"k",`, 10_001) + `""]}`: "the limit is 10,000",
		`{"set":{"k":"v"},"secrets":["` + long + `"]}`:          "the limit is 255",
		`{"` + long + `":1}`:                                    "unknown field",
	} {
		a := s.do("PATCH", shopURL, body)
		assert.Equal(t, http.StatusBadRequest, a.status, cause)
		assert.Contains(t, a.field("error"), cause)
		assert.Less(t, len(a.body), 1000, cause)
	}
	assert.Zero(t, s.read("shop").Revision)
}

func TestAPatchWhoseClientHasLeftIsNotCarriedOn(t *testing.T) {
	s := newSite(t)
	anyone := func(*http.Request) (string, bool, error) { return "ann", true, nil }
	left, leave := context.WithCancel(t.Context())
	leave()
	req := httptest.NewRequestWithContext(left, "PATCH", shopURL, strings.NewReader(`{"set":{"k":"v"}}`))
	answer := httptest.NewRecorder()
	rollcallui.New(s.console.Client, rollcallui.Options{Authorize: anyone}).ServeHTTP(answer, req)
	assert.Contains(t, answer.Body.String(), "canceled")
	assert.Zero(t, s.read("shop").Revision)
}
