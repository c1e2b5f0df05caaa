package rollout

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

// A Verdict has the fields of the public Verdict, which documents them.
type Verdict struct {
	BindingID, Host string
	Answered        bool
	Error           string
	Warnings        []string
}

// verdicts collects the bindings' verdicts on a change. It is safe for concurrent use.
type verdicts struct {
	// encrypts says that the change gives the config recipients. Every running binding must then show
	// that it can decrypt, since one of an earlier release would use the encrypted text as if it were the secret.
	encrypts bool
	arrived  task.Signal

	mu        sync.Mutex
	byBinding map[string]Verdict      // of those that are running or have answered
	awaited   map[string]store.Status // the bindings that can answer and have not
	processes map[string]bool         // that have answered
	refused   bool
}

// newVerdicts expects a verdict from each open binding, but for those of the first release.
// That includes one whose status has lapsed, as all do in a long outage of Redis.
func newVerdicts(fleet store.Fleet, encrypts bool) *verdicts {
	vs := &verdicts{encrypts: encrypts, arrived: task.NewSignal(), byBinding: map[string]Verdict{}, awaited: map[string]store.Status{}, processes: map[string]bool{}}
	for _, s := range fleet.Statuses {
		if s.Running(fleet.Now) {
			silent := Verdict{BindingID: s.ID, Host: s.Host}
			if encrypts {
				silent.Error = "it gave no answer, so it may be of the first release, which cannot decrypt; upgrade it or, if it has died, wait until it is no longer listed"
			}
			vs.byBinding[s.ID] = silent
		}
		if s.Process != "" && !s.Closed {
			vs.awaited[s.ID] = s
		}
	}
	return vs
}

// hear takes a verdict, and ignores repeats. The binding need not be an awaited one, since Redis may have lost its status.
func (vs *verdicts) hear(message string) {
	v, ok := store.DecodeVerdict(message)
	vs.mu.Lock()
	defer vs.mu.Unlock()
	if !ok || vs.byBinding[v.BindingID].Answered {
		return
	}
	if vs.encrypts && !v.Decrypts {
		v.Error = "it is of an earlier release, which would take the encrypted text for the secret; upgrade it"
	}
	vs.byBinding[v.BindingID] = Verdict{BindingID: v.BindingID, Host: v.Host, Answered: true, Error: v.Error, Warnings: v.Warnings}
	vs.processes[v.Process], vs.refused = true, vs.refused || v.Error != ""
	delete(vs.awaited, v.BindingID)
	vs.arrived.Raise()
}

// complete reports whether all have answered. listeners is how many processes have heard
// the question. After Redis has lost the statuses, those are more than the statuses show.
func (vs *verdicts) complete(listeners int) bool {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	return len(vs.awaited) == 0 && len(vs.processes) >= listeners
}

// These bound the time that a silent binding gets to subscribe again. A client's longest pause
// between two tries is its RefreshInterval, kept between 1s and 5s. Each bound adds a second to that.
const leastReturnTime, mostReturnTime = 2 * time.Second, 6 * time.Second

// silent returns the bindings that are worth waiting for, and how long they may need to
// subscribe again. After a refusal there are none, since no verdict would change the outcome.
func (vs *verdicts) silent() (ids []string, returnTime time.Duration) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	if vs.refused {
		return nil, 0
	}
	for id, s := range vs.awaited {
		ids, returnTime = append(ids, id), max(returnTime, leastReturnTime, time.Duration(s.TTL)*time.Millisecond/2)
	}
	return ids, min(returnTime, mostReturnTime)
}

// result returns the verdicts by host and ID, and an ErrRejected if any refuses.
func (vs *verdicts) result() ([]Verdict, error) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	list := slices.SortedFunc(maps.Values(vs.byBinding), func(a, b Verdict) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.BindingID, b.BindingID))
	})
	var refusals []string
	for _, v := range list {
		if v.Error != "" {
			refusals = append(refusals, line(v.Host, v.BindingID, v.Error))
		}
	}
	return list, rejection("the change", refusals)
}
