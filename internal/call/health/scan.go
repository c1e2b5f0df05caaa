package health

import (
	"cmp"
	"time"
)

// Judging a bad call takes totals over all members, but a good call counts only in its own
// Member, so that it needs no lock. A scan adds those counts up. In a small service every bad
// call makes one. In a large one the bad calls share a scan, so that the cost of each does not
// grow with the service, and the totals lack the last few good calls.
const (
	membersPerCall = 4 // a scan is made once there has been a call for every so many members
	scanInterval   = 100 * time.Millisecond

	// A member is a peer if it has been called within peerWithin. For a caller that calls seldom,
	// it also counts as called until the service has had callsPerMember calls for each member.
	peerWithin     = time.Minute
	callsPerMember = 4
)

// counts are a number of judged calls, the bad among them, and the calls in flight.
type counts struct{ calls, bad, open int64 }

func (c counts) plus(o counts) counts {
	return counts{c.calls + o.calls, c.bad + o.bad, c.open + o.open}
}
func (c counts) minus(o counts) counts { return c.plus(counts{-o.calls, -o.bad, -o.open}) }
func (c counts) good() int64           { return c.calls - c.bad }
func (c counts) share() float64        { return float64(c.bad) / float64(c.calls) }

func (m *Member) counts() counts { return counts{m.judged.Load(), m.bad, int64(m.InFlight())} }

// peerCounts are numbers of members.
type peerCounts struct {
	peers     int // serving, and being called
	ailing    int // peers that have had bad calls of late
	wellInUse int // peers that are neither ailing nor idle
	limited   int // aside for a reason that at most half may be aside for
}

func (c peerCounts) plus(o peerCounts) peerCounts {
	return peerCounts{c.peers + o.peers, c.ailing + o.ailing, c.wellInUse + o.wellInUse, c.limited + o.limited}
}

func (c peerCounts) minus(o peerCounts) peerCounts {
	return c.plus(peerCounts{-o.peers, -o.ailing, -o.wellInUse, -o.limited})
}

// totals are what the scans have found of the whole service.
type totals struct {
	total          counts        // the calls of members while they served
	peerCounts     peerCounts    // the sum of each member's scanned.counted
	quickest       time.Duration // the least goodLatency of a peer, or 0
	scannedAt      time.Duration
	callsSinceScan int // the calls to scanIfDue
	badSinceScan   int
}

// scanned is what the last visit found of one member.
type scanned struct {
	seen          counts
	counted       peerCounts
	calledAt      time.Duration // the last visit that found new calls, or 0
	calledAtTotal int64         // the service's total of calls then
	goodLatency   time.Duration // its latency after its last good call; bad ones since have raised Latency
}

// scanIfDue refreshes the totals before a call is judged or admitted by them, unless they are recent enough.
func (d *Detector) scanIfDue(now time.Duration) {
	if d.callsSinceScan++; d.callsSinceScan*membersPerCall >= len(d.members) || now-d.scannedAt >= scanInterval {
		d.scan(now)
	}
}

func (d *Detector) scan(now time.Duration) {
	d.totals = totals{total: d.total, scannedAt: now}
	for _, m := range d.members {
		m.counted = peerCounts{}
		d.visit(m, now)
	}
}

// visit brings m's part of the totals up to date.
func (d *Detector) visit(m *Member, now time.Duration) {
	var counted peerCounts
	if reason := m.Reason(); reason.limited() {
		counted.limited = 1
	} else if !reason.Aside() {
		d.takeInCalls(m, now)
		if d.called(m, peerWithin, now) {
			if counted.peers = 1; m.ailing() {
				counted.ailing = 1
			} else if d.called(m, idleAfter, now) {
				counted.wellInUse = 1
			}
			if m.goodLatency != 0 {
				d.quickest = min(cmp.Or(d.quickest, m.goodLatency), m.goodLatency)
			}
		}
	}
	d.peerCounts, m.counted = d.peerCounts.minus(m.counted).plus(counted), counted
}

// takeInCalls adds the calls that m has had since the last visit.
func (d *Detector) takeInCalls(m *Member, now time.Duration) {
	own := m.counts()
	added := own.minus(m.seen)
	d.total, m.seen = d.total.plus(added), own
	d.tryout.add(m, added)
	if added.calls > 0 {
		m.calledAt, m.calledAtTotal = now, d.total.calls
	}
	if added.good() > 0 {
		m.goodLatency, m.unproven = m.Latency(), false
	}
}

// called reports whether m has had a call within that time, or among the service's last calls.
func (d *Detector) called(m *Member, within, now time.Duration) bool {
	amongTheLast := d.total.calls-m.calledAtTotal < callsPerMember*int64(len(d.members))
	return m.calledAt != 0 && (now-m.calledAt < within || amongTheLast)
}
