package rollcallui

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

// drain drains an instance or a whole process, or lifts that.
//
// Two people may drain a service's last two instances at once, perhaps on two consoles.
// Each guard then sees the other's instance remain, and asks nothing. So the write names the
// instance that remains, Redis refuses the second write, and its guard runs again and asks.
func (c *console) drain(ctx context.Context, form submission) (outcome, error) {
	if form.Get("do") == "undrain" {
		return c.undrain(ctx, form)
	}
	for {
		remaining, err := c.guardDrain(ctx, form)
		if err != nil {
			return outcome{}, err
		}
		instances, err := c.setDraining(store.IfRemaining(ctx, remaining), form, true)
		if !errors.Is(err, store.ErrRemainingDrained) {
			return outcome{Toast: "Drained " + instanceNames(instances) + ": no new calls go there."}, err
		}
	}
}

func (c *console) undrain(ctx context.Context, form submission) (outcome, error) {
	instances, err := c.setDraining(ctx, form, false)
	if still := where(instances, func(i ops.Instance) bool { return i.Draining }); len(still) > 0 {
		return outcome{Toast: "The drain is lifted, but " + instanceNames(still) + " is still draining, because its own process says so."}, err
	}
	return outcome{Toast: "Undrained " + instanceNames(instances) + "."}, err
}

// setDraining returns the instances that the form names, as they then are.
func (c *console) setDraining(ctx context.Context, form submission, draining bool) (instances []ops.Instance, err error) {
	err = c.tryWrite(ctx, func() (err error) {
		if process := form.Get("process"); process != "" {
			instances, err = c.op.DrainProcess(ctx, process, draining)
		} else {
			instances, err = c.op.Drain(ctx, form.Get("service"), form.Get("id"), draining)
		}
		return err
	})
	return instances, err
}

func instanceNames(instances []ops.Instance) string {
	var names []string
	for _, i := range instances {
		names = append(names, short(i.ID)+" of "+short(i.Service))
	}
	return some(names)
}

// guardDrain asks before a drain that leaves a service without an instance, without a healthy
// one, or with only those at 0%. It returns, by service, an instance that it has counted on to remain.
func (c *console) guardDrain(ctx context.Context, form submission) (remaining map[string]string, err error) {
	processes, err := c.op.Processes(ctx)
	if err != nil {
		return nil, err
	}
	routing, err := c.op.Routing(ctx)
	if err != nil {
		return nil, err
	}
	toDrain := map[string][]string{form.Get("service"): {form.Get("id")}}
	if id := form.Get("process"); id != "" {
		toDrain = nil
		if at := slices.IndexFunc(processes, func(p ops.Process) bool { return p.ID == id }); at >= 0 {
			toDrain = processes[at].Serves
		}
	}
	remaining = map[string]string{}
	var dangers []string
	for _, service := range slices.Sorted(maps.Keys(toDrain)) {
		instances, err := c.undrainedInstances(ctx, service, processes)
		if err != nil {
			return nil, err
		}
		var loss ops.Loss
		loss, remaining[service] = ops.LossOfDraining(instances, routing.Split(service), toDrain[service])
		switch loss {
		case ops.LastServing:
			dangers = append(dangers, fmt.Sprintf("Without %s, no instance of %s serves, and every call to it fails.", some(toDrain[service]), short(service)))
		case ops.LastHealthy:
			dangers = append(dangers, fmt.Sprintf("Without %s, every instance of %s that serves is one that callers have set aside.", some(toDrain[service]), short(service)))
		case ops.LastWithShare:
			dangers = append(dangers, fmt.Sprintf("Without %s, the calls to %s go to instances that its split has at 0%%.", some(toDrain[service]), short(service)))
		}
	}
	if len(dangers) == 0 {
		return remaining, nil
	}
	return remaining, form.confirm(strings.Join(dangers, " "), "Drain all the same")
}

// undrainedInstances leaves out those that an operator has drained. It asks Redis which
// they are, since another console's drain may not have reached this client's list yet.
func (c *console) undrainedInstances(ctx context.Context, service string, processes []ops.Process) ([]ops.Instance, error) {
	list, err := c.rc.Instances(ctx, service)
	if err != nil {
		return nil, err
	}
	_, records, err := c.source.inside.Store.ReadService(ctx, service)
	drained := map[string]bool{}
	for _, r := range records.Good {
		drained[r.ID] = r.Drained()
	}
	return where(ops.InstancesOf(list, processes), func(i ops.Instance) bool { return !drained[i.ID] }), err
}
