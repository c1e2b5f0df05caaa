package browsertest

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheJSONCheckAgreesWithGoAndFindsThePlace(t *testing.T) {
	_, b := start(t)
	b.visit("")
	b.evaluate(`import("./static/json.js").then(module => window.faultIn = module.faultIn)`)
	b.until("window.faultIn")
	for _, marked := range []string{ // § marks the mistake
		`{"a": [1, -2.5e3, true, null, "\u00e9\n\"", {}], "b": []}`, ` "text" `, `0`, `[[],{"":{}}]`,
		`{"a": §True}`, `{§'a': 1}`, `[1,§,2]`, `[1,§]`, `{"a": 1,§}`, `{"a" §1}`, `{"a": 1 §"b": 2}`, `[1§}`, `[§01]`, `[§1.]`, `[§.5]`, `§`,
		`{"a": [1§`, `{} §{}`, `1§,`, "[§\"open\n]", `["C:§\x"]`, "[\"a§\tb\"]", `[§// note`, `{"a":§}`, `[§“a”]`, `{§1: 2}`, `[§nullx]`,
	} {
		text, want := strings.Replace(marked, "§", "", 1), "undefined"
		if at := strings.Index(marked, "§"); at >= 0 {
			want = fmt.Sprint(at)
		}
		require.Equal(t, want == "undefined", json.Valid([]byte(text)), marked)
		quoted, _ := json.Marshal(text)
		assert.Equal(t, want, b.evaluate(fmt.Sprintf("faultIn(%s)?.at", quoted)), marked)
	}
}

func TestAVeryLargeTableIsEditedAPartAtATime(t *testing.T) {
	f, b := start(t)
	var rows []string
	for i := range 15_000 {
		rows = append(rows, fmt.Sprintf(`  "item-%05d": %d`, i, i))
	}
	table := "{\n" + strings.Join(rows, ",\n") + "\n}"
	f.console.Set("table", "prices", strings.Replace(table, ": 12000,", ": True,", 1))
	b.visit("config?name=table&key=prices")
	b.sees("Line 12,002, column 17: write true in lower case")
	assert.Less(t, run(b, chromedp.Evaluate[int](`document.querySelector(".editor textarea").value.length`)), len(table)/3, "typing would lag")

	b.click("[data-editor=fault]")
	b.sees("12002")
	b.press(kb.Delete, kb.Delete, kb.Delete, kb.Delete, "7")
	b.sees("Valid JSON, 15,000 at the top level")
	b.click("[data-editor=earlier]")
	b.click("[data-editor=later]")
	b.fill("[data-editor=find]", "item-00100")
	b.press(kb.Enter, "renamed")
	b.review()
	b.click("[value=write]")
	b.sees("Wrote revision 2")

	state, err := f.console.Config("table").Read(t.Context())
	require.NoError(t, err)
	assert.True(t, state.Entries["prices"].Value == strings.NewReplacer(": 12000,", ": 7,", "item-00100", "renamed").Replace(table))
}
