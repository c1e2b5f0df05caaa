package binder

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/config/model"
)

const (
	// mostWaiting bounds the states that wait to be decoded. A binding that is further behind skips the oldest.
	mostWaiting = 32
	// stallAfter is how long one pass of a binding's loop may take before the binding counts as stalled.
	stallAfter = 2 * time.Second
)

var errStalled = fmt.Errorf("the binding has been held up for over %v, since Validate or an unmarshaler has not returned", stallAfter)

// loop does all of a binding's decoding, so two calls of Validate never overlap. Each pass
// decodes the states that have arrived, and then runs one job, if there is one.
//
// Each binding has a loop of its own, because a config's feed serves every binding and
// watch of that config, and must not wait for one slow Validate.
func (b *Binding) loop() {
	for {
		job := func() {}
		select {
		case <-b.arrived:
		case <-b.keyRetry:
			job = b.refresh
		case job = <-b.jobs:
		case <-b.life.Done():
			return
		}
		b.busySince.Store(new(time.Now()))
		alarm := time.AfterFunc(stallAfter, b.logStall)
		b.catchUp()
		job()
		alarm.Stop()
		b.busySince.Store(nil)
	}
}

func (b *Binding) logStall() {
	if b.life.Err() == nil {
		b.set.Link.Log.Warn("rollcall: a binding is stalled", "config", b.layers[0].config, "error", errStalled)
	}
}

func (b *Binding) stalled() bool {
	since := b.busySince.Load()
	return since != nil && time.Since(*since) >= stallAfter
}

// do runs job on the loop, after the states that have arrived so far, and returns its error.
// It stops waiting when ctx ends or the binding closes, and job may then still be running.
func (b *Binding) do(ctx context.Context, job func() error) error {
	jobs, done := b.jobs, make(chan error, 1)
	for {
		select {
		case jobs <- func() { done <- job() }:
			jobs = nil // it is handed over, so only its result is left to wait for
		case err := <-done:
			return err
		case <-b.life.Done():
			return errClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// enqueue hands the layers' current states to the loop. It does not block.
func (b *Binding) enqueue() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting = appendLast(b.waiting, b.currentStates(), mostWaiting)
	b.arrived.Raise()
}

func (b *Binding) currentStates() []*model.Config {
	states := make([]*model.Config, len(b.layers))
	for i, l := range b.layers {
		states[i] = l.local.State()
	}
	return states
}

// catchUp decodes the waiting states one after another, so that a good revision takes effect
// even if a bad one follows at once. If Validate is slow, it skips to the last.
func (b *Binding) catchUp() {
	b.mu.Lock()
	waiting, began := b.waiting, time.Now()
	b.waiting = nil
	b.mu.Unlock()
	for i, states := range waiting {
		skipped := i < len(waiting)-1 && time.Since(began) > stallAfter/2
		if !skipped && !slices.Equal(states, b.newest) {
			b.newest = states
			b.refresh()
		}
	}
}
