package route_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/call/route"
)

// fleet has an instance of weight 100 for each letter, with that letter as its Metadata "v".
func fleet(letters string) (instances []route.Instance) {
	for _, letter := range letters {
		instances = append(instances, route.Instance{Weight: 100, Metadata: map[string]string{"v": strings.Trim(string(letter), "-")}})
	}
	return instances
}

func splitOf(t *testing.T, text string) route.Split {
	split, err := route.ParseSplit(text)
	require.NoError(t, err)
	return split
}

func percents(groups []route.Group) (shares []float64) {
	for _, g := range groups {
		shares = append(shares, math.Round(g.Share*10_000)/100)
	}
	return shares
}

func TestEachSideGetsItsShareAsFarAsItCanCarry(t *testing.T) {
	for _, c := range []struct {
		why, split, instances string
		want                  []float64
	}{
		{"as asked", "v=b 5%", "aaab", []float64{5, 95}},
		{"a side without instances", "v=b 50%", "aa", []float64{0, 100}},
		{"no others", "v=b 50%", "bb", []float64{100, 0}},
		{"the rest is shared in proportion", "v=b 10%, v=c 30%", "bc", []float64{25, 75, 0}},
		{"the last old instance of a rolling deploy", "v=b 5%", "abbbbbbbbb", []float64{60, 40}},
		{"one new instance", "v=b 100%", "aaaaaaaaab", []float64{40, 60}},
		{"0% while others have room", "v=b 90%, v=c 0%", "aaabcccccc", []float64{40, 0, 60}},
		{"0% last, by weight", "v=b 0%, v=c 0%", "abbbcccccc", []float64{20, 40, 40}},
		{"0% alone", "v=b 0%", "b", []float64{100, 0}},
		{"exactly four times", "v=b 0%", "abbb", []float64{0, 100}},
		{"no instance", "v=b 5%", "", []float64{0, 0}},
	} {
		assert.Equal(t, c.want, percents(splitOf(t, c.split).Sides(fleet(c.instances))), c.why)
	}
}

func TestASideIsFloodedWhenItsShareMoreThanDoubles(t *testing.T) {
	for _, c := range []struct {
		why, split, before, after string
		want                      bool
	}{
		{"each side keeps an instance", "v=b 5%", "aab", "ab", false},
		{"the small side loses its last", "v=b 5%", "aab", "aa", false},
		{"one half takes the other", "v=b 50%", "ab", "b", false},
		{"the large side loses its last", "v=b 5%", "ab", "b", true},
		{"the large side can no longer carry its share", "v=b 5%", "aabbbbbb", "abbbbbb", true},
	} {
		assert.Equal(t, c.want, splitOf(t, c.split).Floods(fleet(c.before), fleet(c.after)), c.why)
	}
	assert.False(t, route.Split(nil).Floods(fleet("ab"), fleet("b")), "without a split")
}

func randomCase(r *rand.Rand) (split route.Split, instances []route.Instance) {
	for i := range r.IntN(5) {
		share := route.Share(r.IntN(int(split.Rest())+1) * r.IntN(2))
		split = append(split, route.Entry{Match: route.Selector{"v": fmt.Sprint(i)}, Share: share})
	}
	for range 1 + r.IntN(20) {
		metadata := map[string]string{"v": fmt.Sprint(r.IntN(6)), "zone": fmt.Sprint(r.IntN(3))}
		instances = append(instances, route.Instance{Weight: 1 + r.IntN(1<<r.IntN(20)), Metadata: metadata})
	}
	return split, instances
}

func TestSharesAddUpAndOverloadNoSide(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		split, instances := randomCase(r)
		weightOf := func(members []int) (weight float64) {
			for _, i := range members {
				weight += float64(instances[i].Weight)
			}
			return weight
		}
		total := weightOf(route.Split(nil).Sides(instances)[0].Members)
		sides, sum := split.Sides(instances), 0.0
		caller := route.Caller{Zone: fmt.Sprint(r.IntN(4)), Peers: map[string]int{"0": r.IntN(3), "1": r.IntN(3), "3": r.IntN(3)}}
		for i, side := range sides {
			most := route.MaxOverload * weightOf(side.Members) / total
			require.LessOrEqual(t, side.Share, most+1e-9)
			require.GreaterOrEqual(t, side.Share, min(most, float64(split.Share(i))/float64(route.All))-1e-9)
			for _, zone := range caller.Zones("zone", side, instances) {
				sum += zone.Share
				require.True(t, zone.Share == 0 || len(zone.Members) > 0)
			}
		}
		require.InDelta(t, 1, sum, 1e-6, "%v", split)
		for _, point := range []uint64{0, r.Uint64(), math.MaxUint64} {
			require.Positive(t, sides[route.KeyRanges(sides).At(point)].Share)
			require.Positive(t, sides[route.NewRanges(sides).At(point)].Share)
		}
	}
}

func TestRaisingAShareOnlyMovesKeysToIt(t *testing.T) {
	r, instances := rand.New(rand.NewPCG(3, 4)), fleet("abcd")
	for range 200 {
		split := splitOf(t, "v=b 0%, v=c 0%, v=d 0%")[:1+r.IntN(3)]
		for i := range split {
			split[i].Share = route.Share(r.IntN(int(15 * route.Percent)))
		}
		raised, side := slices.Clone(split), r.IntN(len(split))
		room := split.Rest()
		if len(split) == 3 { // the third starts in the middle
			room = 20 * route.Percent
		}
		raised[side].Share += route.Share(r.IntN(int(room) + 1))
		serving := instances[:len(split)+1]
		before, after := route.KeyRanges(split.Sides(serving)), route.KeyRanges(raised.Sides(serving))
		got := 0.0
		for n := range 1000 {
			point := route.Point(fmt.Sprint("user-", n))
			if now := after.At(point); now == side {
				got += 0.001
			} else if now != before.At(point) {
				t.Fatalf("from %v to %v, key %d went to side %d", split, raised, n, now)
			}
		}
		require.InDelta(t, float64(raised[side].Share)/float64(route.All), got, 0.05)
	}
}

func TestAKeysPointIsTheSameInEveryRelease(t *testing.T) {
	assert.Equal(t, uint64(0x44bc2cf5ad770999), route.Point("abc"), "XXH64 with the seed 0")
}

func TestARefusedCallGoesToTheOtherSidesByShareAndToZeroLast(t *testing.T) {
	sides, r := splitOf(t, "v=b 60%, v=c 10%, v=d 0%, v=e 0%").Sides(fleet("abce")), rand.New(rand.NewPCG(5, 6))
	counts := map[int]int{}
	for range 4000 {
		counts[route.Instead(sides, 0b00001, r.Uint64()/2)]++
	}
	assert.Len(t, counts, 2)
	assert.InDelta(t, 1000, counts[1], 100)
	assert.Equal(t, 3, route.Instead(sides, 0b10011, r.Uint64()))
	assert.Equal(t, -1, route.Instead(sides, 0b11011, r.Uint64()))
}

func TestNearKeepsTheLoadEvenAndTheRestLocal(t *testing.T) {
	for _, c := range []struct {
		why, instances, callers string
		servesNone              bool
		local                   float64
	}{
		{"like for like", "aabbcc", "abc", false, 1},
		{"a zone with one instance of nine and a third of the callers", "abbbbcccc", "abc", false, 7.0 / 9},
		{"the same with callers that serve nothing", "abbbbcccc", "abc", true, 7.0 / 9},
		{"all callers in the small zone", "abbbbcccc", "aaa", false, 1.0 / 9},
		{"callers where there is no instance", "aabb", "ac", false, 0.5},
		{"instances without a zone", "ab--", "ab", true, 0.5},
	} {
		instances, peers := fleet(c.instances), map[string]int{}
		for _, zone := range c.callers {
			if !c.servesNone {
				peers[string(zone)]++
			}
		}
		loads, local := make([]float64, len(instances)), 0.0
		for _, zone := range c.callers {
			for _, g := range (route.Caller{Zone: string(zone), Peers: peers}).Zones("v", route.Split(nil).Sides(instances)[0], instances) {
				for _, i := range g.Members {
					load := g.Share / float64(len(g.Members)*len(c.callers))
					if loads[i] += load; instances[i].Metadata["v"] == string(zone) {
						local += load
					}
				}
			}
		}
		assert.InDeltaSlice(t, slices.Repeat([]float64{1 / float64(len(loads))}, len(loads)), loads, 1e-9, c.why)
		assert.InDelta(t, c.local, local, 1e-9, c.why)
	}
}
