package rollcall_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestAFirstWriteThatLandsAgainAfterAWipeLeavesOneStartTime(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, rollcall.Options{TTL: 3 * time.Second})
		n.Add("other", "so that Redis has the script")
		frames := capture(n, `"addr"`)
		reg := n.Add("pay", "a")
		register, first := testbed.Receive(t, frames), reg.Instance().Started
		n.Link.Cut()
		until(t, "it is cut off", func() bool { return !n.Stats().Connected })
		s.Do("FLUSHALL")
		register.Replay(t, s)
		second := stored(t, s, "pay")[0].Started
		require.NotEqual(t, first, second)

		n.Link.Restore()
		until(t, "the owner has Redis's start time", func() bool { return reg.Instance().Started.Equal(second) })
	})
}

func TestAFirstWriteThatLandsAgainAfterAWipeDisplacesNoSuccessor(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, rollcall.Options{TTL: 3 * time.Second})
		n.Add("other", "so that Redis has the script")
		frames := capture(n, `"addr"`)
		earlier := n.Add("pay", "a")
		register := testbed.Receive(t, frames)
		require.NoError(t, earlier.Unregister())
		later := n.Add("pay", "a")
		n.Link.Cut()
		until(t, "it is cut off", func() bool { return !n.Stats().Connected })
		s.Do("FLUSHALL")
		register.Replay(t, s)

		n.Link.Restore()
		require.NoError(t, later.Update(t.Context(), setLoad(1)))
		assert.Equal(t, []rollcall.Instance{later.Instance()}, stored(t, s, "pay"))
	})
}
