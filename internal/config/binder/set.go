// Package binder keeps structs equal to configs: it decodes and validates them
// from their layers, runs their observers, follows canaries, answers checks, and
// says how far each has come.
package binder

import (
	"context"
	"errors"
	"maps"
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

	// endedCanaries keeps the process from taking a canary again if Redis goes back to before its end.
	endedCanaries recentIDs

	mu       sync.Mutex
	bindings []*Binding
}

func (s *Set) add(b *Binding) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Link.Closing() {
		return errs.ErrClientClosed
	}
	s.bindings = append(s.bindings, b)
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
	s.bindings = slices.DeleteFunc(s.bindings, func(other *Binding) bool { return other == b })
	for _, l := range b.layers {
		s.Statuses.Remove(l)
	}
	s.Presence.SetOverrides(b.id, b.layers[0].config, nil)
}

func (s *Set) list() []*Binding {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.bindings)
}

// Count returns how many bindings are open, and how many of those are stalled.
func (s *Set) Count() (open, stalled int) {
	for _, b := range s.list() {
		if open++; b.stalled() {
			stalled++
		}
	}
	return open, stalled
}

// Await returns when the bindings of a config have taken or rejected the states and
// canaries that they know of. An empty config stands for all.
func (s *Set) Await(ctx context.Context, config string) error {
	for _, b := range s.list() {
		if config != "" && !slices.Contains(b.decoder.configs, config) {
			continue
		}
		if err := b.await(ctx); err != nil && !errors.Is(err, errClosed) {
			return err
		}
	}
	return nil
}

// Close stops every binding, without I/O. Their next statuses say that they are closed.
// The Link must be closing already, so that no further binding is added.
func (s *Set) Close() {
	s.mu.Lock()
	bindings := s.bindings
	s.bindings = nil
	s.mu.Unlock()
	for _, b := range bindings {
		b.stop()
	}
}
