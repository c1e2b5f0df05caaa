package binder

import (
	"sync/atomic"

	"github.com/rollcall/rollcall/internal/config/copies"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/store"
)

// A layer is one binding's use of one config. It has a status of its own there.
type layer struct {
	binding       *Binding
	config        string
	local         *copies.Handle
	stopListening func()       // for questions
	questions     recentIDs    // those that it has answered, or is answering
	answering     atomic.Int32 // how many of those are not answered yet

	// Owned by the binding's loop.
	canary *store.CanaryChange // nil unless this process is a target of one
	watch  canaryWatch

	// Guarded by the binding's mu. Only the loop changes the decision and the schema, so it may read them without the lock.
	progress
	schema  model.Schema
	reports uint64
}

func (b *Binding) reports() (reports []store.Report) {
	for _, l := range b.layers {
		reports = append(reports, l.Report())
	}
	return reports
}

func (b *Binding) reportSoon() {
	for _, l := range b.layers {
		b.set.Statuses.Changed(l)
	}
}

// Report returns the layer's status, numbered after all earlier ones.
func (l *layer) Report() store.Report {
	b, s := l.binding, l.binding.set
	b.mu.Lock()
	defer b.mu.Unlock()
	status := l.status(b.observerErr() != nil)
	status.ID, status.Host, status.Closed = b.id, s.Labels["host"], b.closed
	status.Process, status.Labels, status.TTL = s.ProcessID, s.Labels, s.Link.TTL.Milliseconds()
	status.LanesOnly = s.LanesOnly.Load()
	l.reports++
	return store.Report{Config: l.config, Schema: l.schema, Seq: l.reports, Status: status}
}
