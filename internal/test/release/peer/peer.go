// Package peer gives tests the clients and commands of the released versions, each in
// a process of its own, and those of today's version behind the same methods.
package peer

import (
	"errors"
	"io"
	"net"
	"net/rpc"
	"net/rpc/jsonrpc"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/release/puppet/remote"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// URL is for [Release.User] on the server at addr.
func URL(addr string) string { return "redis://rollcall:PASSWORD@" + addr }

// Dial returns a go-redis client for [Release.User].
func Dial(addr string) *redis.Client {
	return redis.NewClient(&redis.Options{Addr: addr, Username: "rollcall", Password: "PASSWORD"})
}

// Today is like [Release.Start] for today's version, which runs in this process.
func Today(t testing.TB, redisURL string, opts rollcall.Options) *Peer {
	ours, theirs := net.Pipe()
	var serving sync.WaitGroup
	serving.Go(func() { assert.NoError(t, errors.Join(remote.Serve(theirs, redisURL, opts), theirs.Close())) })
	return newPeer(t, ours, serving.Wait)
}

// A Peer drives a [remote.Client]. Its methods fail the test on an error, except Call.
type Peer struct {
	Crash func() // ends it without a word to Redis

	t   testing.TB
	rpc *rpc.Client
}

func newPeer(t testing.TB, conn io.ReadWriteCloser, end func()) *Peer {
	p := &Peer{t: t, rpc: jsonrpc.NewClient(conn)}
	p.Crash = sync.OnceFunc(func() {
		if t.Failed() {
			var report remote.Report
			_ = p.Call("Report", remote.Request{}, &report)
			t.Log("a peer's warnings:\n", strings.Join(report.Warnings, ""))
		}
		_ = p.rpc.Close()
		end()
	})
	t.Cleanup(p.Crash)
	return p
}

// Call calls a method of [remote.Client]. reply may be nil. An error keeps only its text.
func (p *Peer) Call(method string, r remote.Request, reply any) error {
	if r.Timeout == 0 {
		r.Timeout = redistest.Patience
	}
	return p.rpc.Call("Client."+method, r, reply)
}

// Ask returns the reply of a call that must succeed.
func Ask[Reply any](p *Peer, method string, r remote.Request) (reply Reply) {
	p.t.Helper()
	require.NoError(p.t, p.Call(method, r, &reply), method)
	return reply
}

// Do makes a call that must succeed.
func (p *Peer) Do(method string, r remote.Request) {
	p.t.Helper()
	require.NoError(p.t, p.Call(method, r, nil), method)
}

// Report returns what it has been told so far.
func (p *Peer) Report() remote.Report { return Ask[remote.Report](p, "Report", remote.Request{}) }

// Add registers an instance that is never called.
func (p *Peer) Add(service, id string) {
	p.t.Helper()
	p.Do("Register", remote.Request{Instance: rollcall.Instance{Service: service, ID: id, Addr: "127.0.0.1:1"}})
}

// List returns its view of service.
func (p *Peer) List(service string) []rollcall.Instance {
	p.t.Helper()
	return Ask[[]rollcall.Instance](p, "Instances", remote.Request{Name: service})
}

// Sees waits until it lists exactly ids.
func (p *Peer) Sees(service string, ids ...string) {
	p.t.Helper()
	redistest.Until(p.t, service+" is ["+strings.Join(ids, " ")+"]", func() bool { return slices.Equal(testbed.IDs(p.List(service)), ids) })
}

// Bind binds [remote.Settings] to the named config.
func (p *Peer) Bind(config string) {
	p.t.Helper()
	p.Do("Bind", remote.Request{Name: config})
}

// Has waits until its binding holds want.
func (p *Peer) Has(want remote.Settings) {
	p.t.Helper()
	redistest.Until(p.t, "the peer has the settings", func() bool {
		seen := p.Report().Settings
		return seen[len(seen)-1] == want
	})
}

// Set applies keys and values in turn as one revision, and returns its number.
func (p *Peer) Set(config string, pairs ...string) int64 {
	p.t.Helper()
	change := rollcall.Change{Set: map[string]string{}}
	for pair := range slices.Chunk(pairs, 2) {
		change.Set[pair[0]] = pair[1]
	}
	return Ask[int64](p, "Apply", remote.Request{Name: config, Change: change})
}

// Read reads a config from Redis.
func (p *Peer) Read(config string) rollcall.ConfigState {
	p.t.Helper()
	return Ask[rollcall.ConfigState](p, "Read", remote.Request{Name: config})
}

// History reads a config's revisions from Redis.
func (p *Peer) History(config string) []rollcall.Revision {
	p.t.Helper()
	return Ask[[]rollcall.Revision](p, "History", remote.Request{Name: config})
}

// Status reads a config's statuses from Redis.
func (p *Peer) Status(config string) []rollcall.BindingStatus {
	p.t.Helper()
	return Ask[[]rollcall.BindingStatus](p, "Status", remote.Request{Name: config})
}
