package health

import (
	"cmp"
	"time"
)

// Judging a bad call takes totals over all members, but a good call only counts in its
// own Record, without a lock. So a call also puts its Record on the group's list of
// touched ones, and a survey visits only those. Its cost grows with the calls since
// the last survey, and not with the number of members.
const (
	// surveyAllEvery is how often a survey visits every member, to notice those that are no longer called.
	surveyAllEvery = time.Second

	// peerWithin is how recently an instance must have been called to be a peer.
	peerWithin = time.Minute

	// callsPerMember makes "recently" longer for a caller that calls seldom: an instance
	// also counts as called until the group has had this many calls for each member.
	callsPerMember = 4
)

// totals are what the surveys have found of a whole group.
type totals struct {
	total         tally         // of members while they served
	census        census        // the sum of the members' counted
	quickest      time.Duration // the least goodLatency of a peer, or 0
	surveyedAllAt time.Duration
}

// surveyed is what the last visit found of one member.
type surveyed struct {
	seen          tally
	beforeTryout  tally // seen, when the last tryout began
	counted       census
	calledAt      time.Duration // the last visit that found new calls, or 0
	calledAtTotal int64         // the group's total of calls then
	goodLatency   time.Duration // its latency after its last good call; bad ones since have raised Latency
}

// A census counts members.
type census struct {
	peers   int // serving, and being called
	ailing  int // peers that have had bad calls of late
	limited int // aside for a reason that at most half may be aside for
}

func (c census) plus(o census) census {
	return census{c.peers + o.peers, c.ailing + o.ailing, c.limited + o.limited}
}

func (c census) minus(o census) census { return c.plus(census{-o.peers, -o.ailing, -o.limited}) }

// touch has the next survey visit r. Call it after changing a counter: a survey
// clears touched before it reads them, so either it sees the change or r is listed again.
func (r *Record) touch() {
	if !r.touched.Load() {
		r.enlist()
	}
}

func (r *Record) enlist() {
	g := r.group.Load()
	if g == nil || r.touched.Swap(true) {
		return
	}
	for {
		if r.nextTouched = g.touched.Load(); g.touched.CompareAndSwap(r.nextTouched, r) {
			return
		}
	}
}

// survey brings the totals up to date.
func (g *Group) survey(now time.Duration) {
	g.surveyTouched(now)
	if now-g.surveyedAllAt >= surveyAllEvery {
		g.surveyAll(now)
	}
}

func (g *Group) surveyTouched(now time.Duration) {
	for next := g.touched.Swap(nil); next != nil; {
		r := next
		next, r.nextTouched = r.nextTouched, nil
		r.touched.Store(false)
		g.visit(r, now)
	}
}

func (g *Group) surveyAll(now time.Duration) {
	g.census, g.quickest, g.surveyedAllAt = census{}, 0, now
	for _, r := range g.members {
		r.counted = census{}
		g.visit(r, now)
	}
}

// visit brings r's part of the totals up to date.
func (g *Group) visit(r *Record, now time.Duration) {
	if r.listedIn != g.reviews {
		return
	}
	var counted census
	if reason := r.Reason(); reason.limited() {
		counted.limited = 1
	} else if !reason.Aside() {
		g.takeInCalls(r, now)
		if g.called(r, peerWithin, now) {
			if counted.peers = 1; r.ailing() {
				counted.ailing = 1
			}
			if r.goodLatency != 0 {
				g.quickest = min(cmp.Or(g.quickest, r.goodLatency), r.goodLatency)
			}
		}
	}
	g.census, r.counted = g.census.minus(r.counted).plus(counted), counted
}

// takeInCalls adds the calls that r has had since the last visit.
func (g *Group) takeInCalls(r *Record, now time.Duration) {
	own := r.tally()
	added := own.minus(r.seen)
	g.total, r.seen = g.total.plus(added), own
	g.tryout.add(r, added)
	if added.calls > 0 {
		r.calledAt, r.calledAtTotal = now, g.total.calls
	}
	if added.good() > 0 {
		r.goodLatency, r.unproven = r.Latency(), false
	}
}

// called reports whether r has had a call within that time, or among the group's last calls.
func (g *Group) called(r *Record, within, now time.Duration) bool {
	amongTheLast := g.total.calls-r.calledAtTotal < callsPerMember*int64(len(g.members))
	return r.calledAt != 0 && (now-r.calledAt < within || amongTheLast)
}
