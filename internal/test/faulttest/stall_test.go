package faulttest

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// A countingDialer counts a process's connections, with those that it is still
// dialling. While it is stalled, dials hang, as they do once Redis's backlog is full.
type countingDialer struct {
	mu         sync.Mutex
	open, peak int
	stallOver  chan struct{}
}

func (d *countingDialer) add(n int) (peak int, stallOver <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open += n
	d.peak = max(d.peak, d.open)
	return d.peak, d.stallOver
}

func (d *countingDialer) stall() (end func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stallOver = make(chan struct{})
	return func() { close(d.stallOver) }
}

func (d *countingDialer) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if _, stallOver := d.add(1); stallOver != nil {
		select {
		case <-stallOver:
		case <-ctx.Done():
		}
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		d.add(-1)
		return nil, err
	}
	return countedConn{conn, sync.OnceFunc(func() { d.add(-1) })}, nil
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

func TestAStallCostsAProcessAtMostFourConnections(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	s, dialer := redistest.Real(t), new(countingDialer)
	n := testbed.On(t, redis.NewClient(&redis.Options{Addr: s.Addr, Dialer: dialer.dial}), rollcall.Options{TTL: ttl})
	reg := n.Add("pay", "a")
	n.Sees("pay", "a")
	b := testbed.Bind[settings](n, "app")

	thaw, endStall := s.Freeze(), dialer.stall()
	for range 100 { // besides the client's own calls
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		require.Error(t, n.Invalidate(ctx, "users", "1"))
		cancel()
	}
	duringStall, _ := dialer.add(0)
	assert.LessOrEqual(t, duringStall, 4)
	thaw()
	endStall()

	redistest.Until(t, "the lease is renewed", func() bool { return reg.Err() == nil })
	testbed.Join(t, s, testbed.Steady).Set("app", "mode", "back")
	redistest.Until(t, "the setting arrives", func() bool { return b.Get().Mode == "back" })
	peak, _ := dialer.add(0)
	assert.LessOrEqual(t, peak, 4)
}

type picky struct {
	Mode string `config:"mode" default:"fine"`
}

func (p picky) Validate() error {
	if p.Mode == "refused" {
		return assert.AnError
	}
	return nil
}

func TestASubscriptionFollowsTheCommandsAwayFromADemotedMaster(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	old, promoted := redistest.StartReplicated(t)
	opts := rollcall.Options{TTL: time.Minute, RefreshInterval: 200 * time.Millisecond}
	binder, watcher := testbed.Join(t, old, opts), testbed.Join(t, old, opts)
	testbed.Bind[picky](binder, "app")
	require.NoError(t, errOf(watcher.Config("app").Watch(t.Context())))

	old.Replicated(promoted)
	promoted.Do("REPLICAOF", "NO", "ONE")
	old.Demote()
	binder.Link.Redirect(promoted.Addr, nil)
	watcher.Link.Redirect(promoted.Addr, nil)

	const channel = "rollcall:{default}:0:config:app"
	redistest.Until(t, "both have moved, with nothing published", func() bool {
		return promoted.Admin.PubSubNumSub(t.Context(), channel).Val()[channel] == 2
	})
	change := rollcall.Change{Set: map[string]string{"mode": "refused"}}
	_, err := testbed.Join(t, promoted, opts).Config("app").Check(t.Context(), change)
	assert.ErrorContains(t, err, assert.AnError.Error())
}
