// Package binder keeps structs equal to configs: it decodes and validates them
// from their layers, runs their observers, follows canaries, answers checks, and
// says how far each has come.
package binder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rollcall/rollcall/internal/config/copies"
	"github.com/rollcall/rollcall/internal/config/encryption"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/feed"
	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/presence"
	"github.com/rollcall/rollcall/internal/store"
)

// A Set is one process's bindings. Its exported fields are set before use.
type Set struct {
	Link     *link.Link
	Store    *store.Store
	Hub      *feed.Hub
	Configs  *copies.Set
	Statuses *presence.Statuses
	Presence *presence.Process
	Keyring  *encryption.Keyring

	ProcessID   string
	Labels      map[string]string
	HasStateDir bool

	Rejected atomic.Uint64 // revisions

	// LanesOnly says that the process serves only lanes. It is a branch build then, which
	// must hold up nobody: it refuses no change, and takes no canary.
	LanesOnly atomic.Bool

	mu       sync.Mutex // taken after a Binding's
	bindings map[*Binding]struct{}
	closed   bool
	ended    []string // the IDs of the canaries that were last seen to end
}

// A Spec describes a binding.
type Spec struct {
	Struct    reflect.Type
	Publish   func(pointer any) // gets each new struct before anyone else does; must not block
	Configs   []string          // its own, then the shared ones
	EnvPrefix string
}

// Bind returns once the struct is published and its status is in Redis. In an
// outage it starts on saved values, if there are any.
func (s *Set) Bind(ctx context.Context, spec Spec) (*Binding, error) {
	d, err := newDecoder(spec)
	if err != nil {
		return nil, err
	}
	d.keyring = s.Keyring
	b := &Binding{set: s, decoder: d, publish: spec.Publish, host: s.Labels["host"], id: fmt.Sprintf("%d-%s", os.Getpid(), store.NewToken()[:8])}
	b.life, b.end = context.WithCancel(s.Link.Life)

	if err := b.open(ctx, spec.Configs); err != nil {
		b.release()
		return nil, err
	}
	if refusal := b.start(ctx); refusal != nil {
		b.release()
		return nil, errors.Join(refusal, b.declare(ctx))
	}
	if err = s.add(b); err == nil {
		err = b.sendDeclaring(ctx, b.reports())
	}
	if err != nil {
		s.Link.Tasks.Go(func() { _ = b.Close() }) // in case the status has landed
		return nil, err
	}
	return b, nil
}

func (s *Set) add(b *Binding) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errs.ErrClientClosed
	}
	if s.bindings == nil {
		s.bindings = map[*Binding]struct{}{}
	}
	s.bindings[b] = struct{}{}
	for _, l := range b.layers {
		if err := s.Statuses.Add(l); err != nil {
			return err
		}
	}
	s.Presence.SetOverrides(b.id, b.layers[0].config, slices.Sorted(maps.Keys(b.decoder.overrides)))
	return nil
}

func (s *Set) remove(b *Binding) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.bindings, b)
	for _, l := range b.layers {
		s.Statuses.Remove(l)
	}
	s.Presence.SetOverrides(b.id, b.layers[0].config, nil)
}

func (s *Set) list() []*Binding {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.bindings))
}

// Count returns how many bindings are open.
func (s *Set) Count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.bindings)
}

// Stalled returns how many bindings have new states that a call of Validate holds up.
func (s *Set) Stalled() (count int) {
	for _, b := range s.list() {
		b.mu.Lock()
		if b.queue.stalled() {
			count++
		}
		b.mu.Unlock()
	}
	return count
}

// Await returns when the bindings of a config have taken or rejected the states that
// have arrived so far, or when ctx ends.
func (s *Set) Await(ctx context.Context, config string) {
	for _, b := range s.list() {
		if slices.Contains(b.decoder.configs, config) {
			_ = b.awaitQueue(ctx)
		}
	}
}

// Settle is Await for all configs, and also waits until every binding has looked at
// the canaries that it knows of.
func (s *Set) Settle(ctx context.Context) error {
	for _, b := range s.list() {
		if err := cmp.Or(b.awaitQueue(ctx), b.awaitCanaries(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// Close stops every binding, without I/O. Their next statuses say that they are closed.
func (s *Set) Close() {
	s.mu.Lock()
	bindings := s.bindings
	s.bindings, s.closed = nil, true
	s.mu.Unlock()
	for b := range bindings {
		b.release()
	}
}

// endedKept bounds the memory of ended canaries. Redis goes back by minutes, not by this many.
const endedKept = 1000

// CanaryEnded keeps the process from taking that canary again, if Redis goes back.
func (s *Set) CanaryEnded(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.ended, id) {
		s.ended = append(s.ended[max(len(s.ended)+1-endedKept, 0):], id)
	}
}

// HasEnded reports whether the process has seen that canary end.
func (s *Set) HasEnded(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Contains(s.ended, id)
}
