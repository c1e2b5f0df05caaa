package binder

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/config/rollout"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

// A canaryWatch is a goroutine that looks after the canary that a config's state names.
//
// It gives the layer the canary's change, and takes that away if this process stops
// being a target. It does not act when the canary ends; the layer learns that from the
// config's state. Otherwise a promotion would go like this: the watch finds the canary
// gone, the binding returns to the old values, and then the new revision arrives.
type canaryWatch struct {
	canary    string // the state's Canary, which changes with each new canary or target
	stop      context.CancelFunc
	firstRead chan struct{} // closed once the watch has tried to read the canary
}

// followCanary drops a canary that has ended in state, and starts a watch for each
// new canary or target. It runs on the loop.
func (l *layer) followCanary(state *model.Config) {
	b, watched := l.binding, model.CanaryID(l.watch.canary)
	superseded := l.canary != nil && l.canary.SupersededIn(state)
	if superseded || watched != "" && watched != state.CanaryID() {
		b.set.endedCanaries.add(watched)
		l.canary = nil
	} else if state.Canary == l.watch.canary {
		return
	}
	if watched != "" {
		l.watch.stop()
	}
	l.watch = canaryWatch{}
	if id, held := state.CanaryID(), l.canary; id != "" {
		ctx, stop := context.WithCancel(b.life)
		firstRead := make(chan struct{})
		l.watch = canaryWatch{state.Canary, stop, firstRead}
		b.set.Link.Tasks.Go(func() { l.watchCanary(ctx, id, held, sync.OnceFunc(func() { close(firstRead) })) })
	}
}

// watchCanary finds out whether this process is a target. If it is, the watch reads the canary
// again each RefreshInterval, so that it can end it for all processes if Redis loses its change.
// held is the change that the layer has already, or nil.
func (l *layer) watchCanary(ctx context.Context, id string, held *store.CanaryChange, hasRead func()) {
	b, s := l.binding, l.binding.set
	for failures := 0; ctx.Err() == nil && !s.endedCanaries.has(id); {
		change, err := l.readCanary(ctx, id, held)
		if err == nil && change != held {
			held = change
			_ = b.do(ctx, func() error {
				if ctx.Err() == nil { // else the states just before this job have stopped the watch
					l.canary = change
					b.refresh()
				}
				return nil
			})
		}
		hasRead()
		pause := s.Link.RefreshInterval
		switch {
		case err != nil:
			if failures++; failures == 1 && store.Refused(err) { // the resync reports an outage
				s.Link.Log.Warn("rollcall: cannot read a canary; trying again", "config", l.config, "error", err)
			}
			pause = task.Backoff(failures, pause)
		case held == nil:
			return
		}
		_ = task.Sleep(ctx, pause)
	}
	hasRead()
	l.clearCanary(ctx, id)
}

// downloadTimeout leaves time for the largest change on a slow link.
const downloadTimeout = 2 * time.Minute

// readCanary returns nil if the canary is not meant for this process.
func (l *layer) readCanary(ctx context.Context, id string, held *store.CanaryChange) (*store.CanaryChange, error) {
	s := l.binding.set
	var k *store.Canary
	err := s.Link.Background(func(ctx context.Context) (err error) {
		k, err = s.Store.ReadCanary(ctx, l.config, s.ProcessID)
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case k == nil || k.ID != id || k.Over:
		s.endedCanaries.add(id)
		return nil, store.ErrCanaryEnded
	case s.LanesOnly.Load(), !rollout.Targets(k, s.ProcessID, s.Labels):
		return nil, nil
	case held != nil:
		return held, nil
	}
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	return s.Store.ReadCanaryChange(ctx, l.config, k)
}

// clearCanary removes from Redis a canary that has ended, though the config's state still
// names it. It tries until ctx ends, which happens when a state without that canary arrives.
// It pauses first, since such a state is most often on its way, as after a promotion.
func (l *layer) clearCanary(ctx context.Context, id string) {
	s := l.binding.set
	for pause := 100*time.Millisecond + rand.N(200*time.Millisecond); task.Sleep(ctx, pause) == nil; pause = s.Link.RefreshInterval {
		err := s.Link.Background(func(ctx context.Context) error {
			_, err := s.Store.EndCanary(ctx, l.config, id)
			if errors.Is(err, store.ErrCanaryEnded) {
				return nil // it was no longer running, and is removed now
			} else if err == nil {
				s.Link.Log.Warn("rollcall: Redis went back to a canary that had ended; ended it again", "config", l.config, "canary", id)
			}
			return err
		})
		if errors.Is(err, store.ErrReadOnly) {
			return // it does no harm in Redis, and the next canary replaces it
		}
	}
}

// await returns when the binding has acted on the states that have arrived, and has
// tried to read the canaries that they name.
func (b *Binding) await(ctx context.Context) error {
	for _, l := range b.layers {
		var watch canaryWatch
		if err := b.do(ctx, func() error { watch = l.watch; return nil }); err != nil {
			return err
		}
		if watch.firstRead == nil {
			continue
		}
		select {
		case <-watch.firstRead:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
