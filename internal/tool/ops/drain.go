package ops

import (
	"cmp"
	"slices"
)

// A Loss is what a drain would take from a service.
type Loss int

// The losses, from the least.
const (
	NoLoss      Loss = iota
	LastHealthy      // the instances that are left are all set aside
	LastServing      // no instance is left
)

// LossOfDraining tells what a service loses when the instances with the IDs are drained. It also names
// an instance that goes on serving, if there is one. The loss is no greater as long as that one remains.
func LossOfDraining(instances []Instance, ids []string) (_ Loss, remaining string) {
	var drained, left struct{ serving, healthy string } // the ID of one such instance
	for _, i := range instances {
		group := &left
		if slices.Contains(ids, i.ID) {
			group = &drained
		}
		if !i.Draining {
			group.serving = i.ID
			if len(i.Aside) == 0 {
				group.healthy = i.ID
			}
		}
	}
	switch {
	case drained.serving != "" && left.serving == "":
		return LastServing, ""
	case drained.healthy != "" && left.healthy == "":
		return LastHealthy, left.serving
	}
	return NoLoss, cmp.Or(left.healthy, left.serving)
}
