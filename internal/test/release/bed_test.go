package release_test

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/release"
	"github.com/rollcall/rollcall/internal/test/release/peer"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// beside runs test in parallel beside each of the given releases or, if none is given, beside all.
func beside(t *testing.T, test func(*testing.T, *bed), commits ...release.Commit) {
	t.Parallel()
	if len(commits) == 0 {
		commits = release.All
	}
	for _, commit := range commits {
		t.Run(commit.String(), func(t *testing.T) { test(t, newBed(t, commit)) })
	}
}

// A version starts clients of one version.
type version func(rollcall.Options) *peer.Peer

// bothWays is beside for a test in which the two versions can swap roles.
func bothWays(t *testing.T, test func(t *testing.T, s *redistest.Server, one, other version), commits ...release.Commit) {
	t.Parallel()
	t.Run("from the release", func(t *testing.T) {
		beside(t, func(t *testing.T, b *bed) { test(t, b.Server, b.released, b.today) }, commits...)
	})
	t.Run("from today", func(t *testing.T) {
		beside(t, func(t *testing.T, b *bed) { test(t, b.Server, b.today, b.released) }, commits...)
	})
}

// A bed is a Redis on which a release and today's code run as the released user.
type bed struct {
	*redistest.Server
	t       *testing.T
	release *peer.Release
}

// newBed fails the test if Redis denies a client anything that it needs.
func newBed(t *testing.T, commit release.Commit) *bed {
	t.Parallel()
	released := peer.Of(t, commit)
	b := &bed{redistest.Real(t, released.User), t, released}
	t.Cleanup(func() {
		for _, denied := range regexp.MustCompile(`object[ :](\S+)`).FindAllStringSubmatch(fmt.Sprint(b.Do("ACL", "LOG", 100).Val()), -1) {
			assert.Contains(t, denied[1], "client", "only go-redis's greeting may be denied")
		}
	})
	return b
}

func (b *bed) released(opts rollcall.Options) *peer.Peer {
	return b.release.Start(b.t, peer.URL(b.Addr), opts)
}

func (b *bed) today(opts rollcall.Options) *peer.Peer { return peer.Today(b.t, peer.URL(b.Addr), opts) }

// node is today for a test that needs more than the released API.
func (b *bed) node(opts rollcall.Options) *testbed.Node {
	return testbed.On(b.t, peer.Dial(b.Addr), opts)
}

func (b *bed) releasedCommand() peer.Command { return b.release.Command(b.t, peer.URL(b.Addr)) }

func (b *bed) todaysCommand() peer.Command { return peer.TodaysCommand(b.t, peer.URL(b.Addr)) }

func logNoWarning(t *testing.T, peers ...*peer.Peer) {
	t.Helper()
	for _, p := range peers {
		assert.Empty(t, p.Report().Warnings)
	}
}
