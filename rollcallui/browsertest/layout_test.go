package browsertest

import (
	"flag"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

var pictures = flag.String("pictures", "", "save a picture of every page in `dir`")

const (
	shownButtons        = `[...document.querySelectorAll("button, .button")].filter(b => b.checkVisibility())`
	buttonsThatStickOut = shownButtons + `.filter(b => {
		const own = b.getBoundingClientRect(), card = (b.closest(".card") ?? document.body).getBoundingClientRect();
		return own.left < card.left || own.right > card.right || b.scrollWidth > b.clientWidth + 1;
	}).map(b => b.innerText)`
	buttonsTooSmallToTap = shownButtons + `.filter(b => b.offsetHeight < 44).map(b => b.innerText)`
)

// fits checks that the page needs no sideways scrolling, on a desk and on a phone.
func (b *tab) fits(name string) {
	b.t.Helper()
	for _, width := range []int64{1280, 860, 320} {
		run(b, chromedp.EmulateViewport(width, 500))
		assert.Equal(b.t, "0", b.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth"), "%s at %d", name, width)
		assert.Empty(b.t, b.evaluate(buttonsThatStickOut), "%s at %d", name, width)
		if width < 400 {
			assert.Empty(b.t, b.evaluate(buttonsTooSmallToTap), name)
		}
		for _, theme := range []string{"light", "dark"} {
			if *pictures != "" {
				b.evaluate(fmt.Sprintf("document.documentElement.style.colorScheme = %q", theme))
				file := filepath.Join(*pictures, fmt.Sprintf("%s-%d-%s.png", name, width, theme))
				require.NoError(b.t, os.WriteFile(file, run(b, chromedp.FullScreenshot(100)), 0o644))
			}
		}
	}
}

func (b *tab) everyPageFits(prefix, name string) {
	b.t.Helper()
	for _, page := range []string{"overview", "service", "configs", "config", "history", "processes", "changes", "caches"} {
		b.visit(strings.TrimPrefix(page, "overview") + "?name=" + url.QueryEscape(name))
		b.fits(prefix + "-" + page)
	}
}

func TestEmptyPagesFit(t *testing.T) {
	_, b := start(t)
	b.everyPageFits("empty", "shop")
}

func TestThePlotsCaptionBreaksOnlyBetweenItsLabelsOnAPhone(t *testing.T) {
	f, b := start(t)
	f.process("host").Add("pay", "a")
	f.avoid(f.process("caller"), "pay", "")
	run(b, chromedp.EmulateViewport(320, 800))
	b.visit("service?name=pay")
	b.sees("calls, up to")
	assert.Empty(t, b.evaluate(`[...document.querySelectorAll("figcaption span:not(:has(span))")].filter(label => label.offsetHeight > 24).map(label => label.innerText)`))
}

func TestLongAndNonLatinNamesFit(t *testing.T) {
	f, b := start(t)
	ctx, long := t.Context(), strings.Repeat("unbroken", 30)
	const markup = `<img src=x onerror="throw 1">`
	caller := f.process("北京-网关-01")
	caller.Add("网关服务", "网关-1")
	for _, name := range []string{long, "خدمة الدفع", "Платёжный-шлюз", markup} {
		p := f.process(name)
		p.Must(rollcall.Instance{Service: name, ID: name, Addr: "[2001:db8:85a3:8d3:1319:8a2e:370:7348]:8080", Load: 123456, Metadata: map[string]string{name: name, "区域": "华北"}})
		p.Add(name, "ok")
		testbed.Bind[settings](p, name)
		_, err := caller.Pick(ctx, name)
		require.NoError(t, err)
	}
	f.avoid(caller, long, long)
	f.avoid(caller, "メール", "") // it has no instance

	config := caller.Config(long)
	change := rollcall.Change{Set: map[string]string{"note": long + "\n第二行", long: "مرحبا بالعالم", "名字": markup}, Author: long, Comment: long, Force: true}
	_, err := config.Apply(ctx, change)
	require.NoError(t, err)
	b.visit("config?name=" + long)
	b.sees("1 of 1 at revision 1")
	change.Set = map[string]string{"note": "你好，世界"}
	_, err = config.StartCanary(ctx, change, rollcall.Target{Labels: map[string]string{"host": long}})
	require.NoError(t, err)
	caller.Set("Платёжный-шлюз", "limit", "0")

	b.visit("")
	b.sees("is avoided")
	b.sees("メール is called by 1 process, and has no instance")
	assert.Empty(t, b.evaluate(`[...document.querySelectorAll("a.box")].filter(b => b.scrollHeight > b.clientHeight || b.scrollWidth > b.clientWidth).map(b => b.innerText)`), "cut off in the map")
	b.everyPageFits("long", long)
	b.visit("config?name=" + long + "&key=limit&key=express&key=note&key=password&key=prices")
	b.fill(control("prices"), `{"`+long+`": 1}`)
	b.review()
	b.fits("long-review")
	b.visit("")
	f.console.Link.Cut()
	b.sees("Redis is unreachable")
	b.fits("long-outage")
}
