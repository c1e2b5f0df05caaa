package rollcallgrpc

import (
	"errors"
	"maps"
	"sync"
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
	proofs  *proofs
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
	p.proofs = r.proofs
	conns := make(map[run]*connection, len(r.instances))
	for _, inst := range r.instances {
		if conn := p.connectionFor(inst); conn != nil {
			conn.inst, conns[runOf(inst)] = inst, conn
		}
	}
	p.replace(conns)
	p.fill()
	return nil
}

// connectionFor returns nil if a listed instance needs no connection.
func (p *policy) connectionFor(inst rollcall.Instance) *connection {
	conn := p.conns[runOf(inst)]
	switch {
	case inst.Draining && conn != nil && conn.lapsed.Load() && conn.readySince.Load() != nil:
		p.move(conn, reserved) // leases lapse one after another, and the connection is the proof
	case inst.Draining:
		return nil
	case conn == nil:
		return p.connect(inst)
	case conn.standing == gone:
		return p.successor(conn)
	case conn.standing == reserved:
		p.move(conn, ready)
	}
	return conn
}

// replace shuts down the connections that are not in conns. Their calls in flight finish.
func (p *policy) replace(conns map[run]*connection) {
	for key, conn := range p.conns {
		if conns[key] != conn {
			p.shutDown(conn)
		}
	}
	if p.conns = conns; p.proofs != nil {
		p.proofs.conns.Store(&conns)
	}
}

func (p *policy) shutDown(conn *connection) {
	if conn.standing == gone {
		return
	}
	if p.move(conn, gone); conn.SubConn != nil {
		conn.Shutdown()
	}
}

// reconnect replaces a connection that has died without gRPC noticing.
func (p *policy) reconnect(dead *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch dead.standing {
	case reserved:
		p.shutDown(dead)
	case ready:
		conns := maps.Clone(p.conns)
		conns[runOf(dead.inst)] = p.successor(dead)
		p.replace(conns)
		p.fill()
	}
}

func (p *policy) successor(broken *connection) *connection {
	conn := p.connect(broken.inst)
	conn.doubted.Store(true)
	return conn
}

func (p *policy) connect(inst rollcall.Instance) *connection {
	conn := &connection{inst: inst}
	conn.silence.init(func() {
		if !conn.probe() {
			p.reconnect(conn)
		}
	})
	//nolint:staticcheck // only passing several addresses is deprecated
	sub, err := p.cc.NewSubConn([]resolver.Address{{Addr: grpcAddr(inst)}}, balancer.NewSubConnOptions{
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
	switch conn.standing {
	case gone:
		return
	case reserved: // it has broken, and so proves nothing any more
		p.shutDown(conn)
		return
	}
	switch state.ConnectivityState {
	case connectivity.Ready:
		p.change(conn, ready)
	case connectivity.TransientFailure:
		p.lastErr = state.ConnectionError
		p.change(conn, failed)
	case connectivity.Idle: // the connection has ended, or its backoff has
		conn.doubted.Store(true)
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
	if to == ready || to == reserved {
		conn.readySince.CompareAndSwap(nil, new(time.Now()))
	} else {
		conn.readySince.Store(nil)
		conn.silence.end()
	}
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
		if conn.standing.picked() || conn.standing == failed {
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
