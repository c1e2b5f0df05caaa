package rollcall_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestReadShowsValuesAndDeclarations(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, steady)
		n.Set("app", "stray", "before any declaration")
		testbed.Bind[settings](n, "app")
		testbed.Bind[settings](n, "a")
		n.Set("app", "limit", "5")
		assert.EqualValues(t, 2, n.Set("app", "limit", "5"), "no change, no revision")
		assert.Equal(t, map[string]rollcall.Entry{
			"stray":    {Value: "before any declaration", IsSet: true, Revision: 1},
			"limit":    {Value: "5", Default: "10", Type: "int", IsSet: true, Revision: 2},
			"timeout":  {Value: "2s", Default: "2s", Type: "duration"},
			"greeting": {Value: "hello", Default: "hello", Type: "string"},
		}, n.Read("app").Entries)
		names, err := n.Configs(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []string{"a", "app"}, names)
	})
}

func TestWritesAreCheckedAgainstDeclarations(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator := join(t, s, steady)
		cfg := operator.Config("app")
		operator.Set("app", "stray", "x") // it now believes that nothing is declared
		testbed.Bind[settings](join(t, s, steady), "app")

		err := cfg.Set(t.Context(), "timeuot", "1s")
		require.ErrorIs(t, err, rollcall.ErrUnknownKey)
		assert.ErrorContains(t, err, `did you mean "timeout"?`)
		_, err = cfg.Apply(t.Context(), rollcall.Change{Set: map[string]string{"greeting": "hi", "limit": "1,5"}})
		require.ErrorIs(t, err, rollcall.ErrInvalid)
		assert.ErrorContains(t, err, "comma")
		assert.ErrorIs(t, errOf(cfg.Apply(t.Context(), rollcall.Change{Delete: []string{"limt"}})), rollcall.ErrUnknownKey)
		assert.NoError(t, errOf(cfg.Apply(t.Context(), rollcall.Change{Delete: []string{"stray"}})))
		assert.Empty(t, testbed.Values(operator.Read("app")))
	})
}

func TestTheNewestDeclarationJudgesAValueThatNoRunningBuildHas(t *testing.T) {
	type nextBuild struct {
		Limit string `config:"limit" default:""`
	}
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, steady)
		cfg := n.Config("app")
		require.NoError(t, testbed.Bind[settings](n, "app").Close())
		assert.ErrorIs(t, cfg.Set(t.Context(), "timeout", "banana"), rollcall.ErrInvalid)
		assert.ErrorIs(t, errOf(cfg.Check(t.Context(), setting("timeout", "banana"))), rollcall.ErrInvalid)
		force(t, n, "timeout", "banana")

		testbed.Bind[nextBuild](n, "app")
		assert.NoError(t, cfg.Set(t.Context(), "limit", "unlimited"), "a running build outranks one that has exited")
		assert.ErrorIs(t, cfg.Set(t.Context(), "timeout", "cherry"), rollcall.ErrInvalid)
	})
}

func TestDeclarationsLapseAWeekAfterTheirLastUse(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	n := join(t, s, eventsOnly)
	require.NoError(t, testbed.Bind[settings](n, "app").Close())
	s.Mini.SetTime(time.Now().Add(6 * 24 * time.Hour))
	assert.Len(t, n.Read("app").Entries, 3)
	s.Mini.SetTime(time.Now().Add(8 * 24 * time.Hour))
	assert.Empty(t, n.Read("app").Entries)
	assert.NoError(t, n.Config("app").Set(t.Context(), "any", "key"))
}

func TestOldAndNewBuildsRunSideBySide(t *testing.T) {
	type newBuild struct {
		Limit  int    `config:"limit" default:"50"`
		Region string `config:"region"`
	}
	each(t, func(t *testing.T, s *server) {
		operator, n := join(t, s, steady), join(t, s, steady)
		old := testbed.Bind[settings](join(t, s, steady), "app")
		require.ErrorIs(t, operator.Config("app").Set(t.Context(), "region", "eu"), rollcall.ErrUnknownKey)
		require.ErrorContains(t, errOf(rollcall.Bind[newBuild](t.Context(), n.Config("app"))), `"region" has no value`)

		operator.Set("app", "region", "eu")
		fresh := testbed.Bind[newBuild](n, "app")
		assert.Equal(t, newBuild{50, "eu"}, *fresh.Get())
		assert.Equal(t, 10, old.Get().Limit, "each build has its own default")

		require.NoError(t, operator.Config("app").Wait(t.Context(), operator.Set("app", "limit", "7", "greeting", "hi")))
		assert.Equal(t, newBuild{7, "eu"}, *fresh.Get())
		assert.Equal(t, settings{7, 2 * time.Second, "hi"}, *old.Get())
	})
}

func TestIfVersionLosesNoUpdate(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		nodes := []*testbed.Node{join(t, s, eventsOnly), join(t, s, eventsOnly)}
		var wg sync.WaitGroup
		for i := range 50 {
			cfg := nodes[i%2].Config("app")
			wg.Go(func() {
				for err := rollcall.ErrConflict; errors.Is(err, rollcall.ErrConflict); {
					state, _ := cfg.Read(t.Context())
					count, _ := strconv.Atoi(state.Entries["count"].Value)
					if assert.NotEmpty(t, state.Version) {
						_, err = cfg.Apply(t.Context(), rollcall.Change{Set: map[string]string{"count": fmt.Sprint(count + 1)}, IfVersion: state.Version})
					}
				}
			})
		}
		wg.Wait()
		assert.Equal(t, "50", nodes[0].Read("app").Entries["count"].Value)
	})
}

func TestAWriteWhoseReplyIsLostMakesOneRevision(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n, other := join(t, s, eventsOnly), join(t, s, eventsOnly)
		n.Set("app", "limit", "1")
		version := n.Read("app").Version
		var sends atomic.Int32
		n.Link.Intercept(func(f redistest.Frame) {
			if f.IsScript("limit") {
				sends.Add(1)
			} else if !f.Request && sends.CompareAndSwap(1, 2) {
				assert.NoError(t, other.Config("app").Set(t.Context(), "limit", "3"))
				f.HangUp()
			}
			f.Forward()
		})
		revision, err := n.Config("app").Apply(t.Context(), rollcall.Change{Set: map[string]string{"limit": "2"}, IfVersion: version})
		require.NoError(t, err)
		assert.EqualValues(t, 3, sends.Load(), "go-redis sent it again")
		assert.EqualValues(t, 2, revision)
		assert.Len(t, n.History("app"), 3)
		assert.Equal(t, "3", n.Read("app").Entries["limit"].Value, "the repeat did not undo the write in between")
	})
}

func TestHistoryAndRollback(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly)
		cfg, began := n.Config("app"), time.Now().Truncate(time.Second)
		n.Set("app", "a", "1", "b", "1")
		_, err := cfg.Apply(t.Context(), rollcall.Change{Set: map[string]string{"a": "1", "c": ""}, Delete: []string{"b", "b"}, Author: "ops", Comment: "why\n"})
		require.NoError(t, err)
		n.Set("app", "a", "3")

		revisions := n.History("app")
		require.Len(t, revisions, 3)
		assert.WithinRange(t, revisions[1].Time, began, time.Now())
		assert.Equal(t, rollcall.Revision{
			Number: 2, Time: revisions[1].Time, Author: "ops", Comment: "why\n", Set: map[string]string{"c": ""}, Deleted: []string{"b"},
			Old: map[string]string{"b": "1"},
		}, revisions[1])

		stale, err := cfg.PlanRollback(t.Context(), 2)
		require.NoError(t, err)
		assert.EqualValues(t, 4, n.RollBack("app", 1))
		assert.Equal(t, map[string]string{"a": "1", "b": "1"}, testbed.Values(n.Read("app")))
		assert.ErrorIs(t, errOf(cfg.Apply(t.Context(), stale)), rollcall.ErrConflict)
		n.RollBack("app", 0)
		assert.Empty(t, testbed.Values(n.Read("app")))

		for i := range 100 {
			n.Set("app", "a", fmt.Sprint(i))
		}
		assert.Len(t, n.History("app"), 100)
		assert.ErrorIs(t, errOf(cfg.PlanRollback(t.Context(), 5)), rollcall.ErrInvalid)
		assert.ErrorIs(t, errOf(cfg.PlanRollback(t.Context(), 106)), rollcall.ErrInvalid)
		n.RollBack("app", 6)
		assert.Equal(t, map[string]string{"a": "0"}, testbed.Values(n.Read("app")))
	})
}

func TestConfigLimits(t *testing.T) {
	testbed.Slow(t)
	each(t, func(t *testing.T, s *server) {
		n := testbed.On(t, s.Admin, eventsOnly)
		refuses := func(config, limit, key, value string) {
			t.Helper()
			before := n.Read(config).Version
			err := n.Config(config).Set(t.Context(), key, value)
			require.ErrorIs(t, err, rollcall.ErrInvalid)
			assert.ErrorContains(t, err, limit)
			assert.Equal(t, before, n.Read(config).Version)
		}
		refuses("app", "control character", "a\n", "")
		refuses("app", "4 MiB", "a", strings.Repeat("x", 4<<20+1))
		for i := range 10 {
			n.Set("app", fmt.Sprint(i%4), strings.Repeat(fmt.Sprint(i), 4<<20))
		}
		refuses("app", "16 MiB", "a", "x")
		assert.Len(t, n.History("app"), 7, "within 32 MiB")

		var pairs []string
		for i := range 10_000 {
			pairs = append(pairs, fmt.Sprint(i), "x")
		}
		n.Set("wide", pairs...)
		refuses("wide", "10,000", "a", "x")
		assert.Len(t, n.Read("wide").Entries, 10_000)
	})
}

func TestHistoryHasOldValuesAndUndos(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly)
		n.Set("app", "changed", "1", "deleted", "", "same", "x")
		change := rollcall.Change{Set: map[string]string{"changed": "2", "added": "3", "same": "x"}, Delete: []string{"deleted"}, Undoes: 1}
		require.NoError(t, errOf(n.Config("app").Apply(t.Context(), change)))
		revisions := n.History("app")
		assert.Equal(t, map[string]string{"changed": "1", "deleted": ""}, revisions[0].Old)
		assert.EqualValues(t, 1, revisions[0].Undoes)
		assert.Empty(t, revisions[1].Old)
	})
}

func TestAChangeMarksSecrets(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly)
		cfg := n.Config("app")
		n.Set("app", "stray", "hush")
		testbed.Bind[settings](n, "app")
		revision, err := cfg.Apply(t.Context(), rollcall.Change{Secrets: []string{"stray"}})
		require.NoError(t, err)
		assert.EqualValues(t, 1, revision, "a mark alone makes no revision")
		require.NoError(t, errOf(cfg.Apply(t.Context(), rollcall.Change{Delete: []string{"stray"}})))
		assert.True(t, n.Read("app").Entries["stray"].Secret, "for the history's sake")

		_, err = cfg.Apply(t.Context(), rollcall.Change{Set: map[string]string{"limit": "hush"}, Secrets: []string{"limit"}})
		require.ErrorIs(t, err, rollcall.ErrInvalid)
		assert.NotContains(t, err.Error(), "hush")
		_, err = cfg.Apply(t.Context(), rollcall.Change{Set: map[string]string{"greeting": "hush"}, Secrets: []string{"greting"}})
		require.ErrorIs(t, err, rollcall.ErrUnknownKey)
		assert.ErrorIs(t, errOf(cfg.Apply(t.Context(), rollcall.Change{Secrets: []string{""}, Force: true})), rollcall.ErrInvalid)
	})
}
