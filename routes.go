package rollcall

import (
	"context"
	"maps"
	"slices"

	"github.com/rollcall/rollcall/internal/call/route"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/task"
)

// RoutesConfig names the config that says how calls go to each service. Every
// caller follows it, with no code. Its keys are SERVICE.SETTING, or *.SETTING for
// all services, and any setting takes "off":
//
//	lanes        on             calls go to lanes; see [WithLane]
//	split        version=v2 5%  that share goes to the instances with that Metadata
//	near         zone           stay where that Metadata equals this process's Label
//	balancer     least-latency  for callers whose [Options] name none
//	timeout      2s             for a call with all its attempts, until the headers
//	try-timeout  300ms          the same for one attempt
//	retries      1              up to 2 more attempts after 502, 503, 504 or Unavailable
//	hedge        auto, 20ms     a GET without an answer by then also goes to a second instance
//
// Every pick obeys the first four, in that order. [Client.Transport] obeys all, and
// gRPC also timeout and retries. [Config.Apply] refuses a bad key or value, and
// [Config.Wait] and [Config.Status] tell of the callers.
const RoutesConfig = "rollcall.routes"

// checkRoutes refuses a change to RoutesConfig that callers would not take.
func (c *Config) checkRoutes(change model.Change) error {
	switch {
	case c.name != RoutesConfig:
		return nil
	case len(change.Secrets) > 0:
		return errs.New(ErrInvalid, "a route cannot be secret: every caller reads it, and the tools show it")
	case change.Force:
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(change.Set)) {
		if err := route.Check(key, change.Set[key]); err != nil {
			return errs.Invalid(err)
		}
	}
	return nil
}

// WatchRoute sends the settings in effect for service, at once and after each change,
// for an adapter that has to apply some of them itself. They are under their keys in
// [RoutesConfig], such as "pay.retries" or "*.timeout", and their values are valid and
// in their usual spelling. The channel closes when ctx ends or the client closes.
func (c *Client) WatchRoute(ctx context.Context, service string) (<-chan map[string]string, error) {
	if err := c.beforeFollowing(ctx, service); err != nil {
		return nil, wrapService(err, service)
	}
	tables, stopTables := c.routes.watchers.Add(c.routes.table.Load)
	sent := (<-tables).For(service)
	current := func() map[string]string { return sent.Keys(service) }
	var watcher task.Watchers[map[string]string]
	settings, stop := watcher.Add(current)
	c.link.Tasks.Go(func() {
		defer stop()
		defer stopTables()
		for {
			select {
			case table := <-tables:
				if now := table.For(service); now != sent {
					sent = now
					watcher.Send(current)
				}
			case <-ctx.Done():
				return
			case <-c.link.Life.Done():
				return
			}
		}
	})
	return settings, nil
}
