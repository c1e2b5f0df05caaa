// Package health keeps what calls have shown of a service's instances, and decides
// when one is set aside and when it returns. Envoy calls that outlier detection,
// and being set aside ejection.
//
//	serving ──unreachable, failing, or an outlier──▶ aside ──its time ends──▶ on trial
//	   ▲                                               ▲────a bad call───────────┤
//	   └─────────────a few good calls, or none reported for long─────────────────┘
//
// A Group and its Records make those decisions. They read no clock and start no
// timer: times are given to them, as positive offsets on any monotonic clock. A
// Monitor runs a Group in real time, an Attempt is one call under a Monitor, and
// Monitors joins those of one client. A good call on a serving instance takes no lock.
package health

import (
	"sync/atomic"
	"time"
)

// An Outcome is how a call ended.
type Outcome uint8

// The outcomes from Abandoned on are bad.
const (
	Good        Outcome = iota
	NotSent             // it never left the process, and is not counted
	Ignored             // it says nothing of the instance
	Abandoned           // the caller gave up; Ignored unless that took far longer than calls do
	Erred               // the instance answered with an error of its own
	Failed              // it did not answer, or said that it cannot
	Unreachable         // it could not be connected to
)

func (o Outcome) bad() bool { return o >= Abandoned }

// A Call is one attempt on an instance.
type Call struct {
	Outcome Outcome
	Err     error  // what the Outcome was made from
	Key     string // its hash key, if it Erred and has one
	Began   time.Duration
	Took    time.Duration
	Ended   time.Duration // later than Began+Took for a long download

	// Behind counts the calls that began on the instance after this one, if none has ended meanwhile.
	Behind int64
}

// A Reason says why an instance last went aside or came back.
type Reason uint32

// The reasons from Disconnected on are for being aside.
const (
	Restarted Reason = iota // or new
	PassedTrials
	Untried
	TooManyAside
	OthersNoBetter
	Connected
	Disconnected // by SetDown
	CannotConnect
	WorseThanIdle
	FailsInARow
	Outlier
)

// Aside reports whether r is a reason for being aside.
func (r Reason) Aside() bool { return r >= Disconnected }

// limited reports whether r is one that at most half of a service may be aside for.
func (r Reason) limited() bool { return r >= FailsInARow }

func (r Reason) String() string {
	return [...]string{
		Restarted:      "it restarted",
		PassedTrials:   "its trial calls went well",
		Untried:        "the longest time aside has passed",
		TooManyAside:   "more than half would be aside",
		OthersNoBetter: "the instances that took its calls fail too",
		WorseThanIdle:  "its calls fail, and instances that were idle do well",
		Connected:      "it is connected",
		Disconnected:   "unreachable",
		CannotConnect:  "unreachable",
		FailsInARow:    "its calls keep failing",
		Outlier:        "its calls go badly far more often than its peers'",
	}[r]
}

// A Record is what calls have shown of one run of an instance. The zero value is ready.
type Record struct {
	// Each call that has ended counts in either judged or ignored. So ending a call
	// takes one atomic addition, and the calls in flight are begun less those two.
	begun, judged, ignored atomic.Int64

	latency  atomic.Int64 // a time.Duration; concurrent updates may lose a sample
	reason   atomic.Uint32
	onTrial  atomic.Bool
	down     atomic.Bool
	failures atomic.Uint64
	inTryout atomic.Bool // it was idle, and gets calls of the running tryout
	resting  atomic.Bool // it is back untried, and reported calls avoid it until its trial is due

	group       atomic.Pointer[Group] // from its first Review
	touched     atomic.Bool           // it is in the group's list of those to survey
	nextTouched *Record

	// For the log. They belong to the caller of Monitor.Publish.
	id, addr       string
	announced      Reason
	connectedAgain bool // it was down and has reconnected, as opposed to having restarted

	// Guarded by Group.mu.
	listedIn uint64 // the last Review that had it
	absence
	evidence
	surveyed
}

// Name says how the log calls the instance. earlier is its run before this one, or nil.
func (r *Record) Name(id, addr string, earlier *Record) {
	if r.id, r.addr = id, addr; earlier != nil {
		r.announced = earlier.announced
	}
}

// SetDown says whether the instance is known to have no connection, and reports whether that has changed.
func (r *Record) SetDown(down bool) bool {
	changed := r.down.Swap(down) != down
	r.connectedAgain = r.connectedAgain || changed && !down
	return changed
}

func (r *Record) cause() Reason {
	if r.down.Load() {
		return Disconnected
	}
	return r.Reason()
}

// WhyAside is empty for an instance that is serving.
func (r *Record) WhyAside() string {
	if cause := r.cause(); cause.Aside() {
		return cause.String()
	}
	return ""
}

// Begin counts a call as in flight, until [Group.End].
func (r *Record) Begin() Place {
	p := Place{r.begun.Add(1), r.judged.Load()}
	r.touch()
	return p
}

// A Place is a Record's counts as a call began.
type Place struct{ begun, judged int64 }

// Behind returns [Call.Behind] for the call that began at p.
func (r *Record) Behind(p Place) int64 {
	if r.judged.Load() != p.judged {
		return 0
	}
	return r.begun.Load() - p.begun
}

// InFlight returns the number of calls that have begun and not ended.
func (r *Record) InFlight() int {
	ended := r.judged.Load() + r.ignored.Load() // first, so that the result is never negative
	return int(r.begun.Load() - ended)
}

// Calls returns the number that have ended, and how many of them went badly.
func (r *Record) Calls() (all, bad uint64) {
	bad = r.failures.Load()
	return uint64(r.judged.Load() + r.ignored.Load()), bad
}

// Reason returns why the instance is aside, or why it came back.
func (r *Record) Reason() Reason { return Reason(r.reason.Load()) }

// OnTrial reports whether the instance is aside, and its time there has ended.
func (r *Record) OnTrial() bool { return r.onTrial.Load() }

// Latency returns a moving average that jumps to a peak at once, or 0 before the first call.
func (r *Record) Latency() time.Duration { return time.Duration(r.latency.Load()) }

// Fade lowers Latency a little, unless it has changed since seen was read.
func (r *Record) Fade(seen time.Duration) {
	r.latency.CompareAndSwap(int64(seen), int64(seen-seen/32))
}

func (r *Record) timeGood(took time.Duration) {
	average := r.Latency()
	r.latency.Store(int64(max(took, average-(average-took)/4, 1)))
}

// badLatency is the least that a bad call counts as, or an instance that fails
// at once would look the fastest.
const badLatency = 250 * time.Millisecond

func (r *Record) timeBad(took time.Duration) {
	average := r.Latency()
	r.latency.Store(int64(max(took, badLatency, average, min(2*average, time.Minute))))
}
