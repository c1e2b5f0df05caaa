package weighted_test

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/internal/call/weighted"
)

type weights []int

func (w weights) Len() int         { return len(w) }
func (w weights) ID(i int) string  { return fmt.Sprint(i) }
func (w weights) Weight(i int) int { return w[i] }

func (w weights) share(i int) float64 {
	total := 0
	for _, weight := range w {
		total += weight
	}
	return float64(w[i]) / float64(total)
}

func TestARotationInterleavesByWeight(t *testing.T) {
	for _, c := range []struct {
		weights weights
		cycle   []int32
	}{
		{weights{7}, []int32{0}},
		{weights{100, 100, 100}, []int32{0, 1, 2}},
		{weights{200, 100}, []int32{0, 1, 0}},
		{weights{4, 1, 2}, []int32{0, 2, 0, 1, 0, 2, 0}},
		{weights{4096, 1}, nil}, // too long
	} {
		r := weighted.NewRotation(c.weights)
		assert.Equal(t, c.cycle, r.Cycle(), "%v", c.weights)
		first := r.Next()
		for i := range uint64(2 * len(c.cycle)) {
			assert.Equal(t, (first+1+i)%uint64(len(c.cycle)), r.Next(), "%v", c.weights)
		}
	}
}

func TestEachWayOfChoosingGivesTheWeightsTheirShares(t *testing.T) {
	const draws = 20_000
	for _, w := range []weights{{1}, {1, 1}, {1, 2, 7}, {1, 1_000_000}, {100_001, 200_003, 699_997}, slices.Repeat(weights{1, 3}, 10)} {
		shares, slots, rotation := weighted.NewShares(w), weighted.NewSlots(w), weighted.NewRotation(w)
		for name, c := range map[string]struct {
			choose    func(n int) int
			tolerance float64
		}{
			"shares": {func(n int) int { return shares.At(uint64(n) * (math.MaxUint64 / draws)) }, 0.001},
			"slots":  {func(n int) int { return int(slots.Owner(fmt.Sprint("key-", n))) }, 0.015},
			"rotation": {func(int) int {
				if rotation.Cycle() == nil {
					return rotation.Spread()
				}
				return int(rotation.Cycle()[rotation.Next()])
			}, 0.002},
		} {
			got := make([]float64, len(w))
			for n := range draws {
				got[c.choose(n)] += 1.0 / draws
			}
			for i := range w {
				assert.InDelta(t, w.share(i), got[i], c.tolerance, "%s of %v", name, w)
			}
		}
	}
}

func TestAnAbsentEntrysKeysGoWhereTheyWouldWithoutIt(t *testing.T) {
	for _, w := range []weights{{1, 1, 1}, {5, 1, 3, 5}, slices.Repeat(weights{2}, 20)} {
		all, shorter, last := weighted.NewSlots(w), weighted.NewSlots(w[:len(w)-1]), int32(len(w)-1)
		for n := range 500 {
			key := fmt.Sprint(n)
			assert.Equal(t, shorter.Owner(key), all.OwnerWithout(key, func(i int32) bool { return i == last }))
			assert.Contains(t, []int32{shorter.Owner(key), last}, all.Owner(key), "only its own keys move")
		}
		assert.EqualValues(t, -1, all.OwnerWithout("key", func(int32) bool { return true }))
	}
}

func TestTheLeastLoadCountsRecentPicks(t *testing.T) {
	for _, c := range []struct {
		reported, weights []float64
		pause             time.Duration // between picks
		want              []int         // of 12 picks
	}{
		{[]float64{0, 0}, []float64{1, 1}, 0, []int{6, 6}},
		{[]float64{0, 8}, []float64{1, 1}, 0, []int{10, 2}},
		{[]float64{0, 0}, []float64{3, 1}, 0, []int{9, 3}},
		{[]float64{0, 8}, []float64{1, 1}, time.Minute, []int{12, 0}},
	} {
		var loads weighted.Loads
		for i, reported := range c.reported {
			loads = append(loads, weighted.Load{Reported: reported, PerWeight: 1 / c.weights[i], Recent: new(weighted.RecentPicks)})
		}
		got := make([]int, len(loads))
		for n := range time.Duration(12) {
			got[loads.Pick(n*c.pause)]++
		}
		assert.Equal(t, c.want, got, "%+v", c)
	}
}
