package release_test

import (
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

// A pair is a binding of each version, on a config whose mode is "live".
type pair struct {
	t       *testing.T
	old     *peer.Peer
	cfg     *rollcall.Config
	binding *rollcall.Binding[remote.Settings]
}

func (b *bed) bindBoth() pair {
	old, n := b.released(testbed.Steady), b.node(testbed.Steady)
	n.Set("app", "mode", "live")
	old.Bind("app")
	return pair{b.t, old, n.Config("app"), testbed.Bind[remote.Settings](n, "app")}
}

// try starts a canary on all that can take one.
func (p pair) try(value string) *rollcall.Canary {
	p.t.Helper()
	canary, err := p.cfg.StartCanary(p.t.Context(), rollcall.Change{Set: map[string]string{"trial": value}}, rollcall.Target{Percent: 100})
	require.NoError(p.t, err)
	require.NoError(p.t, canary.Wait(p.t.Context()))
	require.True(p.t, p.binding.Get().Trial == value)
	return canary
}

func (p pair) bothHave(want remote.Settings) {
	p.t.Helper()
	p.old.Has(want)
	redistest.Until(p.t, "today's client has the settings", func() bool { return *p.binding.Get() == want })
}

func aCheckGoesUnheard(t *testing.T, b *bed) {
	p := b.bindBoth()
	for _, table := range []string{"small", strings.Repeat("large ", 50_000)} {
		verdicts, err := p.cfg.Check(t.Context(), rollcall.Change{Set: map[string]string{"mode": "bad", "table": table}})
		assert.ErrorIs(t, err, rollcall.ErrRejected)
		require.Len(t, verdicts, 2)
		assert.NotEqual(t, verdicts[0].Answered, verdicts[1].Answered)
	}
	assert.Equal(t, []remote.Settings{{Mode: "live"}}, p.old.Report().Settings)
	assert.Len(t, p.old.History("app"), 1)
	logNoWarning(t, p.old)
}

func aCanaryShowsOnlyOncePromoted(t *testing.T, b *bed) {
	p := b.bindBoth()
	require.NoError(t, p.try(strings.Repeat("large ", 50_000)).Abort(t.Context()))
	canary := p.try("good")
	assert.Empty(t, p.old.Read("app").Entries["trial"].Value)

	p.old.Do("Wait", remote.Request{Name: "app", Revision: p.old.Set("app", "round", "1")})
	assert.Equal(t, remote.Settings{Mode: "live", Round: 1, Trial: "good"}, *p.binding.Get(), "a write to another key leaves it running")
	revision, err := canary.Promote(t.Context())
	require.NoError(t, err)
	p.old.Do("Wait", remote.Request{Name: "app", Revision: revision})
	assert.Equal(t, []remote.Settings{{Mode: "live"}, {Mode: "live", Round: 1}, {Mode: "live", Round: 1, Trial: "good"}}, p.old.Report().Settings)
	assert.Equal(t, []string{"trial"}, rollbackTo(p.old, revision-1).Delete)
	logNoWarning(t, p.old)
}

func aWriteToItsKeyEndsACanary(t *testing.T, b *bed) {
	p := b.bindBoth()
	canary := p.try("on trial")
	p.old.Set("app", "trial", "for everyone")
	p.bothHave(remote.Settings{Mode: "live", Trial: "for everyone"})
	_, err := canary.Promote(t.Context())
	assert.ErrorIs(t, err, rollcall.ErrConflict)
	p.try("the next")
	logNoWarning(t, p.old)
}

func aCanaryIsNotWrittenBack(t *testing.T, b *bed) {
	p := b.bindBoth()
	p.try("on trial")
	p.old.Do("Wait", remote.Request{Name: "app", Revision: p.old.Set("app", "round", "1")})
	b.Do("FLUSHALL")
	b.holds("round", "1")
	p.bothHave(remote.Settings{Mode: "live", Round: 1})
	running, err := p.cfg.Canary(t.Context())
	require.NoError(t, err)
	assert.Nil(t, running)
}

func aSharedConfigIsWrittenAndAwaited(t *testing.T, b *bed) {
	writer, n := b.released(testbed.Steady), b.node(rollcall.Options{TTL: time.Minute})
	binding, err := rollcall.BindWith[remote.Settings](t.Context(), n.Config("app"), rollcall.BindOptions{Shared: []*rollcall.Config{n.Config("common")}})
	require.NoError(t, err)
	writer.Do("Wait", remote.Request{Name: "common", Revision: writer.Set("common", "mode", "shared")})
	assert.Equal(t, "shared", binding.Get().Mode)
	bad := writer.Set("common", "mode", "bad")
	assert.ErrorContains(t, writer.Call("Wait", remote.Request{Name: "common", Revision: bad}, nil), "a bad mode")
	logNoWarning(t, writer)
}
