package health

import "time"

// An instance that hangs fails no call until the first caller gives up, and loses all that it
// gets until then. So while calls pile up, the Detector looks for members that are overdue: they
// have left several calls in a row unanswered for far longer than calls take. If the other members
// have hardly any calls in flight, new calls are diverted to those.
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

	// An overdue member has leastUnanswered calls in a row. The others keep up
	// if it has that many for each call that they have in flight between them.
	leastUnanswered = 4

	// An overdue member hangs once the others have answered so many calls meanwhile.
	answersElsewhere = 16
)

// A silence is a stretch of time in which a member has had calls in flight, and has answered none.
type silence struct {
	since      time.Duration
	from       counts // the member's, when it began
	unanswered int64  // the calls begun since then, but for those that were cancelled
	totalGood  int64  // the service's good calls when it began, and later when it became overdue

	overdue     bool
	allSilent   bool          // until it became overdue, no other member had answered either
	divertUntil time.Duration // 0 until a diversion has begun
}

// farTooLong reports whether a call on m took far longer than calls do. The measure is
// the same for every instance, so that none is judged more strictly. While no call
// has gone well there is none, and it goes by whether calls are piling up.
func (d *Detector) farTooLong(m *Member, took time.Duration) bool {
	if d.quickest == 0 {
		return took >= longestTrial || took >= leastLate && m.InFlight() >= leastUnanswered
	}
	return took >= leastLate && took > lateFactor*d.quickest
}

// LookIsDue reports whether a call that has just begun should Look, given the calls in flight
// on its member. While calls do not overlap, none can pile up.
func (d *Detector) LookIsDue(inFlight int64, now time.Duration) bool {
	return (inFlight > 1 || d.diverting.Load()) && int64(now) >= d.nextLook.Load()
}

// Look finds the overdue members, and reports whether a Review is due.
func (d *Detector) Look(now time.Duration) (review bool) {
	if due := d.nextLook.Swap(int64(now + lookInterval)); int64(now) < due || d.KeepOutliers {
		return false // another call was first, or there is nothing to compare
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

// hangs reports whether a bad call on m confirms the suspicion. Waiting for more of them would lose as many more calls.
func (d *Detector) hangs(m *Member) bool {
	stillSilent := !m.answered.Load() && m.seen.good() == m.silence.from.good()
	return stillSilent && d.fallsBehind(m) && d.total.good()-m.silence.totalGood >= answersElsewhere
}

// noteAnswer ends m's silence. A good call that has ended does so by being counted.
func (m *Member) noteAnswer() {
	if !m.answered.Load() { // most calls find it set, and a store would cost them more
		m.answered.Store(true)
	}
}
