package browsertest

import (
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
)

func TestTwoPeopleSteerOneCanary(t *testing.T) {
	f, ada := start(t)
	f.bind("host-a")
	f.bind("host-b")
	k, err := f.console.Config("shop").StartCanary(t.Context(), rollcall.Change{Set: map[string]string{"limit": "5"}, Author: "ada"}, rollcall.Target{Percent: 100})
	require.NoError(t, err)
	require.NoError(t, k.Wait(t.Context()))
	bob := f.tabOf("bob")
	ada.visit("config?name=shop")
	bob.visit("config?name=shop")

	bob.fill("#steer [name=target]", "50%")
	bob.press(kb.Enter)
	bob.agree("50% is not wider than 100%")
	ada.sees("In effect in 1 of 2")

	ada.delayPosts()
	ada.click("[value=abort]")
	bob.click("[value=promote]")
	bob.sees("Promoted, as revision 1")
	ada.until(`!document.querySelector(".canary")`)
	ada.releasePosts()
	ada.sees("nothing was done, since that canary has ended")
	f.console.Set("shop", "note", "a later update")
	ada.sees("a later update")
	assert.Contains(t, ada.evaluate("document.body.innerText"), "that canary has ended")

	bob.visit("history?name=shop")
	bob.sees("by ada, promoted by bob")
}

func TestATypedTargetOutlivesSomeoneElsesWrite(t *testing.T) {
	f, b := start(t)
	binding := f.bind("host-a")
	b.visit("config?name=shop&key=limit")
	b.fill(control("limit"), "5")
	b.review()
	b.fill(".review [name=target]", "host=host-a")
	f.console.Set("shop", "note", "theirs")
	b.press(kb.Enter)
	b.sees("nothing was written, and your edit is kept")
	assert.Equal(t, "host=host-a", b.value(".review [name=target]"))
	b.click("[value=canary]")
	redistest.Until(t, "the target has it", func() bool { return binding.Get().Limit == 5 })
}
