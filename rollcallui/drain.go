package rollcallui

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/tool/ops"
)

// drain drains an instance or a whole process, or lifts that.
func (c *console) drain(ctx context.Context, form submission) (outcome, error) {
	draining := form.Get("do") != "undrain"
	// One at a time: else two requests could each see the other's instance as the one that is left.
	c.draining.Lock()
	defer c.draining.Unlock()
	if draining {
		if err := c.guardDrain(ctx, form); err != nil {
			return outcome{}, err
		}
	}
	var instances []ops.Instance
	err := c.attempt(ctx, func() (err error) {
		if process := form.Get("process"); process != "" {
			instances, err = c.op.DrainProcess(ctx, process, draining)
		} else {
			instances, err = c.op.Drain(ctx, form.Get("service"), form.Get("id"), draining)
		}
		return err
	})
	switch still := where(instances, func(i ops.Instance) bool { return i.Draining }); {
	case draining:
		return outcome{Toast: "Drained " + instanceNames(instances) + ": no new calls go there."}, err
	case len(still) > 0:
		return outcome{Toast: "The drain is lifted, but " + instanceNames(still) + " is still draining, because its own process says so."}, err
	}
	return outcome{Toast: "Undrained " + instanceNames(instances) + "."}, err
}

func instanceNames(instances []ops.Instance) string {
	var names []string
	for _, i := range instances {
		names = append(names, short(i.ID)+" of "+short(i.Service))
	}
	return some(names)
}

// guardDrain asks before a drain that leaves a service without an instance, or without a healthy one.
func (c *console) guardDrain(ctx context.Context, form submission) error {
	processes, err := c.op.Processes(ctx)
	if err != nil {
		return err
	}
	targets := map[string][]string{form.Get("service"): {form.Get("id")}}
	if id := form.Get("process"); id != "" {
		targets = nil
		if at := slices.IndexFunc(processes, func(p ops.Process) bool { return p.ID == id }); at >= 0 {
			targets = processes[at].Serves
		}
	}
	var dangers []string
	for _, service := range slices.Sorted(maps.Keys(targets)) {
		list, err := c.rc.Instances(ctx, service)
		if err != nil {
			return err
		}
		switch ops.LossOfDraining(ops.InstancesOf(list, processes), targets[service]) {
		case ops.LastServing:
			dangers = append(dangers, fmt.Sprintf("Without %s, no instance of %s serves, and every call to it fails.", some(targets[service]), short(service)))
		case ops.LastHealthy:
			dangers = append(dangers, fmt.Sprintf("Without %s, every instance of %s that serves is one that callers have set aside.", some(targets[service]), short(service)))
		}
	}
	if len(dangers) == 0 {
		return nil
	}
	return form.confirm(strings.Join(dangers, " "), "Drain all the same")
}
