package rollout

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/store"
)

// A Tally collects the bindings' verdicts on a change. It is safe for concurrent use.
type Tally struct {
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

// NewTally expects a verdict from each open binding, but for those of the first release.
// That includes one whose status has lapsed, as all do in a long outage of Redis.
//
// encrypts says that the change gives the config recipients. Every running binding must
// then show that it can decrypt, since one of a release would take the stored text for the secret.
func NewTally(fleet store.Fleet, encrypts bool) *Tally {
	t := &Tally{encrypts: encrypts, ballots: map[string]Ballot{}, awaited: map[string]time.Duration{}, processes: map[string]bool{}}
	for _, s := range fleet.Statuses {
		if s.Running(fleet.Now) {
			t.ballots[s.ID] = Ballot{Verdict: store.Verdict{BindingID: s.ID, Host: s.Host}}
		}
		if s.Process != "" && !s.Closed {
			t.awaited[s.ID] = min(max(time.Duration(s.TTL)*time.Millisecond/2, leastReturnTime), mostReturnTime)
		}
	}
	return t
}

// Add takes a verdict, also of a binding whose status is lost. It reports whether
// this is the binding's first.
func (t *Tally) Add(v store.Verdict) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	first := !t.ballots[v.BindingID].Answered
	t.ballots[v.BindingID], t.processes[v.Process] = Ballot{v, true}, true
	t.refused = t.refused || v.Error != ""
	delete(t.awaited, v.BindingID)
	return first
}

// Complete reports whether all have answered. listeners is how many processes have
// heard the question: after Redis has lost the statuses, more than it knows of.
func (t *Tally) Complete(listeners int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.awaited) == 0 && len(t.processes) >= listeners
}

// ReturnTime returns how long the silent bindings may need to subscribe again. It is
// 0 after a refusal, since their verdicts would not change the outcome.
func (t *Tally) ReturnTime() (longest time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.refused {
		return 0
	}
	for _, needed := range t.awaited {
		longest = max(longest, needed)
	}
	return longest
}

// Gone returns the bindings whose statuses had lapsed, and that were given their
// ReturnTime in vain.
func (t *Tally) Gone() (ids []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id := range t.awaited {
		if _, wasRunning := t.ballots[id]; !wasRunning && !t.refused {
			ids = append(ids, id)
		}
	}
	return ids
}

// Result returns the ballots by host and ID, and an ErrRejected if any refuses.
func (t *Tally) Result() ([]Ballot, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ballots := slices.SortedFunc(maps.Values(t.ballots), func(a, b Ballot) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.BindingID, b.BindingID))
	})
	var refusals []string
	for i := range ballots {
		b := &ballots[i]
		if t.encrypts && !b.Answered {
			b.Error = "it gave no answer, so it may be of the first release, which cannot decrypt; upgrade it or, if it has died, wait until it is no longer listed"
		} else if t.encrypts && !b.Decrypts {
			b.Error = "it is of an earlier release, which would take the encrypted text for the secret; upgrade it"
		}
		if b.Error != "" {
			refusals = append(refusals, Line(b.Host, b.BindingID, b.Error))
		}
	}
	return ballots, Rejection("the change", refusals)
}
