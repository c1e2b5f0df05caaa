package health

import "time"

// When an instance hangs, nothing fails until the first call times out, and every call that
// is sent to it meanwhile is lost. So while calls overlap, the Detector looks for members that are
// overdue: they have left several calls in a row unanswered for far longer than calls take. If the
// other members have hardly any calls in flight, new calls are diverted to those.
//
// Being overdue is only a suspicion, since long polls, streams and a cold start look the same.
// So a diversion is not logged or reported, and it pauses while calls pile up on the others too.
// It ends with the member's first answer or after longestDiversion, and there is no second one
// before an answer. The member goes aside only if one of its calls then goes badly.
const (
	lookInterval     = 100 * time.Millisecond
	longestDiversion = time.Second

	// A call takes far too long after lateFactor times the quickest peer's latency, and no sooner than leastLate.
	lateFactor = 4
	leastLate  = 100 * time.Millisecond

	// To be overdue, a member must have left at least leastUnanswered calls in a row unanswered. Calls
	// are diverted only if it has leastUnanswered times as many as all the others have in flight.
	leastUnanswered = 4

	// A bad call sets an overdue member aside only if the others have answered this
	// many calls since it became overdue. That shows that the fault is not the caller's.
	answersElsewhere = 16
)

// A silence is a stretch of time in which a member has had calls in flight, and has answered none.
type silence struct {
	since      time.Duration
	from       counts // the member's counts when the silence began
	unanswered int64  // the calls begun since then, but for those that were cancelled
	totalGood  int64  // the service's good calls when the silence began; once overdue, when it became so

	overdue     bool
	allSilent   bool          // until it became overdue, no other member had answered either
	divertUntil time.Duration // 0 until a diversion has begun
}

// farTooLong reports whether a call on m took far longer than calls do. It compares with the
// quickest peer's latency and not with m's own, so that all instances have the same limit. Until a call
// has gone well no latency is known. Then the limit is short if calls are piling up on m, and else long.
func (d *Detector) farTooLong(m *Member, took time.Duration) bool {
	if d.quickest == 0 {
		return took >= longestTrial || took >= leastLate && m.InFlight() >= leastUnanswered
	}
	return took >= leastLate && took > lateFactor*d.quickest
}

// LookIsDue reports whether a call that has just begun should Look, given the calls in flight
// on its member. A member with a single call cannot be overdue, so that call need not look. During
// a diversion every call may, since only a look ends the diversion.
func (d *Detector) LookIsDue(inFlight int64, now time.Duration) bool {
	return (inFlight > 1 || d.diverting.Load()) && int64(now) >= d.nextLook.Load()
}

// Look finds the overdue members, and reports whether a Review is due.
func (d *Detector) Look(now time.Duration) (review bool) {
	if due := d.nextLook.Swap(int64(now + lookInterval)); int64(now) < due || d.KeepOutliers {
		return false // another call has just looked, or comparisons with peers are off
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.scan(now)
	d.notOverdue, d.notOverdueOpen = 0, 0
	for _, m := range d.members {
		if m.Reason().Aside() {
			m.silence = silence{}
		} else if d.followSilence(m, now); !m.silence.overdue {
			d.notOverdue, d.notOverdueOpen = d.notOverdue+1, d.notOverdueOpen+m.seen.open
		}
	}
	for _, m := range d.members {
		suspect := d.fallsBehind(m)
		if suspect && m.silence.divertUntil == 0 {
			m.silence.divertUntil = now + longestDiversion
		}
		diverted := suspect && now < m.silence.divertUntil
		review, m.diverted = review || diverted != m.diverted, diverted
	}
	return review
}

// followSilence begins a new silence for m, or extends the one that it is in.
func (d *Detector) followSilence(m *Member, now time.Duration) {
	s := &m.silence
	switch {
	case m.answered.Swap(false), m.seen.good() != s.from.good():
		*s = silence{since: now, from: m.seen, totalGood: d.total.good()}
	case s.since == 0, s.unanswered <= 0 && s.from.open == 0:
		// It had nothing to answer at the last look, so the calls in flight may have only just begun.
		// The silence starts now, and leaving from.open at 0 makes those calls count as unanswered.
		*s = silence{since: now, from: counts{calls: m.seen.calls, bad: m.seen.bad}, totalGood: d.total.good()}
	}
	added := m.seen.minus(s.from)
	s.unanswered = added.calls + added.open
	if !s.overdue && min(s.unanswered, m.seen.open) >= leastUnanswered && d.farTooLong(m, now-s.since) {
		s.overdue, s.allSilent, s.totalGood = true, s.totalGood == d.total.good(), d.total.good()
	}
}

// fallsBehind reports whether m was overdue at the last look, while other members kept up.
func (d *Detector) fallsBehind(m *Member) bool {
	return m.silence.overdue && d.notOverdue > 0 && leastUnanswered*d.notOverdueOpen <= m.silence.unanswered
}

// hangs reports whether a bad call on m confirms that it hangs. One is enough, since
// m would go on losing calls while the Detector waited for further timeouts.
func (d *Detector) hangs(m *Member) bool {
	stillSilent := !m.answered.Load() && m.seen.good() == m.silence.from.good()
	return stillSilent && d.fallsBehind(m) && d.total.good()-m.silence.totalGood >= answersElsewhere
}

// noteAnswer makes the next look end m's silence. A good call that has ended need
// not call it, since the look sees that m's count of good calls has risen.
func (m *Member) noteAnswer() {
	if !m.answered.Load() { // most calls find it set, and a store would cost them more
		m.answered.Store(true)
	}
}
