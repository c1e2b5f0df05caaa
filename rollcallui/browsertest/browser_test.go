package browsertest

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/test/redistest"
)

var closeBrowser = func() {}

func TestMain(m *testing.M) {
	m.Run()
	closeBrowser()
}

var chromium = cmp.Or(os.Getenv("CHROMIUM"), "chromium")

// browser is shared, and each test has a profile of its own in it.
var browser = sync.OnceValues(func() (context.Context, error) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium), chromedp.DisableGPU,
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.WSURLReadTimeout(2*time.Minute))
	if os.Geteuid() == 0 { // Chromium does not start as root otherwise
		options = append(options, chromedp.NoSandbox)
	}
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	closeBrowser = func() {
		cancel()
		release()
	}
	return ctx, chromedp.Do(ctx)
})

// A tab agrees to the browser's own dialogs, and fails its test at a script's error or a breach of the CSP.
type tab struct {
	t    *testing.T
	ctx  context.Context
	base string
}

func openTab(t *testing.T, base string) *tab {
	if _, err := exec.LookPath(chromium); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), "CI needs a browser: %v", err)
		t.Skip("no browser: install chromium (apt-get install chromium), or set CHROMIUM to its path")
	}
	shared, err := browser()
	require.NoError(t, err)
	ctx, cancel := chromedp.NewContext(shared, chromedp.WithNewBrowserContext(), chromedp.WithNewWindow(true))
	var listening sync.WaitGroup
	t.Cleanup(func() {
		cancel()
		listening.Wait()
	})
	require.NoError(t, chromedp.Do(ctx, chromedp.EmulateViewport(1280, 800)))

	messages, dialogs := chromedp.Console(ctx), chromedp.Events(ctx, page.JavascriptDialogOpening)
	listening.Go(func() {
		for message, err := range messages {
			if err == nil && (message.IsException() || message.Source == "security") {
				t.Errorf("the page has a fault: %v", message)
			}
		}
	})
	listening.Go(func() {
		for _, err := range dialogs {
			if err == nil {
				_, _ = chromedp.Call(ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: true}) // the tab may be closing
			}
		}
	})
	return &tab{t, ctx, base}
}

func run[T any](b *tab, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, 2*redistest.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	require.NoError(b.t, err)
	return result
}

// visit opens a page, and waits until it is live.
func (b *tab) visit(path string) {
	b.t.Helper()
	run(b, chromedp.Navigate(b.base+path))
	b.until(`document.body.dataset.connection === "live"`)
}

// until waits for an expression to be true, also across a navigation.
func (b *tab) until(format string, args ...any) {
	b.t.Helper()
	expression := "Boolean(" + fmt.Sprintf(format, args...) + ")"
	for deadline := time.Now().Add(redistest.Patience); time.Now().Before(deadline); time.Sleep(25 * time.Millisecond) {
		if holds, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](expression)); holds { // it fails while a page is replaced
			return
		}
	}
	b.t.Fatalf("never true: %s\nThe page shows:\n%s", expression, b.evaluate("document.body.innerText"))
}

func (b *tab) evaluate(expression string) string {
	b.t.Helper()
	return run(b, chromedp.Evaluate[string]("String("+expression+")"))
}

func (b *tab) sees(text string) {
	b.t.Helper()
	b.until(`document.body.innerText.replace(/\s+/g, " ").includes(%q)`, text)
}

func (b *tab) value(selector string) string {
	return b.evaluate(fmt.Sprintf("document.querySelector(%q).value", selector))
}

// click uses the mouse, on an element that nothing covers. A live update may move
// the element from under the pointer, so it tries until the click has hit.
func (b *tab) click(selector string) {
	b.t.Helper()
	for range 5 {
		b.until(`document.body.dataset.connection === "live" && document.querySelector(%q)?.checkVisibility() && !document.getAnimations().length`, selector)
		at := run(b, chromedp.Evaluate[[]float64](fmt.Sprintf(`{
			const element = document.querySelector(%q);
			element.scrollIntoView({ block: "center" });
			sessionStorage.hit = "";
			addEventListener("click", (event) => {
				if (element.contains(event.target) && !element.getAnimations().length) sessionStorage.hit = "yes";
				else event.preventDefault();
			}, { capture: true, once: true });
			const box = element.getClientRects()[0];
			[box.x + box.width / 2, box.y + box.height / 2];
		}`, selector)))
		run(b, chromedp.MouseClickXY(at[0], at[1]))
		b.until(`"hit" in sessionStorage`)
		if hit, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("sessionStorage.hit")); hit != "" || err != nil { // an error is the next page's coming
			return
		}
	}
	b.t.Fatalf("%s cannot be clicked", selector)
}

// place returns the middle of an element, in the window.
func (b *tab) place(selector string) []float64 {
	b.t.Helper()
	return run(b, chromedp.Evaluate[[]float64](fmt.Sprintf(
		`(box => [box.x + box.width / 2, box.y + box.height / 2].map(Math.round))(document.querySelector(%q).getBoundingClientRect())`, selector)))
}

// agree answers the server's question, which must have that text.
func (b *tab) agree(question string) {
	b.t.Helper()
	b.until(`document.querySelector("dialog[open]")?.innerText.includes(%q)`, question)
	b.click("dialog [value=yes]")
}

// fill replaces what a control holds, as a paste does.
func (b *tab) fill(selector, text string) {
	b.t.Helper()
	b.click(selector)
	b.evaluate("document.activeElement.select()")
	_, err := chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: text})
	require.NoError(b.t, err)
}

// press sends each key's text with its keydown, as a keyboard does. chromedp.KeyEvent
// sends it as an event of its own, which a page's preventDefault does not stop.
func (b *tab) press(keys ...string) {
	b.t.Helper()
	for _, key := range strings.Join(keys, "") {
		events := kb.Encode(key)
		down, up := events[0], events[len(events)-1]
		down.Text = events[1].Text
		for _, event := range []*input.DispatchKeyEventParams{down, up} {
			_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, *event)
			require.NoError(b.t, err)
		}
	}
}
