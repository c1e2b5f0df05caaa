package browsertest

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// delayPosts holds back the forms that the page sends, as a slow network would, until releasePosts.
func (b *tab) delayPosts() {
	b.evaluate(`(send => {
		const { promise, resolve } = Promise.withResolvers();
		window.releasePosts = resolve;
		window.fetch = async (url, options) => (options?.method === "POST" && await promise, send(url, options));
	})(fetch)`)
}

func (b *tab) releasePosts() { b.evaluate("releasePosts()") }

func TestAFieldThatIsLeftAloneOrClosedIsNotWritten(t *testing.T) {
	f, b := start(t)
	f.console.Set("shop", "express", "yes")
	f.bind("host-a")
	b.visit("config?name=shop")
	b.edit("express")
	assert.Equal(t, "true", b.value(":checked"))
	b.edit("fee")
	b.edit("note")
	b.press("dropped")
	b.click(`[data-name=note] [data-close]`)
	b.edit("limit")
	b.press("7") // over the old value, which is selected
	b.review()
	assert.Equal(t, "limit", b.evaluate(`[...document.querySelectorAll(".review .key")].map(key => key.innerText)`))
	b.sees("default 10 → 7")
}

func TestADecimalCommaIsRefusedWithItsCause(t *testing.T) {
	f, b := start(t)
	f.bind("host-a")
	b.visit("config?name=shop")
	b.edit("fee")
	b.press("0,5", kb.Enter)
	b.sees(`"0,5" has a comma`)
}

func TestAnErrorKeepsTheLetterCaseOfWhatWasTyped(t *testing.T) {
	f, b := start(t)
	f.bind("host-a")
	b.visit("config?name=shop&rollback=abc")
	b.sees(`"abc" is not a revision's number`) // sees gets the text as the style sheet has changed it
	b.visit("config?name=iPhone")
	b.sees(`there is no config "iPhone"`)
}

func TestADraftOutlivesPagingARollbackAndItsOwnWrite(t *testing.T) {
	f, b := start(t)
	var pairs []string
	for i := range 101 {
		pairs = append(pairs, fmt.Sprintf("key-%03d", i), "old")
	}
	f.console.Set("table", pairs...)
	b.visit("config?name=table")
	b.edit("key-000")
	b.press("first")
	b.click("[rel=next]")
	b.edit("key-100")
	assert.Equal(t, "first", b.value(control("key-000")))

	b.review()
	b.delayPosts()
	b.click("[value=write]")
	b.fill(control("key-000"), "old")
	b.releasePosts()
	b.sees("Wrote revision 2. What you have typed since is still in the form")
	b.review()
	b.sees("first → old")
	assert.NotContains(t, b.evaluate("document.body.innerText"), "Someone else")

	b.visit("config?name=table&rollback=1")
	b.sees("first → old")
	b.edit("key-001")
	b.press("too")
	b.review()
	b.click("[value=write]")
	b.sees("Wrote revision 3")
	state, err := f.console.Config("table").Read(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"old", "too"}, []string{state.Entries["key-000"].Value, state.Entries["key-001"].Value})
}

func TestTheLastWritesSuccessIsNotShownForTheNextWrite(t *testing.T) {
	f, b := start(t)
	f.bind("host-a")
	b.visit("config?name=shop")
	b.edit("limit")
	b.press("7")
	b.review()
	b.click("[value=write]")
	b.sees("Wrote revision 1")

	b.edit("limit")
	b.press("8")
	b.review()
	b.delayPosts()
	b.click("[value=write]")
	assert.NotContains(t, b.evaluate("document.body.innerText"), "Wrote revision")
}

// tabTo presses Tab until the focus is on what the selector matches.
func (b *tab) tabTo(selector string) {
	b.t.Helper()
	for range 60 {
		if b.evaluate(fmt.Sprintf("document.activeElement.matches(%q)", selector)) == "true" {
			return
		}
		b.press(kb.Tab)
	}
	b.t.Fatalf("Tab does not reach %s", selector)
}

func TestChangeASettingByKeyboardAlone(t *testing.T) {
	f, b := start(t)
	binding := f.bind("host-a")
	b.visit("")
	b.press("c")
	b.until(`document.getElementById("config:shop") && document.body.dataset.connection === "live"`)
	b.tabTo(`[id="config:shop"] a`)
	b.press(kb.Enter)
	b.until(`document.getElementById("key:limit") && document.body.dataset.connection === "live"`)
	b.tabTo(`[id="key:limit"] a`)
	b.press(kb.Enter)
	b.until(`document.activeElement.name === "value:limit"`)
	b.press("42", kb.Enter)
	b.sees("Write to all")
	b.tabTo("[value=write]")
	b.press(kb.Enter)
	b.sees("1 of 1 at revision 1")
	assert.Equal(t, 42, binding.Get().Limit)
}
