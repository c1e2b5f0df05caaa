package httpcall

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestHedges(t *testing.T) {
	type handlers = []http.HandlerFunc
	slow := after(100*ms, echo)
	for name, c := range map[string]struct {
		method   string
		handlers handlers
		from     string
		took     time.Duration
		runs     []int
	}{
		"none for an answer in time":    {"GET", handlers{after(19*ms, echo), echo}, "a", 19 * ms, []int{1, 0}},
		"the hedge wins":                {"GET", handlers{hang, after(ms, echo)}, "b", 21 * ms, []int{1, 1}},
		"for a HEAD too":                {"HEAD", handlers{hang, echo}, "b", 20 * ms, []int{1, 1}},
		"the first wins":                {"GET", handlers{after(30*ms, echo), hang}, "a", 30 * ms, []int{1, 1}},
		"there is one hedge":            {"GET", handlers{slow, slow, echo}, "a", 100 * ms, []int{1, 1, 0}},
		"none for a PUT":                {"PUT", handlers{slow, echo}, "a", 100 * ms, []int{1, 0}},
		"none without a second":         {"GET", handlers{slow}, "a", 100 * ms, []int{1}},
		"a 503 does not win":            {"GET", handlers{slow, status(503)}, "a", 100 * ms, []int{1, 1}},
		"nor does a 500":                {"GET", handlers{after(30*ms, status(500)), slow}, "b", 120 * ms, []int{1, 1}},
		"of two bad ones the last":      {"GET", handlers{after(50*ms, status(503)), status(502)}, "a", 50 * ms, []int{1, 1}},
		"a hedge that breaks is mended": {"GET", handlers{hang, hangUp, echo}, "c", 20 * ms, []int{1, 1, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				f := start(t, "hedge=20ms", c.handlers...)
				got := f.do(f.request(c.method, "/", strings.NewReader("body")))
				require.NoError(t, got.err)
				assert.Equal(t, c.from, got.from)
				assert.Equal(t, c.took, got.took)
				if c.method != "HEAD" && got.status == 200 {
					assert.Equal(t, "body", got.body, "each attempt has the whole body")
				}
				assert.Equal(t, c.runs, f.runs())
				f.failures() // none is in flight
			})
		})
	}
}

func TestTheWinnersBodyIsReadWholeAndTheLoserIsCancelled(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var cancelled atomic.Bool
		chunk := strings.Repeat("x", 8<<10)
		f := start(t, "hedge=20ms timeout=50ms",
			func(w http.ResponseWriter, r *http.Request) {
				hang(w, r)
				cancelled.Store(true)
			},
			func(w http.ResponseWriter, _ *http.Request) {
				for range 64 {
					_, _ = io.WriteString(w, chunk)
					time.Sleep(10 * ms)
				}
			})
		got := f.get("/")
		require.NoError(t, got.err)
		assert.Equal(t, 512<<10, len(got.body))
		assert.True(t, cancelled.Load())
		assert.Equal(t, []int{0, 0}, f.failures(), "losing once is no failure")
	})
}

func TestAHedgeAvoidsAnInstanceThatIsOverdue(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := start(t, "hedge=20ms", hang, hang, after(50*ms, echo))
		f.turn = 1
		var first sync.WaitGroup
		first.Go(func() { assert.Equal(t, "c", f.get("/").from) }) // to b, and overdue from 20 to 70 ms
		time.Sleep(21 * ms)
		f.mu.Lock()
		f.turn = 0
		f.mu.Unlock()
		assert.Equal(t, "c", f.get("/").from, "while b's call is running")
		first.Wait()
		assert.Equal(t, "c", f.get("/").from, "and until b answers again")
		assert.Equal(t, []int{2, 1, 3}, f.runs())
	})
}

// load starts 500 calls a second, and returns the longest time that one took.
func (f *fleet) load(d time.Duration) (longest time.Duration) {
	f.rotate = true
	var calls sync.WaitGroup
	var mu sync.Mutex
	for range d / (2 * ms) {
		calls.Go(func() {
			got := f.get("/")
			assert.NoError(f.t, got.err)
			mu.Lock()
			defer mu.Unlock()
			longest = max(longest, got.took)
		})
		time.Sleep(2 * ms)
	}
	calls.Wait()
	return longest
}

func TestAutoHidesAPauseAndBlamesNobodyButAHangIsSetAside(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var thaw atomic.Int64
		usual := after(3*ms, echo)
		f := start(t, "hedge=auto", func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Until(time.Unix(0, thaw.Load())))
			usual(w, r)
		}, usual, usual)
		assert.Equal(t, 3*ms, f.load(time.Second))
		runs := f.runs()
		assert.Equal(t, 500, runs[0]+runs[1]+runs[2], "no hedge while all is well")

		thaw.Store(time.Now().Add(100 * ms).UnixNano())
		assert.Equal(t, 9*ms, f.load(200*ms), "the usual latency and the least margin, and then the hedge's own")
		assert.Equal(t, []int{0, 0, 0}, f.failures())

		thaw.Store(time.Now().Add(time.Minute).UnixNano())
		assert.Equal(t, 9*ms, f.load(400*ms))
		assert.True(t, f.instances[0].record.Reason().Aside())
	})
}

func TestAHangingInstanceIsSetAsideBeforeTheBudgetRunsOut(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := start(t, "hedge=1ms", hang, echo, echo)
		f.rotate = true
		for range 30 {
			assert.LessOrEqual(t, f.get("/").took, ms)
			time.Sleep(ms)
		}
		assert.True(t, f.instances[0].record.Reason().Aside())
	})
}

// slowToFail gives errors late, as when closing a connection takes a moment.
type slowToFail struct{ http.RoundTripper }

func (s slowToFail) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := s.RoundTripper.RoundTrip(req)
	if err != nil {
		time.Sleep(ms)
	}
	return resp, err
}

func TestAHangCountsThoughTheCallerCancelsOnceItHasItsAnswer(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := start(t, "hedge=20ms", hang, echo)
		f.base = NewBase(slowToFail{f.transport})
		t.Cleanup(f.transport.CloseIdleConnections)
		for range 6 {
			ctx, cancel := context.WithCancel(t.Context())
			assert.Equal(t, "b", f.do(f.request(http.MethodGet, "/", nil).WithContext(ctx)).from)
			cancel()
			time.Sleep(longestStall)
		}
		assert.True(t, f.instances[0].record.Reason().Aside(), "five failures in a row, after the first loss")
	})
}

func TestAnOverdueCallIsHedgedOnceTheBudgetHasRoom(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := start(t, "hedge=20ms", hang, echo)
		var calls sync.WaitGroup
		for range 20 {
			calls.Go(func() { assert.Equal(t, "b", f.get("/").from) })
		}
		time.Sleep(21 * ms)
		assert.Equal(t, []int{20, 13}, f.runs(), "a fifth of the calls, which has begun to fade, and the reserve")
		calls.Wait()
	})
}
