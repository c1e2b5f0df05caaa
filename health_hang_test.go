package rollcall_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
)

// overlapping begins 100 calls a second, each of which ends as answer says. It returns how many each instance got.
func overlapping(ctx context.Context, t *testing.T, p *rollcall.Pool, calls int, answer func(id string) (time.Duration, error)) map[string]int {
	got := map[string]int{}
	for range calls {
		inst, done, err := p.Begin(ctx)
		require.NoError(t, err)
		got[inst.ID]++
		took, err := answer(inst.ID)
		time.AfterFunc(took, func() { done(err) })
		time.Sleep(10 * time.Millisecond)
	}
	return got
}

// hangingBelow has the instances with a lower ID hang, until their callers give up after 500 ms.
func hangingBelow(well string) func(string) (time.Duration, error) {
	return func(id string) (time.Duration, error) {
		if id < well {
			return 500 * time.Millisecond, rollcall.ErrAbandoned
		}
		return time.Millisecond, nil
	}
}

func taking(took time.Duration) func(string) (time.Duration, error) {
	return func(string) (time.Duration, error) { return took, nil }
}

func theFirst(inst rollcall.Instance) bool { return inst.ID == "0" }

func TestCallsLeaveWhatHangsBeforeTheFirstCallerGivesUp(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		balancer         rollcall.Balancer
		hung, of, atMost int
	}{
		"one of three":                   {nil, 1, 3, 15},
		"a preferred instance":           {rollcall.Prefer(theFirst, nil), 1, 3, 29},
		"a preferred zone":               {rollcall.Prefer(firstThree, nil), 3, 6, 45},
		"a zone that has most instances": {rollcall.Prefer(firstThree, nil), 3, 4, 45},
	} {
		for _, goodCallsFirst := range []int{0, 1000} {
			synctest.Test(t, func(t *testing.T) {
				p, lost := poolOf(c.balancer, equals(c.of)), 0
				overlapping(t.Context(), t, p, goodCallsFirst, taking(time.Millisecond))
				got := overlapping(t.Context(), t, p, 3000, hangingBelow(strconv.Itoa(c.hung)))
				for i := range c.hung {
					lost += got[strconv.Itoa(i)]
				}
				assert.LessOrEqual(t, lost, c.atMost, "%s, after %d good calls", name, goodCallsFirst)
				assert.Len(t, inUse(t, p), c.of-c.hung, name)
			})
		}
	}
}

func TestCallsThatAreMerelyLongStayInThePreferredZone(t *testing.T) {
	t.Parallel()
	turn := 0
	for name, answer := range map[string]func(string) (time.Duration, error){
		"a slow service": taking(2 * time.Second),
		"streams":        taking(time.Hour),
		"long polls that are left, between fast calls": func(string) (time.Duration, error) {
			if turn++; turn%10 < 8 {
				return 5 * time.Second, rollcall.ErrAbandoned
			}
			return time.Millisecond, nil
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := poolOf(rollcall.Prefer(theFirst, nil), equals(20))
			got := overlapping(t.Context(), t, p, 450, answer)
			assert.GreaterOrEqual(t, got["0"], 410, "%s: only a part of the first second's calls may leave", name)
			assert.Equal(t, []string{"0"}, inUse(t, p), name)
		})
	}
}

func TestAnInstanceThatOpensWithStreamsGetsItsCallsBackAfterASecond(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := poolOf(rollcall.Prefer(theFirst, nil), equals(3))
		overlapping(t.Context(), t, p, 12, taking(time.Hour))
		assert.Zero(t, overlapping(t.Context(), t, p, 90, taking(time.Millisecond))["0"])
		assert.Equal(t, []string{"0"}, inUse(t, p), "it is not aside")
		overlapping(t.Context(), t, p, 30, taking(time.Millisecond))
		assert.Equal(t, map[string]int{"0": 100}, overlapping(t.Context(), t, p, 100, taking(time.Millisecond)))
	})
}

func TestLongPollsUnderOneKeyStayWithItsInstance(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := poolOf(rollcall.ConsistentHash(), equals(3))
		assert.Len(t, overlapping(rollcall.WithKey(t.Context(), "room"), t, p, 300, taking(time.Minute)), 1)
	})
}

func TestAKeyStaysWithItsInstanceWhileThePoolIsRebuiltAfterADiversion(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx, duringBuild := rollcall.WithKey(t.Context(), "room"), func() {}
		p := poolOf(rollcall.BalancerFunc(func(endpoints []*rollcall.Endpoint) rollcall.Picker {
			duringBuild()
			return rollcall.ConsistentHash().Build(endpoints)
		}), equals(3))
		var got []string
		duringBuild = func() {
			inst, done, _ := p.Begin(ctx)
			done(rollcall.ErrNotSent)
			got = append(got, inst.ID)
		}
		owner, err := p.Pick(ctx)
		require.NoError(t, err)
		overlapping(ctx, t, p, 300, taking(time.Minute))
		assert.Equal(t, []string{owner.ID}, slices.Compact(got))
	})
}

func TestOverdueCallsAreNotDivertedToASideWithLittleOrNoShare(t *testing.T) {
	t.Parallel()
	n := join(t, redistest.Mini(t), rollcall.Options{TTL: time.Minute, Balancer: rollcall.Prefer(theFirst, nil)})
	n.Set(rollcall.RoutesConfig, "pay.split", "version=v1 0%")
	n.Set(rollcall.RoutesConfig, "shop.split", "version=v1 0.1%")
	for _, service := range []string{"pay", "shop", "mail"} {
		for _, id := range []string{"0", "1"} {
			n.Must(rollcall.Instance{Service: service, ID: id, Addr: "127.0.0.1:1", Metadata: map[string]string{"version": "v" + id}})
		}
		n.Sees(service, "0", "1")
	}
	// No call ends. Those to mail, which has no split, show when a diversion begins and ends.
	diverted := false
	until(t, "calls to mail have been diverted, and have returned", func() bool {
		pay, _, _ := n.Begin(t.Context(), "pay")
		assert.Equal(t, "0", pay.ID)
		first, _, _ := n.Begin(t.Context(), "shop")
		second, _, _ := n.Begin(t.Context(), "shop")
		assert.Contains(t, []string{first.ID, second.ID}, "0", "so small a share never has two calls in a row")
		mail, _, _ := n.Begin(t.Context(), "mail")
		diverted = diverted || mail.ID == "1"
		return diverted && mail.ID == "0"
	})
}
