package health

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/errs"
)

// Ended is an Attempt as hooks see it.
type Ended[E any] struct {
	Service  string
	Endpoint E
	Took     time.Duration
	Err      error // nil, what counted against the instance, or a cancellation
	Failure  error // nil unless the call went badly, whether or not that was the instance's fault
}

type hook[E any] struct {
	fn       func(context.Context, Ended[E])
	panicked atomic.Bool // so that it is logged once
}

// Hook has fn called at the end of each Attempt, until stop.
func (all *Monitors[E]) Hook(fn func(context.Context, Ended[E])) (stop func()) {
	all.mu.Lock()
	defer all.mu.Unlock()
	added := &hook[E]{fn: fn}
	all.hooks.Store(new(append(slices.Clone(all.currentHooks()), added)))
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		all.hooks.Store(new(slices.DeleteFunc(slices.Clone(all.currentHooks()), func(h *hook[E]) bool { return h == added })))
	}
}

func (all *Monitors[E]) currentHooks() []*hook[E] {
	if hooks := all.hooks.Load(); hooks != nil {
		return *hooks
	}
	return nil
}

func (all *Monitors[E]) tell(ctx context.Context, log *slog.Logger, call Ended[E]) {
	for _, h := range all.currentHooks() {
		failure := errs.Contain(func() error {
			h.fn(ctx, call)
			return nil
		})
		if failure != nil && !h.panicked.Swap(true) {
			log.Error("rollcall: an OnCall function panicked", "error", failure)
		}
	}
}
