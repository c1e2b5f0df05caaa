package rollcall_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// A provider is a process that serves "pay" behind Handler, and answers with its ID.
type provider struct {
	*testbed.Node
	web      *httptest.Server
	reg      *rollcall.Registration
	probes   atomic.Int32
	replaced atomic.Pointer[http.HandlerFunc] // what has taken its address over
}

// A partition has providers whose leases lapse soon, and a caller that has had proof from each.
type partition struct {
	t         *testing.T
	redis     *server
	providers map[string]*provider
	caller    *testbed.Node
	client    *http.Client
}

// The caller's TTL is how long a proof lasts. With this one, no busy machine makes it stale.
var longProofs = steady

func newPartition(t *testing.T, opts rollcall.Options, ids string) *partition {
	testbed.Slow(t)
	t.Parallel()
	p := &partition{t: t, redis: redistest.Mini(t), providers: map[string]*provider{}}
	for id := range strings.SplitSeq(ids, "") {
		pr := &provider{Node: join(t, p.redis, brief)}
		handler := pr.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, http.MethodPost, r.Method, "no probe reaches the application")
			_, _ = io.WriteString(w, id)
		}))
		pr.web, pr.reg = serve(t, pr.Node, id, func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodOptions {
				pr.probes.Add(1)
			}
			if heir := pr.replaced.Load(); heir != nil {
				(*heir)(w, r)
			} else {
				handler.ServeHTTP(w, r)
			}
		})
		p.providers[id] = pr
	}
	p.caller = join(t, p.redis, opts)
	p.client = httpClient(t, p.caller, nil)
	p.reaches(ids)
	return p
}

func (p *partition) call() (string, error) {
	return send(p.t.Context(), p.client, http.MethodPost, "http://pay/", nil)
}

// reaches waits until a dozen calls in a row go to exactly those instances.
func (p *partition) reaches(ids string) {
	p.t.Helper()
	until(p.t, "calls reach "+ids, func() bool {
		var reached []string
		for range 12 {
			id, _ := p.call()
			reached = append(reached, id)
		}
		slices.Sort(reached)
		return strings.Join(slices.Compact(reached), "") == ids
	})
}

// cut returns when the caller's list is left with listed.
func (p *partition) cut(ids string, listed ...string) {
	for id := range strings.SplitSeq(ids, "") {
		p.providers[id].Link.Cut()
	}
	p.caller.Sees("pay", listed...)
}

func (p *partition) reports(ids ...string) {
	p.t.Helper()
	until(p.t, "the caller reports "+strings.Join(ids, " "), func() bool {
		processes, _ := p.caller.Processes(p.t.Context())
		return slices.ContainsFunc(processes, func(process rollcall.Process) bool {
			return len(process.Calls) > 0 && slices.Equal(process.Lapsed["pay"], ids)
		})
	})
}

func TestInstancesThatLoseOnlyRedisKeepTheirCalls(t *testing.T) {
	p := newPartition(t, longProofs, "abc")
	load := testbed.StartLoad(t, 2, func() error { return errOf(p.call()) })
	p.cut("a", "b", "c")
	p.reaches("bc")
	p.cut("bc")
	p.reaches("abc")
	assert.ErrorIs(t, errOf(p.caller.Pick(t.Context(), "pay")), rollcall.ErrNoInstances)
	p.caller.Logs("most leases have lapsed")
	p.reports("a", "b", "c")
	p.caller.DropUnused(time.Now().Add(time.Hour))
	p.caller.DropUnused(time.Now().Add(2 * time.Hour))

	p.providers["a"].Link.Restore()
	p.reports("b", "c")
	p.reaches("abc")
	p.providers["b"].Link.Restore()
	p.reports()
	p.reaches("ab")
	p.caller.Logs("calls go only to listed instances again")
	assert.Empty(t, load.Stop())
}

func TestProbesKeepProofFreshForACallerThatSeldomCalls(t *testing.T) {
	p := newPartition(t, brief, "a")
	a := p.providers["a"]
	p.cut("a")
	until(t, "probes have outlasted the calls' proof", func() bool { return a.probes.Load() >= 4 })
	p.reaches("a")

	t.Cleanup(a.web.CloseClientConnections)
	a.replaced.Store(new(http.HandlerFunc(hangs)))
	p.reports()
	assert.ErrorIs(t, errOf(p.call()), rollcall.ErrNoInstances, "its proof is stale")
	a.replaced.Store(nil)
	a.web.CloseClientConnections()
	p.reports("a")
}

func TestWhatEndsTheCallsToALapsedInstance(t *testing.T) {
	var strangersCalls atomic.Int32
	for name, end := range map[string]func(*partition, *provider){
		"a failure to connect": func(_ *partition, a *provider) { a.web.Close() },
		"an answer without proof": func(p *partition, a *provider) {
			a.replaced.Store(new(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strangersCalls.Add(1) })))
			p.t.Cleanup(func() { assert.EqualValues(p.t, 1, strangersCalls.Load()) })
		},
		"a restart that Redis has not seen": func(p *partition, a *provider) {
			successor := join(p.t, redistest.Mini(p.t), steady)
			successor.Must(a.reg.Instance())
			a.replaced.Store(new(http.HandlerFunc(successor.Handler(http.NotFoundHandler()).ServeHTTP)))
		},
		"its own drain": func(p *partition, a *provider) { require.Error(p.t, a.reg.Drain(p.t.Context())) },
		"an Unregister": func(p *partition, a *provider) { require.Error(p.t, a.reg.Unregister()) },
		"an operator's drain, when Redis has forgotten it": func(p *partition, a *provider) {
			until(p.t, "its record is gone", func() bool { return !p.redis.Admin.HExists(p.t.Context(), key("service:pay"), "i:a").Val() })
			operator := join(p.t, p.redis, steady)
			require.ErrorIs(p.t, operator.SetDraining(p.t.Context(), "pay", "z", true), rollcall.ErrNoInstances)
			require.NoError(p.t, operator.SetDraining(p.t.Context(), "pay", "a", true))
			p.reports("b")
			a.Link.Restore()
			p.caller.Sees("pay", "a")
			assert.True(p.t, p.caller.List("pay")[0].Draining, "the drain outlasts the lapse")
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPartition(t, longProofs, "ab")
			p.cut("ab")
			p.reports("a", "b")
			end(p, p.providers["a"])
			p.reaches("b")
			p.reports("b")
		})
	}
}

func TestAServerWithoutHandlerGetsNoCallsAndNoProbesAfterItsLapse(t *testing.T) {
	p := newPartition(t, longProofs, "a")
	p.providers["a"].replaced.Store(new(http.HandlerFunc(echo)))
	load := testbed.StartLoad(t, 1, func() error { return errOf(p.call()) }) // long enough for a call to ask for proof
	assert.Empty(t, load.Stop())
	p.cut("a")
	assert.ErrorIs(t, errOf(p.call()), rollcall.ErrNoInstances)
	assert.Zero(t, p.providers["a"].probes.Load())
}

func TestWatchConnectedKeepsWhatAnAdapterIsConnectedTo(t *testing.T) {
	p := newPartition(t, brief, "abc")
	var broken sync.Map
	ctx, stop := context.WithCancel(t.Context())
	lists, err := p.caller.WatchConnected(ctx, "pay", func(inst rollcall.Instance, since time.Time) bool {
		assert.GreaterOrEqual(t, time.Since(since), brief.TTL)
		_, isBroken := broken.Load(inst.ID)
		return !isBroken
	})
	require.NoError(t, err)
	shows := func(want string) { // capitals are draining
		t.Helper()
		for got := "?"; got != want; {
			got = ""
			for _, inst := range testbed.Receive(t, lists) {
				got += map[bool]string{false: inst.ID, true: strings.ToUpper(inst.ID)}[inst.Draining]
			}
		}
	}
	shows("abc")
	p.cut("a", "b", "c")
	shows("Abc")
	p.cut("b", "c")
	shows("abc")
	broken.Store("b", true)
	shows("ac")
	require.NoError(t, p.caller.SetDraining(t.Context(), "pay", "c", true))
	shows("aC")
	p.reports("a", "b") // Transport still has proof of b
	require.NoError(t, p.caller.SetDraining(t.Context(), "pay", "a", true))
	shows("C")
	stop()
	for range lists { //nolint:revive // until it closes
	}
}
