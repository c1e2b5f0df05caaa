package copies_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// bindWithSecretGreeting binds "own" over "app", and marks the key in "own" alone.
func bindWithSecretGreeting(t *testing.T, n *node) {
	_, err := n.Config("own").Apply(t.Context(), rollcall.Change{Secrets: []string{"greeting"}})
	require.NoError(t, err)
	_, err = rollcall.BindWith[settings](t.Context(), n.Config("own"), rollcall.BindOptions{Shared: []*rollcall.Config{n.Config("app")}})
	require.NoError(t, err)
	until(t, "the key is declared secret", func() bool { return n.Read("app").Entries["greeting"].Secret })
}

func TestWatchTakesAKeyForSecretThatIsOnlyDeclaredSo(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		writer := join(t, s, eventsOnly)
		writer.Set("app", "greeting", "public")
		early := watch(t, join(t, s, steady))
		assert.False(t, testbed.Receive(t, early).Entries["greeting"].Secret)

		service := join(t, s, eventsOnly)
		bindWithSecretGreeting(t, service)
		assert.True(t, testbed.Receive(t, watch(t, join(t, s, eventsOnly))).Entries["greeting"].Secret, "a watch that starts later")

		hasSecret := func(value string) {
			writer.Set("app", "greeting", value)
			entry := testbed.Receive(t, early).Entries["greeting"]
			for entry.Value != value {
				entry = testbed.Receive(t, early).Entries["greeting"]
			}
			assert.True(t, entry.Secret, value)
		}
		hasSecret("after the declaration")
		service.Crash()
		s.Do("DEL", key("declarations:app"))
		hasSecret("after Redis has lost the declaration")
		assert.False(t, s.Admin.HExists(t.Context(), key("config:app"), "s:greeting").Val(), "looking marks nothing")
	})
}

func TestASavedCopyKeepsItsDeclaredSecrets(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	service, watcher := eventsOnly, eventsOnly
	service.StateDir, watcher.StateDir = t.TempDir(), t.TempDir()
	join(t, s, eventsOnly).Set("app", "greeting", "hunter2")
	bound, watching := join(t, s, service), join(t, s, watcher)
	bindWithSecretGreeting(t, bound)
	watch(t, watching)
	require.NoError(t, watching.Close())
	require.NoError(t, bound.Close())

	for saver, opts := range map[string]rollcall.Options{"a binding": service, "a watch": watcher} {
		n := join(t, s, opts)
		n.Link.Cut()
		assert.Equal(t, rollcall.Entry{Value: "hunter2", IsSet: true, Secret: true, Revision: 1}, testbed.Receive(t, watch(t, n)).Entries["greeting"], saver)
	}
}
