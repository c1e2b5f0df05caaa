//go:build !race

// The race detector allocates, and has sync.Pool drop what it is given. These
// tests are not parallel, since they count for the whole process.

package rollcall_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// hashTable is the size of what ConsistentHash builds for a long list.
const hashTable = 512 << 10

func bytesAllocated(by func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	by()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// callerOf returns a client that has loaded that many instances of "pay". Its
// server is a real one: what miniredis allocates for a background write would count.
func callerOf(t *testing.T, size int, b rollcall.Balancer) *testbed.Node {
	n := testbed.On(t, redistest.Real(t).Admin, rollcall.Options{TTL: eventsOnly.TTL, Balancer: b})
	for i := range size {
		n.Add("pay", fmt.Sprint(i))
	}
	require.Len(t, n.List("pay"), size)
	return n
}

func TestPickAllocatesNothingAndBeginOnce(t *testing.T) {
	const short, long = 3, 40
	require.Greater(t, bytesAllocated(func() { poolOf(rollcall.ConsistentHash(), equals(long)) }), uint64(hashTable), "the long list has the table")
	keyed := make([]context.Context, 1001) // each is new to the table
	for i := range keyed {
		keyed[i] = rollcall.WithKey(t.Context(), fmt.Sprint("user-", i))
	}
	for name, b := range builtIn() {
		for _, size := range []int{short, long} {
			t.Run(fmt.Sprint(name, "/", size), func(t *testing.T) {
				n, picks := callerOf(t, size, b), 0
				assert.Zero(t, testing.AllocsPerRun(len(keyed)-1, func() {
					if _, err := n.Pick(keyed[picks], "pay"); err != nil {
						t.Error(err)
					}
					picks++
				}))
				assert.LessOrEqual(t, testing.AllocsPerRun(1000, func() {
					_, done, _ := n.Begin(keyed[0], "pay")
					done(nil)
				}), 1.0)
			})
		}
	}
}

func TestPickAllocatesNothingUnderARoute(t *testing.T) {
	n := routedCaller(t)
	addInLane(n, "ann", "anns")
	n.Set(rollcall.RoutesConfig, "pay.lanes", "on")
	for _, ctx := range []context.Context{t.Context(), rollcall.WithKey(t.Context(), "user"), rollcall.WithLane(t.Context(), "ann")} {
		assert.Zero(t, testing.AllocsPerRun(1000, func() {
			if _, err := n.Pick(ctx, "pay"); err != nil {
				t.Error(err)
			}
		}))
	}
}

type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func TestARetryUnderConsistentHashBuildsNoTable(t *testing.T) {
	const calls = 20
	n, attempts := callerOf(t, 40, rollcall.ConsistentHash()), 0
	client := httpClient(t, n, roundTripperFunc(func(*http.Request) (*http.Response, error) {
		if attempts++; attempts%2 == 1 {
			return nil, io.ErrUnexpectedEOF
		}
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
	}))
	assert.Less(t, bytesAllocated(func() {
		for i := range calls {
			require.NoError(t, errOf(send(rollcall.WithKey(t.Context(), fmt.Sprint(i)), client, http.MethodGet, "http://pay/", nil)))
		}
	}), uint64(hashTable))
	assert.Equal(t, 2*calls, attempts)
}
