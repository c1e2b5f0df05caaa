package rollcallgrpc

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/base"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/resolver"

	"github.com/rollcall/rollcall"
)

func init() { balancer.Register(policyBuilder{}) }

type policyBuilder struct{}

func (policyBuilder) Name() string { return scheme }

func (policyBuilder) Build(cc balancer.ClientConn, _ balancer.BuildOptions) balancer.Balancer {
	return &policy{cc: cc}
}

// A policy keeps a connection to each instance that is not draining, and a Pool
// of those instances. One that is connecting stays in the Pool, so that its keys
// do not move. So the Pool is filled again only when the list or a standing changes.
type policy struct {
	cc balancer.ClientConn

	mu      sync.Mutex // gRPC makes one call at a time, but knows nothing of the timers
	service string
	pool    *rollcall.Pool
	conns   map[run]*connection // never changed, only replaced: pickers share it
	count   [standings]int      // of conns
	lastErr error
	picker  *picker
	filled  time.Time   // when the Pool last was
	refill  *time.Timer // nil unless the Pool is out of date
}

// patience is how long calls may wait for a connection before they go around it.
const patience = 500 * time.Millisecond

// fillGap, times the number of instances, is the least time between two fills of
// the Pool for changes of standing. Without it, losing them all would cost the square.
const fillGap = 50 * time.Microsecond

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
	standings
)

func (s standing) picked() bool { return s == ready || s == connecting }

type connection struct {
	balancer.SubConn
	usable atomic.Bool // for pickers: its standing is ready

	// Guarded by policy.mu.
	inst     rollcall.Instance
	standing standing
	timer    *time.Timer // makes it overdue
}

func (p *policy) UpdateClientConnState(state balancer.ClientConnState) error {
	r, ok := state.ResolverState.Attributes.Value(listKey{}).(*serviceList)
	if !ok {
		p.ResolverError(errors.New("rollcall: the rollcall policy needs a rollcall:/// target"))
		return balancer.ErrBadResolverState
	}
	if r.received.Store(true); r.probe {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pool == nil {
		p.service, p.pool = r.service, r.client.NewPool(r.service, p.isDown)
	}
	conns := make(map[run]*connection, len(r.instances))
	for _, inst := range r.instances {
		if inst.Draining {
			continue
		}
		conn := p.conns[runOf(inst)]
		if conn == nil {
			conn = p.connect(inst.Addr)
		}
		conn.inst, conns[runOf(inst)] = inst, conn
	}
	p.replace(conns)
	p.fill()
	return nil
}

// replace shuts down the connections that are not in conns. Their calls in flight finish.
func (p *policy) replace(conns map[run]*connection) {
	for key, conn := range p.conns {
		if conns[key] == nil {
			if p.move(conn, gone); conn.SubConn != nil {
				conn.Shutdown()
			}
		}
	}
	p.conns = conns
}

func (p *policy) connect(addr string) *connection {
	conn := new(connection)
	//nolint:staticcheck // only passing several addresses is deprecated
	sub, err := p.cc.NewSubConn([]resolver.Address{{Addr: addr}}, balancer.NewSubConnOptions{
		StateListener: func(state balancer.SubConnState) { p.stateChanged(conn, state) },
	})
	if err != nil {
		p.lastErr = err
		p.move(conn, failed)
		return conn
	}
	conn.SubConn = sub
	p.move(conn, connecting)
	conn.Connect()
	return conn
}

func (p *policy) stateChanged(conn *connection, state balancer.SubConnState) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if conn.standing == gone {
		return
	}
	switch state.ConnectivityState {
	case connectivity.Ready:
		p.change(conn, ready)
	case connectivity.TransientFailure:
		p.lastErr = state.ConnectionError
		p.change(conn, failed)
	case connectivity.Idle: // the connection has ended, or its backoff has
		if conn.Connect(); conn.standing == ready {
			p.change(conn, connecting)
		}
	}
}

// move gives conn a standing, and keeps the counts and its timer in step.
func (p *policy) move(conn *connection, to standing) {
	p.count[conn.standing]--
	p.count[to]++
	conn.standing = to
	conn.usable.Store(to == ready)
	if conn.timer != nil {
		conn.timer.Stop()
		conn.timer = nil
	}
	if to != connecting {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(patience, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if conn.timer == timer {
			p.change(conn, overdue)
		}
	})
	conn.timer = timer
}

// change moves conn, and tells gRPC and, if it matters there, the Pool.
func (p *policy) change(conn *connection, to standing) {
	from := conn.standing
	p.move(conn, to)
	if sameToPool := from == to || from.picked() && to.picked(); !sameToPool && p.refill == nil {
		wait := time.Duration(len(p.conns))*fillGap - time.Since(p.filled)
		if wait <= 0 {
			p.fill()
			return
		}
		p.refill = time.AfterFunc(wait, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			if p.refill != nil {
				p.fill()
			}
		})
	}
	p.publish()
}

func (p *policy) cancelRefill() {
	if p.refill != nil {
		p.refill.Stop()
		p.refill = nil
	}
}

// fill brings the Pool up to date.
func (p *policy) fill() {
	p.cancelRefill()
	instances := make([]rollcall.Instance, 0, len(p.conns))
	for _, conn := range p.conns {
		if conn.standing != overdue {
			instances = append(instances, conn.inst)
		}
	}
	if p.picker != nil {
		p.picker.outdated.Store(true)
	}
	p.pool.Set(instances)
	p.filled = time.Now()
	p.publish()
}

// isDown runs within the Pool's Set, and so under mu.
func (p *policy) isDown(inst rollcall.Instance) bool { return p.conns[runOf(inst)].standing == failed }

// publish gives gRPC a new picker, which also makes the waiting calls pick again.
func (p *policy) publish() {
	underWay := p.count[connecting]+p.count[overdue] > 0
	p.picker = &picker{service: p.service, pool: p.pool, conns: p.conns, hopeful: underWay || p.refill != nil}
	if p.count[failed] > 0 {
		p.picker.connErr = p.lastErr
	}
	state := connectivity.TransientFailure
	if p.count[ready] > 0 {
		state = connectivity.Ready
	} else if underWay {
		state = connectivity.Connecting
	}
	p.cc.UpdateState(balancer.State{ConnectivityState: state, Picker: p.picker})
}

// ResolverError leaves known instances in use.
func (p *policy) ResolverError(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.conns) == 0 {
		p.cc.UpdateState(balancer.State{ConnectivityState: connectivity.TransientFailure, Picker: base.NewErrPicker(err)})
	}
}

func (*policy) UpdateSubConnState(balancer.SubConn, balancer.SubConnState) {} // the listeners do it
func (*policy) ExitIdle()                                                  {} // no connection is left idle

func (p *policy) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cancelRefill()
	if p.replace(nil); p.pool != nil {
		p.picker.outdated.Store(true)
		p.pool.Set(nil)
	}
}
