package binder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/config/declared"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/task"
)

// A Binding keeps one struct equal to its layers. It is safe for concurrent use.
type Binding struct {
	// Unset in a static binding.
	decoder *decoder
	publish func(pointer any)
	set     *Set
	id      string
	layers  []*layer // strongest first
	life    context.Context
	end     context.CancelFunc
	arrived task.Signal // there are states in waiting
	jobs    chan func()

	// Owned by the loop.
	newest    []*model.Config           // the state of each layer
	known     []*snapshot               // all that the last update decoded, for the next to reuse; nil until the start
	keyRetry  <-chan time.Time          // nil unless a value waits for its private key
	busySince atomic.Pointer[time.Time] // nil while the loop is idle; anyone may read it

	mu        sync.Mutex
	waiting   [][]*model.Config // states of all layers that the loop has yet to decode, oldest first
	current   *snapshot
	observers []*observer
	closed    bool
}

// Static returns a binding of fixed values. It uses only the Struct and Publish of spec.
func Static(spec Spec, values map[string]string) (*Binding, error) {
	spec.Configs = []string{""} // one layer, which is no config
	d, err := newDecoder(spec, nil)
	if err != nil {
		return nil, err
	}
	fixed, keys := model.Change{Set: values}, declared.By([]model.Schema{{Keys: d.declarations()}})
	for _, key := range fixed.SetKeys() {
		if err := keys.CheckKnown(key); err != nil {
			return nil, err
		}
	}
	s := d.decode([]model.Lookup{fixed.Over(new(model.Config).Lookup)}, d.secretsOf(nil), nil)
	if s.err != nil {
		return nil, s.err
	}
	spec.Publish(s.value)
	return &Binding{current: s}, nil
}

// Revision returns the revision in effect of the binding's own config.
func (b *Binding) Revision() int64 {
	if b.set == nil {
		return 0
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.layers[0].taken.Revision
}

var errClosed = errs.New(errs.ErrClosed, "the binding is closed")

// Err says why a layer's newest revision is not in effect, or what an observer failed with.
func (b *Binding) Err() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return errClosed
	}
	if b.stalled() {
		return errStalled
	}
	for i, l := range b.layers {
		if err := cmp.Or(l.local.Err(), l.refusal); err != nil && i > 0 {
			return fmt.Errorf("shared config %q: %w", l.config, err)
		} else if err != nil {
			return err
		}
	}
	return b.observerErr()
}

// Close stops the binding and says so to Redis. A second call returns nil.
func (b *Binding) Close() error {
	if !b.stop() || b.set == nil {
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

// stop closes the binding without I/O, and reports whether it was open.
func (b *Binding) stop() bool {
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
