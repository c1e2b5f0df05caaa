package rollcallui_test

import (
	"net/http"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// reviewed returns a draft's form with the version that its review gave.
func (s *site) reviewed(form []string) []string {
	a := s.post("/change", form...)
	version := regexp.MustCompile(`name="version" value="([^"]+)"`).FindStringSubmatch(a.field("review"))
	require.NotNil(s.t, version, a.body)
	return slices.Concat(form, []string{"version", textOf(version[1])})
}

func (s *site) change(do string, form []string) answer {
	return s.post("/change", slices.Concat(form, []string{"do", do})...)
}

func editing(key, value string) []string {
	return []string{"config", "shop", "key", key, "seen:" + key, "0", "value:" + key, value, "target", "host=host-a"}
}

func TestEachKeyGetsAControlForItsType(t *testing.T) {
	s := newSite(t)
	p := s.process("a")
	p.Set("kinds", "binary", "a\x00b", "long", "one\r\ntwo", "yes", "yes")
	testbed.Bind[struct {
		On     bool           `config:"on" default:"true"`
		Yes    bool           `config:"yes" default:"false"`
		Limit  int            `config:"limit" default:"5"`
		Wait   time.Duration  `config:"wait" default:"1s"`
		Table  map[string]int `config:"table" default:"{}"`
		Secret string         `config:"secret,secret" default:""`
		Binary string         `config:"binary"`
		Long   string         `config:"long"`
	}](p, "kinds")
	for key, control := range map[string]string{
		"on": `value="true" checked`, "limit": `name="value:limit" aria-label="limit" value="5"`, "yes": `value="true" checked`, "wait": "such as 250ms", "table": `class="editor"`,
		"secret": `name="secret:secret"`, "binary": "would alter some bytes", "long": `name="crlf:long"`,
	} {
		assert.Contains(t, s.get("/config?name=kinds&key="+key).body, control, key)
	}
	s.change("write", s.reviewed([]string{"config", "kinds", "key", "long", "crlf:long", "", "value:long", "one\nthree"}))
	assert.Equal(t, "one\r\nthree", s.read("kinds").Entries["long"].Value)
}

func TestAReviewShowsTheDifferenceAndTheVerdictsAndWritesNothing(t *testing.T) {
	s := newSite(t)
	s.bind("host-a")
	review := func(value, want string) (html string) {
		redistest.Until(t, "the review says "+want, func() bool { // on a busy machine the process may miss a check
			html = s.change("review", editing("limit", value)).field("review")
			return regexp.MustCompile(want).MatchString(textOf(html))
		})
		return html
	}
	assert.Contains(t, review("5", "limit default 10 → 5 .* acceptedby 1 of 1 process"), `value="write"`)
	assert.NotContains(t, review("0", "limit must be at least 1 host-a"), "<button")
	assert.Contains(t, s.change("review", editing("timeout", "30")).field("error"), "no unit")
	assert.Equal(t, "review the change first", s.change("write", editing("limit", "5")).field("error"))
	assert.Zero(t, s.read("shop").Revision)
}

func TestAWriteOverSomeoneElsesIsAConflict(t *testing.T) {
	s := newSite(t)
	s.bind("host-a")
	form := s.reviewed(editing("limit", "5"))
	s.process("other").Set("shop", "limit", "6")

	for _, do := range []string{"write", "canary"} {
		a := s.change(do, form)
		assert.Equal(t, http.StatusConflict, a.status)
		assert.Contains(t, a.field("error"), "your edit is kept")
		assert.Regexp(t, "Someone else has changed limit .* 6 → 5 .* Write over theirs", textOf(a.field("review")))
	}
	assert.Equal(t, "6", s.read("shop").Entries["limit"].Value)
	assert.Equal(t, "Wrote revision 2.", s.change("write", s.reviewed(editing("limit", "5"))).field("toast"))
}

func TestAnEmptySecretFieldKeepsTheSecret(t *testing.T) {
	s := newSite(t)
	s.bind("host-a")
	s.console.Set("shop", "password", "kept", "note", "goes")
	s.change("write", s.reviewed([]string{"config", "shop", "key", "password", "secret:password", "", "key", "note", "value:note", "x", "unset:note", "on"}))
	entries := s.read("shop").Entries
	assert.Equal(t, "kept", entries["password"].Value)
	assert.False(t, entries["note"].IsSet)
}

func TestOnlyTheCanaryThatWasShownIsSteered(t *testing.T) {
	s := newSite(t)
	a, b := s.bind("host-a"), s.bind("host-b")
	start := func() (id string) {
		started := s.change("canary", s.reviewed(editing("limit", "5")))
		require.Equal(t, http.StatusOK, started.status, started.body)
		return regexp.MustCompile(`name="canary" value="([^"]+)"`).FindStringSubmatch(s.shows("/config?name=shop", "In effect in 1 of 2").body)[1]
	}
	steer := func(id, do, target string) answer {
		return s.post("/canary", "config", "shop", "canary", id, "do", do, "target", target)
	}

	first := start()
	assert.Equal(t, []int{5, 10}, []int{a.Get().Limit, b.Get().Limit})
	assert.Contains(t, s.change("review", editing("limit", "6")).field("review"), "ends the canary")
	assert.Contains(t, s.change("review", editing("note", "x")).field("review"), "goes on")
	assert.Equal(t, http.StatusOK, steer(first, "abort", "").status)
	redistest.Until(t, "it is back", func() bool { return a.Get().Limit == 10 })

	second := start()
	for _, do := range []string{"promote", "abort", "retarget"} {
		assert.Equal(t, http.StatusConflict, steer(first, do, "100%").status, do)
	}
	assert.Contains(t, steer(second, "retarget", "half").field("error"), "neither a share")
	assert.Equal(t, http.StatusOK, steer(second, "retarget", "100%").status)
	s.shows("/config?name=shop", "In effect in 2 of 2")
	assert.Equal(t, "Promoted, as revision 1.", steer(second, "promote", "").field("toast"))
	assert.Contains(t, s.get("/history?name=shop").text(), "by ada")
}

func TestHistoryShowsOldAndNewAndRollsBack(t *testing.T) {
	s := newSite(t)
	s.console.Set("shop", "note", "first")
	s.console.Set("shop", "note", "second", "extra", "x")
	assert.Regexp(t, "Revision 2 .* extra not set → x note first → second .* Revision 1", s.get("/history?name=shop").text())
	assert.NotContains(t, s.get("/history?name=shop&q=extra").text(), "Revision 1")

	assert.Equal(t, "Wrote revision 3.", s.change("write", s.reviewed([]string{"config", "shop", "rollback", "1"})).field("toast"))
	entries := s.read("shop").Entries
	assert.Equal(t, "first", entries["note"].Value)
	assert.NotContains(t, entries, "extra")
	for _, revision := range []string{"9", "x"} {
		assert.Equal(t, http.StatusBadRequest, s.post("/change", "config", "shop", "rollback", revision).status)
	}
}
