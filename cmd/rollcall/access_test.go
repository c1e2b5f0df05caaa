package main

import (
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

type personalToken struct{ Token, Line string }

func newToken(t *testing.T, user string) (made personalToken) {
	require.NoError(t, json.Unmarshal([]byte(shell{t: t}.ok("token", user, "--json")), &made))
	return made
}

func (p personalToken) header() []string { return []string{"Authorization", "Bearer " + p.Token} }

// accessText is a file in which ann and bob may write the config "app".
func accessText(users ...personalToken) string {
	text := "teams:\n  shop: {members: [ann, bob], write: [app*]}\nusers:\n"
	for _, user := range users {
		text += "  " + user.Line + "\n"
	}
	return text
}

// signIn returns the header that a browser sends from then on.
func (s *serving) signIn(name, token string) []string {
	s.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	r := s.call(http.MethodPost, "signin", url.Values{"name": {name}, "token": {token}}.Encode(),
		"Content-Type", "application/x-www-form-urlencoded", "Host", "localhost")
	require.Equal(s.t, http.StatusSeeOther, r.status)
	cookie, _, _ := strings.Cut(r.header.Get("Set-Cookie"), ";")
	return []string{"Cookie", cookie, "Host", "localhost"}
}

func lastAuthor(t *testing.T, r *redistest.Server) string {
	history, err := testbed.Join(t, r, testbed.Steady).Config("app").History(t.Context())
	require.NoError(t, err)
	return history[0].Author
}

func TestAPersonalTokenGivesItsOwnersNameAndRights(t *testing.T) {
	t.Parallel()
	r, ann, eve := redistest.Mini(t), newToken(t, "ann"), newToken(t, "eve")
	s := startServe(t, r.Addr, "--access", fileWith(t, accessText(ann, eve)), "--read-token-file", fileWith(t, readToken))
	assert.Equal(t, http.StatusUnauthorized, s.get("api/v1/configs").status, "also on loopback")

	for i, asAnn := range [][]string{ann.header(), s.signIn("someone else", ann.Token)} {
		require.Equal(t, http.StatusOK, s.set(`"a": "`+strings.Repeat("x", i)+`"`, asAnn...).status)
		assert.Equal(t, "ann", lastAuthor(t, r))
		refused := s.call(http.MethodPatch, "api/v1/configs/pay", `{"set": {"a": "1"}}`, asAnn...)
		assert.Equal(t, http.StatusForbidden, refused.status)
		assert.Contains(t, refused.body, "you may not write the config")
	}
	for _, reader := range [][]string{eve.header(), s.signIn("ann", eve.Token), s.signIn("ann", readToken)} {
		assert.Equal(t, http.StatusOK, s.get("api/v1/configs/app", reader...).status)
		assert.Equal(t, http.StatusForbidden, s.set(`"a": "2"`, reader...).status)
	}
}

func TestAProxysHeaderSignsAUserIn(t *testing.T) {
	t.Parallel()
	r, eve := redistest.Mini(t), newToken(t, "eve")
	s := startServe(t, r.Addr, "--access", fileWith(t, accessText(eve)), "--user-header", "X-User")
	assert.Equal(t, http.StatusUnauthorized, s.get("api/v1/configs").status)
	require.Equal(t, http.StatusOK, s.set(`"a": "1"`, "X-User", "bob").status)
	assert.Equal(t, "bob", lastAuthor(t, r))
	assert.Equal(t, http.StatusOK, s.get("api/v1/configs", "X-User", "stranger").status)
	assert.Equal(t, http.StatusForbidden, s.set(`"a": "2"`, "X-User", "stranger").status)
	assert.Equal(t, http.StatusForbidden, s.set(`"a": "2"`, append(eve.header(), "X-User", "bob")...).status, "a personal token names its owner")
}

func TestTheAccessFileIsReadAgainAndAMistakeLeavesTheLastGoodOne(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	ann, bob := newToken(t, "ann"), newToken(t, "bob")
	path := fileWith(t, accessText(ann))
	s := startServe(t, redistest.Mini(t).Addr, "--access", path)
	browser := s.signIn("", ann.Token)

	require.NoError(t, os.WriteFile(path, []byte(accessText(bob)+"team:\n"), 0o600))
	redistest.Until(t, "the mistake is logged", func() bool { return s.log.Count("line 5: the file may have only") > 0 })
	assert.Equal(t, http.StatusOK, s.set(`"a": "1"`, browser...).status)
	assert.Equal(t, http.StatusUnauthorized, s.set(`"a": "2"`, bob.header()...).status)

	savedOnWindows := "\ufeff" + strings.ReplaceAll(accessText(bob, newToken(t, "ann")), "\n", "\r\n")
	require.NoError(t, os.WriteFile(path, []byte(savedOnWindows), 0o600))
	redistest.Until(t, "bob may write", func() bool { return s.set(`"a": "2"`, bob.header()...).status == http.StatusOK })
	assert.Equal(t, http.StatusUnauthorized, s.get("api/v1/configs", ann.header()...).status)
	assert.Equal(t, http.StatusUnauthorized, s.get("api/v1/configs", browser...).status, "a new token ends the old one's sessions")
}

func TestOnlyServersWithOneSessionKeyShareSignIns(t *testing.T) {
	t.Parallel()
	r, ann := redistest.Mini(t), newToken(t, "ann")
	file, key := fileWith(t, accessText(ann)), fileWith(t, "session-0123456789abcdef\n")
	start := func(args ...string) *serving { return startServe(t, r.Addr, append(args, "--access", file)...) }
	browser := start("--session-key-file", key).signIn("", ann.Token)
	assert.NotContains(t, browser[1], ann.Token)
	assert.Equal(t, http.StatusOK, start("--session-key-file", key).get("api/v1/configs", browser...).status)
	assert.Equal(t, http.StatusUnauthorized, start().get("api/v1/configs", start().signIn("", ann.Token)...).status,
		"the access file alone is not enough to make a cookie")
}

func TestServeRefusesAnAccessFileThatWouldNotHold(t *testing.T) {
	t.Parallel()
	sh, file := shell{t: t, url: redistest.Mini(t).Addr}, fileWith(t, accessText())
	fails := func(code int, cause string, args ...string) {
		t.Helper()
		sh.fails(code, cause, append([]string{"serve", "--listen", "127.0.0.1:0", "--access"}, args...)...)
	}
	fails(exitUsage, "--access needs a file", "")
	fails(exitFailure, "no such file", file+".missing")
	fails(exitFailure, "line 1: the file may have only users and teams", fileWith(t, "user: {}"))
	fails(exitUsage, "replaces the write token", file, "--write-token-file", fileWith(t, writeToken))
	fails(exitUsage, "the session key must be one word", file, "--session-key-file", fileWith(t, "short"))
	sh.fails(exitUsage, "usage: rollcall token USER", "token")
}
