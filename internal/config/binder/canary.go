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

// A canaryWatch is a goroutine that looks after the canary that a config marks as running.
//
// It gives the layer the canary's change, and takes that away if this process stops
// being a target. It does not act when the canary ends; the layer learns that from the
// config's state. Otherwise a promotion would go like this: the watch finds the canary
// gone, the binding returns to the old values, and then the new revision arrives.
type canaryWatch struct {
	mark, id string
	stop     context.CancelFunc
	looked   chan struct{} // closed after its first attempt
}

// followCanary drops a canary that has ended in state, and starts a watch for each
// new mark. The caller holds work and mu.
func (l *layer) followCanary(state *model.Config) {
	b, id := l.binding, state.CanaryID()
	if l.canary.id != "" && l.canary.id != id {
		b.set.CanaryEnded(l.canary.id)
		l.canaryChange = nil
	}
	superseded := l.canaryChange != nil && l.canaryChange.SupersededIn(state)
	if superseded {
		b.set.CanaryEnded(id)
		l.canaryChange = nil
	}
	if state.Canary == l.canary.mark && !superseded {
		return
	}
	if l.canary.stop != nil {
		l.canary.stop()
	}
	l.canary = canaryWatch{}
	if id != "" {
		ctx, stop := context.WithCancel(b.life)
		looked, held := make(chan struct{}), l.canaryChange
		l.canary = canaryWatch{mark: state.Canary, id: id, stop: stop, looked: looked}
		b.set.Link.Tasks.Go(func() { l.watchCanary(ctx, id, held, sync.OnceFunc(func() { close(looked) })) })
	}
}

// watchCanary finds out whether this process is a target. If it is, the watch goes
// on, to end the canary for all if Redis loses its change.
func (l *layer) watchCanary(ctx context.Context, id string, held *store.CanaryChange, looked func()) {
	defer looked()
	s := l.binding.set
	for failures := 0; ctx.Err() == nil; {
		if s.HasEnded(id) {
			looked()
			l.endCanary(ctx, id)
			return
		}
		change, err := l.readCanary(ctx, id, held)
		if err == nil && change != held {
			l.adopt(ctx, change)
			held = change
		}
		looked()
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
}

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
		s.CanaryEnded(id)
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

// downloadTimeout leaves time for the largest change on a slow link.
const downloadTimeout = 2 * time.Minute

// adopt gives the layer a canary's change, or takes it away, unless the watch has been stopped.
func (l *layer) adopt(ctx context.Context, change *store.CanaryChange) {
	b := l.binding
	b.work.Lock()
	b.catchUp() // which stops the watch if the canary has ended
	if ctx.Err() == nil {
		l.canaryChange = change
		b.refresh()
	}
	b.work.Unlock()
}

// endCanary clears away a canary that has ended but is still marked, until the mark goes.
func (l *layer) endCanary(ctx context.Context, id string) {
	s := l.binding.set
	// Most often the mark is about to go: by the promotion's own script, or by another process.
	for pause := 100*time.Millisecond + rand.N(200*time.Millisecond); task.Sleep(ctx, pause) == nil; pause = s.Link.RefreshInterval {
		err := s.Link.Background(func(ctx context.Context) error { // a failure is tried again after the pause
			_, err := s.Store.EndCanary(ctx, l.config, id)
			if errors.Is(err, store.ErrCanaryEnded) {
				return nil
			}
			if err == nil {
				s.Link.Log.Warn("rollcall: Redis went back to a canary that had ended; ended it again", "config", l.config, "canary", id)
			}
			return err
		})
		if errors.Is(err, store.ErrReadOnly) {
			return // the mark does no harm, and the next canary replaces it
		}
	}
}

// awaitCanaries returns when each layer has looked at its config's canary.
func (b *Binding) awaitCanaries(ctx context.Context) error {
	for _, l := range b.layers {
		b.mu.Lock()
		looked := l.canary.looked
		b.mu.Unlock()
		if looked == nil {
			continue
		}
		select {
		case <-looked:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
