package browsertest

import (
	"net/http/httptest"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/internal/tool/banner"
	"github.com/rollcall/rollcall/internal/tool/gate"
	"github.com/rollcall/rollcall/rollcallui"
)

// The console stands here as it does in rollcall serve.
func TestSignInToReadAndThenToWrite(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	const readToken, writeToken = "read-0123456789abcdef", "write-0123456789abcdef"
	f := &fleet{t: t, redis: redistest.Mini(t)}
	f.bind("host-a")
	g, err := gate.New(gate.Options{ReadToken: readToken, WriteToken: writeToken, Namespace: "staging"})
	require.NoError(t, err)
	console := rollcallui.New(f.process("console").Client, rollcallui.Options{Authorize: gate.Authorize})
	web := httptest.NewServer(g.Wrap(banner.Banner{HasSignIn: true}.Wrap(console)))
	t.Cleanup(web.Close)
	b := openTab(t, web.URL+"/")
	signIn := func(token string) {
		b.until(`document.activeElement.name === "name"`)
		b.press("Ada Lovelace", kb.Tab, token, kb.Enter)
	}

	run(b, chromedp.Navigate(b.base+"config?name=shop&key=limit"))
	signIn("wrong")
	b.sees("That token is not right")
	b.sees("rollcall · staging")
	b.fits("signin")
	b.until(`document.activeElement.name === "token"`)
	b.press(readToken, kb.Enter)
	b.sees("You may read here, but not write") // on the page that was asked for
	assert.Empty(t, b.evaluate("document.cookie"), "a script can read the session")
	b.fits("read-only")

	b.click(".user")
	b.until(`document.querySelector("[name=signout]")`)
	b.press(kb.Tab, kb.Tab, kb.Enter)
	signIn(writeToken)
	b.sees("Overview")
	b.visit("config?name=shop&key=limit")
	b.fill(control("limit"), "5")
	b.review()
	b.click("[value=write]")
	b.leavesDraft()
	b.sees("1 of 1 at revision 1")
	b.visit("history?name=shop")
	b.sees("by Ada Lovelace")

	b.visit("config?name=shop&key=limit")
	b.fill(control("limit"), "6")
	b.evaluate(`fetch("signin", { method: "POST", body: new URLSearchParams({ signout: "" }) }).then(() => window.signedOut = true)`) // as another tab would
	b.until("window.signedOut")
	web.CloseClientConnections()
	b.sees("You are signed out. Sign in again")
	b.evaluate(`document.querySelector('[id="key:note"] [data-field]').click()`)
	b.sees("You are signed out, so nothing was done")
	assert.Equal(t, "6", b.value(control("limit")))
}
