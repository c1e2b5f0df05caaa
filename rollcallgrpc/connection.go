package rollcallgrpc

import (
	"sync/atomic"
	"time"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall/rollcall"
)

// A run is one start of an instance. A restart gets a new connection, so that it
// does not wait out the old one's backoff.
type run struct {
	id, addr string
	started  int64
}

func runOf(inst rollcall.Instance) run { return run{inst.ID, inst.Addr, inst.Started.UnixNano()} }

// A standing is a connection's state, as far as picking goes.
type standing int

const (
	gone       standing = iota // not yet made, or shut down
	ready                      // picked
	connecting                 // picked, and waited for
	overdue                    // still connecting after patience; left out
	failed                     // aside as unreachable, until it is ready
	reserved                   // ready, but left out: its lease has lapsed, and it may get calls again if most do
	standings
)

func (s standing) picked() bool { return s == ready || s == connecting }

// A connection is the policy's way to one instance. It connects again when it breaks.
type connection struct {
	balancer.SubConn
	usable  atomic.Bool // for pickers: its standing is ready
	silence silence

	readySince atomic.Pointer[time.Time] // nil while it is down
	doubted    atomic.Bool               // it has broken, or its server has lacked a method
	lapsed     atomic.Bool               // it has served as proof, so a Draining in the list may be a lapse

	// Guarded by policy.mu.
	inst     rollcall.Instance
	standing standing
	timer    *time.Timer // makes it overdue
}

// ended takes note of a call's end.
func (c *connection) ended(end balancer.DoneInfo) {
	if end.BytesReceived {
		c.silence.end()
	}
	if status.Code(end.Err) == codes.Unimplemented {
		c.doubted.Store(true)
	}
}

// provesAlive reports whether the instance is still there, although its lease has lapsed.
// It is known to have run at since, and a connection from before then ends when it does.
//
// A later connection may lead to another program that has taken the address over. But if it
// is this caller's first, as just after the caller's start, it counts until it breaks or lacks a method.
func (c *connection) provesAlive(since time.Time) bool {
	ready := c.readySince.Load()
	return ready != nil && (ready.Before(since) || !c.doubted.Load())
}

// proofs lets the resolver ask the policy's connections about lapsed instances, without a lock.
type proofs struct {
	conns atomic.Pointer[map[run]*connection]
}

// connected is for [rollcall.Client.WatchConnected].
func (p *proofs) connected(inst rollcall.Instance, since time.Time) bool {
	conns := p.conns.Load()
	if conns == nil {
		return false
	}
	conn := (*conns)[runOf(inst)]
	if conn == nil || !conn.provesAlive(since) {
		return false
	}
	conn.lapsed.Store(true)
	return true
}
