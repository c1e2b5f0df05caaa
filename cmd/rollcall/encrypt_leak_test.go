package main

import (
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/rollcallui"
)

// A vault's Validate quotes the secret that it refuses.
type vault struct {
	Password string `config:"password,secret" default:""`
	Token    string `config:"token,secret" default:""`
	Shared   string `config:"shared,secret" default:""`
	Bundle   string `config:"bundle,secret" default:""`
}

func (v *vault) Validate() error {
	if strings.HasSuffix(v.Password, "bad") {
		return fmt.Errorf("cannot use %s", v.Password)
	}
	return nil
}

// monitor returns all that the test's server executes from now on, also in scripts.
func monitor(t *testing.T, s *redistest.Server) (read func() string) {
	conn, err := net.Dial("tcp", s.Addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = io.WriteString(conn, "MONITOR\r\n")
	require.NoError(t, err)
	var log testbed.Buffer
	go func() { _, _ = io.Copy(&log, conn) }()
	redistest.Until(t, "MONITOR runs", func() bool { return log.Count("+OK") > 0 })
	return func() string {
		s.Do("ECHO", "the end")
		redistest.Until(t, "MONITOR has caught up", func() bool { return log.Count("the end") > 0 })
		return log.String()
	}
}

func filesIn(t *testing.T, dir string) (all string) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		all += string(content)
		return err
	}))
	return all
}

func TestAnEncryptedSecretIsInPlainTextNowhere(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	const secret = "hunter2" // every secret starts with it
	s := redistest.Real(t, "rdbcompression no")
	sh := shell{t: t, url: "redis://" + s.Addr}
	key, stateDir, snapshotDir := sh.keygen(), t.TempDir(), t.TempDir()
	var output strings.Builder
	run := func(code int, stdin string, args ...string) {
		t.Helper()
		r := sh.with(stdin).run(args...)
		require.Equal(t, code, r.code, "%.80q: %s", args, r.stderr)
		output.WriteString(r.stdout + r.stderr)
	}
	start := func() (*testbed.Node, *rollcall.Binding[vault]) {
		opts := key.holding()
		opts.StateDir, opts.RefreshInterval = stateDir, 0
		n := testbed.Join(t, s, opts)
		b, err := rollcall.BindWith[vault](t.Context(), n.Config("app"), rollcall.BindOptions{Shared: []*rollcall.Config{n.Config("company")}})
		require.NoError(t, err)
		return n, b
	}

	// Before the encryption: two passwords, and a token that only a saved copy still has.
	n, _ := start()
	n.Set("app", "password", secret+"-oldest")
	n.Set("app", "password", secret+"-old")
	s.Do("SAVE")
	n.Set("app", "token", secret+"-lost")
	require.NoError(t, n.Close())
	require.Contains(t, filesIn(t, stateDir), secret)
	s.Restart()
	s.Do("DEL", "rollcall:{default}:statuses:app", "rollcall:{default}:statuses:company") // of the process that has stopped since

	executed := monitor(t, s)
	run(0, "", "config", "encrypt", "app", "--to", key.public)
	run(0, "", "config", "encrypt", "company", "--to", key.public)
	n, b := start()
	assert.Equal(t, vault{Password: secret + "-old", Token: secret + "-lost"}, *b.Get())
	has := func(suffix string) {
		t.Helper()
		redistest.Until(t, "the password is "+suffix, func() bool { return b.Get().Password == secret+suffix })
	}

	run(0, "", "config", "set", "app", "password="+secret+"-set")
	has("-set")
	run(0, "", "config", "set", "app", "password="+secret+"-forced", "--force")
	has("-forced")
	run(0, `{"password": "`+secret+`-imported"}`, "config", "import", "app", "-")
	has("-imported")
	run(0, "", "config", "set", "app", "password="+secret+"-checked", "--dry-run")
	run(exitRejected, "", "config", "set", "app", "password="+secret+"-bad")
	run(exitRejected, "", "config", "set", "app", "password="+secret+"-bad", "--force", "--rollback-on-reject")
	run(0, "", "config", "set", "app", "password="+secret+"-canary", "--canary", "100%", "--wait")
	has("-canary")
	run(0, "", "config", "canary", "app")
	run(0, "", "config", "promote", "app")
	run(0, "", "config", "rollback", "app", "1")
	has("-oldest")
	run(0, "", "config", "set", "company", "shared="+secret+"-shared", "--wait")

	writer := testbed.Join(t, s, testbed.EventsOnly)
	writer.Set("app", "password", secret+"-applied")
	has("-applied")
	console := rollcallui.New(writer.Client, rollcallui.Options{Authorize: func(*http.Request) (string, bool, error) { return "ann", true, nil }})
	request := func(method, path, body string) {
		t.Helper()
		req, answer := httptest.NewRequestWithContext(t.Context(), method, path, strings.NewReader(body)), httptest.NewRecorder()
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		console.ServeHTTP(answer, req)
		require.Equal(t, http.StatusOK, answer.Code, answer.Body.String())
		output.WriteString(answer.Body.String())
	}
	for _, suffix := range []string{"-console", "-console-again"} {
		state, err := writer.Config("app").Read(t.Context())
		require.NoError(t, err)
		require.True(t, state.Entries["password"].Encrypted)
		for _, do := range []string{"review", "write"} {
			form := url.Values{"config": {"app"}, "key": {"password"}, "secret:password": {secret + suffix}, "do": {do}, "version": {state.Version}}
			request("POST", "/change", form.Encode())
		}
		has(suffix)
	}
	request("PATCH", "/api/v1/configs/app", `{"set": {"password": "`+secret+`-patched"}}`)
	has("-patched")
	for _, page := range []string{"/", "/config?name=app&key=password", "/history?name=app", "/api/v1/configs/app"} {
		request("GET", page, "")
	}
	for _, command := range []string{"get", "history", "status", "export"} {
		run(0, "", "config", command, "app")
		run(0, "", "config", command, "app", "--json")
	}
	dump := func() string {
		s.Do("SAVE")
		return filesIn(t, s.Admin.ConfigGet(t.Context(), "dir").Val()["dir"])
	}
	dumps := dump()

	s.Do("FLUSHALL")
	require.NoError(t, n.Refresh(t.Context()))
	n.Logs("wrote it back")
	large := secret + strings.Repeat("x", 4<<20-len(secret))
	run(0, large, "config", "set", "app", "--file", "bundle=-", "--force")
	redistest.Until(t, "the large secret arrives", func() bool { return b.Get().Bundle == large })
	run(0, sh.ok("config", "export", "app"), "config", "diff", "app", "-")
	run(0, "", "snapshot", snapshotDir)
	assert.Equal(t, []string{secret + "-patched", secret + "-shared"}, []string{b.Get().Password, b.Get().Shared})
	require.NoError(t, n.Close())

	for place, text := range map[string]string{
		"the dumps": dumps + dump(), "MONITOR": executed(), "the StateDir": filesIn(t, stateDir), "the snapshot": filesIn(t, snapshotDir),
		"the output and the logs": output.String() + n.Log.String() + writer.Log.String(),
	} {
		assert.True(t, strings.Contains(text, "rollcall-encrypted:1:"), "%s has no encrypted text, so the search shows nothing", place)
		if at := strings.Index(text, secret); at >= 0 {
			t.Errorf("%s has a secret: %q", place, text[max(at-200, 0):min(at+40, len(text))])
		}
	}
}
