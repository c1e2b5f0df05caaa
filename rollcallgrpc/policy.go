package rollcallgrpc

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/base"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/status"

	"github.com/rollcall/rollcall"
)

func init() { balancer.Register(policyBuilder{}) }

type policyBuilder struct{}

func (policyBuilder) Name() string { return scheme }

func (policyBuilder) Build(cc balancer.ClientConn, _ balancer.BuildOptions) balancer.Balancer {
	return &policy{cc: cc}
}

// A policy keeps a connection to each instance that is not draining, and a Pool
// of the ready ones.
type policy struct {
	cc balancer.ClientConn

	mu      sync.Mutex // gRPC makes one call at a time, but knows nothing of the timer
	service string
	pool    *rollcall.Pool
	conns   map[run]*connection
	picker  *picker
	settled bool        // the first connections have had their time
	timer   *time.Timer // ends that time
}

// settleTime is how long the first calls wait for the other connections once one
// is ready. Without it they would all go to the quickest, whatever their keys.
const settleTime = 500 * time.Millisecond

// A run is one start of an instance. A restart gets a new connection, so that it
// does not wait out the old one's backoff.
type run struct {
	id, addr string
	started  int64
}

type connection struct {
	balancer.SubConn
	inst  rollcall.Instance
	ready bool
	err   error // of the last attempt, until one succeeds
}

func (p *policy) UpdateClientConnState(state balancer.ClientConnState) error {
	r, ok := state.ResolverState.Attributes.Value(rosterKey{}).(*roster)
	if !ok {
		p.ResolverError(errors.New("rollcall: the rollcall policy needs a rollcall:/// target"))
		return balancer.ErrBadResolverState
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pool == nil {
		p.service, p.pool = r.service, rollcall.NewPool(r.balancer)
	}
	old := p.conns
	p.conns = make(map[run]*connection, len(r.instances))
	for _, inst := range r.instances {
		key := run{inst.ID, inst.Addr, inst.Started.UnixNano()}
		if inst.Draining {
			continue
		}
		conn := old[key]
		if delete(old, key); conn == nil {
			conn = p.connect(inst.Addr)
		}
		conn.inst, p.conns[key] = inst, conn
	}
	p.publish()
	shutDown(old) // calls in flight finish
	return nil
}

func (p *policy) connect(addr string) *connection {
	conn := new(connection)
	//nolint:staticcheck // only passing several addresses is deprecated
	conn.SubConn, conn.err = p.cc.NewSubConn([]resolver.Address{{Addr: addr}}, balancer.NewSubConnOptions{
		StateListener: func(state balancer.SubConnState) {
			p.mu.Lock()
			defer p.mu.Unlock()
			conn.ready = state.ConnectivityState == connectivity.Ready
			switch state.ConnectivityState {
			case connectivity.Idle:
				conn.Connect()
			case connectivity.Ready, connectivity.TransientFailure:
				conn.err = state.ConnectionError
			default:
				return
			}
			p.publish()
		},
	})
	if conn.err == nil {
		conn.Connect()
	}
	return conn
}

func shutDown(conns map[run]*connection) {
	for _, conn := range conns {
		if conn.SubConn != nil {
			conn.Shutdown()
		}
	}
}

func (p *policy) publish() {
	next := &picker{service: p.service, pool: p.pool, ready: map[string]balancer.SubConn{}}
	var ready []rollcall.Instance
	for _, conn := range p.conns {
		switch {
		case conn.ready:
			ready, next.ready[conn.inst.ID] = append(ready, conn.inst), conn.SubConn
		case conn.err != nil:
			next.connErr = conn.err
		default:
			next.connecting = true
		}
	}
	if p.settled = p.settled || len(ready) > 0 && !next.connecting; !p.settled && len(ready) > 0 {
		if ready = nil; p.timer == nil {
			p.timer = time.AfterFunc(settleTime, p.settle)
		}
	}
	state := connectivity.TransientFailure
	if len(ready) > 0 {
		state = connectivity.Ready
	} else if next.connecting {
		state = connectivity.Connecting
	}
	if p.picker != nil {
		p.picker.replaced.Store(true)
	}
	p.pool.Set(ready)
	p.picker = next
	p.cc.UpdateState(balancer.State{ConnectivityState: state, Picker: next})
}

func (p *policy) settle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.settled {
		p.settled = true
		p.publish()
	}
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
	p.settled = true
	shutDown(p.conns)
}

type picker struct {
	service    string
	pool       *rollcall.Pool
	ready      map[string]balancer.SubConn // by ID
	connecting bool                        // some connection is at its first attempt
	connErr    error
	replaced   atomic.Bool // the pool has moved on, and the next picker is about to come
}

func (p *picker) Pick(info balancer.PickInfo) (balancer.PickResult, error) {
	inst, done, err := p.pool.Begin(info.Ctx)
	switch {
	case p.replaced.Load(), err != nil && p.connecting:
		done(context.Canceled)
		return balancer.PickResult{}, balancer.ErrNoSubConnAvailable
	case err != nil && p.connErr != nil:
		return balancer.PickResult{}, fmt.Errorf("rollcall: service %q: no instance is reachable: %v", p.service, p.connErr)
	case err != nil:
		return balancer.PickResult{}, fmt.Errorf("service %q: %w", p.service, err)
	}
	return balancer.PickResult{SubConn: p.ready[inst.ID], Done: func(info balancer.DoneInfo) { done(outcome(info)) }}, nil
}

// outcome blames an instance only for what is no answer of the application's.
func outcome(info balancer.DoneInfo) error {
	switch code := status.Code(info.Err); {
	case code == codes.Unavailable, code == codes.DeadlineExceeded:
		return info.Err
	case code == codes.Canceled, !info.BytesSent: // or gRPC picks again
		return context.Canceled
	}
	return nil
}
