package copies_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func watch(t *testing.T, n *node) <-chan rollcall.ConfigState {
	t.Helper()
	states, err := n.Config("app").Watch(t.Context())
	require.NoError(t, err)
	return states
}

func configs(t *testing.T, n *node) []string {
	t.Helper()
	names, err := n.Configs(t.Context())
	require.NoError(t, err)
	return names
}

func TestWatchSendsEachChangeAndCreatesNothing(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		writer, n := join(t, s, eventsOnly), join(t, s, eventsOnly)
		states := watch(t, n)
		assert.Equal(t, n.Read("app"), testbed.Receive(t, states))
		assert.NotContains(t, s.Keys(), key("config:app"))
		assert.Empty(t, configs(t, n))

		writer.Set("app", "a", "1", "b", "")
		assert.Equal(t, n.Read("app"), testbed.Receive(t, states))
		unset(t, writer, "a")
		assert.Equal(t, map[string]rollcall.Entry{"b": {IsSet: true, Revision: 1}}, testbed.Receive(t, states).Entries)
		apply(t, writer, rollcall.Change{Secrets: []string{"b"}})
		assert.True(t, testbed.Receive(t, states).Entries["b"].Secret)

		writer.Set("app", "b", "")
		refresh(t, n)
		assert.Empty(t, states, "nothing has changed")
	})
}

func TestASlowWatcherGetsTheLatest(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly)
		states := watch(t, n)
		for i := range 5 {
			n.Set("app", "a", fmt.Sprint(i))
		}
		assert.Equal(t, map[string]string{"a": "4"}, testbed.Values(testbed.Receive(t, states)))
	})
}

func TestAWatchEndsWithItsContextOrTheClient(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly)
		ctx, cancel := context.WithCancel(t.Context())
		first, err := n.Config("app").Watch(ctx)
		require.NoError(t, err)
		second := watch(t, n)
		ends := func(states <-chan rollcall.ConfigState) {
			testbed.Receive(t, states)
			assert.Zero(t, testbed.Receive(t, states))
		}
		cancel()
		ends(first)
		require.NoError(t, n.Close())
		ends(second)

		_, err = n.Config("app").Watch(t.Context())
		assert.ErrorIs(t, err, rollcall.ErrClosed)
		_, err = join(t, s, eventsOnly).Config("").Watch(t.Context())
		assert.ErrorIs(t, err, rollcall.ErrInvalid)
	})
}

func TestAWatcherWritesBack(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, steady)
		n.Set("app", "a", "1")
		states := watch(t, n)
		testbed.Receive(t, states)
		s.Do("FLUSHALL")
		refresh(t, n)
		assert.Equal(t, map[string]string{"a": "1"}, testbed.Values(n.Read("app")))
		assert.Equal(t, n.Read("app"), testbed.Receive(t, states), "with the version that a write now needs")
	})
}

func TestDeleteRemovesAConfigThatIsNotBound(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, steady)
		cfg := n.Config("app")
		require.NoError(t, cfg.Delete(t.Context(), ""), "there is none")
		b := bind(n)
		n.Set("app", "limit", "19")
		outdated := n.Read("app").Version
		n.Set("app", "limit", "20")
		require.ErrorIs(t, cfg.Delete(t.Context(), ""), rollcall.ErrConflict)
		require.NoError(t, b.Close())
		require.ErrorIs(t, cfg.Delete(t.Context(), outdated), rollcall.ErrConflict)
		assert.Len(t, n.History("app"), 2)

		states := watch(t, n)
		require.NoError(t, cfg.Delete(t.Context(), n.Read("app").Version))
		assert.Empty(t, testbed.Receive(t, states).Entries)
		assert.Empty(t, n.Read("app").Entries)
		assert.Empty(t, n.History("app"))
		assert.Empty(t, configs(t, n))

		n.Set("app", "undeclared", "1")
		assert.Len(t, n.History("app"), 1)
		assert.Equal(t, []string{"app"}, configs(t, n))
	})
}

func TestADeletedConfigStaysDeleted(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator, straggler := join(t, s, steady), join(t, s, steady)
		operator.Set("app", "a", "1")
		watch(t, straggler)
		watch(t, operator)
		rewind := backUp(t, s)
		straggler.Link.Cut()
		require.NoError(t, operator.Config("app").Delete(t.Context(), ""))
		straggler.Link.Restore()
		for _, lose := range []func(){func() {}, rewind, func() { s.Do("FLUSHALL") }} {
			lose()
			refresh(t, straggler, operator)
			assert.Empty(t, operator.Read("app").Entries)
			assert.Empty(t, operator.History("app"))
			assert.Empty(t, configs(t, operator))
		}
	})
}
