package rollout

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/rollcall/rollcall/internal/store"
)

// A Tally collects the bindings' verdicts on a change. It is safe for concurrent use.
type Tally struct {
	mu        sync.Mutex
	ballots   map[string]Ballot // by binding
	awaited   map[string]bool   // the running bindings that can answer, and have not
	processes map[string]bool   // that have answered
}

// A Ballot is a binding's verdict or, unless Answered, only its name.
type Ballot struct {
	store.Verdict
	Answered bool
}

// NewTally expects a verdict from each running binding, but for those of the first release.
func NewTally(fleet store.Fleet) *Tally {
	t := &Tally{ballots: map[string]Ballot{}, awaited: map[string]bool{}, processes: map[string]bool{}}
	for _, s := range fleet.Statuses {
		if s.Running(fleet.Now) {
			t.ballots[s.ID] = Ballot{Verdict: store.Verdict{BindingID: s.ID, Host: s.Host}}
			if s.Process != "" {
				t.awaited[s.ID] = true
			}
		}
	}
	return t
}

// Add takes a verdict, also of a binding whose status has lapsed or is lost.
func (t *Tally) Add(v store.Verdict) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ballots[v.BindingID], t.processes[v.Process] = Ballot{v, true}, true
	delete(t.awaited, v.BindingID)
}

// Complete reports whether all have answered. listeners is how many processes have
// heard the question: after an outage or a loss, more than the statuses tell of.
func (t *Tally) Complete(listeners int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.awaited) == 0 && len(t.processes) >= listeners
}

// Result returns the ballots by host and ID, and an ErrRejected if any refuses.
func (t *Tally) Result() ([]Ballot, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ballots := slices.SortedFunc(maps.Values(t.ballots), func(a, b Ballot) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.BindingID, b.BindingID))
	})
	var refusals []string
	for _, b := range ballots {
		if b.Error != "" {
			refusals = append(refusals, Line(b.Host, b.BindingID, b.Error))
		}
	}
	return ballots, Rejection("the change", refusals)
}
