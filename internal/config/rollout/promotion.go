package rollout

import (
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/store"
)

// ErrNotInEffect is the ErrRejected of a canary that no process is running on.
var ErrNotInEffect = errs.New(errs.ErrRejected, "no running process has the canary in effect")

// mayPromote returns why k must not be promoted, or nil. It goes by what the running targets
// report of k on top of the current revision. final is false while a missing report could change the result.
func mayPromote(fleet store.Fleet, k *store.Canary) (final bool, err error) {
	var refusals []string
	inEffect, silent := 0, 0
	for _, s := range fleet.Statuses {
		switch {
		case s.Closed || !TargetsBinding(k, s):
		case !s.Running(fleet.Now):
			if s.Canary == k.ID { // it has crashed, or Redis has only just come back
				silent++
			}
		case !reportsOn(fleet, s, k, fleet.Revision):
			silent++
		case s.CanaryError != "":
			refusals = append(refusals, line(s.Host, s.ID, s.CanaryError))
		case s.CanaryOnOld:
			refusals = append(refusals, line(s.Host, s.ID, s.Error))
		case s.InCanary:
			inEffect++
		default: // its observers are still running
			silent++
		}
	}
	switch {
	case len(refusals) > 0:
		return true, rejection("the canary", refusals)
	case inEffect == 0:
		return silent == 0, ErrNotInEffect
	}
	return silent == 0, nil
}
