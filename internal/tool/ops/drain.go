package ops

import (
	"slices"

	"github.com/rollcall/rollcall/internal/call/route"
)

// A Loss is what a drain would take from a service.
type Loss int

// The losses, from the gravest.
const (
	LastServing   Loss = iota // no instance is left
	LastHealthy               // the instances that are left are all set aside
	LastWithShare             // the healthy ones that are left are all at 0% of the split, as a withdrawn build is
	NoLoss
)

// LossOfDraining tells what a service loses when the instances with the IDs are drained. It also names
// the best instance that goes on serving, if there is one. The loss is no graver as long as that one remains.
func LossOfDraining(instances []Instance, split route.Split, ids []string) (loss Loss, remaining string) {
	before := LastServing // a drain is not to blame for what is lost already
	for _, i := range instances {
		ifAlone := lossIfAlone(i, split)
		before = max(before, ifAlone)
		if ifAlone > loss && !slices.Contains(ids, i.ID) {
			loss, remaining = ifAlone, i.ID
		}
	}
	if loss == before {
		loss = NoLoss
	}
	return loss, remaining
}

// lossIfAlone is the loss when i is the only instance left.
func lossIfAlone(i Instance, split route.Split) Loss {
	switch {
	case i.Draining:
		return LastServing
	case len(i.Aside) > 0:
		return LastHealthy
	case split.Share(split.Side(i.Metadata)) == 0:
		return LastWithShare
	}
	return NoLoss
}
