package browsertest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
)

func drainOf(id string) string { return fmt.Sprintf(`[id="instance:%s"] [value=drain]`, id) }

func (f *fleet) draining(service string) (ids []string) {
	for _, instance := range f.console.List(service) {
		if instance.Draining {
			ids = append(ids, instance.ID)
		}
	}
	return ids
}

func TestASecondPressOnTheSameSpotDoesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		width int64
		query string
	}{"on a desk": {1280, ""}, "on a phone": {360, ""}, "among those set aside": {1280, "&state=aside"}} {
		t.Run(name, func(t *testing.T) {
			f, b := start(t)
			for _, id := range []string{"a", "b", "sick"} {
				f.process("host-of-"+id).Add("pay", id)
			}
			f.avoid(f.process("caller"), "pay", "sick")
			run(b, chromedp.EmulateViewport(c.width, 800))
			b.visit("service?name=pay" + c.query)
			b.sees("set aside by 1")
			b.click(drainOf("sick"))
			spot := b.place(drainOf("sick"))
			b.sees("Drained sick of pay")
			b.sees("drained by an operator")
			f.process("newcomer").Add("pay", "0-sorts-first")
			b.sees("All 4")

			assert.InDeltaSlice(t, spot, b.place(drainOf("sick")), 2)
			assert.Equal(t, "true", b.evaluate(fmt.Sprintf("document.activeElement.matches(%q)", drainOf("sick"))))
			run(b, chromedp.MouseClickXY(spot[0], spot[1]))
			b.until(`!document.querySelector("[aria-busy]")`)
			assert.Equal(t, []string{"sick"}, f.draining("pay"))
		})
	}
}

func TestARowUnderThePointerStaysWhateverHappensAboveIt(t *testing.T) {
	f, b := start(t)
	p := f.process("host")
	first := p.Add("pay", "a")
	p.Add("pay", "b")
	b.visit("service?name=pay")
	b.sees("on host")
	b.click(`[id="instance:b"] .state`)
	spot := b.place(drainOf("b"))

	require.NoError(t, first.Unregister())
	b.until(`document.querySelector('[id="instance:a"].gone')`)
	assert.InDeltaSlice(t, spot, b.place(drainOf("b")), 2)
	f.console.Link.Cut()
	b.sees("Redis is unreachable")
	assert.InDeltaSlice(t, spot, b.place(drainOf("b")), 2)
	f.console.Link.Restore()
	b.until(`!document.getElementById("outage")`)
	assert.InDeltaSlice(t, spot, b.place(drainOf("b")), 2)
}

func TestTheFirstCountsOfCallsMoveNoButtonOnAPhone(t *testing.T) {
	f, b := start(t)
	for _, id := range []string{"a", "b"} {
		f.process("host").Add("pay", id)
	}
	f.avoid(f.process("caller"), "pay", "")
	run(b, chromedp.EmulateViewport(360, 800))
	b.visit("service?name=pay")
	b.sees("on host")
	b.sees("Calls by caller")
	counted := b.place(drainOf("b"))

	// A page comes without counts, and only its stream brings them.
	b.evaluate(`Promise.all([import("./static/morph.js"), fetch(location).then(response => response.text())]).then(([{ morphChildren }, html]) => {
		morphChildren(document.getElementById("live"), new DOMParser().parseFromString(html, "text/html").getElementById("live"));
		const box = document.querySelector('[id="instance:b"] [value=drain]').getBoundingClientRect();
		window.uncounted = [box.x + box.width / 2, box.y + box.height / 2];
	})`)
	b.until("window.uncounted")
	assert.InDeltaSlice(t, counted, run(b, chromedp.Evaluate[[]float64]("uncounted")), 2)
}

func TestAButtonThatHasJustMovedTakesNoPress(t *testing.T) {
	f, b := start(t)
	p := f.process("host")
	p.Add("pay", "b")
	p.Add("pay", "c")
	b.visit("service?name=pay")
	b.sees("All 2")
	b.evaluate(`new MutationObserver((_, observer) => {
		if (!document.getElementById("instance:a")) return;
		observer.disconnect();
		document.querySelector('[id="instance:b"] [value=drain]').dispatchEvent(new MouseEvent("click", { detail: 1, bubbles: true, cancelable: true }));
	}).observe(document.body, { childList: true, subtree: true })`)
	p.Add("pay", "a")
	b.sees("nothing was done")
	assert.Empty(t, f.draining("pay"))
}

func TestTheLastInstanceIsDrainedOnlyAfterAYes(t *testing.T) {
	f, b := start(t)
	f.process("host").Must(rollcall.Instance{Service: "pay", Addr: "127.0.0.1:81"})
	b.visit("service?name=pay")
	b.click(drainOf("127.0.0.1:81"))
	b.sees("no instance of pay serves")
	b.press(kb.Enter)
	b.until(`!document.querySelector("dialog[open], [aria-busy]")`)
	assert.Empty(t, f.draining("pay"))

	b.click(drainOf("127.0.0.1:81"))
	b.agree("no instance of pay serves")
	b.sees("Drained 127.0.0.1:81 of pay")
}

func TestADrainThatIsUnderWayStaysBusyThroughUpdates(t *testing.T) {
	f, b := start(t)
	p := f.process("host")
	p.Add("pay", "a")
	p.Add("pay", "b")
	b.visit("service?name=pay")
	b.delayPosts()
	b.click(drainOf("a"))
	p.Add("pay", "c")
	b.sees("All 3")
	assert.Equal(t, "true", b.evaluate(fmt.Sprintf("document.querySelector(%q).form.ariaBusy", drainOf("a"))))

	b.releasePosts()
	b.sees("Drained a of pay")
	b.until(`!document.querySelector("[aria-busy]")`)
}

func TestAYesAnswersOnlyTheQuestionThatIsShown(t *testing.T) {
	f, b := start(t)
	f.process("host-a").Add("pay", "pay-1")
	f.process("host-b").Add("cart", "cart-1")
	b.visit("processes")
	b.sees("pay-1")
	b.sees("cart-1")
	b.delayPosts()
	b.evaluate(`(read => {
		window.answers = 0;
		Response.prototype.json = function () { return read.call(this).finally(() => setTimeout(() => answers++)); };
	})(Response.prototype.json)`)
	b.click(`tr:has([href*="pay-1"]) [value=drain]`)
	b.click(`tr:has([href*="cart-1"]) [value=drain]`)
	b.releasePosts()
	b.until("answers === 2")

	first, second := "pay", "cart"
	if strings.Contains(b.evaluate(`document.getElementById("asked").innerText`), "cart") {
		first, second = second, first
	}
	b.agree("no instance of " + first)
	b.sees("Drained " + first + "-1")
	b.sees("no instance of " + second)
	b.press(kb.Enter)
	b.until(`!document.querySelector("dialog[open], [aria-busy]")`)
	assert.Empty(t, f.draining(second))
}

func TestTheLossOfTheConsoleIsInViewFarDownAPage(t *testing.T) {
	f, b := start(t)
	p := f.process("host")
	for i := range 40 {
		p.Add("pay", fmt.Sprint("pay-", i))
	}
	b.visit("service?name=pay")
	b.sees("All 40")
	b.evaluate("scrollTo(0, 600)")
	require.NoError(t, f.web.Listener.Close())
	f.web.CloseClientConnections()
	b.sees("This page has lost the console")
	assert.Equal(t, "lost", b.evaluate(fmt.Sprintf(`document.elementFromPoint(%v, %v).closest("p").id`, b.place("#lost")[0], b.place("#lost")[1])))
}
