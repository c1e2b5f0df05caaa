package release_test

import (
	"fmt"
	"io/fs"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/release/peer"
	"github.com/rollcall/rollcall/internal/test/release/puppet/remote"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func (b *bed) holds(key, value string) {
	b.t.Helper()
	redistest.Until(b.t, "Redis holds "+key, func() bool {
		return b.Admin.HGet(b.t.Context(), "rollcall:{default}:config:app", "k:"+key).Val() == value
	})
}

func rollbackTo(p *peer.Peer, revision int64) rollcall.Change {
	return peer.Ask[rollcall.Change](p, "PlanRollback", remote.Request{Name: "app", Revision: revision})
}

func aSavedCopyIsWrittenBack(t *testing.T, b *bed) {
	opts := rollcall.Options{TTL: time.Hour, StateDir: t.TempDir()}
	writer, first := b.released(testbed.EventsOnly), b.node(opts)
	writer.Set("app", "mode", "live", "token", "hush")
	testbed.Bind[remote.Settings](first, "app")
	require.NoError(t, first.Close())

	b.Do("FLUSHALL")
	testbed.Bind[remote.Settings](b.node(opts), "app")
	writer.Bind("app")
	assert.Equal(t, []remote.Settings{{Mode: "live", Token: "hush"}}, writer.Report().Settings)
	logNoWarning(t, writer)
}

// Today's client gives a value a new write time when it is set to what it is.
func aRenewedValueIsNoChange(t *testing.T, b *bed) {
	follower, n := b.released(testbed.EventsOnly), b.node(testbed.EventsOnly)
	revision := n.Set("app", "mode", "live", "round", "1")
	follower.Bind("app")
	version := follower.Read("app").Version
	require.Equal(t, revision, n.Set("app", "mode", "live"))
	follower.Do("Apply", remote.Request{Name: "app", Change: rollcall.Change{Set: map[string]string{"round": "2"}, IfVersion: version}})
	follower.Has(remote.Settings{Mode: "live", Round: 2})
	assert.Equal(t, []remote.Settings{{Mode: "live", Round: 1}, {Mode: "live", Round: 2}}, follower.Report().Settings)
	logNoWarning(t, follower)

	b.Do("FLUSHALL")
	b.Do("CLIENT", "KILL", "TYPE", "pubsub") // so that it looks
	b.holds("mode", "live")
	assert.Equal(t, remote.Settings{Mode: "live", Round: 2}, *testbed.Bind[remote.Settings](n, "app").Get())
}

func theLargestValuesAreRead(t *testing.T, _ *redistest.Server, one, other version) {
	writer, reader := one(testbed.EventsOnly), other(testbed.EventsOnly)
	first, second := strings.Repeat("1234", 1<<20), strings.Repeat("abcd", 1<<20)
	revision := writer.Set("app", "table", first)
	reader.Bind("app")
	writer.Set("app", "table", second)
	reader.Do("Wait", remote.Request{Name: "app", Revision: writer.Set("app", "round", "1")})
	seen := reader.Report().Settings
	assert.True(t, seen[0].Table == first && seen[len(seen)-1].Table == second)
	assert.True(t, rollbackTo(reader, revision).Set["table"] == first)
}

// Both versions enforce a config's limits from counts that each write carries on.
func countsAgree(t *testing.T, b *bed) {
	released, today := b.released(testbed.EventsOnly), b.today(testbed.EventsOnly)
	for config, writers := range map[string][2]*peer.Peer{"released first": {released, today}, "today first": {today, released}} {
		for i, step := range []struct {
			change rollcall.Change
			want   [3]int // keys, bytes, deleted
		}{
			{rollcall.Change{Set: map[string]string{"a": ""}}, [3]int{1, 0, 0}},
			{rollcall.Change{Set: map[string]string{"a": "123", "b": "45"}}, [3]int{2, 5, 0}},
			{rollcall.Change{Set: map[string]string{"a": "321"}}, [3]int{2, 5, 0}},
			{rollcall.Change{Delete: []string{"a"}}, [3]int{1, 2, 1}},
			{rollcall.Change{Set: map[string]string{"a": "6"}}, [3]int{2, 3, 0}},
			{rollcall.Change{Delete: []string{"a", "b"}}, [3]int{0, 0, 2}},
		} {
			writers[i%2].Do("Apply", remote.Request{Name: config, Change: step.change})
			var got [3]int
			for j, field := range []string{"keys", "bytes", "deleted"} {
				got[j], _ = b.Admin.HGet(t.Context(), "rollcall:{default}:config:"+config, field).Int() // absent means 0
			}
			assert.Equal(t, step.want, got, "%s, step %d", config, i+1)
		}
	}
}

func aMarkedSecretIsLearnt(t *testing.T, b *bed) {
	follower, n := b.released(testbed.Steady), b.node(testbed.EventsOnly)
	follower.Bind("app")
	n.Set("app", "left", "hush")
	_, err := n.Config("app").Apply(t.Context(), rollcall.Change{Secrets: []string{"left"}})
	require.NoError(t, err)
	n.Set("app", "round", "1")
	follower.Has(remote.Settings{Mode: "the default", Left: "hush", Round: 1})
	assert.True(t, follower.Read("app").Entries["left"].Secret)
	logNoWarning(t, follower)

	b.Do("FLUSHALL")
	b.holds("left", "hush")
	assert.True(t, follower.Read("app").Entries["left"].Secret, "the released client writes the mark back")
}

func anUndoIsARevisionLikeAnyOther(t *testing.T, b *bed) {
	released, today := b.released(testbed.EventsOnly), b.today(testbed.EventsOnly)
	released.Set("app", "mode", "live")
	bad := released.Set("app", "mode", "bad")
	today.Do("Apply", remote.Request{Name: "app", Change: rollcall.Change{Set: map[string]string{"mode": "live"}, Author: "ops", Undoes: bad}})
	assert.Equal(t, map[string]string{"mode": "bad"}, rollbackTo(released, bad).Set)
	released.Set("app", "mode", "next")

	theirs, ours := released.History("app"), today.History("app") // the newest first
	require.Len(t, theirs, 4)
	require.Len(t, ours, 4)
	assert.Equal(t, "ops", theirs[1].Author)
	assert.Equal(t, bad, ours[1].Undoes)
	assert.Equal(t, map[string]string{"mode": "live"}, ours[0].Old, "of a revision that the release wrote")
	logNoWarning(t, released)
}

func aDeletedConfigStaysDeleted(t *testing.T, b *bed) {
	link, through := b.through(nil)
	cutOff, n := b.release.Start(t, through, rollcall.Options{TTL: 4 * time.Second}), b.node(testbed.EventsOnly)
	n.Set("app", "mode", "live")
	cutOff.Bind("app")
	require.ErrorIs(t, n.Config("app").Delete(t.Context(), ""), rollcall.ErrConflict, "a released binding counts")

	link.Cut()
	redistest.Until(t, "its status has lapsed", func() bool { return n.Config("app").Delete(t.Context(), "") == nil })
	reader := b.released(testbed.EventsOnly)
	assert.Empty(t, peer.Ask[[]string](reader, "Names", remote.Request{}))
	assert.NotContains(t, reader.Read("app").Entries, "mode")

	link.Restore()
	cutOff.Has(remote.Settings{Mode: "the default"})
	reader.Set("app", "round", "1")
	cutOff.Has(remote.Settings{Mode: "the default", Round: 1})
	assert.Len(t, reader.History("app"), 1)
	assert.Equal(t, []string{"app"}, peer.Ask[[]string](reader, "Names", remote.Request{}))
}

func newTypesAreWritten(t *testing.T, b *bed) {
	type settings struct {
		Link   url.URL        `config:"link" default:"http://localhost"`
		Zone   *time.Location `config:"zone" default:"UTC"`
		At     time.Time      `config:"at" default:"2000-01-01T00:00:00Z"`
		Times  []time.Time    `config:"times" default:""`
		Mode   fs.FileMode    `config:"mode" default:"0"`
		Limits struct {
			Timeout time.Duration `json:"timeout"`
		} `config:"limits,strict" default:"{}"`
	}
	writer, binding := b.released(testbed.Steady), testbed.Bind[settings](b.node(testbed.Steady), "app")
	revision := writer.Set("app", "link", "https://example.com/a", "zone", "+08:00", "at", "2030-01-31 08:00:00+08:00",
		"times", "2030-01-31 08:00:00Z", "mode", "0644", "limits", `{"timeout":"5s"}`)
	writer.Do("Wait", remote.Request{Name: "app", Revision: revision})
	got := binding.Get()
	assert.Equal(t, "/a 8 0 8 -rw-r--r-- 5s",
		fmt.Sprint(got.Link.Path, " ", got.At.In(got.Zone).Hour(), got.At.UTC().Hour(), got.Times[0].Hour(), got.Mode, got.Limits.Timeout))

	revision = writer.Set("app", "zone", "Nowhere/Else") // it cannot judge that type, but the process does
	assert.ErrorContains(t, writer.Call("Wait", remote.Request{Name: "app", Revision: revision}, nil), `"zone"`)
	logNoWarning(t, writer)
}
