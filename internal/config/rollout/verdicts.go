package rollout

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/store"
)

// Verdicts collects the bindings' verdicts on a change. It is safe for concurrent use.
type Verdicts struct {
	mu        sync.Mutex
	ballots   map[string]Ballot        // by binding
	awaited   map[string]time.Duration // the bindings that can answer and have not, with the time that each may need to return
	processes map[string]bool          // that have answered
	refused   bool

	encrypts bool // the change gives the config recipients
}

// A Ballot is a binding's verdict or, unless Answered, only its name.
type Ballot struct {
	store.Verdict
	Answered bool
}

// A subscriber pauses between its attempts for up to its RefreshInterval, which is
// TTL/4 by default, but for at least 1s and at most 5s. These leave it a second more.
const leastReturnTime, mostReturnTime = 2 * time.Second, 6 * time.Second

// NewVerdicts expects a verdict from each open binding, but for those of the first release.
// That includes one whose status has lapsed, as all do in a long outage of Redis.
//
// encrypts says that the change gives the config recipients. Every running binding must
// then show that it can decrypt, since one of a release would take the stored text for the secret.
func NewVerdicts(fleet store.Fleet, encrypts bool) *Verdicts {
	vs := &Verdicts{encrypts: encrypts, ballots: map[string]Ballot{}, awaited: map[string]time.Duration{}, processes: map[string]bool{}}
	for _, s := range fleet.Statuses {
		if s.Running(fleet.Now) {
			vs.ballots[s.ID] = Ballot{Verdict: store.Verdict{BindingID: s.ID, Host: s.Host}}
		}
		if s.Process != "" && !s.Closed {
			vs.awaited[s.ID] = min(max(time.Duration(s.TTL)*time.Millisecond/2, leastReturnTime), mostReturnTime)
		}
	}
	return vs
}

// Add takes a verdict, also of a binding whose status is lost. It reports whether
// this is the binding's first.
func (vs *Verdicts) Add(v store.Verdict) bool {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	first := !vs.ballots[v.BindingID].Answered
	vs.ballots[v.BindingID], vs.processes[v.Process] = Ballot{v, true}, true
	vs.refused = vs.refused || v.Error != ""
	delete(vs.awaited, v.BindingID)
	return first
}

// Complete reports whether all have answered. listeners is how many processes have
// heard the question: after Redis has lost the statuses, more than it knows of.
func (vs *Verdicts) Complete(listeners int) bool {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	return len(vs.awaited) == 0 && len(vs.processes) >= listeners
}

// ReturnTime returns how long the silent bindings may need to subscribe again. It is
// 0 after a refusal, since their verdicts would not change the outcome.
func (vs *Verdicts) ReturnTime() (longest time.Duration) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	if vs.refused {
		return 0
	}
	for _, needed := range vs.awaited {
		longest = max(longest, needed)
	}
	return longest
}

// Gone returns the bindings whose statuses had lapsed, and that were given their
// ReturnTime in vain.
func (vs *Verdicts) Gone() (ids []string) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	for id := range vs.awaited {
		if _, wasRunning := vs.ballots[id]; !wasRunning && !vs.refused {
			ids = append(ids, id)
		}
	}
	return ids
}

// Result returns the ballots by host and ID, and an ErrRejected if any refuses.
func (vs *Verdicts) Result() ([]Ballot, error) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	ballots := slices.SortedFunc(maps.Values(vs.ballots), func(a, b Ballot) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.BindingID, b.BindingID))
	})
	var refusals []string
	for i := range ballots {
		b := &ballots[i]
		if vs.encrypts && !b.Answered {
			b.Error = "it gave no answer, so it may be of the first release, which cannot decrypt; upgrade it or, if it has died, wait until it is no longer listed"
		} else if vs.encrypts && !b.Decrypts {
			b.Error = "it is of an earlier release, which would take the encrypted text for the secret; upgrade it"
		}
		if b.Error != "" {
			refusals = append(refusals, Line(b.Host, b.BindingID, b.Error))
		}
	}
	return ballots, Rejection("the change", refusals)
}
