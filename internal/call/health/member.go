// Package health keeps what calls have shown of a service's instances, and decides
// when one is set aside and when it returns. Envoy calls that outlier detection,
// and being set aside ejection.
//
//	serving ──unreachable, failing, or an outlier──▶ aside ──its time ends──▶ on trial
//	   ▲                                               ▲────a bad call───────────┤
//	   └─────────────a few good calls, or none reported for long─────────────────┘
//
// A Detector makes those decisions for the Members of one service. It reads no clock and
// starts no timer: times are given to it, as positive offsets on any monotonic clock. Its
// rules are in outlier.go, hang.go and tryout.go, and the way back is in aside.go.
//
// A Monitor runs a Detector in real time, an Attempt is one call under a Monitor, and
// Monitors joins those of one client. A good call on a serving instance takes no lock,
// but for one in 100 ms while calls overlap.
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

// A Member is an instance as a Detector knows it: what calls have shown since it last started.
// The zero value is ready.
type Member struct {
	// Each call that has ended counts in either judged or ignored. So ending a call
	// takes one atomic addition, and the calls in flight are begun less those two.
	begun, judged, ignored atomic.Int64

	latency  atomic.Int64 // a time.Duration; concurrent updates may lose a sample
	reason   atomic.Uint32
	onTrial  atomic.Bool
	down     atomic.Bool
	failures atomic.Uint64
	answered atomic.Bool // since the last look for overdue members
	inTryout atomic.Bool // it was idle, and gets calls of the running tryout
	avoided  atomic.Bool // it serves, but reported calls go elsewhere: it is diverted, or awaits a trial

	// These are for the log. The lock under which Monitor.Publish is called guards them.
	id, addr       string
	announced      Reason
	connectedAgain bool // it was down and has reconnected, as opposed to having restarted

	// Guarded by Detector.mu.
	listedIn     uint64 // the last Review that had it
	diverted     bool   // calls are diverted from it, since it is overdue
	beforeTryout counts // the value of seen when the last tryout began
	absence
	evidence
	scanned
}

// Name says how the log calls the instance. earlier is its Member before it restarted, or nil.
func (m *Member) Name(id, addr string, earlier *Member) {
	if m.id, m.addr = id, addr; earlier != nil {
		m.announced = earlier.announced
	}
}

// SetDown says whether the instance is known to have no connection, and reports whether that has changed.
func (m *Member) SetDown(down bool) bool {
	changed := m.down.Swap(down) != down
	m.connectedAgain = m.connectedAgain || changed && !down
	return changed
}

func (m *Member) cause() Reason {
	if m.down.Load() {
		return Disconnected
	}
	return m.Reason()
}

// WhyAside is empty for an instance that is serving.
func (m *Member) WhyAside() string {
	if cause := m.cause(); cause.Aside() {
		return cause.String()
	}
	return ""
}

// Begin counts a call as in flight, until [Detector.End]. It returns about how many are.
func (m *Member) Begin() (inFlight int64) {
	ended := m.judged.Load() + m.ignored.Load()
	return m.begun.Add(1) - ended
}

// InFlight returns the number of calls that have begun and not ended.
func (m *Member) InFlight() int {
	ended := m.judged.Load() + m.ignored.Load() // first, so that the result is never negative
	return int(m.begun.Load() - ended)
}

// Calls returns the number that have ended, and how many of them went badly.
func (m *Member) Calls() (all, bad uint64) {
	bad = m.failures.Load()
	return uint64(m.judged.Load() + m.ignored.Load()), bad
}

// Reason returns why the instance is aside, or why it came back.
func (m *Member) Reason() Reason { return Reason(m.reason.Load()) }

// OnTrial reports whether the instance is aside, and its time there has ended.
func (m *Member) OnTrial() bool { return m.onTrial.Load() }

// Latency returns a moving average that jumps to a peak at once, or 0 before the first call.
func (m *Member) Latency() time.Duration { return time.Duration(m.latency.Load()) }

// Fade lowers Latency a little, unless it has changed since seen was read.
func (m *Member) Fade(seen time.Duration) {
	m.latency.CompareAndSwap(int64(seen), int64(seen-seen/32))
}

func (m *Member) timeGood(took time.Duration) {
	average := m.Latency()
	m.latency.Store(int64(max(took, average-(average-took)/4, 1)))
}

// badLatency is the least that a bad call counts as, or an instance that fails
// at once would look the fastest.
const badLatency = 250 * time.Millisecond

func (m *Member) timeBad(took time.Duration) {
	average := m.Latency()
	m.latency.Store(int64(max(took, badLatency, average, min(2*average, time.Minute))))
}
