package copies

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

// Watch sends convert's result for the config, at once and after each revision or
// new secret. A slow reader gets the latest. The channel closes when ctx or the client ends.
//
// A key can be secret by a schema alone, and no event tells of a new schema. So the
// schemas are read after each state, and before it is sent.
func Watch[T any](ctx context.Context, s *Set, name string, convert func(*model.Config) T) (<-chan T, error) {
	wasFollowed := s.hub.Find(feedOf(name)) != nil
	if err := s.checkReadable(ctx, name); err != nil {
		return nil, err
	}
	h, err := s.follow(ctx, name, anySchema)
	if err != nil {
		return nil, err
	}
	w := &watch[T]{set: s, handle: h, convert: convert, failed: task.NewSignal()}
	first := h.State()
	w.sent = first
	err = s.link.Try(ctx, func(ctx context.Context) (err error) {
		w.sent, err = w.withSecrets(ctx, first)
		return err
	})
	// In an outage the watch starts without the schemas, if the client knows the secret keys from earlier.
	if startsOffline := errors.Is(err, link.ErrOutage) && (wasFollowed || h.Offline()); err != nil && !startsOffline {
		h.Close()
		return nil, err
	}
	h.Accept(w.sent)
	values, stop := w.watchers.Add(w.current)

	ctx, cancel := context.WithCancel(ctx)
	detach := context.AfterFunc(s.link.Life, cancel)
	h.Attach(func() { w.update(ctx) })
	if err != nil || h.State() != first { // the schemas are unread, or a change came just before Attach
		w.failed.Raise()
	}
	s.link.Tasks.Go(func() {
		w.retry(ctx)
		detach()
		h.Close()
		stop()
	})
	return values, nil
}

type watch[T any] struct {
	set      *Set
	handle   *Handle
	convert  func(*model.Config) T
	watchers task.Watchers[T]
	failed   task.Signal // an update has failed, and is to be repeated

	mu             sync.Mutex // held during an update, with its call to Redis
	sent           *model.Config
	schemasVersion string
}

func (w *watch[T]) current() T { return w.convert(w.sent) }

// update sends the handle's state, if that is news. It holds a state back until the schemas have been read.
func (w *watch[T]) update(ctx context.Context) {
	w.mu.Lock()
	defer w.mu.Unlock()
	state, err := w.withSecrets(ctx, w.handle.State())
	if err != nil {
		w.failed.Raise()
		return
	}
	last := w.sent
	w.sent = state
	w.handle.Accept(state)
	if !state.SameRevision(last) || !slices.Equal(state.SecretKeys(), last.SecretKeys()) {
		w.watchers.Send(w.current)
	}
}

// retry repeats the updates that have failed, until ctx ends.
func (w *watch[T]) retry(ctx context.Context) {
	for failures := 1; ; failures++ {
		select {
		case <-w.failed:
		case <-ctx.Done():
		}
		if task.Sleep(ctx, task.Backoff(failures, time.Second)) != nil {
			return
		}
		w.update(ctx)
	}
}

// withSecrets reads the schemas, and returns state with their secrets. If that fails, it
// still returns state, with the secrets that the client knew before.
func (w *watch[T]) withSecrets(ctx context.Context, state *model.Config) (_ *model.Config, err error) {
	ctx = store.WithCallTimeout(ctx, 4*w.set.link.CallTimeout())
	var schemas []model.Schema
	schemas, w.schemasVersion, err = w.set.store.ReadSchemas(ctx, w.handle.local.name, w.schemasVersion)
	return w.handle.local.withSecrets(state.WithSchemas(schemas)), err
}
