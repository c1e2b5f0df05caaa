package release_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/release"
	"github.com/rollcall/rollcall/internal/test/release/peer"
	"github.com/rollcall/rollcall/internal/test/release/puppet/remote"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

func TestAReleasedCallerIsSilentAndReadsTheRecordOfOneThatReports(t *testing.T) {
	beside(t, func(t *testing.T, b *bed) {
		old, caller := b.released(testbed.Steady), b.node(testbed.Steady)
		old.Add("pay", "a")
		old.Do("Pick", remote.Request{Name: "pay", Keys: []string{"1"}})
		testbed.StartLoad(t, 1, func() error {
			_, done, err := caller.Begin(t.Context(), "pay")
			done(rollcall.ErrInternal)
			return err
		})
		operator := ops.Operator{Client: caller.Client}
		redistest.Until(t, "one caller says that pay fails, and the other nothing", func() bool {
			v, err := operator.Overview(t.Context())
			return err == nil && len(v.Findings) == 2 && v.Findings[0].Kind == "failing" && v.Findings[1].Kind == "unreported"
		})
		assert.Len(t, peer.Ask[[]rollcall.Process](old, "Processes", remote.Request{}), 2)

		var traffic rollcall.Traffic
		redistest.Until(t, "today's caller answers", func() bool {
			traffic, _ = caller.Traffic(t.Context(), "pay", 50*time.Millisecond)
			return traffic.Instances["a"].Failures > 0
		})
		assert.Equal(t, 1, traffic.Silent)

		_, err := operator.Release(t.Context(), ops.Release{Service: "pay", Match: "version=v2"}, ops.Steps{Shares: []int{1}})
		require.ErrorContains(t, err, "these callers ignore routes")
		logNoWarning(t, old)
	}, release.Second)
}
