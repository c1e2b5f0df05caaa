package store

import (
	"context"
	"sync"
	"time"
)

// A gatherer sends concurrent first registrations in one call, which spares
// Redis and the client most of a call's fixed cost. One alone goes at once.
type gatherer struct {
	mu      sync.Mutex
	sending int
	open    *gathering // still takes claims
}

type gathering struct {
	claims   []Claim
	turn     chan struct{} // closed when it takes no more
	done     chan struct{}
	outcomes []Outcome // set, with err, before done is closed
	err      error
}

const (
	// directSends is how many calls may be under way before claims gather. With two,
	// Redis works on one while the client prepares the next.
	directSends = 2
	// gatherLimit keeps slow or hung calls from holding up the rest.
	gatherLimit = 2 * time.Millisecond
)

// putFirst is Put for one first registration. If ctx ends while it waits, the claim
// is still sent, like a write that the network has delayed.
func (s *Store) putFirst(ctx context.Context, claim Claim) ([]Outcome, error) {
	g := &s.gatherer
	g.mu.Lock()
	if g.open == nil && g.sending < directSends {
		g.sending++
		g.mu.Unlock()
		defer g.sent()
		return s.put(ctx, []Claim{claim})
	}
	if g.open == nil {
		next := &gathering{turn: make(chan struct{}), done: make(chan struct{})}
		g.open = next
		s.host.Tasks.Go(func() { s.sendGathered(next) })
	}
	joined, at := g.open, len(g.open.claims)
	if joined.claims = append(joined.claims, claim); len(joined.claims) == ClaimBatch {
		g.release()
	}
	g.mu.Unlock()

	select {
	case <-joined.done:
		if joined.err != nil {
			return nil, joined.err
		}
		return joined.outcomes[at : at+1], nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *Store) sendGathered(next *gathering) {
	g := &s.gatherer
	select {
	case <-next.turn:
	case <-time.After(gatherLimit):
		g.mu.Lock()
		if g.open == next {
			g.release()
		}
		g.mu.Unlock()
	}
	defer close(next.done)
	defer g.sent()
	next.outcomes, next.err = s.put(s.host.Life, next.claims)
}

// release lets the open gathering go. The caller holds mu.
func (g *gatherer) release() {
	close(g.open.turn)
	g.open, g.sending = nil, g.sending+1
}

func (g *gatherer) sent() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.sending--; g.open != nil && g.sending < directSends {
		g.release()
	}
}
