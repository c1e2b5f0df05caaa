package ops

import "slices"

// A Loss is what a drain would take from a service.
type Loss int

// The losses, from the least.
const (
	NoLoss      Loss = iota
	LastHealthy      // the instances that are left are all set aside
	LastServing      // no instance is left
)

// LossOfDraining tells what is left of a service's instances once those with the IDs are drained.
func LossOfDraining(instances []Instance, ids []string) Loss {
	var drained, left struct{ serving, healthy int }
	for _, i := range instances {
		side := &left
		if slices.Contains(ids, i.ID) {
			side = &drained
		}
		if !i.Draining {
			side.serving++
			if len(i.Aside) == 0 {
				side.healthy++
			}
		}
	}
	switch {
	case drained.serving > 0 && left.serving == 0:
		return LastServing
	case drained.healthy > 0 && left.healthy == 0:
		return LastHealthy
	}
	return NoLoss
}
