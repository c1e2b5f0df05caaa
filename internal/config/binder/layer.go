package binder

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/config/copies"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/config/rollout"
	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/store"
)

// A layer is one binding's use of one config. It has a status of its own there.
type layer struct {
	binding       *Binding
	config        string
	local         *copies.Handle
	stopListening func() // for questions

	// Guarded by the binding's work.
	newest, taken *model.Config
	canaryChange  *store.CanaryChange // of the canary that this process is a target of, or nil

	// Guarded by the binding's mu.
	canary      canaryWatch
	canaryOnOld bool
	progress    rollout.Progress
	schema      model.Schema
	reports     uint64
	questions   []string // the IDs of the last checks that it has answered, or is answering
	answering   int
}

// joinTimeout bounds Bind's wait for pub/sub and for running canaries. It starts without them after that.
const joinTimeout = time.Second

// open loads the configs.
func (b *Binding) open(ctx context.Context, configs []string) error {
	s, schema := b.set, model.NewSchema(b.decoder.declarations())
	b.work.Lock() // a question may come before all the layers are there
	defer b.work.Unlock()
	for _, config := range configs {
		handle, err := s.Configs.Open(ctx, config, schema)
		if err != nil {
			return err
		}
		l := &layer{binding: b, config: config, local: handle, schema: schema}
		l.stopListening = s.Hub.Listen(s.Store.QuestionChannel(config), l.hear)
		b.layers = append(b.layers, l)
	}
	return nil
}

// start publishes the first struct, or returns why there is none.
func (b *Binding) start(ctx context.Context) error {
	for _, l := range b.layers {
		l.local.Attach(b.enqueue)
	}
	b.enqueue()
	b.work.Lock()
	b.catchUp() // before the start, this only looks for the canaries
	b.work.Unlock()
	if !b.offline() {
		ctx, cancel := context.WithTimeout(ctx, joinTimeout)
		defer cancel()
		_ = b.set.Hub.Barrier(ctx) // subscribe first, since a Check expects an answer from each binding with a status
		_ = b.awaitCanaries(ctx)
	}

	b.work.Lock()
	defer b.work.Unlock()
	b.catchUp()
	refusal := b.apply()
	if refusal != nil && b.fallBackOnSaved() && b.apply() == nil {
		return nil
	}
	return refusal
}

// fallBackOnSaved reports whether any layer has saved values.
func (b *Binding) fallBackOnSaved() (found bool) {
	for _, l := range b.layers {
		l.taken = l.local.Accepted()
		found = found || l.taken != nil
	}
	return found
}

func (b *Binding) offline() bool {
	return slices.ContainsFunc(b.layers, func(l *layer) bool { return l.local.Offline() })
}

// declare tells Redis the keys of a binding that could not start, so that an operator can set them.
func (b *Binding) declare(ctx context.Context) error {
	b.work.Lock()
	newest := b.newestStates()
	b.work.Unlock()
	reports := make([]store.Report, len(b.layers))
	for i, l := range b.layers {
		reports[i] = store.Report{Config: l.config, Schema: model.NewSchema(b.decoder.declarationsIn(newest, newest, i))}
	}
	return b.sendDeclaring(ctx, reports)
}

// sendDeclaring sends reports with their schemas. With a state directory, an outage
// is no error: the reports are then sent when Redis is back.
func (b *Binding) sendDeclaring(ctx context.Context, reports []store.Report) error {
	for i := range reports {
		reports[i].Declare = true
	}
	s := b.set
	send := func(ctx context.Context) error {
		return s.Store.Report(ctx, s.Link.TTL, reports)
	}
	if !s.HasStateDir {
		return send(ctx)
	}
	err := s.Link.Try(ctx, send)
	if errors.Is(err, link.ErrOutage) {
		b.reportSoon()
		return nil
	}
	return err
}

func (b *Binding) reports() []store.Report {
	reports := make([]store.Report, len(b.layers))
	for i, l := range b.layers {
		reports[i] = l.Report()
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
	status := l.progress.Status(b.observerErr() != nil)
	status.ID, status.Host, status.Closed, status.CanaryOnOld = b.id, b.host, b.closed, l.canaryOnOld
	status.Process, status.Labels, status.TTL = s.ProcessID, s.Labels, s.Link.TTL.Milliseconds()
	status.LanesOnly = s.LanesOnly.Load()
	l.reports++
	return store.Report{Config: l.config, Schema: l.schema, Seq: l.reports, Status: status}
}
