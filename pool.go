package rollcall

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/rollcall/rollcall/internal/call/health"
	"github.com/rollcall/rollcall/internal/call/route"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/limits"
)

// A Pool is balancing without Redis: a list of instances, a [Balancer], and what
// calls have shown about each instance. A [Client] keeps one for each service;
// make your own to balance over a list from elsewhere. It is safe for concurrent
// use, and needs no closing.
type Pool struct {
	state    atomic.Pointer[poolState]
	balancer Balancer // nil leaves it to the route
	client   *Client  // or nil
	service  string

	// Pool must stay a comparable type. A field that holds a func or a slice would end that, so these are pointers.
	monitor *health.Monitor[*Endpoint] // of the ordinary instances
	isDown  *func(Instance) bool       // or nil

	// The user's Build and logger run under rebuilding, and may block. So the only ones to wait for
	// this lock are a change to this same Pool, and a call to it that changes which instances get calls.
	rebuilding sync.Mutex
	panicked   bool        // the last Build did, and that has been logged
	rerouting  atomic.Bool // a goroutine waits for rebuilding, to look at the route
}

// A poolState is immutable, so that Pick needs no lock.
type poolState struct {
	pickers               // for any call
	failure   noPick      // for when none of them gives an endpoint
	endpoints []*Endpoint // all, sorted by ID
	routing   routing
	ordinary  *subset
	lanes     map[string]*subset // nil unless the route has lanes on
}

// A noPick is the error of a failed pick. It is formatted only when it is read,
// so that neither a rebuild nor a failed pick pays for that.
type noPick struct {
	service string
	cause   error
}

func (e *noPick) Unwrap() error { return e.cause }

func (e *noPick) Error() string {
	if e.service == "" {
		return errs.Wrap(e.cause, "pool").Error()
	}
	return errs.Wrap(e.cause, "service %s", strconv.Quote(e.service)).Error()
}

var (
	errEmpty       = errs.New(ErrNoInstances, "no instances")
	errNoneServing = errs.New(ErrNoInstances, "no instances but draining ones")
	errOnlyLanes   = errs.New(ErrNoInstances, "no instances but those of lanes that this call does not reach")
	errNoneReached = errs.New(ErrNoInstances, "no instance is reachable")
	errNoneFits    = errs.New(ErrNoInstances, "no instances that its balancer accepts")
)

// NewPool returns an empty Pool. A nil b means [RoundRobin].
func NewPool(b Balancer) *Pool {
	p := &Pool{balancer: b}
	p.init()
	return p
}

// NewPool returns an empty Pool for an adapter that keeps connections of its own
// to service, as the one for gRPC does. It has the client's balancer, routes and
// options, and its calls show in [Client.Health], [Client.OnCall] and the log. The client
// does not fill it. Set it to no instances when you have done with it.
//
// Each Set asks isDown, unless that is nil, which instances cannot be connected
// to. Those are aside, and never picked, until a later Set finds otherwise.
func (c *Client) NewPool(service string, isDown func(Instance) bool) *Pool {
	p := new(Pool)
	if isDown != nil {
		p.isDown = &isDown
	}
	c.initPool(p, service)
	c.routes.loadSoon()
	return p
}

// initPool makes p the empty Pool of one of the client's services.
func (c *Client) initPool(p *Pool, service string) {
	p.client, p.service, p.balancer = c, service, c.ownBalancer(service)
	p.init()
}

func (p *Pool) init() {
	p.monitor = p.newMonitor()
	p.state.Store(new(poolState))
	p.rebuild(nil)
}

func (p *Pool) newMonitor() *health.Monitor[*Endpoint] {
	m := &health.Monitor[*Endpoint]{Service: p.service, Log: slog.Default(), Key: KeyFromContext}
	m.Member = func(e *Endpoint) *health.Member {
		if e.Draining {
			return nil
		}
		return &e.run.Member
	}
	m.Rebuild = func() {
		p.rebuilding.Lock()
		defer p.rebuilding.Unlock()
		p.rebuild(p.state.Load().endpoints)
	}
	if c := p.client; c != nil {
		m.Log, m.All, m.Changed = c.log.With("service", p.service), &c.calls, c.presence.Changed
		if c.opts.KeepOutliers {
			m.KeepOutliers()
		}
	}
	return m
}

// Set replaces the instances with a copy of those given. An instance keeps its
// statistics while its ID, Addr, Lane and Started stay the same. An empty ID means Addr,
// and of two with one ID the last counts. A Weight below 1 counts as 100, and
// one above the limit as the limit.
func (p *Pool) Set(instances []Instance) {
	p.rebuilding.Lock()
	defer p.rebuilding.Unlock()
	changes := make(map[string]*Instance, len(instances))
	for _, e := range p.state.Load().endpoints {
		changes[e.ID] = nil
	}
	for _, inst := range instances {
		inst = inst.clone()
		inst.ID, inst.Weight = cmp.Or(inst.ID, inst.Addr), usableWeight(inst.Weight)
		changes[inst.ID] = &inst
	}
	endpoints, changed := merge(p.state.Load().endpoints, changes)
	if p.isDown != nil {
		for _, e := range endpoints {
			changed = e.run.SetDown((*p.isDown)(e.Instance)) || changed
		}
	}
	if changed {
		p.rebuild(endpoints)
	}
}

func usableWeight(weight int) int {
	if weight < 1 {
		return defaultWeight
	}
	return min(weight, limits.MaxWeight)
}

// apply adds or replaces instances by ID, or removes them where nil. It reports
// whether that changed anything. It runs the balancer's Build.
func (p *Pool) apply(changes map[string]*Instance) bool {
	p.rebuilding.Lock()
	defer p.rebuilding.Unlock()
	endpoints, changed := merge(p.state.Load().endpoints, changes)
	if changed {
		p.rebuild(endpoints)
	}
	return changed
}

// merge returns a changed copy of rest, which is sorted by ID.
func merge(rest []*Endpoint, changes map[string]*Instance) (_ []*Endpoint, changed bool) {
	merged := make([]*Endpoint, 0, len(rest)+len(changes))
	for _, id := range slices.Sorted(maps.Keys(changes)) {
		at, found := slices.BinarySearchFunc(rest, id, func(e *Endpoint, id string) int { return cmp.Compare(e.ID, id) })
		merged, rest = append(merged, rest[:at]...), rest[at:]
		var old *Endpoint
		if found {
			old, rest = rest[0], rest[1:]
		}
		switch inst := changes[id]; {
		case inst == nil:
			changed = changed || found
		case found && old.equal(*inst):
			merged = append(merged, old)
		default:
			merged, changed = append(merged, newEndpoint(*inst, old)), true
		}
	}
	return append(merged, rest...), changed
}

// rebuild publishes a new state. The caller holds rebuilding.
func (p *Pool) rebuild(endpoints []*Endpoint) {
	if p.monitor.Stopped() {
		return
	}
	old, s := p.state.Load(), &poolState{endpoints: endpoints, routing: routing{route: route.None}}
	if p.client != nil {
		s.routing = p.client.routes.track(p, len(endpoints) > 0)
	}
	ordinary, lanes := byLane(endpoints)
	s.ordinary = p.newSubset(p.monitor, s.routing, ordinary)
	s.pickers = s.ordinary.pickers
	if s.routing.route.Lanes && len(lanes) > 0 {
		s.lanes = map[string]*subset{}
		for lane, members := range lanes {
			s.lanes[lane] = p.newSubset(p.laneMonitor(members), s.routing, members)
		}
		s.pickers = inLanes(s.lanes, s.pickers)
	}

	err := s.ordinary.buildErr
	if err != nil && !p.panicked {
		p.monitor.Log.Error("rollcall: the balancer's Build panicked; picks fail until one succeeds", "error", err)
	}
	s.failure, p.panicked = noPick{p.service, s.whyNoPick()}, err != nil
	if p.monitor.Stopped() { // the Pool was stopped while Build ran
		return
	}
	p.state.Store(p.noticingFirstCall(s))
	s.ordinary.publish()
	for _, lane := range s.lanes {
		lane.publish()
	}
	for name, lane := range old.lanes {
		if now := s.lanes[name]; now == nil || now.monitor != lane.monitor {
			lane.withdraw()
		}
	}
}

// reroute rebuilds the Pool if its routing has changed.
func (p *Pool) reroute() {
	if p.rerouting.Swap(true) {
		return
	}
	p.rebuilding.Lock()
	defer p.rebuilding.Unlock()
	p.rerouting.Store(false)
	if s := p.state.Load(); !s.routing.equal(p.client.routes.routing(p.service)) {
		p.rebuild(s.endpoints)
	}
}

// route returns the settings in effect for the service of a client's Pool. It takes no lock.
func (p *Pool) route() *route.Route { return p.client.routes.table.Load().For(p.service) }

// noticingFirstCall returns s, unless the Pool has never been picked from. Then it
// returns a copy whose first pick records that the process calls the service, and
// puts s in its own place. So later picks need not ask whether they are the first.
func (p *Pool) noticingFirstCall(s *poolState) *poolState {
	if !p.monitor.AwaitsFirstCall() {
		return s
	}
	standIn := new(*s)
	standIn.pick = func(ctx context.Context) *Endpoint {
		p.state.CompareAndSwap(standIn, s)
		p.monitor.NoteCall()
		return s.pick(ctx)
	}
	return standIn
}

func (s *poolState) whyNoPick() error {
	switch c := s.ordinary; {
	case c.buildErr != nil:
		return errs.New(ErrNoInstances, "its balancer failed: %w", c.buildErr)
	case len(s.endpoints) == 0:
		return errEmpty
	case len(c.endpoints) == 0:
		return errOnlyLanes
	case len(c.Serving)+len(c.Aside) > 0:
		return errNoneFits
	case slices.ContainsFunc(c.endpoints, func(e *Endpoint) bool { return !e.Draining }):
		return errNoneReached
	}
	return errNoneServing
}

// stop is called when the Client no longer follows the service. No Build starts
// after it, and it does not wait for one that is running.
func (p *Pool) stop() {
	p.monitor.Stop()
	p.client.routes.track(p, false)
	for _, lane := range p.state.Load().lanes {
		lane.monitor.Stop()
	}
}

// instances returns copies of the ordinary instances.
func (p *Pool) instances() []Instance { return instancesOf(p.state.Load().ordinary.endpoints) }

// allInstances includes those of lanes.
func (p *Pool) allInstances() []Instance { return instancesOf(p.state.Load().endpoints) }

func instancesOf(endpoints []*Endpoint) []Instance {
	instances := make([]Instance, len(endpoints))
	for i, e := range endpoints {
		instances[i] = e.clone()
	}
	return instances
}
