package lease

import (
	"context"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/store"
)

// due returns the leases that Redis has had, and those whose first write was postponed.
func (k *Keeper) due() (running, postponed []*Lease) {
	for _, l := range k.Leases() {
		l.mu.Lock()
		switch {
		case l.life.Err() != nil:
		case l.started != 0:
			running = append(running, l)
		case !l.postponedAt.IsZero():
			postponed = append(postponed, l)
		}
		l.mu.Unlock()
	}
	return running, postponed
}

// heartbeat renews the leases when no resync has done so. After a call that gets no answer it
// sends no more, since each would wait for its timeout too. The routine soon tries all again.
func (k *Keeper) heartbeat() (failure error) {
	inParts := func(leases []*Lease, write func([]*Lease) error) {
		for part := range slices.Chunk(leases, store.MostClaims) {
			err := failure
			if err == nil || store.Refused(err) {
				err = write(part)
			}
			if err != nil {
				failure = err
				for _, l := range part {
					l.failed(err)
				}
			}
		}
	}
	running, postponed := k.due()
	inParts(running, k.renew)
	inParts(postponed, k.rewrite)
	if failure != nil {
		k.HeartbeatErrors.Add(1)
	}
	return failure
}

// addTo is a heartbeat that is batched with a resync.
func (k *Keeper) addTo(batch *store.Batch) func(store.BatchResult) bool {
	running, postponed := k.due()
	if len(running) > store.MostClaims || len(postponed) > 0 {
		return nil
	}
	claims, sent := claimsOf(running), time.Now()
	batch.Claims = claims
	return func(result store.BatchResult) bool { return len(renewed(running, claims, result.Drains, sent)) == 0 }
}

// renew extends leases, and writes again the records that Redis lacks.
func (k *Keeper) renew(leases []*Lease) error {
	var lacking []*Lease
	err := k.link.Call(func(ctx context.Context) error {
		claims, sent := claimsOf(leases), time.Now()
		drains, err := k.store.Renew(ctx, k.link.TTL, claims)
		lacking = renewed(leases, claims, drains, sent)
		return err
	})
	if len(lacking) == 0 {
		return err
	}
	return k.rewrite(lacking)
}

// rewrite sends whole records. It does not wait for this client's own views:
// a slow one must not hold up the leases.
func (k *Keeper) rewrite(leases []*Lease) error {
	return k.link.Call(func(ctx context.Context) error {
		_, err := k.send(ctx, leases, store.Live)
		return err
	})
}

func claimsOf(leases []*Lease) []store.Claim {
	claims := make([]store.Claim, len(leases))
	for i, l := range leases {
		claims[i] = l.claim(store.Live)
	}
	return claims
}

// renewed takes in Redis's answer to a renewal, and returns the leases whose record is missing or out of date.
func renewed(leases []*Lease, claims []store.Claim, drains []int64, sent time.Time) (lacking []*Lease) {
	for i, drain := range drains {
		if drain >= claims[i].Drain {
			leases[i].held(sent, claims[i].Started, drain)
		} else if leases[i].life.Err() == nil {
			lacking = append(lacking, leases[i])
		}
	}
	return lacking
}
