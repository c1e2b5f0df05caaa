package feed_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/feed"
	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/store"
)

const (
	ttl      = 10 * time.Second
	interval = ttl / 4
)

var (
	name    = store.Feed{Kind: store.KindService, Name: "pay"}
	errDown = errors.New("connection refused")
)

// A world is a hub on a fake Redis that holds one feed, and a view that notes what it is told.
type world struct {
	t    *testing.T
	link *link.Link
	hub  *feed.Hub

	mu          sync.Mutex
	version     store.Version
	writes      int
	down        bool
	conn        *fakeConn
	connections int
	told        []string
	gate        chan struct{} // if not nil, Load and Apply wait for it
	loadsDoHarm bool
	saved       bool
	applyTakes  time.Duration
}

// inWorld runs test on a fake clock.
func inWorld(t *testing.T, test func(w *world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, link: link.New(ttl, interval, slog.New(slog.DiscardHandler)), version: store.Version{Epoch: "e", Counter: 1, Token: "t"}}
		w.hub = feed.NewHub(w.link, w)
		defer w.link.End()
		test(w)
	})
}

func (w *world) with(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *world) tryFollow(ctx context.Context) (*feed.Feed, error) {
	f, _, err := feed.Follow(ctx, w.hub, name, func() view { return view{w} })
	return f, err
}

// follow forgets the first load.
func (w *world) follow() *feed.Feed {
	f, err := w.tryFollow(w.t.Context())
	require.NoError(w.t, err)
	w.expect("load 1")
	return f
}

// write changes the feed, and returns the event without publishing it.
func (w *world) write() store.Receipt {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.writes++
	before := w.version.String()
	w.version = store.Version{Epoch: w.version.Epoch, Counter: w.version.Counter + 1, Token: fmt.Sprint("w", w.writes)}
	after := w.version.String()
	return store.Receipt{Version: w.version, Event: fmt.Sprintf("%d:%s%d:%s", len(before), before, len(after), after)}
}

func (w *world) publish(receipts ...store.Receipt) {
	for _, r := range receipts {
		w.connection().deliveries <- store.Delivery{Channel: name.Name, Message: r.Event}
	}
}

func (w *world) connection() (conn *fakeConn) {
	w.with(func() { conn = w.conn })
	return conn
}

// expect says what the view has been told since the last call, once all is quiet.
func (w *world) expect(want ...string) {
	w.t.Helper()
	synctest.Wait()
	var told []string
	w.with(func() { told, w.told = w.told, nil })
	require.Equal(w.t, want, told)
}

func (w *world) Channel(f store.Feed) string { return f.Name }

func (w *world) Exchange(_ context.Context, batch store.Batch) (store.BatchResult, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.down {
		return store.BatchResult{}, errDown
	}
	w.link.Contact.Replied()
	return store.BatchResult{Versions: slices.Repeat([]store.Version{w.version}, len(batch.Feeds))}, nil
}

func (w *world) Subscription() store.Subscription {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.connections++
	w.conn = &fakeConn{deliveries: make(chan store.Delivery, 8), closed: make(chan struct{})}
	return w.conn
}

type fakeConn struct {
	deliveries chan store.Delivery
	closed     chan struct{}

	mu     sync.Mutex
	silent bool
}

func (c *fakeConn) fallSilent() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.silent = true
}

func (*fakeConn) Change(context.Context, []string, []string) error { return nil }
func (*fakeConn) LeftBehind(context.Context) bool                  { return false }
func (c *fakeConn) Close()                                         { close(c.closed) }

func (c *fakeConn) Ping(_ context.Context, number uint64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.silent {
		c.deliveries <- store.Delivery{Pong: number}
	}
	return nil
}

func (c *fakeConn) Receive(context.Context) (store.Delivery, error) {
	select {
	case d := <-c.deliveries:
		return d, nil
	case <-c.closed:
		return store.Delivery{}, errDown
	}
}

type view struct{ w *world }

func (v view) tell(what string) { v.w.with(func() { v.w.told = append(v.w.told, what) }) }

func (v view) passGate() {
	var gate chan struct{}
	if v.w.with(func() { gate = v.w.gate }); gate != nil {
		<-gate
	}
}

func (v view) LoadsDoHarm() bool      { return v.w.loadsDoHarm }
func (view) Flush(bool) time.Duration { return 0 }
func (v view) Close()                 { v.tell("close") }

func (v view) Saved() func() {
	if !v.w.saved {
		return nil
	}
	return func() { v.tell("resume") }
}

func (v view) Load(ctx context.Context, _ store.Version) (feed.Loaded, error) {
	v.passGate()
	result, err := v.w.Exchange(ctx, store.Batch{Feeds: []store.Feed{name}})
	if err != nil {
		return feed.Loaded{}, err
	}
	v.tell(fmt.Sprint("load ", result.Versions[0].Counter))
	return feed.Loaded{Version: result.Versions[0]}, nil
}

func (v view) Apply(event store.Event) bool {
	v.passGate()
	time.Sleep(v.w.applyTakes)
	v.tell(fmt.Sprint("apply ", event.After.Counter))
	return true
}
