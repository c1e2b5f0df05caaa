package binder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/config/declared"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/link"
)

// A Binding keeps one struct equal to its layers. It is safe for concurrent use.
type Binding struct {
	decoder *decoder
	publish func(pointer any)

	// Unset in a static binding.
	set      *Set
	id, host string
	layers   []*layer // strongest first
	life     context.Context
	end      context.CancelFunc

	// work is held while the struct is decoded, so that Validate never runs beside
	// itself. Close, the reports and the feeds do without it. It is taken before mu.
	work     sync.Mutex
	known    []*snapshot // of the last resolution, the current one first; nil until the start
	keyRetry *time.Timer

	mu        sync.Mutex
	current   *snapshot
	observers []*observer
	closed    bool
	queue     queue
}

// Static returns a binding of fixed values. Of spec it takes Struct and Publish.
func Static(spec Spec, values map[string]string) (*Binding, error) {
	d, err := newDecoder(spec)
	if err != nil {
		return nil, err
	}
	keys := declared.By([]model.Schema{{Keys: d.declarations()}})
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if err := keys.CheckKnown(key); err != nil {
			return nil, err
		}
	}
	s := d.decode([]model.Lookup{model.Change{Set: values}.Over(new(model.Config).Lookup)}, nil, nil)
	if s.err != nil {
		return nil, s.err
	}
	spec.Publish(s.value)
	return &Binding{decoder: d, current: s}, nil
}

// Revision returns the revision in effect of the binding's own config.
func (b *Binding) Revision() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.layers) == 0 {
		return 0
	}
	return b.layers[0].progress.Revision()
}

var errClosed = errs.New(errs.ErrClosed, "the binding is closed")

// Err says why a layer's newest revision is not in effect, or what an observer failed with.
func (b *Binding) Err() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return errClosed
	}
	if b.queue.stalled() {
		return errStalled
	}
	for i, l := range b.layers {
		if err := cmp.Or(l.local.Err(), l.progress.Refusal()); err != nil && i > 0 {
			return fmt.Errorf("shared config %q: %w", l.config, err)
		} else if err != nil {
			return err
		}
	}
	return b.observerErr()
}

// Close stops the binding and says so to Redis. A second call returns nil.
func (b *Binding) Close() error {
	if !b.release() || b.set == nil {
		return nil
	}
	b.set.remove(b)
	ctx, cancel := link.Farewell(context.Background())
	defer cancel()
	if err := b.set.Store.Report(ctx, b.set.Link.TTL, b.reports()); !errors.Is(err, errs.ErrClosed) {
		return err
	}
	return nil
}

// release stops the binding without I/O, and reports whether it was open.
func (b *Binding) release() bool {
	b.mu.Lock()
	wasOpen := !b.closed
	b.closed = true
	b.mu.Unlock()
	if wasOpen && b.set != nil {
		b.end()
		for _, l := range b.layers {
			l.stopListening()
			l.local.Close()
		}
	}
	return wasOpen
}
