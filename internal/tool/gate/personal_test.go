package gate

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/tool/access"
)

func accessFile(t *testing.T, text string) *access.File {
	file, err := access.Open("access.yaml", func(string) (string, error) { return text, nil })
	require.NoError(t, err)
	return file
}

func TestAHeaderGivesRightsOnlyWhereAProxyCanVouchForIt(t *testing.T) {
	opts := Options{Access: accessFile(t, "teams: {a: {members: [ann], write: [a]}}"), Listen: netip.IPv4Unspecified()}
	_, err := New(opts)
	require.NoError(t, err)
	opts.UserHeader = "X-User"
	_, err = New(opts)
	require.ErrorContains(t, err, "listen on loopback")

	opts.Listen = loopback
	h := gated(t, opts)
	assert.Equal(t, "ann write=true at /", call(h, "http://localhost/", nil, "X-User", "ann").Body.String())
	r, w := httptest.NewRequest(http.MethodGet, "http://localhost/", nil), httptest.NewRecorder()
	r.Header["X-User"] = []string{"ann", "eve"}
	h.ServeHTTP(w, r)
	assert.Equal(t, http.StatusUnauthorized, w.Code, "the proxy has not replaced the client's header")
}

func TestTheHashOfNothingLetsNobodyIn(t *testing.T) {
	h := gated(t, Options{Access: accessFile(t, "users: {ann: {token-sha256: "+access.HashOf("").String()+"}}"), Listen: loopback})
	assert.Equal(t, http.StatusUnauthorized, call(h, "http://localhost/", nil).Code)
}
