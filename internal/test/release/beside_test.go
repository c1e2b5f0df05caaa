package release_test

import (
	"fmt"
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
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestBesideTheReleases(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(t *testing.T, s *redistest.Server, one, other version){
		"instances and drains are seen": instancesAreSeen,
		"a crashed instance is swept":   aCrashedInstanceIsSwept,
		"hashes agree":                  hashesAgree,
		"config writes are seen":        configWritesAreSeen,
		"statuses are seen":             statusesAreSeen,
		"invalidations are seen":        invalidationsAreSeen,
		"a wiped Redis is rebuilt":      aWipedRedisIsRebuilt,
		"stored data opens whole":       storedDataOpensWhole,
		"the largest values are read":   theLargestValuesAreRead,
	} {
		t.Run(name, func(t *testing.T) { bothWays(t, test) })
	}
	// What the releases do with things that the first one does not store.
	for name, test := range map[string]func(*testing.T, *bed){
		"a warm-up is followed":                  aWarmUpIsFollowed,
		"a saved copy is written back":           aSavedCopyIsWrittenBack,
		"a renewed value is no change":           aRenewedValueIsNoChange,
		"counts agree":                           countsAgree,
		"a marked secret is learnt":              aMarkedSecretIsLearnt,
		"an undo is a revision like any other":   anUndoIsARevisionLikeAnyOther,
		"a deleted config stays deleted":         aDeletedConfigStaysDeleted,
		"new types are written":                  newTypesAreWritten,
		"a write to its key ends a canary":       aWriteToItsKeyEndsACanary,
		"a canary is not written back":           aCanaryIsNotWrittenBack,
		"a shared config is written and awaited": aSharedConfigIsWrittenAndAwaited,
	} {
		t.Run(name, func(t *testing.T) { beside(t, test) })
	}
	// The first release takes no part in these.
	for name, test := range map[string]func(*testing.T, *bed){
		"a process record is neither swept nor mistaken": aProcessRecordIsNeitherSweptNorMistaken,
		"a followed cache is kept and not cleared":       aFollowedCacheIsKeptAndNotCleared,
		"a check goes unheard":                           aCheckGoesUnheard,
		"a canary shows only once promoted":              aCanaryShowsOnlyOncePromoted,
	} {
		t.Run(name, func(t *testing.T) { beside(t, test, release.First) })
	}
}

func instancesAreSeen(t *testing.T, _ *redistest.Server, one, other version) {
	owner, caller := one(testbed.EventsOnly), other(testbed.EventsOnly)
	caller.Sees("pay")
	inst := rollcall.Instance{Service: "pay", ID: "a b", Addr: "127.0.0.1:1", Weight: 7, Load: 3, Metadata: map[string]string{"zone": "北京"}}
	bothList := func(load int, draining bool) {
		t.Helper()
		for _, p := range []*peer.Peer{owner, caller} {
			redistest.Until(t, fmt.Sprint("it is listed with ", load, draining), func() bool {
				list := p.List("pay")
				return len(list) == 1 && list[0].Load == load && list[0].Draining == draining
			})
		}
		assert.Equal(t, owner.List("pay"), caller.List("pay"))
	}
	owner.Do("Register", remote.Request{Instance: inst})
	bothList(3, false)
	inst.Started = caller.List("pay")[0].Started
	assert.Equal(t, inst, caller.List("pay")[0])

	for _, inst.Draining = range []bool{true, false} {
		inst.Load++
		owner.Do("Register", remote.Request{Instance: inst})
		bothList(inst.Load, inst.Draining)
	}
	caller.Do("SetDraining", remote.Request{Instance: rollcall.Instance{Service: "pay", ID: inst.ID, Draining: true}})
	inst.Load++
	owner.Do("Register", remote.Request{Instance: inst})
	bothList(inst.Load, true) // the owner's update keeps the operator's drain

	owner.Do("Unregister", remote.Request{Instance: inst})
	caller.Sees("pay")
	logNoWarning(t, owner, caller)
}

func aCrashedInstanceIsSwept(t *testing.T, _ *redistest.Server, one, other version) {
	living, doomed, caller := one(rollcall.Options{TTL: 3 * time.Second}), one(rollcall.Options{TTL: 4 * time.Second}), other(testbed.Steady)
	living.Add("pay", "living")
	doomed.Add("pay", "doomed")
	caller.Sees("pay", "doomed", "living")
	doomed.Crash()
	redistest.Until(t, "one is left", func() bool {
		ids := testbed.IDs(caller.List("pay"))
		require.Contains(t, ids, "living", "its heartbeats count")
		return len(ids) == 1
	})
}

func hashesAgree(t *testing.T, _ *redistest.Server, one, other version) {
	owner, caller := one(testbed.Steady), other(testbed.Steady)
	var ids, keys []string
	for i := range 2000 {
		keys = append(keys, fmt.Sprint("user-", i))
	}
	for _, size := range []int{3, 200} {
		for i := len(ids); i < size; i++ {
			ids = append(ids, fmt.Sprintf("%03d", i))
			owner.Do("Register", remote.Request{Instance: rollcall.Instance{Service: "pay", ID: ids[i], Addr: "127.0.0.1:1", Weight: 1 + i%3*50}})
		}
		owner.Sees("pay", ids...)
		caller.Sees("pay", ids...)
		picks := peer.Ask[[]string](owner, "Pick", remote.Request{Name: "pay", Keys: keys})
		assert.Equal(t, picks, peer.Ask[[]string](caller, "Pick", remote.Request{Name: "pay", Keys: keys}))
		assert.Greater(t, len(slices.Compact(slices.Sorted(slices.Values(picks)))), size/2)
	}
}

func configWritesAreSeen(t *testing.T, _ *redistest.Server, one, other version) {
	writer, follower := one(testbed.EventsOnly), other(testbed.EventsOnly)
	follower.Bind("app")
	want := remote.Settings{Mode: "live", Round: 1}
	writer.Set("app", "mode", want.Mode, "round", "1")
	follower.Has(want)
	for _, want.Table = range []string{strings.Repeat("large ", 200_000), strings.Repeat("LARGE ", 200_000), "small"} {
		writer.Set("app", "table", want.Table)
		follower.Has(want)
	}
	apply := func(change rollcall.Change) error {
		return writer.Call("Apply", remote.Request{Name: "app", Change: change}, nil)
	}
	unset := rollcall.Change{Delete: []string{"round"}, IfVersion: follower.Read("app").Version}
	require.NoError(t, apply(unset))
	want.Round = 0
	follower.Has(want)

	assert.ErrorContains(t, apply(unset), "it has changed")
	assert.ErrorContains(t, apply(rollcall.Change{Set: map[string]string{"round": "one"}}), `"round"`, "the follower declared an int")
	assert.ErrorContains(t, apply(rollcall.Change{Set: map[string]string{"ronud": "1"}}), `"ronud"`)
	logNoWarning(t, writer, follower)
}

func statusesAreSeen(t *testing.T, _ *redistest.Server, one, other version) {
	follower, writer := one(testbed.Steady), other(testbed.Steady)
	follower.Bind("app")
	good := writer.Set("app", "mode", "live")
	writer.Do("Wait", remote.Request{Name: "app", Revision: good})
	bad := writer.Set("app", "mode", "bad")
	assert.ErrorContains(t, writer.Call("Wait", remote.Request{Name: "app", Revision: bad}, nil), "a bad mode")
	statuses := writer.Status("app")
	require.Len(t, statuses, 1)
	assert.Equal(t, []int64{good, bad}, []int64{statuses[0].Revision, statuses[0].Rejected})
	assert.NotEmpty(t, statuses[0].Host)
}

func invalidationsAreSeen(t *testing.T, _ *redistest.Server, one, other version) {
	sender, follower := one(testbed.EventsOnly), other(testbed.EventsOnly)
	follower.Do("OnInvalidate", remote.Request{Name: "users"})
	for i, want := range []rollcall.Invalidation{{Keys: []string{"1", "all"}}, {All: true}, {Keys: []string{"2"}}} {
		sender.Do("Invalidate", remote.Request{Name: "users", Keys: want.Keys})
		redistest.Until(t, "it arrives", func() bool { return len(follower.Report().Invalidations) > i })
		assert.Equal(t, want, follower.Report().Invalidations[i])
	}
	logNoWarning(t, sender, follower)
}

func aWipedRedisIsRebuilt(t *testing.T, s *redistest.Server, one, other version) {
	survivor := one(rollcall.Options{TTL: 3 * time.Second})
	want := remote.Settings{Mode: "live", Round: 2, Token: "hush", Table: strings.Repeat("large ", 50_000)}
	survivor.Add("pay", "a")
	survivor.Bind("app")
	survivor.Set("app", "mode", want.Mode, "round", "2", "token", want.Token, "table", want.Table)
	survivor.Has(want)

	s.Do("FLUSHALL")
	redistest.Until(t, "it is written back", func() bool {
		return s.Admin.HExists(t.Context(), "rollcall:{default}:config:app", "k:mode").Val()
	})
	newcomer := other(testbed.Steady)
	newcomer.Sees("pay", "a")
	assert.True(t, newcomer.Read("app").Entries["token"].Secret)
	newcomer.Bind("app")
	assert.Equal(t, want, newcomer.Report().Settings[0])
	want.Round = 3
	newcomer.Do("Wait", remote.Request{Name: "app", Revision: newcomer.Set("app", "round", "3")})
	survivor.Has(want)
}

func storedDataOpensWhole(t *testing.T, _ *redistest.Server, one, other version) {
	author := one(testbed.EventsOnly)
	author.Add("pay", "a")
	author.Add("pay", "drained")
	author.Do("SetDraining", remote.Request{Instance: rollcall.Instance{Service: "pay", ID: "drained", Draining: true}})
	author.Bind("app")
	first := author.Set("app", "mode", "first", "token", "hush", "table", strings.Repeat("large ", 50_000))
	author.Set("app", "mode", "北京\n", "round", "1")
	last := peer.Ask[int64](author, "Apply", remote.Request{Name: "app", Change: rollcall.Change{Delete: []string{"table"}, Author: "ops", Comment: "why"}})
	author.Do("Wait", remote.Request{Name: "app", Revision: last})

	type stored struct {
		Names     []string
		Instances []rollcall.Instance
		State     rollcall.ConfigState
		History   []rollcall.Revision
		Statuses  []rollcall.BindingStatus
		Rollback  rollcall.Change
	}
	open := func(p *peer.Peer) stored {
		all := stored{
			Names: peer.Ask[[]string](p, "Names", remote.Request{}), Instances: p.List("pay"), State: p.Read("app"),
			Rollback: peer.Ask[rollcall.Change](p, "PlanRollback", remote.Request{Name: "app", Revision: first}),
		}
		// Only the fields that the release has.
		for _, r := range p.History("app") {
			all.History = append(all.History, rollcall.Revision{Number: r.Number, Time: r.Time, Author: r.Author, Comment: r.Comment, Set: r.Set, Deleted: r.Deleted})
		}
		for _, s := range p.Status("app") {
			all.Statuses = append(all.Statuses, rollcall.BindingStatus{ID: s.ID, Host: s.Host, Revision: s.Revision, Rejected: s.Rejected, Error: s.Error})
		}
		return all
	}
	want := open(author)
	author.Crash()
	require.Equal(t, []string{"pay", "app"}, want.Names)
	require.Equal(t, []int{2, 7, 3, 1}, []int{len(want.Instances), len(want.State.Entries), len(want.History), len(want.Statuses)})
	reader := other(testbed.EventsOnly)
	assert.Equal(t, want, open(reader))
	logNoWarning(t, reader)
}
