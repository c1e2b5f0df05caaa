package main

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/internal/tool/events"
)

func TestEventsListsWhoChangedWhat(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		assert.Equal(t, "[]\n", sh.ok("events", "--json"))
		n.Add("pay", "a")
		n.Add("pay", "b")
		sh.ok("config", "set", "app", "mode=hush", "--author", "ann\x1b[2J")
		sh.ok("drain", "pay", "a")

		table := sh.ok("events", "--since", "1h")
		assert.Regexp(t, `\n20\S+Z +config +ann\S+ +changed app \(revision 1\): mode\n20\S+Z +drain +\S+@\S+ +drained pay instance a\n$`, table)
		assert.NotContains(t, table, "\x1b")
		var listed []events.Event
		require.NoError(t, json.Unmarshal([]byte(sh.ok("events", "--json")), &listed))
		assert.Equal(t, []string{"mode"}, listed[0].Keys)
		assert.Equal(t, "[]\n", sh.ok("events", "--json", "--since", "2999-01-01"))
		sh.fails(exitUsage, "--since takes", "events", "--since", "lately")
	})
}

func TestFollowingEventsStartsFromNow(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		n.Set("app", "earlier", "1")
		j := sh.start("events", "--follow", "--json")
		redistest.Until(t, "a change is printed", func() bool {
			n.Set("app", "later", strings.Repeat("x", 1+int(n.Set("app", "later", ""))))
			return j.stdout.Count("\n") > 0
		})
		j.interrupt()
		j.ends(0)
		for line := range strings.Lines(j.stdout.String()) {
			var e events.Event
			require.NoError(t, json.Unmarshal([]byte(line), &e))
			assert.Equal(t, []string{"later"}, e.Keys)
		}
	})
}

func TestTheDocumentedPipelinePostsToAWebhook(t *testing.T) {
	t.Parallel()
	program(t, "jq")
	program(t, "curl")
	page, err := os.ReadFile("../../docs/events.md")
	require.NoError(t, err)
	pipeline := regexp.MustCompile("(?s)rollcall events --follow --json \\|(.*?)```").FindSubmatch(page)
	require.NotNil(t, pipeline)

	sh := shell{t: t, url: "redis://" + redistest.Mini(t).Addr}
	sh.ok("config", "set", "app", "mode=hush", "--author", `"ann" <!channel> $(id)`)
	j := sh.start("events", "--follow", "--json", "--since", "1h")
	redistest.Until(t, "the change is printed", func() bool { return j.stdout.Count("\n") > 0 })

	posts := make(chan []byte, 1)
	chat := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		posts <- body
	}))
	defer chat.Close()
	cmd := exec.Command("sh", "-c", string(pipeline[1]))
	cmd.Stdin, cmd.Env = bytes.NewBufferString(j.stdout.String()), append(os.Environ(), "WEBHOOK_URL="+chat.URL, "no_proxy=*")
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, string(output))
	assert.JSONEq(t, `{"text": "\"ann\" &lt;!channel> $(id) changed app (revision 1): mode"}`, string(testbed.Receive(t, posts)))
}
