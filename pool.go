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
	"time"

	"github.com/rollcall/rollcall/internal/call/health"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/limits"
)

// A Pool is balancing without Redis: a list of instances, a [Balancer], and what
// calls have shown about each instance. A [Client] keeps one for each service;
// make your own to balance over a list from elsewhere. It is safe for concurrent
// use, and needs no closing.
type Pool struct {
	state    atomic.Pointer[poolState]
	balancer Balancer

	// Pointers, since the released Pool is a comparable type.
	monitor *health.Monitor[*Endpoint]
	isDown  *func(Instance) bool // or nil

	// Build and the logger run under rebuilding, so only a change to this Pool may wait for it.
	rebuilding sync.Mutex
	panicked   bool // in the last Build
}

// A poolState is immutable, so that Pick needs no lock.
type poolState struct {
	pick      Picker        // over Serving
	trial     Picker        // over WithTrials, or nil
	fallback  func() Picker // over Aside; built on first need
	failure   noPick        // for when none gives an endpoint
	endpoints []*Endpoint   // all, sorted by ID
	health.Lists[*Endpoint]
}

// A noPick is formatted only when it is read, so that neither a rebuild nor a failed pick pays for that.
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
	errNoneReached = errs.New(ErrNoInstances, "no instance is reachable")
	errNoneFits    = errs.New(ErrNoInstances, "no instances that its balancer accepts")
)

// NewPool returns an empty Pool. A nil b means [RoundRobin].
func NewPool(b Balancer) *Pool {
	p := &Pool{monitor: new(health.Monitor[*Endpoint])}
	p.init(orRoundRobin(b), slog.Default())
	return p
}

// NewPool returns an empty Pool for an adapter that keeps connections of its own
// to service, as the one for gRPC does. It has the client's balancer and options,
// and its calls show in [Client.Health], [Client.OnCall] and the log. The client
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
	return p
}

// initPool makes p the empty Pool of one of the client's services.
func (c *Client) initPool(p *Pool, service string) {
	p.monitor = &health.Monitor[*Endpoint]{Service: service, All: &c.calls, Changed: c.presence.Changed}
	if c.opts.KeepOutliers {
		p.monitor.KeepOutliers()
	}
	p.init(c.Balancer(service), c.log.With("service", service))
}

func (p *Pool) init(b Balancer, log *slog.Logger) {
	p.balancer, p.monitor.Log, p.monitor.Key = b, log, keyOf
	p.monitor.Record = func(e *Endpoint) *health.Record {
		if e.Draining {
			return nil
		}
		return &e.run.Record
	}
	p.monitor.Rebuild = func() {
		p.rebuilding.Lock()
		defer p.rebuilding.Unlock()
		p.rebuild(p.state.Load().endpoints)
	}
	p.rebuild(nil)
}

// Set replaces the instances with a copy of those given. An instance keeps its
// statistics while its ID, Addr and Started stay the same. An empty ID means Addr,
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
	s := &poolState{endpoints: endpoints, Lists: p.monitor.Review(endpoints)}
	var err error
	if s.pick, err = p.build(s.Serving); err != nil && !p.panicked {
		p.monitor.Log.Error("rollcall: the balancer's Build panicked; picks fail until one succeeds", "error", err)
	}
	if s.WithTrials != nil {
		s.trial, _ = p.build(s.WithTrials) // after a panic it picks none
	}
	s.fallback = sync.OnceValue(func() Picker {
		pick, _ := p.build(s.Aside)
		return pick
	})
	s.failure, p.panicked = noPick{p.monitor.Service, s.whyNoPick(err)}, err != nil
	if !p.monitor.Stopped() { // during Build
		p.state.Store(p.noticingFirstCall(s))
		p.monitor.Publish(endpoints)
	}
}

// noticingFirstCall returns s or, until the Pool is first picked from, a
// stand-in that notes that and then makes way for s. So later picks pay nothing.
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

func (s *poolState) whyNoPick(buildErr error) error {
	switch {
	case buildErr != nil:
		return errs.New(ErrNoInstances, "its balancer failed: %w", buildErr)
	case len(s.endpoints) == 0:
		return errEmpty
	case len(s.Serving)+len(s.Aside) > 0:
		return errNoneFits
	case slices.ContainsFunc(s.endpoints, func(e *Endpoint) bool { return !e.Draining }):
		return errNoneReached
	}
	return errNoneServing
}

// build never runs the balancer once the Pool has stopped.
func (p *Pool) build(endpoints []*Endpoint) (Picker, error) {
	pick := pickNone
	if p.monitor.Stopped() {
		return pick, nil
	}
	err := errs.Contain(func() error {
		pick = buildOver(p.balancer, slices.Clone(endpoints)) // a balancer may reorder its list
		return nil
	})
	return pick, err
}

// stop is for when the Client no longer follows the service. No Build starts
// after it, and it does not wait for one that is running.
func (p *Pool) stop() { p.monitor.Stop() }

func (p *Pool) instances() []Instance {
	endpoints := p.state.Load().endpoints
	instances := make([]Instance, len(endpoints))
	for i, e := range endpoints {
		instances[i] = e.clone()
	}
	return instances
}

// Pick is as [Client.Pick].
func (p *Pool) Pick(ctx context.Context) (Instance, error) {
	e, err := p.pick(ctx)
	return e.Instance, err
}

// noEndpoint comes with an error, so that Pick needs no branch.
var noEndpoint = new(Endpoint)

func (p *Pool) pick(ctx context.Context) (*Endpoint, error) {
	s := p.state.Load()
	if e := s.pick(ctx); e != nil {
		return e, nil
	}
	return s.pickAside(ctx)
}

func (s *poolState) pickAside(ctx context.Context) (*Endpoint, error) {
	if e := s.fallback()(ctx); e != nil {
		return e, nil
	}
	return noEndpoint, &s.failure
}

var tickets health.Tickets[*Endpoint]

// notBegun is the done that comes with an error, so that deferring it is safe.
func notBegun(error) {}

// Begin is as [Client.Begin].
func (p *Pool) Begin(ctx context.Context) (Instance, func(error), error) {
	now := health.Now()
	e, err := p.pickReported(ctx, now)
	if err != nil {
		return Instance{}, notBegun, err
	}
	t, number := tickets.Issue()
	t.Begin(ctx, p.monitor, e, e.record(), now)
	return e.Instance, func(err error) { t.Redeem(number, err) }, nil
}

// pickReported is pick for a call that begins now and whose outcome will be
// reported, so that it can be a trial.
func (p *Pool) pickReported(ctx context.Context, now time.Duration) (*Endpoint, error) {
	s := p.state.Load()
	if s.trial != nil {
		if e := s.trial(ctx); e != nil && p.monitor.Admit(e.record(), now) {
			return e, nil
		}
	}
	if e := s.pick(ctx); e != nil {
		return e, nil
	}
	return s.pickAside(ctx)
}

// pickOther returns an endpoint whose ID is not in tried, or nil.
func (p *Pool) pickOther(ctx context.Context, tried []string) *Endpoint {
	s := p.state.Load()
	wasTried := func(e *Endpoint) bool { return slices.Contains(tried, e.ID) }
	ctx = context.WithValue(ctx, hashKey{}, &retryKey{keyOf(ctx), tried})
	if e := s.pick(ctx); e != nil && !wasTried(e) {
		return e
	}
	// The balancer may insist, so build it without them.
	for _, endpoints := range [][]*Endpoint{s.Serving, s.Aside} {
		pick, _ := p.build(slices.DeleteFunc(slices.Clone(endpoints), wasTried))
		if e := pick(ctx); e != nil {
			return e
		}
	}
	return nil
}
