package browsertest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/test/redistest"
)

func control(key string) string { return fmt.Sprintf(`[name="value:%s"]`, key) }

func (b *tab) edit(key string) {
	b.t.Helper()
	b.click(fmt.Sprintf(`[id="key:%s"] [data-field]`, key))
	b.until(`document.activeElement.closest(".field")?.dataset.name === %q`, key)
}

// review asks again if a process has missed the check, as it may on a busy machine.
func (b *tab) review() {
	b.t.Helper()
	redistest.Until(b.t, "every process has answered", func() bool {
		b.click("[value=review]")
		b.until(`!document.querySelector(".draft").ariaBusy`)
		return !strings.Contains(b.evaluate(`document.querySelector(".review").innerText`), "no answer")
	})
}

// leavesDraft waits for the page that follows a write. The old one is live, and may
// show the write first; what is typed or clicked there is lost.
func (b *tab) leavesDraft() {
	b.t.Helper()
	b.until(`!document.querySelector("form.draft") && document.body.dataset.connection === "live"`)
}

func TestABadValueIsRefusedAndAGoodOneGoesByCanary(t *testing.T) {
	f, b := start(t)
	first, second := f.bind("host-a"), f.bind("host-b")
	b.visit("configs")
	b.click(`[id="config:shop"] a`)
	b.sees("2 of 2 at revision 0")
	b.edit("limit")
	b.fill(control("limit"), "0")
	b.review()
	b.sees("limit must be at least 1")
	assert.Equal(t, "null", b.evaluate(`document.querySelector("[value=write]")`))

	b.fill(control("limit"), "25")
	b.edit("express")
	b.click(control("express") + "[value=true]")
	b.fill("[name=comment]", "for the sale")
	b.review()
	b.sees("accepted by 2 of 2 processes")
	b.fill(".review [name=target]", "host=host-b")
	b.press(kb.Enter)
	b.leavesDraft()
	b.sees("In effect in 1 of 2 processes")
	assert.Equal(t, []int{10, 25}, []int{first.Get().Limit, second.Get().Limit})

	b.click("[value=promote]")
	b.sees("2 of 2 at revision 1")
	assert.Equal(t, settings{Limit: 25, Express: true, Fee: 1.5, Prices: map[string]int64{}}, *first.Get())
	b.click(`a[href^="history"]`)
	b.sees("by ada for the sale")
}

func TestWidenACanaryAndAbortIt(t *testing.T) {
	f, b := start(t)
	binding := f.bind("host-a")
	f.bind("host-b")
	b.visit("config?name=shop&key=note")
	b.sees("2 of 2 at revision 0")
	b.fill(control("note"), "new")
	b.review()
	b.click(".review [value=canary]")
	b.leavesDraft()
	b.sees("In effect in 1 of 2 processes")
	b.fill("#steer [name=target]", "100%")
	b.press(kb.Enter)
	b.sees("In effect in 2 of 2 processes")
	b.until(`!document.getElementById("steer").ariaBusy`) // a form that awaits its answer ignores a click
	b.click("[value=abort]")
	b.until(`!document.querySelector(".canary")`)
	redistest.Until(t, "the process has gone back", func() bool { return binding.Get().Note == "" })
}

func TestAnEditSurvivesUpdatesAndSomeoneElsesWrite(t *testing.T) {
	f, b := start(t)
	binding, other := f.bind("host-a"), f.process("other")
	b.visit("config?name=shop")
	b.edit("note")
	b.press("mine, ")
	other.Set("shop", "limit", "77")
	b.sees("77")
	b.press("still")
	b.review()

	other.Set("shop", "note", "theirs")
	b.click("[value=write]")
	b.sees("Someone else has changed note since you began")
	b.sees("theirs → mine, still")
	assert.Equal(t, "mine, still", b.value(control("note")))
	b.click("[value=write]")
	b.sees("1 of 1 at revision 3")
	assert.Equal(t, "mine, still", binding.Get().Note)
}

func TestAnEditAfterTheReviewNeedsAnother(t *testing.T) {
	f, b := start(t)
	f.bind("host-a")
	b.visit("config?name=shop&key=limit")
	b.fill(control("limit"), "5")
	b.review()
	b.sees("Write to all")
	b.fill(control("limit"), "6")
	assert.Equal(t, "null", b.evaluate(`document.querySelector("[value=write]")`))
}

func TestEditALargeTable(t *testing.T) {
	f, b := start(t)
	var rows []string
	for i := range 2000 {
		rows = append(rows, fmt.Sprintf(`"item-%d":%d`, i, 1<<60+i)) // past what JavaScript's numbers hold
	}
	f.console.Set("shop", "prices", "{"+strings.Join(rows, ",")+"}")
	binding := f.bind("host-a")
	b.visit("config?name=shop&key=prices")
	b.sees("Valid JSON, 2,000 at the top level")
	b.click("[data-editor=format]")
	b.evaluate(`(area => (area.focus(), area.setSelectionRange(1, 1)))(document.querySelector(".editor textarea"))`)
	b.press(kb.Enter, kb.Tab, `"new": 7`)
	b.sees("Show where")
	b.press(",")
	b.sees("Valid JSON, 2,001 at the top level")
	b.review()
	assert.Equal(t, `"new": 7,`, b.evaluate(`[...document.querySelectorAll(".lines :is(.added, .removed) span")].map(line => line.innerText.trim())`))
	b.click("[value=write]")
	b.sees("1 of 1 at revision 2")

	assert.Equal(t, []int64{7, 1<<60 + 1999}, []int64{binding.Get().Prices["new"], binding.Get().Prices["item-1999"]})
	state, err := f.console.Config("shop").Read(t.Context())
	require.NoError(t, err)
	assert.NotContains(t, state.Entries["prices"].Value, "\r")
}

func TestSetASecretAndRollItBack(t *testing.T) {
	f, b := start(t)
	f.console.Set("shop", "password", "old-hunter2")
	binding := f.bind("host-a")
	b.visit("config?name=shop")
	b.edit("password")
	b.press("new-hunter2", kb.Enter)
	b.click("[value=write]")
	b.leavesDraft()
	b.sees("1 of 1 at revision 2")
	assert.Equal(t, "new-hunter2", binding.Get().Password)

	b.visit("history?name=shop")
	assert.NotContains(t, b.evaluate("document.documentElement.outerHTML"), "hunter2")
	b.click(`[id="revision:1"] .button`)
	b.click("[value=write]")
	b.sees("1 of 1 at revision 3")
	assert.Equal(t, "old-hunter2", binding.Get().Password)
}

func TestMakeANewConfig(t *testing.T) {
	f, b := start(t)
	b.visit("configs")
	b.fill("[name=name]", "营业/时间")
	b.press(kb.Enter)
	b.fill("#add [name=key]", "opens")
	b.press(kb.Enter)
	b.fill(control("opens"), "9:00")
	b.review()
	b.sees("No running process has judged this change")
	b.click("[value=write]")
	b.sees("Wrote revision 1")
	state, err := f.console.Config("营业/时间").Read(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "9:00", state.Entries["opens"].Value)
}
