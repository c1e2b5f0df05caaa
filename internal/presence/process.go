// Package presence keeps in Redis what a running process says of itself: the
// statuses of its bindings, and the record that lists it among the processes.
package presence

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/wire"
)

// A Process keeps a client listed, from the first Changed until Close.
type Process struct {
	Routine *link.Routine

	link     *link.Link
	store    *store.Store
	id       string
	describe func() store.Process

	mu        sync.Mutex
	overrides map[string]map[string][]string // by binding and config
	latest    store.ProcessWrite
	held      bool      // Redis is known to have latest
	begun     time.Time // when the last write began
}

const (
	// changeDelay gathers the changes of a starting process into one write.
	changeDelay = 50 * time.Millisecond
	// changeGap is the least time between two writes for changes.
	changeGap = 500 * time.Millisecond
)

// NewProcess does no I/O. describe returns all of the record but Overrides.
func NewProcess(l *link.Link, st *store.Store, id string, describe func() store.Process) *Process {
	p := &Process{link: l, store: st, id: id, describe: describe, overrides: map[string]map[string][]string{}}
	p.Routine = l.NewRoutine(link.Job{
		Period: l.TTL / 2, Do: p.write, AddTo: p.addTo,
		Trouble: link.Trouble{Failed: "cannot list this process; trying again", Recovered: "this process is listed again"},
	})
	return p
}

// Changed has the record written soon. It never waits for I/O or user code.
func (p *Process) Changed() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.Routine.Start()
	p.Routine.Within(max(changeDelay, changeGap-time.Since(p.begun)))
}

// SetOverrides says which keys of a config a binding takes from the environment.
// No keys take that back.
func (p *Process) SetOverrides(binding, config string, keys []string) {
	defer p.Changed()
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(keys) == 0 {
		delete(p.overrides, binding)
	} else if p.overrides[binding] == nil {
		p.overrides[binding] = map[string][]string{config: keys}
	} else {
		p.overrides[binding][config] = keys
	}
}

// next returns the write that is needed: only a renewal if Redis has the record.
func (p *Process) next() store.ProcessWrite {
	record := p.describe()
	p.mu.Lock()
	defer p.mu.Unlock()
	record.Overrides = map[string][]string{}
	for _, configs := range p.overrides {
		for config, keys := range configs {
			record.Overrides[config] = slices.Compact(slices.Sorted(slices.Values(append(record.Overrides[config], keys...))))
		}
	}
	if text := bounded(record); text != p.latest.Record {
		p.latest, p.held = store.ProcessWrite{ID: p.id, Seq: p.latest.Seq + 1, Record: text}, false
	}
	p.begun = time.Now()
	if p.held {
		return store.ProcessWrite{ID: p.id, Seq: p.latest.Seq}
	}
	return p.latest
}

// wrote takes the outcome of a write, and returns it.
func (p *Process) wrote(w store.ProcessWrite, err error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w.Seq == p.latest.Seq {
		p.held = err == nil
	}
	return err
}

func (p *Process) write() error {
	err := p.link.Background(func(ctx context.Context) error {
		if p.link.Closing() { // a write now could list the process again after Close has removed it
			return nil
		}
		w := p.next()
		return p.wrote(w, p.store.WriteProcess(ctx, p.link.TTL, w))
	})
	if errors.Is(err, store.ErrMissing) {
		p.Routine.Within(0) // Redis has lost the record, and the next write has it
		return nil
	}
	if store.Unavailable(err) {
		return nil // the resync logs an outage once, and runs this routine when it is over
	}
	return err
}

func (p *Process) addTo(batch *store.Batch) func(store.BatchResult) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.held {
		return nil
	}
	w := store.ProcessWrite{ID: p.id, Seq: p.latest.Seq}
	batch.Process = &w
	return func(result store.BatchResult) bool { return p.wrote(w, result.Process) == nil }
}

// Close takes the process off the list if Redis is there. If not, the record lapses.
func (p *Process) Close(ctx context.Context) {
	p.mu.Lock()
	seq := p.latest.Seq
	p.mu.Unlock()
	if seq > 0 && p.link.Contact.Connected() {
		_ = p.store.WriteProcess(ctx, 0, store.ProcessWrite{ID: p.id, Seq: seq})
	}
}

// bounded encodes a record, after halving its lists as often as the limit demands.
func bounded(p store.Process) string {
	for most := 1024; ; most /= 2 {
		text := wire.JSON(p)
		if len(text) <= limits.ProcessBytes || most == 0 {
			return text
		}
		p.Calls, p.Aside = first(p.Calls, most), first(p.Aside, most)
		for _, service := range slices.Sorted(maps.Keys(p.Failing))[min(len(p.Failing), most):] {
			delete(p.Failing, service)
		}
		p.Serves, p.Lapsed, p.Overrides = firstOfEach(p.Serves, most), firstOfEach(p.Lapsed, most), firstOfEach(p.Overrides, most)
		p.Lacking = firstOfEach(p.Lacking, most)
	}
}

func first[T any](list []T, most int) []T { return list[:min(len(list), most)] }

func firstOfEach(lists map[string][]string, most int) map[string][]string {
	kept := map[string][]string{}
	for _, name := range first(slices.Sorted(maps.Keys(lists)), most) {
		kept[name] = first(lists[name], most)
	}
	return kept
}
