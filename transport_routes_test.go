package rollcall_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// Package httpcall tests what the settings do. These tests show that a route reaches it.

func hangs(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// attemptsOf returns a function that gives the calls so far, by instance.
func attemptsOf(t *testing.T, n *testbed.Node) func(count int) []rollcall.Call {
	var mu sync.Mutex
	var calls []rollcall.Call
	n.OnCall(func(_ context.Context, call rollcall.Call) {
		mu.Lock()
		defer mu.Unlock()
		calls = append(calls, call)
	})
	return func(count int) (got []rollcall.Call) {
		until(t, "the attempts have ended", func() bool {
			mu.Lock()
			defer mu.Unlock()
			got = slices.Clone(calls)
			return len(got) >= count
		})
		slices.SortStableFunc(got, func(a, b rollcall.Call) int { return int(a.Instance.ID[0]) - int(b.Instance.ID[0]) })
		return got
	}
}

func TestARoutesRetriesHedgesAndTimeoutsShowInCallsAndInTheLog(t *testing.T) {
	unavailable := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }
	for _, c := range []struct {
		setting, value string
		first          http.HandlerFunc
		attempts       []string
		logged         string
	}{
		{"retries", "1", unavailable, []string{"a: status 503", "b retry: <nil>"}, "calls are being retried"},
		{"hedge", "1ms", hangs, []string{"a: context canceled", "b hedge: <nil>"}, "calls are being hedged"},
		{"timeout", "200ms", hangs, []string{"a timeout: no answer within the route's timeout of 200ms"}, "calls run into the route's timeouts"},
	} {
		t.Run(c.setting, func(t *testing.T) {
			n, _ := ordered(t)
			require.NoError(t, n.Config(rollcall.RoutesConfig).Set(t.Context(), "pay."+c.setting, c.value))
			arrived := make(chan struct{})
			serve(t, n, "a", func(w http.ResponseWriter, r *http.Request) {
				close(arrived)
				c.first(w, r)
			})
			serve(t, n, "b", func(http.ResponseWriter, *http.Request) { <-arrived })
			attempts := attemptsOf(t, n)
			_, err := send(t.Context(), httpClient(t, n, nil), http.MethodGet, "http://pay/", nil)
			assert.Equal(t, c.setting == "timeout", err != nil, err)

			var got []string
			for _, call := range attempts(len(c.attempts)) {
				marks := map[bool]string{true: " retry"}[call.Retry] + map[bool]string{true: " hedge"}[call.Hedge] + map[bool]string{true: " timeout"}[call.RouteTimeout]
				got = append(got, fmt.Sprintf("%s%s: %v", call.Instance.ID, marks, call.Err))
			}
			assert.Equal(t, c.attempts, got)
			n.Logs(c.logged)
		})
	}
}

func TestEveryWayThatTimeRunsOutIsADeadline(t *testing.T) {
	n, _ := ordered(t)
	cancels := make(chan chan struct{}, 1)
	serve(t, n, "a", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/body" {
			_ = http.NewResponseController(w).Flush()
		}
		time.Sleep(2 * time.Millisecond) // a call that was given under 1 ms is not reported
		close(<-cancels)
		hangs(w, r)
	})
	attempts, transport := attemptsOf(t, n), httpClient(t, n, nil).Transport

	// http.Client.Timeout closes Request.Cancel when the context is due, which may be before that ends.
	for i, path := range []string{"/headers", "/body"} {
		ctx := &dueOnDemand{Context: t.Context(), due: make(chan struct{})}
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://pay"+path, nil)
		require.NoError(t, err)
		req.Cancel = ctx.due //nolint:staticcheck // as http.Client.Timeout does
		cancels <- ctx.due
		resp, err := transport.RoundTrip(req)
		if err == nil {
			_, err = resp.Body.Read(make([]byte, 1))
			require.NoError(t, resp.Body.Close())
		}
		require.Error(t, err)
		assert.ErrorIs(t, attempts(i + 1)[i].Err, context.DeadlineExceeded, path)
	}
}

// A dueOnDemand context is past its deadline once due is closed, and has not noticed yet.
type dueOnDemand struct {
	context.Context
	due chan struct{}
}

func (c *dueOnDemand) Deadline() (time.Time, bool) {
	select {
	case <-c.due:
		return time.Now(), true
	default:
		return time.Now().Add(time.Hour), true
	}
}
