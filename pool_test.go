package rollcall_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
)

var errFailed = errors.New("failed")

// call makes calls until one goes to id, and ends that one with outcome.
func call(t *testing.T, p *rollcall.Pool, id string, outcome error) {
	t.Helper()
	for range 100 {
		inst, done, err := p.Begin(t.Context())
		require.NoError(t, err)
		if inst.ID == id {
			done(outcome)
			return
		}
		done(context.Canceled)
	}
	t.Fatal(id, "is not picked")
}

func inUse(t *testing.T, p *rollcall.Pool) []string {
	return slices.Sorted(maps.Keys(tally(t, p, 20)))
}

// begun is inUse for reported calls, each of which ends with no verdict.
func begun(t *testing.T, p *rollcall.Pool) []string {
	ids := map[string]bool{}
	for range 20 {
		inst, done, err := p.Begin(t.Context())
		require.NoError(t, err)
		ids[inst.ID] = true
		done(context.Canceled)
	}
	return slices.Sorted(maps.Keys(ids))
}

func TestAnUnreachableInstanceIsSetAsideForLongerEachTime(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		list := equals(2)
		p := poolOf(nil, list)
		asideFor := func(seconds time.Duration, outcome error) {
			call(t, p, "0", outcome)
			for range 256 { // trials are spaced by calls too
				call(t, p, "1", nil)
			}
			time.Sleep(seconds*time.Second - time.Millisecond)
			assert.Equal(t, []string{"1"}, begun(t, p))
			time.Sleep(2 * time.Millisecond)
			assert.Equal(t, []string{"0", "1"}, begun(t, p))
			assert.Equal(t, []string{"1"}, inUse(t, p), "Pick reports nothing, so it makes no trial")
		}
		for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 30, 30} {
			asideFor(seconds, &net.OpError{Op: "dial", Err: errFailed})
		}
		for range 3 {
			call(t, p, "0", nil)
		}
		assert.Equal(t, []string{"0", "1"}, inUse(t, p))
		asideFor(1, fmt.Errorf("wrapped: %w", rollcall.ErrUnreachable))

		call(t, p, "0", rollcall.ErrUnreachable)
		call(t, p, "1", rollcall.ErrUnreachable)
		assert.Equal(t, []string{"0", "1"}, inUse(t, p), "with no other, the set-aside are tried")
		list[0].Started = time.Now()
		p.Set(list)
		assert.Equal(t, []string{"0"}, inUse(t, p), "a restart ends it")
	})
}

func TestFiveFailuresInARowSetAtMostHalfAside(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := poolOf(nil, equals(4))
		fail := func(id string, times int, outcome error) {
			for range times {
				call(t, p, id, outcome)
			}
		}
		fail("0", 4, errFailed)
		call(t, p, "0", nil)
		fail("0", 4, context.DeadlineExceeded)
		fail("0", 20, fmt.Errorf("the caller left: %w", context.Canceled))
		assert.Len(t, inUse(t, p), 4)
		fail("0", 1, errFailed)
		fail("1", 5, errFailed)
		fail("2", 20, errFailed)
		assert.Equal(t, []string{"2", "3"}, inUse(t, p))
	})
}

func TestStatisticsOutliveABuild(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var e *rollcall.Endpoint
		list := equals(1)
		p := poolOf(rollcall.BalancerFunc(func(endpoints []*rollcall.Endpoint) rollcall.Picker {
			e = endpoints[0]
			return func(context.Context) *rollcall.Endpoint { return endpoints[0] }
		}), list)
		_, first, _ := p.Begin(t.Context())
		list[0].Load = 5
		p.Set(list)
		assert.Equal(t, []int{5, 1}, []int{e.Load, e.InFlight()})

		time.Sleep(40 * time.Millisecond)
		first(nil)
		_, second, _ := p.Begin(t.Context())
		first(errFailed)
		assert.Equal(t, 1, e.InFlight(), "a second done does nothing")
		second(context.Canceled)
		assert.Zero(t, e.InFlight())
		assert.Equal(t, 40*time.Millisecond, e.Latency())
	})
}

// Not parallel: it measures the process's heap.
func TestStateStaysBoundedWhileAddressesChurn(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	for name, b := range builtIn() {
		list := equals(5)
		p := poolOf(b, list)
		before := heap()
		for i := range 10_000 {
			list[1+i%4].ID = fmt.Sprint("churn-", i)
			p.Set(list)
			_, done, _ := p.Begin(rollcall.WithKey(t.Context(), "key"))
			done(nil)
		}
		assert.Less(t, heap()-before, int64(200_000), name) // 20 bytes for each that came and went
		runtime.KeepAlive(p)
	}
}
