package rollcallui_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/test/redistest"
)

func TestEventsAreListedNewestFirstWithoutValues(t *testing.T) {
	s := newSite(t)
	assert.Contains(t, s.get("/changes").text(), "Nothing has been changed yet")
	s.process("a").Add("pay", "pay-1")
	s.change("write", s.reviewed([]string{"config", "shop", "key", "note", "value:note", "hunter2"}))
	s.post("/drain", "service", "pay", "id", "pay-1")

	page := s.shows("/changes", "drained")
	assert.Regexp(t, `ada drained pay instance pay-1 .* ada changed shop \(revision 1\): note`, page.text())
	assert.NotContains(t, page.body, "hunter2")
	assert.NotContains(t, s.get("/changes?kind=drain").text(), "changed shop")
	assert.NotContains(t, s.get("/changes?q=note").text(), "drained")
	assert.Contains(t, s.follow(page, "changed shop (revision 1): note").text(), "note not set → hunter2")
}

func TestThePageOfEventsMissesNoneAndRepeatsNone(t *testing.T) {
	s := newSite(t)
	written := 0
	write := func(times int) {
		for range times {
			written++
			s.console.Set("shop", "note", fmt.Sprint(written))
		}
	}
	for _, times := range []int{3, 0, 9, 25, 1} {
		write(times)
		require.Equal(t, written, strings.Count(s.get("/changes").text(), "changed shop"))
	}
	s.redis.Do("FLUSHALL")
	write(2)
	redistest.Until(t, "what Redis has lost is gone", func() bool { return strings.Count(s.get("/changes").text(), "changed shop") == 2 })
}
