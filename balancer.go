package rollcall

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/rollcall/rollcall/internal/call/health"
	"github.com/rollcall/rollcall/internal/call/route"
	"github.com/rollcall/rollcall/internal/call/weighted"
)

// A Balancer decides which instance gets a call.
type Balancer interface {
	// Build returns a Picker over endpoints, which are never empty and sorted by
	// ID, and hold no draining instance, nor a set-aside one unless it is to be
	// tried. It is called after every change, concurrently, and for several lists
	// while an instance is aside or overdue, or a route divides them. It must return
	// promptly, since a call may wait for it.
	Build(endpoints []*Endpoint) Picker
}

// BalancerFunc makes a function a [Balancer].
type BalancerFunc func(endpoints []*Endpoint) Picker

// Build calls f.
func (f BalancerFunc) Build(endpoints []*Endpoint) Picker { return f(endpoints) }

// A Picker chooses the endpoint for one call, or nil if none fits. It is called
// concurrently, with the call's context.
type Picker func(ctx context.Context) *Endpoint

// An Endpoint is an instance as a [Balancer] sees it. It must not be changed.
// Its statistics come from [Client.Begin] and [Client.Transport], and outlive a Build.
type Endpoint struct {
	Instance

	// Both are nil in an Endpoint that no Pool made, as in a balancer's test.
	run    *instanceRun          // kept until the instance restarts
	recent *weighted.RecentPicks // kept until it reports another Load
}

// An instanceRun is what a Pool has learned of an instance since the instance last started.
type instanceRun struct {
	health.Member
	monitor *health.Monitor[*Endpoint] // that of its lane; set before it is first picked

	// These keep balancers' state from one Build to the next. They live with a list's
	// first endpoint, because one Balancer serves many services and Build is not told which.
	rotations weighted.Memo[*weighted.Rotation]
	slots     weighted.Memo[*weighted.Slots]
}

// newEndpoint returns the Endpoint for inst. old is the one that had its ID before, or nil.
// The statistics carry over from old, unless the instance has restarted or moved.
func newEndpoint(inst Instance, old *Endpoint) *Endpoint {
	e := &Endpoint{Instance: inst, recent: new(weighted.RecentPicks)}
	switch {
	case old == nil:
		e.run = new(instanceRun)
		e.run.Name(inst.ID, inst.Addr, nil)
	case old.Addr != inst.Addr || old.Lane != inst.Lane || !old.Started.Equal(inst.Started):
		e.run = new(instanceRun)
		e.run.Name(inst.ID, inst.Addr, old.record())
	case old.Load != inst.Load:
		e.run = old.run
	default:
		e.run, e.recent = old.run, old.recent
	}
	return e
}

// known returns e.run, or a blank for an Endpoint that no Pool made.
func (e *Endpoint) known() *instanceRun {
	if e.run == nil {
		return new(instanceRun)
	}
	return e.run
}

func (e *Endpoint) record() *health.Member { return &e.known().Member }

// InFlight returns the number of this client's calls that have begun and not ended.
func (e *Endpoint) InFlight() int {
	if e.run == nil {
		return 0
	}
	return e.run.InFlight()
}

// Latency returns a moving average of calls' durations that jumps to a peak at
// once. A call that went badly counts as a slow one. It is 0 until a call has ended.
func (e *Endpoint) Latency() time.Duration {
	if e.run == nil {
		return 0
	}
	return e.run.Latency()
}

func pickNone(context.Context) *Endpoint { return nil }

// buildOver calls Build, but not for an empty list, which a Balancer is promised never to get.
func buildOver(b Balancer, endpoints []*Endpoint) Picker {
	if len(endpoints) > 0 {
		if pick := b.Build(endpoints); pick != nil {
			return pick
		}
	}
	return pickNone
}

func orRoundRobin(b Balancer) Balancer {
	if b == nil {
		return RoundRobin()
	}
	return b
}

// builtIn returns the balancer that a route names; without a name, the default.
func builtIn(name route.Balancer) Balancer {
	switch name {
	case route.Random:
		return Random()
	case route.ConsistentHash:
		return ConsistentHash()
	case route.LeastLoad:
		return LeastLoad()
	case route.LeastLatency:
		return LeastLatency()
	}
	return RoundRobin()
}

// RoundRobin takes instances in turn, by weight and interleaved. It keeps its
// place while the IDs and weights stay the same, and otherwise goes on from a
// random one, so frequent changes favour no instance.
func RoundRobin() Balancer { return BalancerFunc(buildRoundRobin) }

// The builders are named functions: in a closure that is inlined into the caller,
// the compiler inlines nothing, not even an atomic add.
func buildRoundRobin(endpoints []*Endpoint) Picker {
	r := endpoints[0].known().rotations.Recall(weightedList(endpoints), weighted.NewRotation)
	if r.Cycle() == nil {
		return func(context.Context) *Endpoint { return endpoints[r.Spread()] }
	}
	cycle := make([]*Endpoint, len(r.Cycle()))
	for i, at := range r.Cycle() {
		cycle[i] = endpoints[at]
	}
	return func(context.Context) *Endpoint { return cycle[r.Next()] }
}

type weightedList []*Endpoint

func (l weightedList) Len() int         { return len(l) }
func (l weightedList) ID(i int) string  { return l[i].ID }
func (l weightedList) Weight(i int) int { return usableWeight(l[i].Weight) }

// Random picks at random, by weight.
func Random() Balancer { return BalancerFunc(buildRandom) }

func buildRandom(endpoints []*Endpoint) Picker {
	shares := weighted.NewShares(weightedList(endpoints))
	return func(context.Context) *Endpoint { return endpoints[shares.At(rand.Uint64())] }
}

// hashKey's value in a context is a string or, for a further attempt, a *retryKey.
type hashKey struct{}

// A retryKey lets ConsistentHash find a key's next owner without another Build.
type retryKey struct {
	key   string
	tried []string // IDs
}

// WithKey returns a context under which [ConsistentHash] picks by key. The
// calls with one key also stay on one side of a route's split, in every process.
func WithKey(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, hashKey{}, key)
}

// KeyFromContext returns the key of [WithKey], or "", for a [Balancer] of your own.
func KeyFromContext(ctx context.Context) string {
	switch key := ctx.Value(hashKey{}).(type) {
	case string:
		return key
	case *retryKey:
		return key.key
	}
	return ""
}

// ConsistentHash sends the calls with one [WithKey] key to one instance, the same
// in every process, and shares keys out by weight. When an instance comes or goes,
// only its own keys move. Without a key, or with an empty one, it picks as [Random].
func ConsistentHash() Balancer { return BalancerFunc(buildConsistentHash) }

func buildConsistentHash(endpoints []*Endpoint) Picker {
	slots := endpoints[0].known().slots.Recall(weightedList(endpoints), weighted.NewSlots)
	random := buildRandom(endpoints)
	return func(ctx context.Context) *Endpoint {
		switch key := ctx.Value(hashKey{}).(type) {
		case string:
			if key != "" {
				return endpoints[slots.Owner(key)]
			}
		case *retryKey:
			return key.nextOwner(slots, endpoints)
		}
		return random(ctx)
	}
}

func (r *retryKey) nextOwner(slots *weighted.Slots, endpoints []*Endpoint) *Endpoint {
	key := r.key
	if key == "" {
		key = strconv.Itoa(rand.Int())
	}
	if at := slots.OwnerWithout(key, func(i int32) bool { return slices.Contains(r.tried, endpoints[i].ID) }); at >= 0 {
		return endpoints[at]
	}
	return nil
}

// LeastLoad picks the instance with the least reported Load for its weight. It
// adds this client's picks since that report, for up to 10 seconds, so that a
// burst between two reports spreads out. A pick looks at every instance.
func LeastLoad() Balancer { return BalancerFunc(buildLeastLoad) }

func buildLeastLoad(endpoints []*Endpoint) Picker {
	loads := make(weighted.Loads, len(endpoints))
	for i, e := range endpoints {
		loads[i] = weighted.Load{Reported: float64(e.Load), PerWeight: 1 / float64(usableWeight(e.Weight)), Recent: e.recent}
		if e.recent == nil {
			loads[i].Recent = new(weighted.RecentPicks)
		}
	}
	return func(context.Context) *Endpoint { return endpoints[loads.Pick(health.Now())] }
}

// LeastLatency draws two instances at random and picks the one whose
// [Endpoint.Latency] times calls in flight is less. It ignores weights, and needs
// [Client.Begin] or [Client.Transport] to learn anything.
func LeastLatency() Balancer { return BalancerFunc(buildLeastLatency) }

func buildLeastLatency(endpoints []*Endpoint) Picker {
	n := uint64(len(endpoints))
	if n == 1 {
		return func(context.Context) *Endpoint { return endpoints[0] }
	}
	return func(context.Context) *Endpoint {
		draw := rand.Uint64()
		i, j := (draw>>32)*n>>32, uint64(uint32(draw))*(n-1)>>32
		if j >= i {
			j++
		}
		return faster(endpoints[i], endpoints[j])
	}
}

func faster(a, b *Endpoint) *Endpoint {
	aLatency, bLatency := a.Latency(), b.Latency()
	if aLatency == 0 || bLatency == 0 { // the unmeasured is taken to be as fast
		aLatency, bLatency = 1, 1
	}
	if bLatency*time.Duration(b.InFlight()+1) < aLatency*time.Duration(a.InFlight()+1) {
		a, b, aLatency, bLatency = b, a, bLatency, aLatency
	}
	// A slower instance gets no calls to show that it has recovered. So its average
	// fades with each draw that it loses: it is tried again after a number of calls
	// that does not depend on their rate.
	if bLatency > aLatency {
		b.run.Fade(bLatency)
	}
	return a
}

// Only gives next the instances that match. If none does, nothing is picked. A
// nil next means [RoundRobin].
func Only(match func(Instance) bool, next Balancer) Balancer {
	next = orRoundRobin(next)
	return BalancerFunc(func(endpoints []*Endpoint) Picker { return buildOver(next, matching(endpoints, match)) })
}

// Prefer gives next the instances that match or, if none does, all. A nil next
// means [RoundRobin].
func Prefer(match func(Instance) bool, next Balancer) Balancer {
	next = orRoundRobin(next)
	return BalancerFunc(func(endpoints []*Endpoint) Picker {
		if preferred := matching(endpoints, match); len(preferred) > 0 {
			endpoints = preferred
		}
		return buildOver(next, endpoints)
	})
}

func matching(endpoints []*Endpoint, match func(Instance) bool) (matches []*Endpoint) {
	for _, e := range endpoints {
		if match(e.Instance) {
			matches = append(matches, e)
		}
	}
	return matches
}
