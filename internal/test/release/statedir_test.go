package release_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/release"
	"github.com/rollcall/rollcall/internal/test/release/peer"
	"github.com/rollcall/rollcall/internal/test/release/puppet/remote"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// savedState is what a state directory must give a process that starts while Redis is down.
type savedState struct {
	instances []rollcall.Instance
	settings  remote.Settings
	revision  int64
}

const oddService = "pay/北京 v1" // its file's name needs escapes

func fillForSaving(writer *peer.Peer) savedState {
	settings := remote.Settings{Mode: "北京\n", Round: 2, Token: "hush", Table: strings.Repeat("large ", 50_000)}
	writer.Do("Register", remote.Request{Instance: rollcall.Instance{
		Service: oddService, ID: "a b", Addr: "127.0.0.1:1", Weight: 7, Load: 3, Metadata: map[string]string{"zone": "北京"},
	}})
	writer.Add(oddService, "drained")
	writer.Do("SetDraining", remote.Request{Instance: rollcall.Instance{Service: oddService, ID: "drained", Draining: true}})
	writer.Set("app", "mode", settings.Mode, "round", "2", "token", settings.Token, "table", settings.Table, "left", "deleted")
	change := rollcall.Change{Delete: []string{"left"}, Secrets: []string{"mode"}}
	revision := peer.Ask[int64](writer, "Apply", remote.Request{Name: "app", Change: change})
	return savedState{writer.List(oddService), settings, revision}
}

// opensWhole starts a process from dir while Redis is down, and then lets Redis return empty.
func (want savedState) opensWhole(t *testing.T, s *redistest.Server, start version, dir string) {
	s.Kill()
	p := start(rollcall.Options{TTL: time.Minute, RefreshInterval: 50 * time.Millisecond, StateDir: dir})
	p.Bind("app")
	report := p.Report()
	assert.True(t, slices.Equal([]remote.Settings{want.settings}, report.Settings), "the settings are those that were saved")
	assert.Equal(t, want.revision, report.Revision)
	assert.Equal(t, want.instances, p.List(oddService))

	s.Restart()
	redistest.Until(t, "the config is written back", func() bool {
		var state rollcall.ConfigState
		return p.Call("Read", remote.Request{Name: "app"}, &state) == nil && state.Entries["mode"].IsSet
	})
	entries := p.Read("app").Entries
	assert.True(t, entries["table"].Value == want.settings.Table)
	assert.True(t, entries["mode"].Secret, "the mark was saved")
	assert.False(t, entries["left"].IsSet)
}

func TestAStateDirOpensWholeInTheOtherVersion(t *testing.T) {
	bothWays(t, func(t *testing.T, s *redistest.Server, one, other version) {
		dir := t.TempDir()
		author := one(testbed.Steady)
		want := fillForSaving(author)
		saver := one(rollcall.Options{TTL: time.Minute, StateDir: dir})
		saver.Bind("app")
		saver.List(oddService)
		saver.Do("Close", remote.Request{})
		author.Crash()
		want.opensWhole(t, s, other, dir)
	}, release.Second)
}

func TestASnapshotOpensWholeInTheOtherVersion(t *testing.T) {
	t.Parallel()
	test := func(b *bed, command peer.Command, reader version) {
		dir := b.t.TempDir()
		author := b.released(testbed.Steady)
		want := fillForSaving(author)
		command.Run("snapshot", dir)
		author.Crash()
		want.opensWhole(b.t, b.Server, reader, dir)
	}
	t.Run("from the release", func(t *testing.T) {
		beside(t, func(_ *testing.T, b *bed) { test(b, b.releasedCommand(), b.today) }, release.Second)
	})
	t.Run("from today", func(t *testing.T) {
		beside(t, func(_ *testing.T, b *bed) { test(b, b.todaysCommand(), b.released) }, release.Second)
	})
}
