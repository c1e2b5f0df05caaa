package binder

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/internal/config/model"
)

// A queue holds the states that have arrived for one binding and that it has yet to
// decode. A config's feed serves every binding and watch of that config in the
// process, so it must not wait for one binding's Validate.
type queue struct {
	running *backlog // being decoded; nil for none
	waiting *backlog // nil for none
}

// A backlog is what has arrived since the binding last looked.
type backlog struct {
	// Each step has the state of every layer. A binding decodes one after another, so
	// that a good revision just before a bad one takes effect.
	steps [][]*model.Config
	began time.Time
	done  chan struct{}
	alarm *time.Timer // logs a stall
}

const (
	// mostSteps bounds a backlog. A binding that is further behind skips the oldest states.
	mostSteps = 32
	// stallAfter is how old a backlog may get before the binding counts as stalled.
	stallAfter = 2 * time.Second
)

var errStalled = fmt.Errorf("a change has been waiting for over %v, since Validate or an unmarshaler has not returned", stallAfter)

func (q *queue) stalled() bool {
	oldest := cmp.Or(q.running, q.waiting)
	return oldest != nil && time.Since(oldest.began) >= stallAfter
}

// enqueue notes the layers' states as they are now, and has them decoded soon. It does not block.
func (b *Binding) enqueue() {
	b.mu.Lock()
	defer b.mu.Unlock()
	q := &b.queue
	if q.waiting == nil {
		q.waiting = &backlog{began: time.Now(), done: make(chan struct{}), alarm: time.AfterFunc(stallAfter, b.logStall)}
		b.set.Link.Tasks.Go(func() {
			b.work.Lock()
			defer b.work.Unlock()
			b.catchUp()
		})
	}
	states := make([]*model.Config, len(b.layers))
	for i, l := range b.layers {
		states[i] = l.local.State()
	}
	steps := q.waiting.steps
	q.waiting.steps = append(steps[max(len(steps)+1-mostSteps, 0):], states)
}

func (b *Binding) logStall() {
	if b.life.Err() == nil {
		b.set.Link.Log.Warn("rollcall: a binding is stalled", "config", b.layers[0].config, "error", errStalled)
	}
}

// catchUp decodes the states that wait. The caller holds work.
func (b *Binding) catchUp() {
	b.mu.Lock()
	next := b.queue.waiting
	b.queue = queue{running: next}
	b.mu.Unlock()
	if next == nil {
		return
	}
	for step, states := range next.steps {
		if isLast := step == len(next.steps)-1; !isLast && time.Since(next.began) > stallAfter/2 {
			continue // with a slow Validate, only the newest state is worth its time
		}
		for i, l := range b.layers {
			l.newest = states[i]
		}
		b.refresh()
	}
	b.mu.Lock()
	b.queue.running = nil
	b.mu.Unlock()
	next.alarm.Stop()
	close(next.done)
}

// awaitQueue returns when the states that have arrived so far are decoded.
func (b *Binding) awaitQueue(ctx context.Context) error {
	b.mu.Lock()
	last := cmp.Or(b.queue.waiting, b.queue.running)
	b.mu.Unlock()
	if last == nil {
		return nil
	}
	select {
	case <-last.done:
	case <-b.life.Done():
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}
