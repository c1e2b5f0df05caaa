package rollcall

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/call/route"
	"github.com/rollcall/rollcall/internal/config/copies"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

// A router keeps the routes of a client's Pools equal to RoutesConfig.
type router struct {
	c        *Client
	config   copies.Optional
	table    atomic.Pointer[route.Table]
	report   atomic.Pointer[store.RoutesReport] // for the process's record; nil before the first load has ended
	watchers task.Watchers[*route.Table]

	// "near" goes by where the client's own service has its instances.
	own         atomic.Pointer[service] // nil until a route needs it, and if the client registers none
	ownChanged  task.Signal
	followsOwn  sync.Once
	loadStarted sync.Once

	mu    sync.Mutex
	pools map[*Pool]struct{} // those that have instances
}

func (r *router) init(c *Client) {
	r.c, r.pools, r.ownChanged = c, map[*Pool]struct{}{}, task.NewSignal()
	r.table.Store(new(route.Table))
	r.config.Set, r.config.Name, r.config.Changed = c.configs, RoutesConfig, r.take
	r.config.Missing = func(cause error) {
		c.log.Warn("rollcall: cannot read the routes; calls go without them", "config", RoutesConfig, "error", cause)
		r.setReport(store.RoutesReport{Unread: true, Error: "it cannot read the routes: " + cause.Error()})
	}
}

// take puts a state of the config into effect.
func (r *router) take(state *model.Config) {
	stored := map[string]string{}
	for key, value := range state.Values {
		if value.IsSet {
			stored[key] = value.Text
		}
	}
	old := r.table.Load()
	table := old.Next(stored)
	report := store.RoutesReport{Epoch: state.Version.Epoch, Tag: state.Tag, Revision: state.Revision}
	for _, key := range slices.Sorted(maps.Keys(table.Problems)) {
		problem := table.Problems[key]
		if known := old.Problems[key]; known == nil || known.Error() != problem.Error() {
			r.c.log.Warn("rollcall: a route has a bad value; keeping its last good one", "error", problem)
		}
		if written := state.Values[key].Write.Revision(); written > report.Rejected {
			report.Rejected, report.Error = written, problem.Error()
		}
	}
	r.table.Store(table)
	r.reroute()
	r.watchers.Send(r.table.Load)
	r.setReport(report)
}

// setReport keeps what the process says of its routes. It has the process's record written only
// if the process has called a service. Otherwise a program that merely looks at services, as the
// command does, would appear in the list of processes because it had loaded the routes.
func (r *router) setReport(report store.RoutesReport) {
	r.report.Store(&report)
	if len(r.c.calls.Called()) > 0 {
		r.c.presence.Changed()
	}
}

// reroute rebuilds the Pools whose routing is out of date. It waits for them, but not for
// long: a balancer whose Build blocks must hold up only its own service.
func (r *router) reroute() {
	r.mu.Lock()
	pools := slices.Collect(maps.Keys(r.pools))
	r.mu.Unlock()
	var rebuilds task.Group
	for _, p := range pools {
		rebuilds.Go(p.reroute)
	}
	rebuilds.Wait(time.Second)
}

// track returns p's routing, and has p rebuilt when that changes. It forgets a Pool
// without instances, since nothing else says that an adapter has done with one.
func (r *router) track(p *Pool, hasInstances bool) routing {
	r.mu.Lock()
	if hasInstances = hasInstances && !p.monitor.Stopped(); hasInstances {
		r.pools[p] = struct{}{}
	} else {
		delete(r.pools, p)
	}
	r.mu.Unlock()
	if !hasInstances {
		return routing{route: route.None}
	}
	return r.routing(p.service)
}

// loadSoon loads the routes in the background. Following a service loads them too, but an
// adapter's Pool may get its instances from elsewhere than this client.
func (r *router) loadSoon() {
	r.loadStarted.Do(func() {
		l := r.c.link
		l.Tasks.Go(func() {
			for !l.Closing() && r.config.Load(l.Life) != nil {
				_ = task.Sleep(l.Life, l.RefreshInterval)
			}
		})
	})
}

// routing returns the route of service and, for "near", where this process is. It does not block.
func (r *router) routing(service string) routing {
	now := routing{route: r.table.Load().For(service)}
	near := now.route.Near
	if now.caller.Zone = r.c.opts.Labels[near]; now.caller.Zone == "" {
		return now
	}
	r.followsOwn.Do(func() { r.c.link.Tasks.Go(r.followOwn) })
	if own := r.own.Load(); own != nil {
		now.caller.Peers = map[string]int{}
		for _, e := range own.pool.state.Load().ordinary.endpoints {
			if !e.Draining {
				now.caller.Peers[e.Metadata[near]]++
			}
		}
	}
	return now
}

// listChanged is called after each change to a service's instances. A change to the client's
// own service alters how many callers each zone has, and so the shares under "near".
func (r *router) listChanged(s *service) {
	if s == r.own.Load() {
		r.ownChanged.Raise()
	}
}

// followOwn keeps r.own up to date, and rebuilds the Pools whenever that service changes.
func (r *router) followOwn() {
	for life := r.c.link.Life; ; {
		var retry <-chan time.Time
		if own, err := r.c.ownService(life); err != nil {
			retry = time.After(r.c.link.RefreshInterval)
		} else {
			r.own.Store(own)
			r.reroute()
		}
		select {
		case <-r.ownChanged:
		case <-retry:
		case <-life.Done():
			return
		}
	}
}

// ownService returns the first, by name, of the services that the client registers, or nil if there is none.
func (c *Client) ownService(ctx context.Context) (*service, error) {
	var names []string
	for _, l := range c.leases.Leases() {
		names = append(names, l.Service)
	}
	if len(names) == 0 {
		return nil, nil
	}
	return c.service(ctx, slices.Min(names))
}
