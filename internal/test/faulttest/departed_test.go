package faulttest

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestAnInstanceThatWasSeenToLeaveDoesNotReturnWithARewind(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	s := redistest.Real(t)
	steady, crashing := testbed.Join(t, s, testbed.Steady), testbed.Join(t, s, rollcall.Options{TTL: 2 * time.Second})
	caller := testbed.Join(t, s, testbed.Steady)
	steady.Add("pay", "stays")
	leaving := steady.Add("pay", "unregisters") // its lease is still running after the rewind
	crashing.Add("pay", "crashes")
	caller.Sees("pay", "crashes", "stays", "unregisters")
	lists, err := caller.Watch(t.Context(), "pay")
	require.NoError(t, err)
	s.Do("SAVE")
	require.NoError(t, leaving.Unregister())
	crashing.Crash()
	// Watchers get a list a moment after Instances shows it.
	redistest.Until(t, "the watch has seen both leave", func() bool {
		return slices.Equal(testbed.IDs(testbed.Receive(t, lists)), []string{"stays"})
	})

	s.Restart()
	redistest.Until(t, "the caller has read the old state", func() bool { return caller.Refresh(t.Context()) == nil })
	require.Contains(t, s.Do("HGET", "rollcall:{default}:service:pay", "i:unregisters").Val(), "127.0.0.1:1")
	assert.Empty(t, lists)
	assert.Equal(t, []string{"stays"}, caller.IDs("pay"))
}

func TestANewcomerWhoseLeaseLapsedInAnOutageIsListedOnceItRenews(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	provider, caller := testbed.Join(t, s, testbed.EventsOnly), testbed.Join(t, s, testbed.Steady)
	caller.Sees("pay")
	caller.Link.Cut()
	redistest.Until(t, "it is cut off", func() bool { return !caller.Stats().Connected })
	provider.Add("pay", "a")
	setLease := func(end time.Time) { s.Do("ZADD", "rollcall:{default}:leases:pay", end.UnixMilli(), "i:a") }
	setLease(time.Now().Add(-time.Second))

	caller.Link.Restore()
	redistest.Until(t, "it is back", func() bool { return caller.Refresh(t.Context()) == nil })
	require.Empty(t, caller.IDs("pay"))
	setLease(time.Now().Add(time.Hour)) // a heartbeat, which publishes nothing
	caller.Sees("pay", "a")
}
