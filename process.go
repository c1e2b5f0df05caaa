package rollcall

import (
	"context"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/store"
)

// A Process is a running [Client], as it describes itself. Its lists are sorted,
// and cut short where the whole would pass 64 KiB.
type Process struct {
	ID        string
	Labels    map[string]string
	Started   time.Time           // on its own clock
	Serves    map[string][]string // by service, its instances' IDs
	Calls     []string            // services
	Aside     []Aside
	Overrides map[string][]string // by config, the keys that it takes from its environment

	// Failing has the services that fail most of its recent calls, each with a short cause.
	// It is nil if the process calls none, or is of the second release, which does not say.
	Failing map[string]string

	// Lapsed has, by service, the IDs of instances that it goes on calling although their
	// leases have lapsed. See [Client.Handler].
	Lapsed map[string][]string

	// Lacking has, by config, up to ten keys whose values Redis has lost. The process
	// keeps them in memory, since its Redis user may not write them back.
	Lacking map[string][]string
}

// An Aside is an instance that a process has set aside.
type Aside struct{ Service, ID, Reason string }

// Processes reads from Redis those that are running in the namespace, oldest
// first. A client is among them from when it first registers, binds or calls
// until Close, or until a TTL after it dies. What it changes shows within a second.
func (c *Client) Processes(ctx context.Context) ([]Process, error) {
	if err := c.checkOpen(); err != nil {
		return nil, errs.Wrap(err, "list processes")
	}
	records, err := c.store.Processes(ctx)
	if err != nil {
		return nil, errs.Wrap(err, "list processes")
	}
	processes := make([]Process, len(records))
	for i, r := range records {
		processes[i] = Process{
			ID: r.ID, Labels: r.Labels, Started: time.UnixMilli(r.Started), Serves: r.Serves, Calls: r.Calls,
			Overrides: r.Overrides, Lapsed: r.Lapsed, Failing: r.Failing, Lacking: r.Lacking,
		}
		for _, aside := range r.Aside {
			processes[i].Aside = append(processes[i].Aside, Aside(aside))
		}
	}
	return processes, nil
}

// describe returns this client's record, but for the overrides, which bindings add.
func (c *Client) describe() store.Process {
	p := store.Process{Labels: c.opts.Labels, Started: c.started.UnixMilli(), Serves: map[string][]string{}, Lapsed: c.lapses.Kept()}
	p.Lacking = c.configs.Lacking()
	for _, l := range c.leases.Leases() {
		p.Serves[l.Service] = append(p.Serves[l.Service], l.ID)
	}
	for _, ids := range p.Serves {
		slices.Sort(ids)
	}
	if p.Calls = c.calls.Called(); len(p.Calls) > 0 {
		p.Routes, p.Failing = c.routes.report.Load(), c.calls.Failing()
	}
	for _, h := range c.healthOf(func(e *Endpoint) bool { return e.run.WhyAside() != "" }) {
		if h.Aside != "" { // it may have just come back
			p.Aside = append(p.Aside, store.Aside{Service: h.Instance.Service, ID: h.Instance.ID, Reason: h.Aside})
		}
	}
	return p
}
