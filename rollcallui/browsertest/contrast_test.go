package browsertest

import (
	"fmt"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
)

// tooFaint lists the texts within an element whose contrast, in either theme, is under the 4.5 of WCAG's level AA.
// It paints each element's backgrounds and then its colour onto a canvas, which blends them as the page does.
const tooFaint = `(within => {
	const paint = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
	const luminanceOver = colour => {
		paint.fillStyle = colour;
		paint.fillRect(0, 0, 1, 1);
		const [r, g, b] = [...paint.getImageData(0, 0, 1, 1).data].map(v => (v /= 255) <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
		return 0.2126 * r + 0.7152 * g + 0.0722 * b;
	};
	const hasText = e => e.matches("input:not([type=radio], [type=checkbox]), textarea") || [...e.childNodes].some(n => n.nodeType === 3 && n.data.trim());
	const faint = [];
	for (const theme of ["light", "dark"]) {
		document.documentElement.dataset.theme = theme;
		for (const e of [within, ...within.querySelectorAll("*")].filter(e => hasText(e) && e.checkVisibility({ visibilityProperty: true }))) {
			const styles = [];
			for (let at = e; at; at = at.parentElement) styles.unshift(getComputedStyle(at));
			paint.globalAlpha = 1;
			const back = styles.map(style => luminanceOver(style.backgroundColor)).at(-1);
			paint.globalAlpha = styles.reduce((alpha, style) => alpha * style.opacity, 1);
			const fore = luminanceOver(styles.at(-1).color);
			const ratio = (Math.max(fore, back) + 0.05) / (Math.min(fore, back) + 0.05);
			if (ratio < 4.5) faint.push(theme + " " + ratio.toFixed(1) + " " + e.outerHTML.slice(0, 80));
		}
	}
	return faint.join("\n");
})(%s)`

// readable checks the page at rest, and then each kind of control under the pointer and with the focus.
func (b *tab) readable(name string) {
	b.t.Helper()
	check := func(within string) {
		b.t.Helper()
		var faint *string
		for faint == nil { // a button that has just moved is still fading in
			faint = run(b, chromedp.Evaluate[*string]("document.getAnimations().length ? null : "+fmt.Sprintf(tooFaint, within)))
		}
		assert.Empty(b.t, *faint, name)
	}
	check("document.body")
	kinds := run(b, chromedp.Evaluate[int](`(window.kinds = [...new Map(
		[...(document.querySelector("dialog[open]") ?? document).querySelectorAll("button, a:not(.skip), tbody tr")]
			.filter(e => e.checkVisibility({ visibilityProperty: true }))
			.map(e => [[e.tagName, e.className, e.ariaDisabled, e.parentElement.className], e]).map(([kind, e]) => [kind.join(), e])
	).values()]).length`))
	for i := range kinds {
		at := run(b, chromedp.Evaluate[[]float64](fmt.Sprintf(`(e => {
			e.focus();
			e.scrollIntoView({ block: "center" });
			const box = e.getClientRects()[0] ?? new DOMRect();
			return [box.x + box.width / 2, box.y + box.height / 2];
		})(kinds[%d])`, i)))
		_, err := chromedp.Call(b.ctx, input.DispatchMouseEvent, input.DispatchMouseEventParams{Type: "mouseMoved", X: at[0], Y: at[1]})
		require.NoError(b.t, err)
		check(fmt.Sprintf("kinds[%d]", i))
	}
}

func TestEveryTextIsReadableInEveryStateAndTheme(t *testing.T) {
	f, b := start(t)
	f.console.Set("shop", "prices", "{\n\"a\": 1\n}")
	f.bind("host-a")
	p := f.process("pay-host")
	p.Add("pay", "well")
	p.Add("pay", "sick")
	p.Must(rollcall.Instance{Service: "pay", ID: "leaving", Addr: "127.0.0.1:1", Draining: true, Metadata: map[string]string{"zone": "b"}})
	f.avoid(f.process("caller"), "pay", "sick")
	_, err := f.console.Config("shop").StartCanary(t.Context(), rollcall.Change{Set: map[string]string{"limit": "5"}}, rollcall.Target{Percent: 100})
	require.NoError(t, err)

	b.visit("service?name=pay")
	b.sees("set aside by 1")
	b.click(drainOf("well"))
	b.sees("Drain all the same")
	b.readable("a question")
	b.agree("Without well")
	b.sees("Drained well")
	b.sees("Calls by caller")
	b.readable("a service")
	for _, page := range []string{"", "configs", "history?name=shop", "processes", "changes", "caches"} {
		b.visit(page)
		b.readable(page)
	}
	b.visit("config?name=shop&key=prices&key=express")
	b.fill(control("prices"), "{\n\"a\": 2\n}")
	b.review()
	b.readable("a review")
	b.delayPosts()
	b.click("[value=write]")
	b.readable("a form that awaits its answer")
	f.console.Link.Cut()
	b.releasePosts()
	b.sees("nothing was changed")
	b.sees("Redis is unreachable")
	b.readable("an outage")
}
