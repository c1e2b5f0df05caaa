package copies_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestACrashOfRedisTurnsNoSettingBack(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	operator := join(t, s, eventsOnly)
	operator.Set("app", "limit", "19")
	s.Do("SAVE")
	nodes := []*node{join(t, s, steady), join(t, s, steady), join(t, s, steady)}
	var fleet []*binding
	for _, n := range nodes {
		fleet = append(fleet, bind(n))
	}
	require.NoError(t, operator.Config("app").Wait(t.Context(), operator.Set("app", "limit", "20", "greeting", "new")))
	for _, b := range fleet {
		never(t, b, 19)
	}

	s.Restart()
	refresh(t, nodes...)
	assert.Equal(t, map[string]string{"limit": "20", "greeting": "new"}, testbed.Values(operator.Read("app")))
	assert.EqualValues(t, 3, operator.Read("app").Revision, "one of them writes back")
	operator.Set("app", "limit", "21")
	for _, b := range fleet {
		limitBecomes(t, b, 21)
		assert.Equal(t, "new", b.Get().Greeting)
	}
}

func TestAWriteBackKeepsTheHistoryThatSurvived(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, steady)
		b := bind(n)
		n.Set("app", "limit", "1", "greeting", "old")
		n.Set("app", "limit", "2")
		rewind := backUp(t, s)
		n.Set("app", "limit", "3")
		unset(t, n, "greeting")
		n.Set("app", "limit", "5")
		rewind()
		n.Logs("went back")
		assert.Equal(t, settings{5, 2 * time.Second, "hello"}, *b.Get())

		assert.EqualValues(t, 7, n.Set("app", "limit", "7"))
		revisions := n.History("app")
		require.Len(t, revisions, 7)
		assert.Equal(t, map[string]string{"limit": "2", "greeting": "old"}, revisions[2].Old)
		_, err := n.Config("app").PlanRollback(t.Context(), 3)
		require.ErrorIs(t, err, rollcall.ErrInvalid)
		assert.ErrorContains(t, err, "were lost")
		n.RollBack("app", 5)
		assert.Equal(t, map[string]string{"limit": "5"}, testbed.Values(n.Read("app")))
		n.RollBack("app", 2) // the way to go back on purpose
		assert.Equal(t, settings{2, 2 * time.Second, "old"}, *b.Get())
	})
}

func TestAfterARewindTheLaterWriteToEachKeyWins(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator, n := join(t, s, eventsOnly), join(t, s, steady)
		b := bind(n)
		n.Set("app", "limit", "1", "greeting", "first", "timeout", "1s")
		rewind := backUp(t, s)
		n.Set("app", "limit", "2", "greeting", "lost", "timeout", "5s")
		n.Link.Cut()
		rewind()
		assert.EqualValues(t, 2, operator.Set("app", "greeting", "later"))
		unset(t, operator, "timeout")

		n.Link.Restore()
		refresh(t, n)
		assert.Equal(t, settings{2, 2 * time.Second, "later"}, *b.Get())
		assert.Equal(t, map[string]string{"limit": "2", "greeting": "later"}, testbed.Values(operator.Read("app")))
		assert.EqualValues(t, 4, b.Revision(), "above both sides")
	})
}

func TestSettingTheSameValueAgainBeatsAStraggler(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator, straggler := join(t, s, eventsOnly), join(t, s, steady)
		b := bind(straggler)
		straggler.Set("app", "limit", "20")
		rewind := backUp(t, s)
		straggler.Set("app", "limit", "666", "greeting", "bad")
		straggler.Link.Cut()
		rewind()

		before := operator.Read("app")
		assert.EqualValues(t, 1, apply(t, operator, rollcall.Change{Set: map[string]string{"limit": "20"}, Delete: []string{"greeting"}}))
		assert.Equal(t, before.Version, operator.Read("app").Version, "no revision")
		assert.Len(t, operator.History("app"), 1)
		straggler.Link.Restore()
		refresh(t, straggler)
		assert.Equal(t, settings{20, 2 * time.Second, "hello"}, *b.Get())
	})
}

func TestAnOverwrittenValueNeverReturnsWhateverTheClocks(t *testing.T) {
	t.Parallel()
	for _, loss := range []string{"none", "rewind", "wipe"} {
		t.Run(loss, func(t *testing.T) {
			t.Parallel()
			s := redistest.Mini(t)
			straggler, current := join(t, s, steady), join(t, s, steady)
			late, b := bind(straggler), bind(current)
			s.Mini.SetTime(time.Now().Add(time.Hour))
			straggler.Set("app", "limit", "19")
			rewind := backUp(t, s)
			straggler.Link.Cut()
			s.Mini.SetTime(time.Now()) // a failover to a master whose clock is behind
			current.Set("app", "limit", "20")
			never(t, b, 19)

			current.Link.Cut()
			switch loss {
			case "rewind":
				rewind()
			case "wipe":
				s.Do("FLUSHALL")
			}
			straggler.Link.Restore()
			refresh(t, straggler)
			current.Link.Restore()
			refresh(t, current, straggler)
			assert.Equal(t, []int{20, 20}, []int{late.Get().Limit, b.Get().Limit})
		})
	}
}

func TestAFailoverThatDropsWritesLosesNoSetting(t *testing.T) {
	t.Parallel()
	master, replica := redistest.StartReplicated(t)
	n, straggler := join(t, master, steady), join(t, master, steady)
	b, late := bind(n), bind(straggler)
	n.Set("app", "limit", "19", "greeting", "replicated")
	master.Replicated(replica)
	replica.Do("REPLICAOF", "NO", "ONE")
	n.Set("app", "limit", "20", "greeting", "dropped")
	limitBecomes(t, late, 20)
	never(t, b, 19)
	straggler.Link.Cut()
	master.Kill()

	behind := &redistest.Clock{Ahead: -time.Hour}
	n.Link.Reroute(replica.Addr, behind)
	straggler.Link.Reroute(replica.Addr, behind)
	refresh(t, n)
	assert.Equal(t, map[string]string{"limit": "20", "greeting": "dropped"}, testbed.Values(n.Read("app")))
	n.Set("app", "greeting", "on the slow clock")
	straggler.Link.Restore()
	refresh(t, straggler, n)
	for _, b := range []*binding{b, late} {
		assert.Equal(t, settings{20, 2 * time.Second, "on the slow clock"}, *b.Get())
	}
}

func TestAClientThatWasOnlyCutOffWritesNothingBack(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator, n := join(t, s, eventsOnly), join(t, s, steady)
		b := bind(n)
		n.Set("app", "limit", "19", "greeting", "old")
		n.Link.Cut()
		operator.Set("app", "limit", "20")
		unset(t, operator, "greeting")
		version := s.Do("HGET", key("config:app"), "v").Val()
		n.Link.Restore()
		refresh(t, n)
		assert.Equal(t, settings{20, 2 * time.Second, "hello"}, *b.Get())
		assert.Equal(t, version, s.Do("HGET", key("config:app"), "v").Val())
	})
}

func TestAKeyWhoseDeletionMarkWasDroppedDoesNotReturn(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	s := redistest.Real(t)
	operator, n := join(t, s, eventsOnly), join(t, s, steady)
	n.Set("app", "limit", "20", "greeting", "old")
	bind(n)
	n.Link.Cut()
	unset(t, operator, "greeting")
	for round := range 3 {
		change := rollcall.Change{Force: true}
		for i := range 6000 {
			change.Delete = append(change.Delete, fmt.Sprint(round, "-", i))
		}
		apply(t, operator, change)
	}
	require.False(t, s.Admin.HExists(t.Context(), key("config:app"), "m:greeting").Val())
	n.Link.Restore()
	refresh(t, n)
	assert.Equal(t, map[string]string{"limit": "20"}, testbed.Values(operator.Read("app")))
}

func TestASecretMarkSurvivesARewind(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, steady)
		bind(n)
		n.Set("app", "greeting", "hush")
		rewind := backUp(t, s)
		apply(t, n, rollcall.Change{Secrets: []string{"greeting"}})
		rewind()
		refresh(t, n)
		assert.True(t, n.Read("app").Entries["greeting"].Secret)
	})
}

func TestValuesStayWhileRedisRefusesTheWriteBack(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	n := join(t, s, steady)
	b := testbed.Bind[settings](n, "app")
	n.Set("app", "limit", "19")
	rewind := backUp(t, s)
	n.Set("app", "limit", "20")
	never(t, b, 19)
	n.Link.Cut()
	rewind()
	mend := s.FailToSave()
	n.Link.Restore()
	until(t, "it is behind", func() bool { return n.Stats().Behind == 1 })
	mend()
	n.Logs("wrote it back")
	assert.Equal(t, map[string]string{"limit": "20"}, testbed.Values(n.Read("app")))
}
