package health

import (
	"sync"
	"time"
)

const (
	failuresInARow = 5
	shortestAside  = time.Second
	longestAside   = 30 * time.Second
	trialsToPass   = 3
	longestTrial   = 5 * time.Second
	// forgiveAfter is how long an instance must be back for its next time aside to be the shortest.
	forgiveAfter = time.Minute
)

// A Group holds the instances of one service that may be called. The zero value is ready.
type Group struct {
	KeepOutliers bool // turns the comparison with peers off; set before use

	mu      sync.Mutex // never held while code outside this package runs
	members []*Record
	reviews uint64
	total   tally // of all serving members, as of the last survey
}

// absence is an instance's way from going aside to coming back.
type absence struct {
	strikes    int           // times set aside without being forgiven
	trialsFrom time.Duration // calls that began before this are no news
	backAt     time.Duration // when it returns untried, or when it did return
	lastTook   time.Duration // the call that set it aside, up to longestAside
	trialBegan time.Duration // of the trial in flight, or 0
	awaited    bool          // backAt already allows for a trial's result
	passed     int           // good trials in a row
}

// Review makes members the group, and moves each on to where it stands at now.
// It returns when to review again, or 0. The group keeps the slice.
func (g *Group) Review(members []*Record, now time.Duration) (next time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.members = members
	g.reviews++
	room := len(members) / 2 // the list may have shrunk since they went aside
	for _, r := range members {
		if r.listedIn == 0 {
			g.forget(r)
		}
		r.listedIn = g.reviews
		switch reason := r.Reason(); {
		case !reason.Aside():
		case now >= r.backAt:
			g.bringBack(r, Untried, now)
		case reason.limited() && room == 0:
			g.bringBack(r, TooManyAside, now)
		default:
			if reason.limited() {
				room--
			}
			due := r.trialsFrom
			if r.onTrial.Store(now >= due); now >= due {
				due = r.backAt
			}
			if next == 0 || due < next {
				next = due
			}
		}
	}
	return next
}

// Admit reports whether a call that begins at now may go to r, which was on
// trial at the last Review. If so, it is the one trial in flight.
func (g *Group) Admit(r *Record, now time.Duration) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case !r.Reason().Aside():
		return true
	case now < r.trialsFrom, r.trialBegan != 0 && now < r.trialBegan+longestTrial:
		return false
	}
	r.trialBegan = now
	if !r.awaited {
		// Only once, or calls that last for hours would keep it on trial for hours.
		r.awaited, r.backAt = true, max(r.backAt, now+longestAside+r.lastTook)
	}
	return true
}

// Answered settles a trial before its call ends, as at the headers of a long
// download. It reports whether a Review is due. Give End that call with Began 0.
func (g *Group) Answered(r *Record, c Call) (review bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return r.Reason().Aside() && g.judgeAside(r, c)
}

// EndGood is End for a good call, where that needs no lock. It reports whether it did.
func (r *Record) EndGood(took time.Duration) bool {
	if r.Reason().Aside() {
		return false
	}
	r.judged.Add(1)
	r.timeGood(took)
	return true
}

// End records the end of a call. It returns the outcome that counted, and whether a Review is due.
func (g *Group) End(r *Record, c Call) (counted Outcome, review bool) {
	if c.Outcome == Good && r.EndGood(c.Took) {
		return Good, false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if c.Outcome == Abandoned && (g.KeepOutliers || !g.farTooLong(c)) {
		c.Outcome = Ignored
	}
	// It is news of a serving member, not of its time before it last went aside.
	news := c.Outcome.bad() && !r.Reason().Aside() && c.Began >= r.trialsFrom && r.listedIn == g.reviews
	switch {
	case c.Outcome == NotSent:
		r.begun.Add(-1)
	case news:
		r.judged.Add(1)
	default:
		r.ignored.Add(1)
	}
	if c.Outcome.bad() {
		r.failures.Add(1)
		r.timeBad(c.Took)
	} else if c.Outcome == Good {
		r.timeGood(c.Took)
	}
	if news {
		return c.Outcome, g.judgeServing(r, c)
	}
	return c.Outcome, r.Reason().Aside() && g.judgeAside(r, c)
}

// judgeServing weighs a bad call, and reports whether r went aside.
func (g *Group) judgeServing(r *Record, c Call) bool {
	inARow := r.noteBad(c.Outcome)
	seen := g.survey(r, c.Ended)
	r.mark(g.total)
	var reason Reason
	switch {
	case c.Outcome == Unreachable:
		reason = CannotConnect
	case seen.limited >= len(g.members)/2:
		return false // when most fail, the cause is rarely the instances
	case inARow >= failuresInARow && (g.KeepOutliers || seen.ailing <= seen.peers/2):
		// Where most peers fail too, five in a row come by chance. The comparison decides then.
		reason = FailsInARow
	case !g.KeepOutliers && seen.limited < (1+seen.peers+seen.limited)/2 && r.isOutlier(seen):
		reason = Outlier
	default:
		return false
	}
	if c.Ended-r.backAt > forgiveAfter {
		r.strikes = 0
	}
	r.setAside(reason, c)
	return true
}

// judgeAside weighs a call on an instance that is aside, and reports whether its standing changed.
func (g *Group) judgeAside(r *Record, c Call) bool {
	reason := r.Reason()
	if c.Began < r.trialsFrom {
		// Calls that fail together count once. But one that cannot connect frees a place among the limited half.
		if c.Outcome == Unreachable && reason.limited() {
			r.reason.Store(uint32(CannotConnect))
			return true
		}
		return false
	}
	if c.Began == r.trialBegan {
		r.trialBegan = 0
	}
	switch {
	case c.Outcome == Good, c.Outcome == Erred && g.KeepOutliers:
		if r.passed++; r.passed < trialsToPass {
			r.awaited, r.backAt = false, max(r.backAt, c.Ended+longestAside)
			return false
		}
		if reason == CannotConnect {
			r.strikes = 0 // good calls disprove that, but not that a share of calls fail
		}
		g.bringBack(r, PassedTrials, c.Ended)
	case !c.Outcome.bad():
		return false
	case c.Outcome == Unreachable:
		r.setAside(CannotConnect, c)
	case reason == CannotConnect:
		r.setAside(FailsInARow, c)
	default:
		r.setAside(reason, c)
	}
	return true
}

func (r *Record) setAside(reason Reason, c Call) {
	trialsFrom := c.Ended + min(shortestAside<<min(r.strikes, 5), longestAside)
	r.absence = absence{
		strikes: r.strikes + 1, trialsFrom: trialsFrom, lastTook: min(c.Took, longestAside),
		backAt: max(c.Ended+longestAside, trialsFrom+longestTrial), // with time for a trial to begin
	}
	r.onTrial.Store(false)
	r.reason.Store(uint32(reason))
}

func (g *Group) bringBack(r *Record, reason Reason, now time.Duration) {
	r.absence = absence{strikes: r.strikes, trialsFrom: min(r.trialsFrom, now), backAt: now}
	g.forget(r)
	r.onTrial.Store(false)
	r.reason.Store(uint32(reason))
}
