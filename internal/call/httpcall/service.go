package httpcall

import (
	"log/slog"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/call/health"
	"github.com/rollcall/rollcall/internal/call/retry"
	"github.com/rollcall/rollcall/internal/call/route"
)

// A Service is what a client's HTTP calls to one service share. Set its fields before
// use. It is safe for concurrent use.
type Service struct {
	Namespace, Name string
	Log             *slog.Logger
	Disproved       func() // is told when an instance has lost its proof

	upstreams sync.Map // ID to *upstream

	mu      sync.Mutex // only calls under a route with a timeout, retries or hedges take it
	budget  retry.Budget
	auto    retry.HedgeDelay
	streaks [eventKinds]streak
}

// noteCall adds a call to the budget, and logs the streaks that have ended.
func (s *Service) noteCall(r *route.Route, now time.Duration) {
	if r.Timeout == 0 && r.TryTimeout == 0 && r.Retries == 0 && r.Hedge == 0 && !r.HedgeAuto {
		return
	}
	var ended [eventKinds]int
	s.mu.Lock()
	s.budget.Earn(now)
	for kind := range s.streaks {
		ended[kind] = s.streaks[kind].end(now)
	}
	s.mu.Unlock()
	for kind, count := range ended {
		if count > 0 {
			s.Log.Info(messages[kind].ended, "count", count)
		}
	}
}

// note counts an event, and logs the first of a streak.
func (s *Service) note(kind event) {
	s.mu.Lock()
	first := s.streaks[kind].add(health.Now())
	s.mu.Unlock()
	if first {
		messages[kind].logBegan(s.Log)
	}
}

// spend takes one retry or hedge from the budget, and reports whether there was room for it.
func (s *Service) spend(kind event) bool {
	s.mu.Lock()
	allowed := s.budget.Spend(health.Now())
	s.mu.Unlock()
	if !allowed {
		kind = refusals
	}
	s.note(kind)
	return allowed
}

func (s *Service) hedgeDelay(r *route.Route) time.Duration {
	if !r.HedgeAuto {
		return r.Hedge
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.auto.Delay()
}

func (s *Service) observe(took time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.auto.Observe(took)
}

// longestStall is how long an instance may answer nothing, as in a garbage
// collection, before the calls that it loses to hedges count as its failures.
const longestStall = 250 * time.Millisecond

// overtaken notes that a hedge has beaten an attempt on u, and reports whether that counts
// as a failure of u. The first time it does not, since u may only have paused. If u is beaten again
// and has answered nothing in between, it does after longestStall, or once the budget runs low.
func (s *Service) overtaken(u *upstream, began time.Duration) (hangs bool) {
	if u.silentSince.CompareAndSwap(0, int64(began)) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	since := time.Duration(u.silentSince.Load())
	return since != 0 && (health.Now()-since > longestStall || s.budget.OnReserve())
}

// overdue returns the IDs of the instances that have an overdue call, or have not
// answered since one was cancelled.
func (s *Service) overdue() (ids []string) {
	s.upstreams.Range(func(_, value any) bool {
		if u := value.(*upstream); u.overdueCalls.Load() > 0 || u.silentSince.Load() != 0 {
			ids = append(ids, u.ID)
		}
		return true
	})
	return ids
}
