package presence

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/store"
)

// A Reporter is one binding's use of one config. It must be comparable.
type Reporter interface {
	// Report returns the status, numbered after all earlier ones. It must not wait for user code.
	Report() store.Report
}

// Statuses sends the statuses of all of a client's bindings together: soon after a
// change, and before they lapse.
type Statuses struct {
	Routine *link.Routine

	link  *link.Link
	store *store.Store
	added func()

	mu        sync.Mutex
	reporters map[Reporter]struct{} // nil once closed
	sent      time.Time
}

const (
	// reportDelay lets a change reach every follower before their reports reach Redis.
	reportDelay = 20 * time.Millisecond
	// reportGap keeps a stream of writes from costing Redis a report from every follower for each.
	reportGap = 200 * time.Millisecond
)

// NewStatuses does no I/O until Add, which calls added.
func NewStatuses(l *link.Link, st *store.Store, added func()) *Statuses {
	s := &Statuses{link: l, store: st, added: added, reporters: map[Reporter]struct{}{}}
	s.Routine = l.NewRoutine(link.Job{
		Period: l.TTL / 2, Do: func() error { return l.Background(s.sendAll) }, AddTo: s.addTo,
		Trouble: link.Trouble{Failed: "cannot report config status; trying again", Recovered: "config status is reported again"},
	})
	return s
}

// Add has r's status renewed until Remove. It does not send the first one.
func (s *Statuses) Add(r Reporter) error {
	s.added()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reporters == nil {
		return errs.ErrClientClosed
	}
	s.reporters[r] = struct{}{}
	s.Routine.Start()
	return nil
}

// Remove does not send a last status.
func (s *Statuses) Remove(r Reporter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.reporters, r)
}

// Changed has r's status sent soon.
func (s *Statuses) Changed(r Reporter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, open := s.reporters[r]; open {
		s.Routine.Within(max(reportDelay, reportGap-time.Since(s.sent)))
	}
}

func (s *Statuses) list() []Reporter {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.reporters))
}

func reportsOf(reporters []Reporter) []store.Report {
	reports := make([]store.Report, len(reporters))
	for i, r := range reporters {
		reports[i] = r.Report()
	}
	return reports
}

func (s *Statuses) sendAll(ctx context.Context) error {
	s.mu.Lock()
	s.sent = time.Now()
	s.mu.Unlock()
	return s.store.Report(ctx, s.link.TTL, reportsOf(s.list()))
}

func (s *Statuses) addTo(batch *store.Batch) func(store.BatchResult) bool {
	reporters := s.list()
	if len(reporters) > store.MostReports {
		return nil
	}
	batch.Reports = reportsOf(reporters)
	return func(result store.BatchResult) bool { return errors.Join(result.Reports...) == nil }
}

// Close sends the last statuses, of bindings that the caller has closed.
func (s *Statuses) Close(ctx context.Context) error {
	s.mu.Lock()
	reporters := slices.Collect(maps.Keys(s.reporters))
	s.reporters = nil
	s.mu.Unlock()
	return s.store.Report(ctx, s.link.TTL, reportsOf(reporters))
}
