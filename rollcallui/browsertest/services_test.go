package browsertest

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestFindASickInstanceAndDrainIt(t *testing.T) {
	f, b := start(t)
	b.visit("")
	b.sees("No service has answered the roll yet")
	pay := f.process("pay-host")
	pay.Add("pay", "pay-1")
	pay.Add("pay", "pay-2")
	b.sees("No trouble is reported")

	caller := f.process("orders-host")
	f.avoid(caller, "pay", "pay-2")
	b.sees("pay-2 of pay is avoided by 1 of 1 caller")
	b.click("#problems a")
	b.sees("set aside by 1 of 1 orders-host")
	b.click("#filter a")
	b.until(`!location.search.includes("id=")`)
	b.click(`[id="instance:pay-2"] [value=drain]`)
	b.sees("Draining 1")
	assert.True(t, f.console.List("pay")[1].Draining)
	b.click(`[id="instance:pay-2"] [value=undrain]`)
	b.sees("Draining 0")
}

func TestSearchAndDrainAProcessByKeyboard(t *testing.T) {
	f, b := start(t)
	for i := range 3 {
		f.process(fmt.Sprint("host-", i)).Add("pay", fmt.Sprint("pay-", i))
	}
	b.visit("")
	b.press("p")
	b.sees("3 running")
	b.until(`document.body.dataset.connection === "live"`)
	b.press("/", "host-1")
	b.until(`document.querySelectorAll("tbody tr").length === 1 && location.search === "?q=host-1"`)

	f.process("late").Add("pay", "pay-late")
	b.sees("4 running")
	assert.Equal(t, "host-1", b.value(":focus"), "an update keeps the search and its focus")
	b.press(kb.Tab, kb.Tab, kb.Tab, kb.Enter) // past the links to the service and the instance
	b.sees("Drained pay-1 of pay")
	assert.True(t, f.console.List("pay")[1].Draining)
	b.sees("Undrain")
	assert.Equal(t, "drain", b.value(":focus"))
	b.press(kb.Escape)
	b.until(`!document.querySelector(".toast")`)
}

func TestClearACache(t *testing.T) {
	f, b := start(t)
	got := make(chan rollcall.Invalidation, 10)
	_, err := f.process("a").OnInvalidate(t.Context(), "users", func(i rollcall.Invalidation) { got <- i })
	require.NoError(t, err)

	b.visit("caches")
	b.fill("[name=cache]", "users")
	b.fill("[name=keys]", "1\n2\n")
	b.click("[value=keys]")
	b.sees("drops 2 keys of users")
	assert.Equal(t, []string{"1", "2"}, testbed.Receive(t, got).Keys)
	b.click("[value=all]")
	b.agree("Every process will drop all of users")
	assert.True(t, testbed.Receive(t, got).All)
}

func TestAPageOutlivesRedisAndItsConnection(t *testing.T) {
	f, b := start(t)
	pay := f.process("pay-host")
	pay.Add("pay", "pay-1")
	b.visit("service?name=pay")

	f.console.Link.Cut()
	b.sees("Redis is unreachable")
	b.sees("pay-1")
	f.console.Link.Restore()
	b.until(`!document.getElementById("outage")`)

	f.web.CloseClientConnections()
	pay.Add("pay", "pay-2")
	b.sees("pay-2")
}

func TestTheChosenThemeStays(t *testing.T) {
	_, b := start(t)
	const background = "getComputedStyle(document.body).backgroundColor"
	b.visit("")
	before := b.evaluate(background)
	b.press("t")
	chosen := b.evaluate(background)
	assert.NotEqual(t, before, chosen)
	b.visit("configs")
	assert.Equal(t, chosen, b.evaluate(background))
}
