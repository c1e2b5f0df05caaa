package rollout

import (
	"maps"
	"slices"

	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/store"
)

// Targets reports whether a canary is meant for a process. One of the first
// release has no ID, and is never a target.
func Targets(k *store.Canary, process string, labels map[string]string) bool {
	return process != "" && (k.Chosen[process] || takesAll(k.Target) && hasLabels(labels, k.Target.Labels))
}

// TargetsBinding is Targets for the process that a status is from.
func TargetsBinding(k *store.Canary, s store.Status) bool {
	return !s.LanesOnly && Targets(k, s.Process, s.Labels)
}

func takesAll(t store.Target) bool { return t.Percent == 0 || t.Percent == 100 }

func hasLabels(labels, wanted map[string]string) bool {
	for name, value := range wanted {
		if own, ok := labels[name]; !ok || own != value {
			return false
		}
	}
	return true
}

// Choose returns the IDs of the processes that make up target's share. It returns nil for
// a target that takes every process with its labels, since that needs no list.
//
// earlier is the canary that is being retargeted, or nil. The processes that have it are
// picked before others, and all of them are kept if the share has grown.
func Choose(fleet store.Fleet, target store.Target, earlier *store.Canary) (map[string]bool, error) {
	switch {
	case target.Percent < 0 || target.Percent > 100:
		return nil, errs.New(errs.ErrInvalid, "the target's Percent is %d; it must be from 0 to 100", target.Percent)
	case target.Percent == 0 && len(target.Labels) == 0:
		return nil, errs.New(errs.ErrInvalid, "the target is empty; give it labels or a percentage")
	}
	wasTarget := map[string]bool{} // of each process that matches
	for _, s := range fleet.Statuses {
		if s.Running(fleet.Now) && s.Process != "" && !s.LanesOnly && hasLabels(s.Labels, target.Labels) {
			wasTarget[s.Process] = earlier != nil && Targets(earlier, s.Process, s.Labels)
		}
	}
	if len(wasTarget) == 0 {
		return nil, errs.New(errs.ErrInvalid, "the target matches no running process that binds the config and can take a canary")
	}
	if takesAll(target) {
		return nil, nil
	}

	widens := earlier != nil && !takesAll(earlier.Target) && target.Percent >= earlier.Target.Percent
	count := (len(wasTarget)*target.Percent + 99) / 100
	chosen := map[string]bool{}
	processes := slices.Sorted(maps.Keys(wasTarget)) // a random order, since their IDs are random
	for _, process := range processes {
		if wasTarget[process] && (widens || len(chosen) < count) {
			chosen[process] = true
		}
	}
	for _, process := range processes {
		if len(chosen) < count {
			chosen[process] = true
		}
	}
	if widens && maps.Equal(target.Labels, earlier.Target.Labels) {
		maps.Copy(chosen, earlier.Chosen) // also one whose status has lapsed for a moment
	}
	return chosen, nil
}
