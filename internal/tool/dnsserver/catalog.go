package dnsserver

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/call/route"
	"github.com/rollcall/rollcall/internal/task"
)

// A Registry is the part of a client that DNS uses.
type Registry interface {
	Services(context.Context) ([]string, error)
	Watch(ctx context.Context, service string) (<-chan []rollcall.Instance, error)
	WatchRoute(ctx context.Context, service string) (<-chan map[string]string, error)
}

const (
	listInterval = time.Second // how soon a new service is found; changes to a known one show at once
	callTimeout  = 2 * time.Second
)

// A catalog follows every service. So a query never waits for Redis or adds to its
// load, and an outage finds each list in memory, asked for before or not.
type catalog struct {
	registry Registry
	index    atomic.Pointer[index]
	services map[string]*service // by exact name; owned by run
	watchers sync.WaitGroup
}

// An index is never changed, only replaced.
type index struct {
	byName  map[string]*service // in lower case
	parents map[string]bool     // "v1" for a service "pay.v1"
	current bool                // Redis gave the names when last asked
}

type service struct {
	list  atomic.Pointer[list] // nil until it is loaded
	leave context.CancelFunc
}

// A list makes its records when they are first asked for.
type list struct {
	empty   bool
	records func() records
}

func newCatalog(registry Registry) *catalog {
	c := &catalog{registry: registry, services: map[string]*service{}}
	c.index.Store(new(index))
	return c
}

func (c *catalog) run(ctx context.Context) {
	defer c.watchers.Wait()
	for {
		c.update(ctx)
		if task.Sleep(ctx, listInterval) != nil {
			return
		}
	}
}

func (c *catalog) update(ctx context.Context) {
	asking, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	names, err := c.registry.Services(asking)
	if err != nil {
		stale := *c.index.Load()
		stale.current = false
		c.index.Store(&stale)
		return
	}
	for _, name := range names {
		if c.services[name] == nil {
			c.services[name] = c.follow(ctx, name)
		}
	}
	next := &index{byName: map[string]*service{}, parents: map[string]bool{}, current: true}
	for _, name := range slices.Sorted(maps.Keys(c.services)) { // of names that differ only by case, the lower comes last
		s := c.services[name]
		// After Redis has lost its data the name is missing, while the list waits for the instances to return.
		_, listed := slices.BinarySearch(names, name)
		if l := s.list.Load(); !listed && (l == nil || l.empty) {
			s.leave()
			delete(c.services, name)
			continue
		}
		next.add(strings.ToLower(name), s)
	}
	c.index.Store(next)
}

func (x *index) add(name string, s *service) {
	x.byName[name] = s
	for _, parent, ok := strings.Cut(name, "."); ok; _, parent, ok = strings.Cut(parent, ".") {
		x.parents[parent] = true
	}
}

func (c *catalog) follow(ctx context.Context, name string) *service {
	ctx, leave := context.WithCancel(ctx)
	s := &service{leave: leave}
	c.watchers.Go(func() {
		for c.watch(ctx, name, s) != nil {
			if task.Sleep(ctx, listInterval) != nil {
				return
			}
		}
	})
	return s
}

// watch keeps s current until ctx ends or the client closes.
func (c *catalog) watch(ctx context.Context, name string, s *service) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	routes, err := c.registry.WatchRoute(ctx, name)
	if err != nil {
		return err
	}
	lists, err := c.registry.Watch(ctx, name)
	if err != nil {
		return err
	}
	settings, instances := <-routes, <-lists
	for open := true; open; {
		split, _ := route.ParseSplit(settings[route.Key(name, route.NameSplit)]) // none if it is off or not set
		s.list.Store(newList(instances, split))
		select {
		case settings, open = <-routes:
		case instances, open = <-lists:
		}
	}
	return nil
}

func newList(instances []rollcall.Instance, split route.Split) *list {
	return &list{len(instances) == 0, sync.OnceValue(func() records { return recordsOf(instances, split) })}
}
