package faulttest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/test/redistest"
)

// The steps are those of "Moving to a new Redis" in docs/operations.md. The members'
// proxies stand for the one address.
func TestAFleetMovesToANewRedisWithoutARestart(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it starts two servers")
	}
	old, next := redistest.Real(t, "repl-diskless-sync-delay 0"), redistest.Real(t)
	f := proxied(t, old)
	f.recovers(old)
	writer := f.members[0]
	before, err := writer.Config("app").History(t.Context())
	require.NoError(t, err)

	next.Follow(old)
	next.Do("REPLICAOF", "NO", "ONE")
	writer.Set("app", "round", "-1") // only the old server takes it
	f.agreesOnRound(-1)
	f.links(func(p *redistest.Proxy) { p.Reroute(next.Addr, nil) })
	old.Kill()

	redistest.Until(t, "the new server has the late write", func() bool {
		return next.Admin.HGet(t.Context(), "rollcall:{default}:config:app", "k:round").Val() == "-1"
	})
	f.recovers(next)
	f.outlasts()
	after, err := writer.Config("app").History(t.Context())
	require.NoError(t, err)
	require.NotEmpty(t, before)
	assert.Subset(t, after, before)
}
