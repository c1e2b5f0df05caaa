//go:build linux

package main

import (
	"bufio"
	"encoding/base64"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestTheConsoleWorksBehindNginxUnderAPrefixWithItsUsers(t *testing.T) {
	t.Parallel()
	program(t, "nginx")
	r, addr, dir := redistest.Mini(t), freeAddr(t), t.TempDir()
	n, s := testbed.Join(t, r, testbed.Steady), startServe(t, r.Addr, "--allow-host", "ops.example.com", "--user-header", "X-Forwarded-User")
	users := filepath.Join(dir, "users")
	require.NoError(t, os.WriteFile(users, []byte("ann:{PLAIN}hers\n"), 0o644))
	require.NoError(t, os.Chmod(filepath.Dir(dir), 0o755)) // started by root, nginx reads the file as another user
	startNginx(t, dir, "server { listen "+addr+"; "+snippets(t, "console.md", "nginx", "http://127.0.0.1:7070/", s.Console, "/etc/nginx/users", users)[0]+" }")
	s.Console = "http://" + addr + "/rollcall/"
	redistest.Until(t, "nginx asks who it is", func() bool { return strings.Contains(fetch(s.Console), "401 Unauthorized") })
	ann := []string{"Host", "ops.example.com", "Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte("ann:hers")), "X-Forwarded-User", "someone else"}

	page := s.get("", ann...)
	require.Equal(t, http.StatusOK, page.status)
	assert.Contains(t, page.body, ">ann<")
	assert.NotRegexp(t, `(href|src|action)="/`, page.body)
	assert.Equal(t, http.StatusOK, s.get("static/console.js", ann...).status)

	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.Console+"events/changes", nil)
	require.NoError(t, err)
	req.SetBasicAuth("ann", "hers")
	stream, err := (&http.Client{Transport: s.client.Transport, Timeout: redistest.Patience}).Do(req)
	require.NoError(t, err)
	defer func() { _ = stream.Body.Close() }()

	n.Add("pay", "a")
	n.Add("pay", "b")
	form := append(ann, "Content-Type", "application/x-www-form-urlencoded", "Origin")
	assert.Equal(t, http.StatusForbidden, s.call(http.MethodPost, "drain", "service=pay&id=a", append(form, "https://elsewhere.example")...).status)
	assert.Contains(t, s.call(http.MethodPost, "drain", "service=pay&id=a", append(form, "https://ops.example.com")...).body, "Drained a of pay")

	var update string
	for lines := bufio.NewReader(stream.Body); !strings.Contains(update, "drained pay"); { // which a buffer in nginx would hold back
		update, err = lines.ReadString('\n')
		require.NoError(t, err)
	}
	assert.Contains(t, update, `\u003eann\u003c`)
}
