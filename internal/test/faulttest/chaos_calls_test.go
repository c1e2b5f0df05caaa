package faulttest

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// A role is a service of a namespace. Each has three providers and one caller.
type role struct{ namespace, service string }

var roles = []role{{"default", "pay"}, {"default", "cart"}, {"staging", "pay"}}

// A host is an address, at which one provider after another runs.
type host struct {
	web      *httptest.Server
	provider atomic.Pointer[provider]
}

type provider struct {
	*testbed.Node
	role
	id      string
	handler http.Handler
	calls   atomic.Int64
}

type callChaos struct {
	t       *testing.T
	random  *rand.Rand
	redis   *redistest.Server
	hosts   []*host
	callers map[role]*testbed.Node
	started int // providers
}

// TestChaosOfCalls has POSTs go on while providers lose Redis, and crash and leave their
// addresses to other services. No call may be lost, or run where it was not meant to.
func TestChaosOfCalls(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	c := &callChaos{t: t, random: rand.New(rand.NewPCG(*chaosSeed, 0)), redis: redistest.Real(t), callers: map[role]*testbed.Node{}}
	for _, r := range slices.Repeat(roles, 3) {
		h := new(host)
		h.web = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { h.provider.Load().handler.ServeHTTP(w, r) }))
		t.Cleanup(h.web.Close)
		c.run(h, r)
		c.hosts = append(c.hosts, h)
	}
	for _, r := range roles {
		load := c.call(r)
		defer func() { assert.Empty(t, load.Stop(), "seed %d", *chaosSeed) }()
	}

	for round, began := 0, time.Now(); !t.Failed() && (round < 3 || time.Since(began) < *chaosFor); round++ {
		c.calm()
		r := pick(c.random, roles)
		faults := []func(role){c.cutOff, c.swapAnAddress}
		for _, i := range c.random.Perm(len(faults)) {
			faults[i](r)
		}
	}
	c.calm()
}

// run starts a provider at h, in place of one that has crashed.
func (c *callChaos) run(h *host, r role) {
	c.started++
	p := &provider{Node: testbed.Join(c.t, c.redis, rollcall.Options{Namespace: r.namespace, TTL: time.Second}), role: r, id: fmt.Sprint(c.started)}
	p.handler = p.Handler(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		meantFor, _ := io.ReadAll(req.Body)
		assert.Equal(c.t, fmt.Sprint(r), string(meantFor), "seed %d", *chaosSeed)
		p.calls.Add(1)
	}))
	p.Must(rollcall.Instance{Service: r.service, ID: p.id, Addr: h.web.Listener.Addr().String()})
	h.provider.Store(p)
}

func (c *callChaos) call(r role) *testbed.Load {
	// A proof lasts for the caller's TTL, which is long so that a busy machine makes none stale.
	caller := testbed.Join(c.t, c.redis, rollcall.Options{Namespace: r.namespace, TTL: time.Minute, RefreshInterval: 100 * time.Millisecond})
	c.callers[r] = caller
	client := &http.Client{Transport: caller.Transport(nil)}
	c.t.Cleanup(client.CloseIdleConnections)
	return testbed.StartLoad(c.t, 1, func() error {
		time.Sleep(5 * time.Millisecond)
		resp, err := client.Post("http://"+r.service+"/", "text/plain", strings.NewReader(fmt.Sprint(r)))
		if err != nil {
			return err
		}
		if resp.StatusCode != http.StatusOK {
			err = fmt.Errorf("%v: %s", r, resp.Status)
		}
		_ = resp.Body.Close()
		return err
	})
}

func (c *callChaos) hostsOf(r role) []*host {
	return slices.DeleteFunc(slices.Clone(c.hosts), func(h *host) bool { return h.provider.Load().role != r })
}

// allGetCalls waits until each of r's providers has had more.
func (c *callChaos) allGetCalls(r role) {
	for _, h := range c.hostsOf(r) {
		p := h.provider.Load()
		before := p.calls.Load()
		redistest.Until(c.t, fmt.Sprint(r, p.id, " gets calls"), func() bool { return p.calls.Load() > before+1 })
	}
}

// cutOff takes Redis from all of r's providers, until their leases have lapsed.
func (c *callChaos) cutOff(r role) {
	c.allGetCalls(r)
	for _, h := range c.hostsOf(r) {
		if link := h.provider.Load().Link; c.random.IntN(2) == 0 {
			link.Cut()
		} else {
			link.BlackHole(redistest.Everything)
		}
	}
	c.callers[r].Sees(r.service)
	c.allGetCalls(r)
}

// swapAnAddress crashes a provider of r and one of another role. Each is replaced at the other's address.
func (c *callChaos) swapAnAddress(r role) {
	other := pick(c.random, slices.DeleteFunc(slices.Clone(roles), func(other role) bool { return other == r }))
	ours, theirs := pick(c.random, c.hostsOf(r)), pick(c.random, c.hostsOf(other))
	ours.provider.Load().Crash()
	theirs.provider.Load().Crash()
	c.run(ours, other)
	c.run(theirs, r)
}

// calm gives Redis back, and waits until the callers list exactly the running providers.
func (c *callChaos) calm() {
	for _, h := range c.hosts {
		h.provider.Load().Link.Restore()
	}
	for _, r := range roles {
		var running []string
		for _, h := range c.hostsOf(r) {
			running = append(running, h.provider.Load().id)
		}
		slices.Sort(running)
		c.callers[r].Sees(r.service, running...)
		c.allGetCalls(r)
	}
}
