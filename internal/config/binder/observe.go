package binder

import (
	"fmt"
	"slices"

	"github.com/rollcall/rollcall/internal/errs"
)

// An observer's fields are guarded by its Binding's mu.
type observer struct {
	fn    func(pointer any) error
	given any   // the struct of its last call
	err   error // of that call
	retry bool  // call it again if it has failed, even with the same struct
	busy  bool  // a goroutine is calling fn

	// inUse are the secrets of the last struct that it accepted. It may still be using them, so
	// a later error may quote one. Only the goroutine that calls fn uses this field, without the lock.
	inUse []string
}

// Observe calls fn with the current struct and, if that succeeds, with each later
// one: on another goroutine, one call at a time, skipping to the latest.
func (b *Binding) Observe(fn func(pointer any) error) (stop func(), err error) {
	b.mu.Lock()
	if b.closed {
		b.mu.Unlock()
		return func() {}, errClosed
	}
	current := b.current
	o := &observer{fn: fn, given: current.value, busy: true}
	b.observers = append(b.observers, o)
	b.mu.Unlock()

	stop = func() {
		b.changeObservers(func() { b.observers = slices.DeleteFunc(b.observers, func(other *observer) bool { return other == o }) })
	}
	if err := o.call(current); err != nil {
		stop()
		return stop, err
	}
	b.changeObservers(func() { o.busy = false })
	return stop, nil
}

func (o *observer) call(s *snapshot) error {
	if err := errs.Contain(func() error { return o.fn(s.value) }); err != nil {
		return rejection(fmt.Errorf("observer: %w", err), slices.Concat(s.secrets, o.inUse))
	}
	o.inUse = s.secrets
	return nil
}

// changeObservers runs change under mu, and then acts on the observers' new state.
func (b *Binding) changeObservers(change func()) {
	b.mu.Lock()
	change()
	b.notify()
	b.mu.Unlock()
	b.reportSoon()
}

// notify starts the idle observers that are due, and settles the layers' progress
// once all have accepted the struct or one has failed on it. The caller holds mu.
func (b *Binding) notify() {
	busy := false
	for _, o := range b.observers {
		if due := o.given != b.current.value || o.retry && o.err != nil; due && !o.busy && !b.closed {
			o.given, o.retry, o.busy = b.current.value, false, true
			go b.deliver(o, b.current, b.layers[0].taken.Revision) // not a task, since Close does not wait for observers
		}
		busy = busy || o.busy
	}
	if failure := b.observerErr(); failure != nil || !busy {
		observed(b.layers, failure)
	}
}

func (b *Binding) deliver(o *observer, s *snapshot, revision int64) {
	err := o.call(s)
	if err != nil {
		b.set.Link.Log.Warn("rollcall: an observer failed", "config", b.layers[0].config, "revision", revision, "error", err)
	}
	b.changeObservers(func() { o.busy, o.err = false, err })
}

// observerErr returns an observer's failure on the current struct. The caller holds mu.
func (b *Binding) observerErr() error {
	for _, o := range b.observers {
		if !o.busy && o.err != nil {
			return o.err
		}
	}
	return nil
}
