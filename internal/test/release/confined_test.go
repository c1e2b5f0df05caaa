package release_test

import (
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/release"
	"github.com/rollcall/rollcall/internal/test/release/peer"
	"github.com/rollcall/rollcall/internal/test/release/puppet/remote"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/internal/tool/acl"
)

// confined is a client of today whose Redis user may only bind "app".
func (b *bed) confined(opts rollcall.Options) *testbed.Node {
	b.NeedsSelectors()
	rules, err := acl.Rights{Namespace: "default", Bind: []string{"app"}}.Rules()
	require.NoError(b.t, err)
	b.SetUser("confined", "pw", rules)
	return testbed.On(b.t, redis.NewClient(&redis.Options{Addr: b.Addr, Username: "confined", Password: "pw"}), opts)
}

func TestAReleaseWritesToAProcessThatMayOnlyBind(t *testing.T) {
	beside(t, func(t *testing.T, b *bed) {
		old := b.released(testbed.Steady)
		old.Set("app", "mode", "live", "token", "hush")
		binding := testbed.Bind[remote.Settings](b.confined(testbed.Steady), "app")
		assert.True(t, old.Read("app").Entries["token"].Secret, "by its declaration")

		b.Do("DEL", "rollcall:{default}:config:app")
		old.Do("Wait", remote.Request{Name: "app", Revision: old.Set("app", "round", "1")})
		assert.Equal(t, remote.Settings{Mode: "live", Round: 1, Token: "hush"}, *binding.Get())
		logNoWarning(t, old)
	})
}

func TestAReleaseReadsWhatAProcessThatMayOnlyBindStores(t *testing.T) {
	beside(t, func(t *testing.T, b *bed) {
		old, opts := b.released(testbed.Steady), testbed.Steady
		opts.StateDir = t.TempDir()
		old.Set("app", "mode", "live", "token", "hush")
		n := b.confined(opts)
		testbed.Bind[remote.Settings](n, "app")

		b.Do("DEL", "rollcall:{default}:config:app")
		redistest.Until(t, "its record names the lost keys", func() bool {
			processes, _ := n.Processes(t.Context())
			return slices.ContainsFunc(processes, func(p rollcall.Process) bool { return len(p.Lacking["app"]) == 2 })
		})
		assert.Len(t, peer.Ask[[]rollcall.Process](old, "Processes", remote.Request{}), 1)

		// Its saved copy has a secret that is only declared, and no version.
		require.NoError(t, n.Close())
		successor := b.released(opts)
		successor.Bind("app")
		successor.Has(remote.Settings{Mode: "live", Token: "hush"})
		assert.Equal(t, "live", old.Read("app").Entries["mode"].Value, "the release writes it back")
	}, release.Second)
}
