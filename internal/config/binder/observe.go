package binder

import (
	"fmt"
	"slices"

	"github.com/rollcall/rollcall/internal/config/rollout"
	"github.com/rollcall/rollcall/internal/errs"
)

// An observer's fields are guarded by its Binding's mu.
type observer struct {
	fn      func(pointer any) error
	given   any      // the struct of its last call
	err     error    // of that call
	inUse   []string // the secrets of its last success, which it may still be using; owned by the running call
	retry   bool     // call it again if it has failed, even with the same struct
	busy    bool     // a goroutine is calling fn
	stopped bool
}

// Observe calls fn with the current struct and, if that succeeds, with each later
// one: on another goroutine, one call at a time, skipping to the latest.
func (b *Binding) Observe(fn func(pointer any) error) (stop func(), err error) {
	o := &observer{fn: fn, busy: true}
	stop = func() {
		b.mu.Lock()
		o.stopped = true
		b.observers = slices.DeleteFunc(b.observers, func(other *observer) bool { return other == o })
		b.notify()
		b.mu.Unlock()
		b.reportSoon()
	}

	b.mu.Lock()
	if b.closed {
		b.mu.Unlock()
		return stop, errClosed
	}
	current := b.current
	o.given, b.observers = current.value, append(b.observers, o)
	b.mu.Unlock()

	if err := o.call(current); err != nil {
		stop()
		return stop, err
	}
	b.finished(o, nil)
	return stop, nil
}

func (o *observer) call(s *snapshot) error {
	if err := errs.Contain(func() error { return o.fn(s.value) }); err != nil {
		return rejection(fmt.Errorf("observer: %w", err), slices.Concat(s.secrets, o.inUse))
	}
	o.inUse = s.secrets
	return nil
}

// retryObservers gives those that have failed, or are about to, another call. The caller holds mu.
func (b *Binding) retryObservers() {
	for _, o := range b.observers {
		o.retry = true
	}
}

// notify starts the idle observers that are due, and tells the layers' progress
// once all have accepted the struct or one has failed on it. The caller holds mu.
func (b *Binding) notify() {
	busy := false
	for _, o := range b.observers {
		if due := o.given != b.current.value || o.retry && o.err != nil; due && !o.busy && !b.closed {
			o.busy = true
			go b.deliver(o) // not a task: Close does not wait for user code
		}
		busy = busy || o.busy
	}
	if failure := b.observerErr(); failure != nil || !busy {
		layers := make([]*rollout.Progress, len(b.layers))
		for i, l := range b.layers {
			layers[i] = &l.progress
		}
		rollout.Observed(layers, failure)
	}
}

func (b *Binding) deliver(o *observer) {
	b.mu.Lock()
	current, own, ended := b.current, b.layers[0], o.stopped || b.closed
	o.given, o.retry = current.value, false
	revision := own.progress.Revision()
	b.mu.Unlock()
	if ended {
		return
	}
	err := o.call(current)
	if err != nil {
		b.set.Link.Log.Warn("rollcall: an observer failed", "config", own.config, "revision", revision, "error", err)
	}
	b.finished(o, err)
}

func (b *Binding) finished(o *observer, err error) {
	b.mu.Lock()
	o.busy, o.err = false, err
	b.notify()
	b.mu.Unlock()
	b.reportSoon()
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
