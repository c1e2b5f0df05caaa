package rollcallui_test

import (
	"fmt"
	"html"
	"net/http"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/rollcallui"
)

// opened returns the hidden fields of a page's draft.
func (s *site) opened(page string) (form []string) {
	for _, input := range regexp.MustCompile(`type="hidden" name="([^"]+)" value="([^"]*)"`).FindAllStringSubmatch(s.get(page).body, -1) {
		form = append(form, html.UnescapeString(input[1]), html.UnescapeString(input[2]))
	}
	return form
}

func TestOnlyTheFieldsThatWereChangedAreWritten(t *testing.T) {
	s := newSite(t)
	s.bind("host-a")
	form := append(s.opened("/config?name=shop&key=limit&key=timeout&key=note"), "value:limit", "10", "value:timeout", "2s", "value:note", "mine")
	s.console.Set("shop", "timeout", "9s")

	review := textOf(s.change("review", form).field("review"))
	assert.NotContains(t, review, "limit")
	assert.NotContains(t, review, "timeout")
	s.change("write", s.reviewed(form))
	entries := s.read("shop").Entries
	assert.Equal(t, []string{"mine", "9s"}, []string{entries["note"].Value, entries["timeout"].Value})
	assert.False(t, entries["limit"].IsSet)

	s.change("write", s.reviewed(append(form, "pin:limit", "on")))
	assert.True(t, s.read("shop").Entries["limit"].IsSet)
}

func TestACanaryThatStartsAfterTheReviewNeedsAnother(t *testing.T) {
	s := newSite(t)
	s.bind("host-a")
	form := s.reviewed(editing("limit", "5"))
	_, err := s.process("other").Config("shop").StartCanary(t.Context(), rollcall.Change{Set: map[string]string{"limit": "7"}}, rollcall.Target{Percent: 100})
	require.NoError(t, err)

	again := s.change("write", form)
	assert.Equal(t, http.StatusConflict, again.status)
	assert.Contains(t, again.field("review"), "ends the canary")
	assert.Zero(t, s.read("shop").Revision)
	assert.Equal(t, "Wrote revision 1.", s.change("write", s.reviewed(editing("limit", "5"))).field("toast"))
}

func TestEveryKeyOfALargeRevisionCanBeSeen(t *testing.T) {
	s := newSite(t)
	var pairs []string
	for i := range 120 {
		pairs = append(pairs, fmt.Sprintf("key-%03d", i), "value")
	}
	s.console.Set("shop", pairs...)

	assert.Contains(t, s.get("/history?name=shop").text(), "and 70 more keys See all of this revision")
	assert.Contains(t, s.get("/history?name=shop&q=KEY-119").text(), "key-119 not set → value")
	assert.Contains(t, s.get("/difference?name=shop&revision=1").text(), "key-119 not set → value")
	assert.Contains(t, textOf(s.post("/change", "config", "shop", "rollback", "0").field("review")), "key-119 value → not set")
}

func TestTheLinkToACanarysChangeSaysWhenTheCanaryHasEnded(t *testing.T) {
	s := newSite(t)
	s.bind("host-a")
	k, err := s.console.Config("shop").StartCanary(t.Context(), rollcall.Change{Set: map[string]string{"note": "new"}}, rollcall.Target{Percent: 100})
	require.NoError(t, err)
	assert.Contains(t, s.get("/difference?name=shop").text(), "→ new")
	require.NoError(t, k.Abort(t.Context()))
	assert.Contains(t, s.get("/difference?name=shop").text(), "no canary of this config is running")
}

func TestTheFirstWriteCanBeRolledBack(t *testing.T) {
	s := newSite(t)
	s.console.Set("shop", "note", "first")
	assert.Contains(t, s.get("/history?name=shop").body, "rollback=0")
	s.change("write", s.reviewed(s.opened("/config?name=shop&rollback=0")))
	assert.False(t, s.read("shop").Entries["note"].IsSet)
}

func TestARollbackLeavesOutWhatIsNoLongerDeclaredAndTakesFields(t *testing.T) {
	s := newSite(t)
	s.console.Set("shop", "retired", "x", "note", "old", "limit", "1", "timeout", "1s")
	_, err := s.console.Config("shop").Apply(t.Context(), rollcall.Change{Set: map[string]string{"note": "new", "limit": "2", "timeout": "2s"}, Delete: []string{"retired"}})
	require.NoError(t, err)
	binding := s.bind("host-a")

	form := append(s.opened("/config?name=shop&rollback=1&key=limit&key=timeout"), "value:limit", "3", "value:timeout", "2s")
	assert.Contains(t, textOf(s.change("review", form).field("review")), "This leaves out retired, which no build declares")
	require.Equal(t, "Wrote revision 3.", s.change("write", s.reviewed(form)).field("toast"))
	require.NoError(t, s.console.Config("shop").Wait(t.Context(), 3))
	assert.Equal(t, "old 3 2s", fmt.Sprint(binding.Get().Note, " ", binding.Get().Limit, " ", binding.Get().Timeout))
}

func TestAReadersFieldsTakeNoTyping(t *testing.T) {
	s := newSite(t)
	testbed.Bind[settings](s.process("a"), "shop")
	page := s.serving(rollcallui.New(s.console.Client, rollcallui.Options{})).get("/config?name=shop&key=limit&key=note&key=password").body
	controls := regexp.MustCompile(`<(input|textarea)[^>]* name="(value|secret|unset|mark|pin):[^>]*>`).FindAllString(page, -1)
	require.Len(t, controls, 2)
	assert.False(t, slices.ContainsFunc(controls, regexp.MustCompile(`"\s*>$`).MatchString), "each ends in readonly: %s", controls)
}

func TestANewConfigNeedsANameAndItsDiscardLeadsToTheList(t *testing.T) {
	s := newSite(t)
	assert.Contains(t, s.get("/config?name=+++&new=1").text(), "a config needs a name")
	assert.Equal(t, http.StatusBadRequest, s.post("/change", "config", "  ", "key", "a", "value:a", "1").status)
	page := s.get("/config?name=+shop+&new=1&key=a").body
	assert.Contains(t, page, `name="config" value="shop"`)
	assert.Contains(t, page, `data-discard href="configs"`)
}
