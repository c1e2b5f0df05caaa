package copies

import (
	"context"
	"slices"
	"sync"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/task"
)

// Watch sends convert's result for the config, at once and after each revision or
// new secret. A slow reader gets the latest. The channel closes when ctx or the client ends.
func Watch[T any](ctx context.Context, s *Set, name string, convert func(*model.Config) T) (<-chan T, error) {
	h, err := s.Follow(ctx, name)
	if err != nil {
		return nil, err
	}
	var watchers task.Watchers[T]
	var mu sync.Mutex // guards sent
	sent := h.State()
	current := func() T { return convert(sent) }
	values, stop := watchers.Add(current)
	changed := func() {
		mu.Lock()
		defer mu.Unlock()
		last := sent
		sent = h.State()
		h.Accept(sent)
		if sent.Tag != last.Tag || !slices.Equal(sent.SecretKeys(), last.SecretKeys()) {
			watchers.Send(current)
		}
	}
	h.Attach(changed)
	changed() // for a change just before Attach
	s.link.Tasks.Go(func() {
		select {
		case <-ctx.Done():
		case <-s.link.Life.Done():
		}
		h.Close()
		stop()
	})
	return values, nil
}
