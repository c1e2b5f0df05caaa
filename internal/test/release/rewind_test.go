package release_test

import (
	"slices"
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

func TestConfigsLastBesideTheReleases(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(*testing.T, *bed){
		"a rewind is mended and the history goes on": aRewindIsMended,
		"what it overwrote on a slow clock is gone":  whatItOverwroteOnASlowClockIsGone,
		"its write-back does not disown a copy":      itsWriteBackDoesNotDisownACopy,
		"renewals and marks do not confuse it":       renewalsAndMarksDoNotConfuseIt,
		"it reads a huge write and its history":      itReadsAHugeWrite,
		"it uses the name of a deleted config":       itUsesADeletedName,
	} {
		t.Run(name, func(t *testing.T) { beside(t, test) })
	}
}

// through returns a link to the server, and the URL that leads through it.
func (b *bed) through(clock *redistest.Clock) (*redistest.Proxy, string) {
	link := redistest.NewProxy(b.t, b.Addr)
	link.Reroute(b.Addr, clock)
	return link, peer.URL(link.Addr)
}

func neverHad(t *testing.T, p *peer.Peer, mode string, since int) {
	t.Helper()
	assert.False(t, slices.ContainsFunc(p.Report().Settings[since:], func(s remote.Settings) bool { return s.Mode == mode }))
}

func aRewindIsMended(t *testing.T, b *bed) {
	old, current := b.released(testbed.Steady), b.today(testbed.Steady)
	old.Bind("app")
	old.Set("app", "mode", "first")
	saved := old.Set("app", "mode", "saved")
	b.Do("SAVE")
	old.Set("app", "mode", "lost")
	old.Set("app", "round", "1")
	current.Bind("app")

	b.Restart()
	want := remote.Settings{Mode: "lost", Round: 1}
	b.holds("mode", want.Mode)
	want.Trial = "after"
	assert.EqualValues(t, 6, old.Set("app", "trial", want.Trial))
	old.Has(want)
	current.Has(want)
	neverHad(t, current, "saved", 0)
	assert.Len(t, old.History("app"), 6, "the release's script has found no gap")
	plan := rollbackTo(old, saved)
	old.Do("Apply", remote.Request{Name: "app", Change: plan})
	current.Has(remote.Settings{Mode: "saved"})
}

// The release gives a write the clock's time, even if that is earlier than the last write's.
func whatItOverwroteOnASlowClockIsGone(t *testing.T, b *bed) {
	_, ahead := b.through(&redistest.Clock{Ahead: time.Hour})
	link, url := b.through(nil)
	b.release.Start(t, ahead, testbed.EventsOnly).Set("app", "mode", "overwritten")
	straggler := peer.Today(t, url, testbed.Steady)
	straggler.Bind("app")
	link.Cut()
	operator := b.released(testbed.EventsOnly)
	revision := operator.Set("app", "mode", "successor")
	link.Restore()
	straggler.Has(remote.Settings{Mode: "successor"})
	state := operator.Read("app")
	assert.Equal(t, "successor", state.Entries["mode"].Value)
	assert.Equal(t, revision, state.Revision)
}

// The release does not say of which epoch the copy was that it writes back.
func itsWriteBackDoesNotDisownACopy(t *testing.T, b *bed) {
	link, url := b.through(nil)
	old := b.release.Start(t, url, testbed.Steady)
	old.Bind("app")
	old.Set("app", "mode", "older", "round", "1")
	link.Cut()
	opts := testbed.Steady
	opts.StateDir = t.TempDir()
	stopped := b.today(opts)
	stopped.Bind("app")
	stopped.Set("app", "mode", "newer")
	stopped.Crash() // in this process, it still saves

	b.Do("FLUSHALL")
	link.Restore()
	b.holds("mode", "older")
	restarted := b.today(opts)
	restarted.Bind("app")
	want := remote.Settings{Mode: "newer", Round: 1}
	assert.Equal(t, want, restarted.Report().Settings[0])
	old.Has(want)
}

func renewalsAndMarksDoNotConfuseIt(t *testing.T, b *bed) {
	old, current := b.released(testbed.EventsOnly), b.today(testbed.EventsOnly)
	old.Bind("app")
	revision := current.Set("app", "mode", "live")
	assert.Equal(t, revision, current.Set("app", "mode", "live"))
	assert.Equal(t, revision, old.Set("app", "mode", "live"))
	current.Do("Apply", remote.Request{Name: "app", Change: rollcall.Change{Secrets: []string{"mode"}}})
	old.Do("Wait", remote.Request{Name: "app", Revision: current.Set("app", "mode", "live", "round", "1")})
	old.Has(remote.Settings{Mode: "live", Round: 1})
	entry := old.Read("app").Entries["mode"]
	assert.True(t, entry.Secret)
	assert.Equal(t, revision, entry.Revision)
	assert.Len(t, old.History("app"), 2)
	logNoWarning(t, old, current)
}

func itReadsAHugeWrite(t *testing.T, b *bed) {
	old, current := b.released(testbed.EventsOnly), b.today(testbed.EventsOnly)
	old.Bind("app")
	first := old.Set("app", "table", "small")
	huge := strings.Repeat("x", 5<<19)
	current.Set("app", "table", huge, "trial", huge)
	old.Do("Wait", remote.Request{Name: "app", Revision: old.Set("app", "round", "1")})
	assert.True(t, old.Read("app").Entries["table"].Value == huge)
	plan := rollbackTo(old, first)
	assert.Equal(t, map[string]string{"table": "small"}, plan.Set)
	assert.Equal(t, []string{"round", "trial"}, plan.Delete)
}

func itUsesADeletedName(t *testing.T, b *bed) {
	old := b.released(testbed.Steady)
	old.Set("app", "mode", "deleted")
	require.NoError(t, testbed.Join(t, b.Server, testbed.EventsOnly).Config("app").Delete(t.Context(), ""))
	assert.Empty(t, peer.Ask[[]string](old, "Names", remote.Request{}))
	assert.Empty(t, old.Read("app").Entries)
	old.Bind("app")
	old.Set("app", "round", "1")
	old.Has(remote.Settings{Mode: "the default", Round: 1})
	assert.Len(t, old.History("app"), 1)
	assert.Equal(t, []string{"app"}, peer.Ask[[]string](old, "Names", remote.Request{}))
}
