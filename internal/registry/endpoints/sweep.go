package endpoints

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/store"
)

// Resynced starts the housekeeping that a resync calls for, and does not wait for it.
func (s *Set[S]) Resynced(due []string) {
	s.housekeeping.Start(&s.link.Tasks, func() {
		s.DropUnused(time.Now())
		if len(due) > 0 {
			s.sweeping.Note(s.link, s.link.Background(func(ctx context.Context) error { return s.sweep(ctx, due) }))
		}
	})
}

// Sweep expires the lapsed leases of the services that are due. A sweep that fails
// is no error: the next resync tries again, and reports it.
func (s *Set[S]) Sweep(ctx context.Context) error {
	result, err := s.store.Exchange(ctx, store.Batch{})
	if err == nil {
		s.link.Contact.Resynced(result.WritesRefused)
		_ = s.sweep(ctx, result.Due)
	}
	return err
}

// sweep does nothing just after an outage, since all leases have lapsed and their
// owners are about to renew them.
func (s *shared) sweep(ctx context.Context, services []string) error {
	if regained, lost := s.link.Contact.Regained(); lost || time.Since(regained) < s.link.TTL/2 {
		return nil
	}
	return s.store.Sweep(ctx, services, func(service, event string) { s.hub.Published(feedOf(service), event) })
}
