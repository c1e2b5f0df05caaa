package release_test

import (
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
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// The tests in this file are of what the second release has and the first lacks.

func TestAProcessIsListedByTheOtherVersion(t *testing.T) {
	bothWays(t, func(t *testing.T, _ *redistest.Server, one, other version) {
		listed, reader := one(rollcall.Options{TTL: time.Minute, Labels: map[string]string{"zone": "北京"}}), other(testbed.Steady)
		listed.Add("pay", "a")
		listed.Do("Pick", remote.Request{Name: "pay", Keys: []string{"1"}})
		var processes []rollcall.Process
		redistest.Until(t, "it is listed with what it serves and calls", func() bool {
			processes = peer.Ask[[]rollcall.Process](reader, "Processes", remote.Request{})
			return len(processes) == 1 && len(processes[0].Serves) == 1 && len(processes[0].Calls) == 1
		})
		assert.Equal(t, "北京", processes[0].Labels["zone"])
		assert.Equal(t, map[string][]string{"pay": {"a"}}, processes[0].Serves)
		assert.Equal(t, []string{"pay"}, processes[0].Calls)
		logNoWarning(t, listed, reader)
	}, release.Second)
}

func TestACheckIsAnsweredByTheOtherVersion(t *testing.T) {
	bothWays(t, func(t *testing.T, _ *redistest.Server, one, other version) {
		follower, writer := one(testbed.Steady), other(testbed.Steady)
		follower.Bind("app")
		writer.Do("Wait", remote.Request{Name: "app", Revision: writer.Set("app", "mode", "live")})
		for _, table := range []string{"small", strings.Repeat("large ", 50_000)} {
			change := rollcall.Change{Set: map[string]string{"mode": "bad", "table": table}}
			var verdicts []rollcall.Verdict
			redistest.Until(t, "the answer comes in time", func() bool {
				verdicts = peer.Ask[[]rollcall.Verdict](writer, "Check", remote.Request{Name: "app", Change: change})
				require.Len(t, verdicts, 1)
				return verdicts[0].Answered
			})
			assert.Contains(t, verdicts[0].Error, "a bad mode")
		}
	}, release.Second)
}

func TestACanaryIsTakenAndPromotedByTheOtherVersion(t *testing.T) {
	bothWays(t, func(t *testing.T, _ *redistest.Server, one, other version) {
		follower, writer := one(testbed.Steady), other(testbed.Steady)
		follower.Bind("app")
		writer.Do("Wait", remote.Request{Name: "app", Revision: writer.Set("app", "mode", "live")})
		want := remote.Settings{Mode: "live", Trial: strings.Repeat("large ", 50_000)}
		writer.Do("StartCanary", remote.Request{Name: "app", Change: rollcall.Change{Set: map[string]string{"trial": want.Trial}}})
		follower.Has(want)
		assert.False(t, writer.Read("app").Entries["trial"].IsSet)

		writer.Do("Wait", remote.Request{Name: "app", Revision: peer.Ask[int64](follower, "Promote", remote.Request{Name: "app"})})
		assert.True(t, writer.Read("app").Entries["trial"].Value == want.Trial)
		logNoWarning(t, follower, writer)
	}, release.Second)
}

func TestAConfigThatOneVersionDeletesIsGoneForTheOther(t *testing.T) {
	bothWays(t, func(t *testing.T, _ *redistest.Server, one, other version) {
		deleter, writer := one(testbed.Steady), other(testbed.Steady)
		writer.Set("app", "mode", "deleted")
		deleter.Do("Delete", remote.Request{Name: "app"})
		assert.Empty(t, peer.Ask[[]string](writer, "Names", remote.Request{}))
		writer.Set("app", "round", "1")
		deleter.Bind("app")
		deleter.Has(remote.Settings{Mode: "the default", Round: 1})
	}, release.Second)
}
