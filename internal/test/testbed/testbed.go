// Package testbed makes rollcall clients for tests, each with its own faulty
// network and its own log.
package testbed

import (
	"cmp"
	"context"
	"flag"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
)

// Main runs a package's tests, and fails if a goroutine outlives them.
func Main(m *testing.M) {
	logging.Disable()
	runManyAtOnce()
	// After many failed dials, go-redis tries again each second, and sleeps through Close.
	redial := goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial")
	goleak.VerifyTestMain(m, redial, goleak.Cleanup(func(exitCode int) {
		for _, cleanUp := range atExit {
			cleanUp()
		}
		os.Exit(exitCode)
	}))
}

// runManyAtOnce raises the default of -parallel, which is the number of cores, since most
// tests only wait. The slow ones start programs and make load, so fewer run at once with them.
func runManyAtOnce() {
	flag.Parse()
	parallel := "6"
	if testing.Short() {
		parallel = "16"
	}
	_ = flag.Set("test.parallel", parallel)
	flag.Parse() // again, so that a -parallel on the command line wins
}

var (
	atExitMu sync.Mutex
	atExit   []func()
)

// AtExit has [Main] call cleanUp after the last test, for what several tests share.
func AtExit(cleanUp func()) {
	atExitMu.Lock()
	defer atExitMu.Unlock()
	atExit = append(atExit, cleanUp)
}

// A Node stands for one process.
type Node struct {
	*rollcall.Client
	Redis redis.UniversalClient
	Link  *redistest.Proxy // nil if made by On
	Log   *Buffer

	t testing.TB
}

// Options with a TTL that no busy machine lets lapse, for tests that wait for no heartbeat.
var (
	// Steady resyncs often.
	Steady = rollcall.Options{TTL: time.Minute, RefreshInterval: 50 * time.Millisecond}
	// EventsOnly never resyncs, so whatever arrives came by pub/sub.
	EventsOnly = rollcall.Options{TTL: time.Hour}
)

// Brief is for tests that wait for heartbeats and expiry.
var Brief = rollcall.Options{TTL: 600 * time.Millisecond}

// Join connects to s through a proxy. The client ends with the test.
func Join(t testing.TB, s *redistest.Server, opts rollcall.Options) *Node {
	link := redistest.NewProxy(t, s.Addr)
	n := On(t, redis.NewClient(&redis.Options{Addr: link.Addr}), opts)
	n.Link = link
	return n
}

// On makes a client on rdb. Both end with the test.
func On(t testing.TB, rdb redis.UniversalClient, opts rollcall.Options) *Node {
	n := &Node{Redis: rdb, Log: new(Buffer), t: t}
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.NewTextHandler(n.Log, nil)))
	var err error
	n.Client, err = rollcall.New(rdb, opts)
	require.NoError(t, err)
	t.Cleanup(func() {
		n.Crash() // so that a network left broken does not hold up the end
		_ = n.Close()
		if log := n.Log.String(); t.Failed() && log != "" {
			t.Log("\n" + log)
		}
	})
	return n
}

// Crash ends the node's traffic without a word to Redis.
func (n *Node) Crash() {
	_ = n.Redis.Close()
	if n.Link != nil {
		n.Link.Cut() // so that no renewal is still on its way
	}
}

// Add registers an instance that is never called.
func (n *Node) Add(service, id string) *rollcall.Registration {
	n.t.Helper()
	return n.Must(rollcall.Instance{Service: service, ID: id, Addr: "127.0.0.1:1"})
}

// Must registers inst.
func (n *Node) Must(inst rollcall.Instance) *rollcall.Registration {
	n.t.Helper()
	reg, err := n.Register(context.Background(), inst)
	require.NoError(n.t, err)
	return reg
}

// List returns the node's view of service.
func (n *Node) List(service string) []rollcall.Instance {
	n.t.Helper()
	instances, err := n.Instances(context.Background(), service)
	require.NoError(n.t, err)
	return instances
}

// IDs returns those of List.
func (n *Node) IDs(service string) []string {
	n.t.Helper()
	return IDs(n.List(service))
}

// IDs returns nil for no instances.
func IDs(instances []rollcall.Instance) (ids []string) {
	for _, inst := range instances {
		ids = append(ids, inst.ID)
	}
	return ids
}

// Sees waits until the node lists exactly ids.
func (n *Node) Sees(service string, ids ...string) {
	n.t.Helper()
	redistest.Until(n.t, service+" is ["+strings.Join(ids, " ")+"]", func() bool { return slices.Equal(n.IDs(service), ids) })
}

// Logs waits for text in the node's log.
func (n *Node) Logs(text string) {
	n.t.Helper()
	redistest.Until(n.t, "the log has "+text, func() bool { return n.Log.Count(text) > 0 })
}

// Exchanges waits until Redis has answered the node that many more times. A test
// uses it to let resyncs and heartbeats pass before it asserts that nothing happened.
func (n *Node) Exchanges(count int) {
	n.t.Helper()
	for range count {
		last := n.Stats().LastContact
		redistest.Until(n.t, "Redis answers", func() bool { return n.Stats().LastContact.After(last) })
	}
}

// Bind binds the named config.
func Bind[T any](n *Node, config string) *rollcall.Binding[T] {
	n.t.Helper()
	b, err := rollcall.Bind[T](context.Background(), n.Config(config))
	require.NoError(n.t, err)
	return b
}

// Set applies keys and values in turn as one revision, and returns its number.
func (n *Node) Set(config string, pairs ...string) int64 {
	n.t.Helper()
	change := rollcall.Change{Set: map[string]string{}}
	for pair := range slices.Chunk(pairs, 2) {
		change.Set[pair[0]] = pair[1]
	}
	revision, err := n.Config(config).Apply(context.Background(), change)
	require.NoError(n.t, err)
	return revision
}

// Receive returns a channel's next value.
func Receive[T any](t testing.TB, values <-chan T) T {
	t.Helper()
	select {
	case value := <-values:
		return value
	case <-time.After(redistest.Patience):
		t.Fatal("nothing arrived")
		panic("unreachable")
	}
}

// A Buffer collects text from any goroutine.
type Buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// Count returns how often text occurs.
func (b *Buffer) Count(text string) int { return strings.Count(b.String(), text) }
