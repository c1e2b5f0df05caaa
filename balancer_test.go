package rollcall_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// weighted returns instances with the IDs "0", "1" and so on.
func weighted(weights ...int) []rollcall.Instance {
	instances := make([]rollcall.Instance, len(weights))
	for i, weight := range weights {
		instances[i] = rollcall.Instance{ID: fmt.Sprint(i), Addr: fmt.Sprintf("10.0.0.1:%d", i+1), Weight: weight}
	}
	return instances
}

func equals(n int) []rollcall.Instance { return weighted(make([]int, n)...) }

func poolOf(b rollcall.Balancer, instances []rollcall.Instance) *rollcall.Pool {
	p := rollcall.NewPool(b)
	p.Set(instances)
	return p
}

func pick(ctx context.Context, t *testing.T, p *rollcall.Pool) string {
	inst, err := p.Pick(ctx)
	assert.NoError(t, err)
	return inst.ID
}

func tally(t *testing.T, p *rollcall.Pool, picks int) map[string]int {
	counts := map[string]int{}
	for range picks {
		counts[pick(t.Context(), t, p)]++
	}
	return counts
}

func builtIn() map[string]rollcall.Balancer {
	everyOne := func(rollcall.Instance) bool { return true }
	return map[string]rollcall.Balancer{
		"RoundRobin": rollcall.RoundRobin(), "Random": rollcall.Random(), "LeastLoad": rollcall.LeastLoad(),
		"LeastLatency": rollcall.LeastLatency(), "ConsistentHash": rollcall.ConsistentHash(),
		"Only": rollcall.Only(everyOne, nil), "Prefer": rollcall.Prefer(everyOne, nil),
	}
}

func TestWeightsGiveTheirShares(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	rebuilds := map[string]func(list []rollcall.Instance, i int){
		"never":        nil,
		"for a Load":   func(list []rollcall.Instance, i int) { list[0].Load = i % 2 },
		"for restarts": func(list []rollcall.Instance, i int) { list[0].Started = time.Unix(int64(i), 0) },
	}
	for _, name := range []string{"RoundRobin", "Random", "ConsistentHash"} {
		for why, rebuild := range rebuilds {
			for _, list := range [][]rollcall.Instance{weighted(1, 2, 7), weighted(100_001, 200_003, 699_997)} {
				const picks = 20_000 // 2% is over six standard deviations
				p, counts := poolOf(builtIn()[name], list), map[string]float64{}
				for i := range picks {
					counts[pick(rollcall.WithKey(t.Context(), fmt.Sprint(i)), t, p)] += 1.0 / picks
					if rebuild != nil {
						rebuild(list, i)
						p.Set(list)
					}
				}
				assert.InDeltaMapValues(t, map[string]float64{"0": 0.1, "1": 0.2, "2": 0.7}, counts, 0.02, "%s, rebuilt %s", name, why)
			}
		}
	}
}

func TestRoundRobinIsExactAndInterleaved(t *testing.T) {
	t.Parallel()
	list := weighted(500, 500, 1000)
	p := poolOf(nil, list)
	for i := range 20 {
		assert.Equal(t, map[string]int{"0": 1, "1": 1, "2": 2}, tally(t, p, 4))
		pick(t.Context(), t, p)
		list[i%3].Load++
		p.Set(list)
	}
}

func TestTrafficFollowsAChangeOfWeight(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n, caller := join(t, s, eventsOnly), join(t, s, eventsOnly)
		n.Add("pay", "a")
		reg := n.Add("pay", "b")
		caller.Sees("pay", "a", "b")
		require.NoError(t, reg.Update(t.Context(), func(i *rollcall.Instance) { i.Weight = 300 }))
		until(t, "the weight arrives", func() bool { return caller.List("pay")[1].Weight == 300 })
		counts := map[string]int{}
		for range 400 {
			inst, _ := caller.Pick(t.Context(), "pay")
			counts[inst.ID]++
		}
		assert.Equal(t, map[string]int{"a": 100, "b": 300}, counts)
	})
}

func TestOptionsChooseABalancerByService(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		is := func(id string) rollcall.Balancer {
			return rollcall.Only(func(i rollcall.Instance) bool { return i.ID == id }, nil)
		}
		broken := rollcall.BalancerFunc(func([]*rollcall.Endpoint) rollcall.Picker { panic("in Build") })
		n := join(t, s, rollcall.Options{Balancer: is("a"), Balancers: map[string]rollcall.Balancer{"special": is("b"), "broken": broken}})
		for service, want := range map[string]string{"plain": "a", "special": "b", "broken": ""} {
			n.Add(service, "a")
			n.Add(service, "b")
			inst, _ := n.Pick(t.Context(), service)
			assert.Equal(t, want, inst.ID)
		}
		assert.ErrorContains(t, errOf(n.Pick(t.Context(), "broken")), "in Build")
		assert.Equal(t, 1, n.Log.Count("in Build"))
	})
}

func TestExtremeWeightsDoNoHarm(t *testing.T) {
	t.Parallel()
	for name, b := range builtIn() {
		counts := tally(t, poolOf(b, weighted(math.MinInt, -1, math.MaxInt, math.MaxInt)), 1000)
		assert.Greater(t, min(counts["2"], counts["3"]), 150, name)
	}
}

func TestConsistentHash(t *testing.T) {
	t.Parallel()
	const keys = 100_000
	list := equals(100)
	shuffled := equals(100)
	rand.Shuffle(100, func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
	p, elsewhere, without := poolOf(rollcall.ConsistentHash(), list), poolOf(rollcall.ConsistentHash(), shuffled), poolOf(rollcall.ConsistentHash(), list[1:])
	counts, moved := map[string]int{}, 0
	for i := range keys {
		ctx := rollcall.WithKey(t.Context(), fmt.Sprint("user-", i))
		owner := pick(ctx, t, p)
		counts[owner]++
		if owner != pick(ctx, t, elsewhere) {
			t.Fatal("two processes disagree")
		}
		if owner != pick(ctx, t, without) {
			moved++
		}
	}
	for id, count := range counts {
		assert.LessOrEqual(t, count, keys/100*125/100, id)
	}
	assert.Equal(t, counts["0"], moved, "only the keys of the one that left")
	assert.LessOrEqual(t, moved, keys*2/100)
	assert.Len(t, tally(t, p, 5000), 100, "without a key it is random")
}

// Releases run side by side, so they must send a key to the same instance.
func TestConsistentHashNeverChanges(t *testing.T) {
	t.Parallel()
	p, owners := poolOf(rollcall.ConsistentHash(), weighted(1, 1, 1, 2, 2, 3, 3, 3, 4, 5)), ""
	for i := range 40 {
		owners += pick(rollcall.WithKey(t.Context(), fmt.Sprint(i)), t, p)
	}
	assert.Equal(t, "6889656970847575669891716779159603979591", owners)
}

func TestLeastLoadSpreadsABurst(t *testing.T) {
	t.Parallel()
	list := equals(3)
	list[0].Load, list[1].Load, list[2].Load = 0, 30, 1000
	p := poolOf(rollcall.LeastLoad(), list)
	picked := make(chan string, 100)
	var wg sync.WaitGroup
	for range 100 {
		wg.Go(func() { picked <- pick(t.Context(), t, p) })
	}
	wg.Wait()
	counts := map[string]int{}
	for _, id := range drain(picked) {
		counts[id]++
	}
	assert.Equal(t, map[string]int{"0": 65, "1": 35}, counts)

	list[0].Load = 1 // a new report replaces the guess
	p.Set(list)
	assert.Equal(t, map[string]int{"0": 50}, tally(t, p, 50))
}

func TestLeastLoadStaysEvenWhileNoLoadChanges(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := poolOf(rollcall.LeastLoad(), equals(1))
		for second := range 40 {
			if second == 5 {
				p.Set(equals(2))
			}
			if counts := tally(t, p, 100); second > 10 {
				assert.Equal(t, map[string]int{"0": 50, "1": 50}, counts)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestLeastLatencyAvoidsTheSlowAndReturnsToIt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := poolOf(rollcall.LeastLatency(), equals(5))
		shareOfFirst := func(slowdown time.Duration, outcome error) float64 {
			const calls = 5000
			count := 0
			for range calls {
				inst, done, err := p.Begin(t.Context())
				require.NoError(t, err)
				took := time.Millisecond
				if inst.ID == "0" {
					count, took, err = count+1, took*slowdown, outcome
				}
				time.Sleep(took)
				done(err)
			}
			return float64(count) / calls
		}
		assert.Less(t, shareOfFirst(10, nil), 0.05)
		assert.Greater(t, shareOfFirst(1, nil), 0.1)
		assert.Less(t, shareOfFirst(0, errFailed), 0.05, "failing at once is not being fast")
	})
}

func TestOnlyAndPrefer(t *testing.T) {
	t.Parallel()
	list := equals(3)
	list[1].Metadata = map[string]string{"zone": "a"}
	inZone := func(i rollcall.Instance) bool { return i.Metadata["zone"] == "a" }
	strict, lenient := poolOf(rollcall.Only(inZone, nil), list), poolOf(rollcall.Prefer(inZone, nil), list)
	assert.Equal(t, map[string]int{"1": 4}, tally(t, strict, 4))
	assert.Equal(t, map[string]int{"1": 4}, tally(t, lenient, 4))

	list[1].Draining = true
	strict.Set(list)
	lenient.Set(list)
	assert.ErrorIs(t, errOf(strict.Pick(t.Context())), rollcall.ErrNoInstances)
	assert.Equal(t, map[string]int{"0": 2, "2": 2}, tally(t, lenient, 4))
}
