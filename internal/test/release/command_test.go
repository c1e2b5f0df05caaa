package release_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/release"
	"github.com/rollcall/rollcall/internal/test/release/peer"
	"github.com/rollcall/rollcall/internal/test/release/puppet/remote"
)

var (
	commandsInHelp = regexp.MustCompile(`(?s)\nCOMMANDS:\n(.*?)(\n\n|$)`)
	flagInHelp     = regexp.MustCompile(`(?m)^   (--\S.*?)  +(.*)$`)
	variableInHelp = regexp.MustCompile(`\[\$\w+\]$`)
	spellingInHelp = regexp.MustCompile(`(--?[\w-]+)( [^\s\[])?`)
)

// flagsOf walks the help of a command and of those below it. It lists each command,
// each spelling of a flag with whether it takes a value, and each variable.
func flagsOf(c peer.Command, path ...string) (found []string) {
	help, name := c.Run(append(slices.Clone(path), "--help")...), strings.Join(path, " ")
	found = []string{name}
	for _, flag := range flagInHelp.FindAllStringSubmatch(help, -1) {
		for _, spelling := range spellingInHelp.FindAllStringSubmatch(flag[1], -1) {
			found = append(found, fmt.Sprintf("%s %s, with a value: %t", name, spelling[1], spelling[2] != ""))
			if variable := variableInHelp.FindString(flag[2]); variable != "" {
				found = append(found, name+" "+spelling[1]+" "+variable)
			}
		}
	}
	if list := commandsInHelp.FindStringSubmatch(help); list != nil {
		for line := range strings.Lines(list[1]) {
			if sub := strings.Fields(line)[0]; sub != "help," && !strings.HasSuffix(sub, ":") {
				found = append(found, flagsOf(c, append(slices.Clone(path), sub)...)...)
			}
		}
	}
	return found
}

func TestReleasedCommandsAndFlagsStay(t *testing.T) {
	beside(t, func(t *testing.T, b *bed) {
		released, today := flagsOf(b.releasedCommand()), flagsOf(b.todaysCommand())
		require.Subset(t, released, []string{"config set -m, with a value: true", "config set --wait, with a value: false", " --redis [$ROLLCALL_REDIS]"})
		assert.Empty(t, slices.DeleteFunc(released, func(flag string) bool { return slices.Contains(today, flag) }), "these are gone")
	})
}

// leaves lists the path and value of every leaf of a JSON text. Without values it gives their types.
func leaves(t *testing.T, text string, values bool) (found []string) {
	t.Helper()
	var walk func(path string, node any)
	walk = func(path string, node any) {
		switch node := node.(type) {
		case map[string]any:
			found = append(found, path+" is an object")
			for key, child := range node {
				walk(path+"."+key, child)
			}
		case []any:
			found = append(found, fmt.Sprint(path, " is a list of ", len(node)))
			for i, child := range node {
				walk(fmt.Sprintf("%s[%d]", path, i), child)
			}
		default:
			if values {
				found = append(found, fmt.Sprintf("%s = %#v", path, node))
			} else {
				found = append(found, fmt.Sprintf("%s is a %T", path, node))
			}
		}
	}
	var root any
	require.NoError(t, json.Unmarshal([]byte(text), &root), text)
	walk("", root)
	return found
}

// keepsValues asserts that today's JSON has all that the released one has.
func keepsValues(t *testing.T, released, today, what string) {
	t.Helper()
	assert.Subset(t, leaves(t, today, true), leaves(t, released, true), what)
}

// keepsFields is keepsValues for answers whose IDs and times differ.
func keepsFields(t *testing.T, released, today, what string) {
	t.Helper()
	assert.Subset(t, leaves(t, today, false), leaves(t, released, false), what)
}

// startShop starts a released process that serves, calls and binds, in a namespace.
func (b *bed) startShop(namespace string) *peer.Peer {
	p := b.released(rollcall.Options{Namespace: namespace, TTL: time.Minute, Labels: map[string]string{"zone": "a"}})
	p.Do("Register", remote.Request{Instance: rollcall.Instance{
		Service: "pay", ID: "a", Addr: "127.0.0.1:1", Weight: 7, Load: 3, Metadata: map[string]string{"zone": "北京"},
	}})
	p.Add("pay", "b")
	p.Do("Pick", remote.Request{Name: "pay", Keys: []string{"1"}})
	p.Bind("app")
	p.Set("app", "mode", "first", "token", "hush", "left", "1")
	change := rollcall.Change{Set: map[string]string{"mode": "live"}, Delete: []string{"left"}, Author: "ops", Comment: "why"}
	p.Do("Wait", remote.Request{Name: "app", Revision: peer.Ask[int64](p, "Apply", remote.Request{Name: "app", Change: change})})
	if b.release.Commit != release.First {
		redistest.Until(b.t, "its record is complete", func() bool {
			listed := peer.Ask[[]rollcall.Process](p, "Processes", remote.Request{})
			return len(listed) == 1 && len(listed[0].Serves["pay"]) == 2 && len(listed[0].Calls) == 1
		})
	}
	return p
}

func TestBothCommandsReadTheSameJSON(t *testing.T) {
	beside(t, func(t *testing.T, b *bed) {
		shop := b.startShop("default")
		shop.Do("SetDraining", remote.Request{Instance: rollcall.Instance{Service: "pay", ID: "b", Draining: true}})
		reads := []string{
			"services", "instances pay", "config list", "config get app", "config get app mode", "config get app --show-secrets",
			"config status app", "config history app", "config export app",
		}
		if b.release.Commit != release.First {
			shop.Do("StartCanary", remote.Request{Name: "app", Change: rollcall.Change{Set: map[string]string{"trial": "1"}}})
			reads = append(reads, "processes", "callers pay", "config get app --revision 1", "config history app --key left", "config canary app")
		}
		for _, read := range reads {
			args := append([]string{"--json"}, strings.Fields(read)...)
			keepsValues(t, b.releasedCommand().Run(args...), b.todaysCommand().Run(args...), read)
		}
	})
}

// Each command takes the same steps in a namespace of its own, on a released process.
func TestBothCommandsWriteAlike(t *testing.T) {
	beside(t, func(t *testing.T, b *bed) {
		shops := []*peer.Peer{b.startShop("released"), b.startShop("today")}
		file := filepath.Join(t.TempDir(), "app.json")
		require.NoError(t, os.WriteFile(file, []byte(`{"mode": "imported", "round": 3}`), 0o600))
		steps := []string{
			"drain pay a", "undrain pay a", "drain pay nobody", "invalidate users 1 2", "invalidate users --all",
			"config set app round=1 --dry-run", "config set app round=1 -m why --wait", "config set app round=1",
			"config set app round=one", "config set app ronud=1", "config set app", "config get nothing",
			"config unset app round --wait", "config rollback app --wait", "config set app mode=bad --wait",
			"config import app " + file + " --wait",
		}
		if b.release.Commit != release.First {
			steps = append(steps,
				"config diff app "+file, "config set app round=4 --wait", "config diff app "+file,
				"config set app trial=1 --canary 100% --wait", "config abort app",
				"config set app trial=2 --canary zone=a --wait", "config promote app --wait",
				"config set spare a=1", "config delete spare", "config delete app", "snapshot "+t.TempDir())
		}
		for _, step := range steps {
			released := b.releasedCommand().Try(append([]string{"--json", "-n", "released"}, strings.Fields(step)...)...)
			today := b.todaysCommand().Try(append([]string{"--json", "-n", "today"}, strings.Fields(step)...)...)
			require.Equal(t, released.Code, today.Code, "%s: %s%s", step, released.Stderr, today.Stderr)
			if released.Stdout != "" {
				keepsFields(t, released.Stdout, today.Stdout, step)
			}
		}
		released, today := shops[0].Report().Settings, shops[1].Report().Settings
		assert.Equal(t, "imported", today[len(today)-1].Mode)
		assert.Equal(t, released[len(released)-1], today[len(today)-1])
	})
}

// A server is a running rollcall serve.
type server struct {
	t   *testing.T
	url string
}

func startServer(t *testing.T, c peer.Command, namespace string) server {
	output := c.Start("-n", namespace, "serve", "--listen", "127.0.0.1:0")
	s := server{t: t}
	redistest.Until(t, "it tells its address", func() bool {
		s.url = regexp.MustCompile(`http://127\.0\.0\.1:\d+/`).FindString(output.String())
		return s.url != ""
	})
	return s
}

// ask takes a request such as "POST drain service=pay", and returns the answer with its body.
func (s server) ask(request string, header http.Header) (*http.Response, string) {
	parts := append(strings.SplitN(request, " ", 3), "")
	req, err := http.NewRequestWithContext(s.t.Context(), parts[0], s.url+parts[1], strings.NewReader(parts[2]))
	require.NoError(s.t, err)
	req.Close, req.Header = true, header
	resp, err := http.DefaultClient.Do(req)
	require.NoError(s.t, err)
	defer func() { _ = resp.Body.Close() }()
	if resp.Header.Get("Content-Type") == "text/event-stream" {
		return resp, "" // it has no end
	}
	body, err := io.ReadAll(resp.Body)
	require.NoError(s.t, err)
	return resp, string(body)
}

func TestBothServersGiveTheSameAnswers(t *testing.T) {
	beside(t, func(t *testing.T, b *bed) {
		b.startShop("default")
		released, today := startServer(t, b.releasedCommand(), "default"), startServer(t, b.todaysCommand(), "default")
		compare := func(request string) (want, got string) {
			theirs, want := released.ask(request, nil)
			ours, got := today.ask(request, nil)
			assert.Equal(t, theirs.StatusCode, ours.StatusCode, request)
			assert.Equal(t, theirs.Header.Get("Content-Type"), ours.Header.Get("Content-Type"), request)
			return want, got
		}
		for _, route := range []string{"services", "services/pay", "services/none", "processes", "configs", "configs/app", "prometheus", "prometheus?service=pay"} {
			want, got := compare("GET api/v1/" + route)
			keepsValues(t, want, got, route)
		}
		for _, request := range []string{"GET api/v1/configs/none", "GET api/v1/none", "DELETE api/v1/configs/app", "GET api/v1/configs/app?wait=soon"} {
			want, got := compare(request)
			keepsFields(t, want, got, request)
		}
		for _, page := range []string{"", "service?name=pay", "configs", "config?name=app", "history?name=app", "processes", "caches"} {
			compare("GET " + page)
			compare("GET events/" + page)
		}
		compare("GET healthz")

		// During an upgrade, one address leads to servers of both versions.
		resp, _ := released.ask("GET api/v1/configs/app", nil)
		unchanged := http.Header{"If-Match": {resp.Header.Get("ETag")}}
		resp, _ = today.ask(`PATCH api/v1/configs/app {"set": {"round": 1}}`, unchanged)
		assert.Equal(t, http.StatusOK, resp.StatusCode)
		resp, _ = today.ask(`PATCH api/v1/configs/app {"set": {"round": 2}}`, unchanged)
		assert.Equal(t, http.StatusPreconditionFailed, resp.StatusCode)
	}, release.Second)
}

func TestBothServersWriteAlike(t *testing.T) {
	beside(t, func(t *testing.T, b *bed) {
		b.startShop("released")
		b.startShop("today")
		released, today := startServer(t, b.releasedCommand(), "released"), startServer(t, b.todaysCommand(), "today")
		form := http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
		for _, step := range []struct {
			request string
			status  int
		}{
			{`PATCH api/v1/configs/app {"set": {"round": 1}, "delete": ["mode"], "secrets": ["round"], "comment": "why"}`, http.StatusOK},
			{`PATCH api/v1/configs/app {"set": {"mode": "bad"}}`, http.StatusUnprocessableEntity},
			{`PATCH api/v1/configs/app {"set": {"ronud": 1}}`, http.StatusBadRequest},
			{`PATCH api/v1/configs/new {"set": {"a": [1]}}`, http.StatusOK},
			{"POST drain service=pay&id=a", http.StatusOK},
			{"POST drain service=pay&id=a&do=undrain", http.StatusOK},
			{"POST invalidate cache=users&keys=1", http.StatusOK},
			{"POST change config=app&key=left&value:left=1", http.StatusOK},
			{"POST canary config=app&do=abort", http.StatusBadRequest},
		} {
			theirs, want := released.ask(step.request, form)
			ours, got := today.ask(step.request, form)
			assert.Equal(t, []int{step.status, step.status}, []int{theirs.StatusCode, ours.StatusCode}, step.request)
			keepsFields(t, want, got, step.request)
		}
	}, release.Second)
}
