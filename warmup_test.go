package rollcall_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestAWarmUpRaisesThePublishedWeightStepByStep(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		caller := join(t, s, eventsOnly)
		lists := watch(t.Context(), t, caller, "pay")
		require.Empty(t, testbed.Receive(t, lists))
		reg := join(t, s, rollcall.Options{TTL: time.Hour, WarmUp: 2 * time.Second}).Add("pay", "a")
		assert.Equal(t, 100, reg.Instance().Weight)

		var weights []int
		for !slices.Contains(weights, 100) {
			weights = append(weights, testbed.Receive(t, lists)[0].Weight)
		}
		assert.IsIncreasing(t, weights)
		assert.Subset(t, []int{10, 20, 30, 40, 50, 60, 70, 80, 90, 100}, weights)
		assert.Greater(t, len(weights), 2)
	})
}

func TestAWarmUpStartsAtATenthAndIsItsOwn(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		slow := join(t, s, rollcall.Options{TTL: time.Hour, WarmUp: time.Hour})
		weights := func() (weights []int) {
			for _, inst := range slow.List("pay") {
				weights = append(weights, inst.Weight)
			}
			return weights
		}
		first := slow.Add("pay", "a")
		slow.Must(rollcall.Instance{Service: "pay", ID: "b", Addr: "127.0.0.1:1", Weight: 3})
		assert.Equal(t, []int{10, 1}, weights())

		require.NoError(t, first.Update(t.Context(), func(inst *rollcall.Instance) { inst.Weight *= 2 }))
		join(t, s, rollcall.Options{TTL: time.Hour, WarmUp: time.Millisecond}).Add("pay", "c")
		until(t, "only the newcomer has warmed up", func() bool { return slices.Equal(weights(), []int{20, 1, 100}) })
	})
}
