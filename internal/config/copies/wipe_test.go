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

func TestRunningClientsWriteBackALostConfig(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator := join(t, s, eventsOnly)
		operator.Set("app", "limit", "19", "unbound", "kept")
		operator.Set("app", "limit", "20")
		n := join(t, s, steady)
		b := neverDefault(t, testbed.Bind[settings](n, "app"))

		s.Do("FLUSHALL")
		n.Logs("wrote it back")
		state := operator.Read("app")
		assert.Equal(t, map[string]string{"limit": "20", "unbound": "kept"}, testbed.Values(state))
		assert.EqualValues(t, 2, state.Revision)
		assert.EqualValues(t, 3, operator.Set("app", "limit", "21"))
		limitBecomes(t, b, 21)
	})
}

func TestAWriteBackKeepsWhatAnOperatorWroteInBetween(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator, early, late := join(t, s, eventsOnly), join(t, s, steady), join(t, s, steady)
		operator.Set("app", "limit", "19", "greeting", "old", "timeout", "1s")
		fleet := []*rollcall.Binding[settings]{testbed.Bind[settings](early, "app"), testbed.Bind[settings](late, "app")}
		early.Link.Cut() // so it misses the next write
		operator.Set("app", "limit", "20")
		limitBecomes(t, fleet[1], 20)
		late.Link.Cut()
		for _, b := range fleet {
			neverDefault(t, b)
		}

		s.Do("FLUSHALL")
		_, err := operator.Config("app").Apply(t.Context(), rollcall.Change{Set: map[string]string{"greeting": "new"}, Delete: []string{"timeout"}})
		require.NoError(t, err)
		early.Link.Restore()
		early.Logs("wrote it back")
		late.Link.Restore()
		late.Logs("wrote it back")

		want := settings{20, 2 * time.Second, "new"}
		assert.Equal(t, want, *testbed.Bind[settings](join(t, s, steady), "app").Get())
		for _, b := range fleet {
			until(t, "all agree", func() bool { return *b.Get() == want })
		}
		assert.Greater(t, operator.Read("app").Revision, int64(2))
	})
}

func TestAWriteBackRepeatsADeletionThatAnotherClientMissed(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		early, late := join(t, s, steady), join(t, s, steady)
		late.Set("app", "limit", "20", "greeting", "old")
		b := testbed.Bind[settings](early, "app")
		testbed.Bind[settings](late, "app")
		early.Link.Cut()
		unset(t, late, "greeting")
		late.Link.Cut()

		s.Do("FLUSHALL")
		early.Link.Restore()
		early.Logs("wrote it back")
		late.Link.Restore()
		until(t, "the key is deleted again", func() bool { return b.Get().Greeting != "old" })
		assert.Equal(t, map[string]string{"limit": "20"}, testbed.Values(early.Read("app")))
	})
}

func TestWhatWasWrittenBeforeAWriteBackCanBeRolledBack(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator, n := join(t, s, eventsOnly), join(t, s, steady)
		operator.Set("app", "limit", "19", "timeout", "1s")
		operator.Set("app", "limit", "20")
		b := testbed.Bind[settings](n, "app")
		n.Link.Cut()
		s.Do("FLUSHALL")
		_, err := operator.Config("app").Apply(t.Context(), rollcall.Change{Set: map[string]string{"limit": "-1", "greeting": "new"}, Delete: []string{"timeout"}})
		require.NoError(t, err)
		n.Link.Restore()
		until(t, "it is rejected", func() bool { return b.Err() != nil })

		require.NoError(t, operator.Config("app").Wait(t.Context(), operator.RollBack("app", 2)))
		assert.Equal(t, map[string]string{"limit": "20", "timeout": "1s"}, testbed.Values(operator.Read("app")))
	})
}

func TestAProcessThatStartsRightAfterALossGetsTheValues(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly) // it has no resync to notice the loss by
		n.Set("app", "limit", "20")
		testbed.Bind[settings](n, "app")
		s.Do("FLUSHALL")
		assert.Equal(t, 20, testbed.Bind[settings](join(t, s, steady), "app").Get().Limit)
	})
}

func TestABindingSaysWhyItCannotRead(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, steady)
		n.Set("app", "limit", "20")
		b := testbed.Bind[settings](n, "app")
		s.Do("RENAME", key("config:app"), "backup")
		s.Do("SET", key("config:app"), "foreign")
		until(t, "Err tells", func() bool { return b.Err() != nil })
		assert.ErrorContains(t, b.Err(), "WRONGTYPE")
		assert.Equal(t, 20, b.Get().Limit)

		s.Do("RENAME", "backup", key("config:app"))
		until(t, "Err clears", func() bool { return b.Err() == nil })
	})
}

func TestAWriteBackHasFewArgumentsWhateverTheSize(t *testing.T) {
	testbed.Slow(t)
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, steady)
		want := map[string]string{}
		for i := range 3000 {
			want[fmt.Sprint("key-", i)] = fmt.Sprint(i)
		}
		apply(t, n, rollcall.Change{Set: want})
		bind(n)
		n.Link.Intercept(func(f redistest.Frame) {
			var arguments int
			if _, err := fmt.Sscanf(f.Text, "*%d", &arguments); f.Request && err == nil {
				assert.Less(t, arguments, 1100)
				assert.False(t, f.IsScript("m:key-1") && arguments > 30, "the write-back has %d arguments", arguments)
			}
			f.Forward()
		})
		s.Do("FLUSHALL")
		n.Logs("wrote it back")
		assert.Equal(t, want, testbed.Values(n.Read("app")))
	})
}
