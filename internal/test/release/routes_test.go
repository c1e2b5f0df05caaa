package release_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/release"
	"github.com/rollcall/rollcall/internal/test/release/peer"
	"github.com/rollcall/rollcall/internal/test/release/puppet/remote"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// reached returns the instances of "pay" that p's picks go to.
func reached(p *peer.Peer) []string {
	ids := peer.Ask[[]string](p, "Pick", remote.Request{Name: "pay", Keys: slices.Repeat([]string{""}, 200)})
	slices.Sort(ids)
	return slices.Compact(ids)
}

func addVersions(n *testbed.Node) {
	for _, version := range []string{"v1", "v2"} {
		n.Must(rollcall.Instance{Service: "pay", ID: version, Addr: "127.0.0.1:1", Metadata: map[string]string{"version": version}})
	}
}

func TestAReleasedCallerIgnoresRoutesAndNeverReachesALane(t *testing.T) {
	beside(t, func(t *testing.T, b *bed) {
		n, old := b.node(testbed.Steady), b.released(testbed.Steady)
		addVersions(n)
		n.Must(rollcall.Instance{Service: "pay", ID: "branch", Addr: "127.0.0.1:1", Lane: "ann"})
		old.Set(rollcall.RoutesConfig, "pay.split", "version=v2 0%", "pay.lanes", "on") // it can write them, as any config
		current := b.today(testbed.Steady)
		assert.Equal(t, []string{"v1"}, reached(current))
		assert.Equal(t, []string{"v1", "v2"}, reached(old))

		for _, command := range []string{"drain", "undrain"} { // which leave the lane whole
			b.releasedCommand().Run(command, "pay", "branch")
			require.NoError(t, n.Refresh(t.Context()))
			inst, err := n.Pick(rollcall.WithLane(t.Context(), "ann"), "pay")
			require.NoError(t, err)
			assert.Equal(t, command == "undrain", inst.ID == "branch")
			assert.Equal(t, []string{"v1", "v2"}, reached(old))
		}
		logNoWarning(t, old, current)
	})
}

func TestAReleaseWritesAConfigThatABranchBuildBinds(t *testing.T) {
	beside(t, func(t *testing.T, b *bed) {
		branch, old := b.node(testbed.Steady), b.released(testbed.Steady)
		branch.Must(rollcall.Instance{Service: "pay", Addr: "127.0.0.1:1", Lane: "ann"})
		settings := testbed.Bind[remote.Settings](branch, "pay")
		old.Bind("pay")
		old.Do("Wait", remote.Request{Name: "pay", Revision: old.Set("pay", "round", "7")})
		assert.Equal(t, 7, settings.Get().Round)
		assert.Equal(t, "int", old.Read("pay").Entries["round"].Type)
		logNoWarning(t, old)
	})
}

func TestAWriteToRoutesNamesTheCallersOfTheSecondRelease(t *testing.T) {
	beside(t, func(t *testing.T, b *bed) {
		n, old := b.node(testbed.Steady), b.released(testbed.Steady)
		addVersions(n)
		reached(old)
		reached(b.today(testbed.Steady))
		redistest.Until(t, "it lists both callers", func() bool {
			processes := peer.Ask[[]rollcall.Process](old, "Processes", remote.Request{})
			return len(slices.DeleteFunc(processes, func(p rollcall.Process) bool { return len(p.Calls) == 0 })) == 2
		})
		r := b.todaysCommand().Try("route", "pay", "retries=1", "--wait")
		assert.Zero(t, r.Code)
		assert.Regexp(t, "1 of the callers will ignore it: .*earlier release", r.Stderr)
		assert.Contains(t, r.Stderr, "1 of 1 processes have revision 1")
	}, release.Second)
}
