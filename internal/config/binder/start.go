package binder

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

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
	d, err := newDecoder(spec, s.Keyring)
	if err != nil {
		return nil, err
	}
	b := &Binding{
		set: s, decoder: d, publish: spec.Publish, id: fmt.Sprintf("%d-%s", os.Getpid(), store.NewToken()[:8]),
		arrived: task.NewSignal(), jobs: make(chan func()),
	}
	b.life, b.end = context.WithCancel(s.Link.Life)
	if err := b.start(ctx); err != nil {
		b.stop()
		if errors.Is(err, errs.ErrRejected) { // an operator must see the keys in order to set them
			err = errors.Join(err, b.declare(ctx, b.schemasAlone()))
		}
		return nil, err
	}
	if err = s.add(b); err == nil {
		err = b.declare(ctx, b.reports())
	}
	if err != nil {
		s.Link.Tasks.Go(func() { _ = b.Close() }) // in case the status has reached Redis
		return nil, err
	}
	return b, nil
}

// joinTimeout bounds Bind's wait for pub/sub and for running canaries. It starts without them after that.
const joinTimeout = time.Second

// start loads the configs and publishes the first struct, or returns why there is none.
func (b *Binding) start(ctx context.Context) error {
	s, schema := b.set, model.NewSchema(b.decoder.declarations())
	for _, config := range b.decoder.configs {
		handle, err := s.Configs.Open(ctx, config, schema)
		if err != nil {
			return err
		}
		l := &layer{binding: b, config: config, local: handle, schema: schema}
		l.stopListening = s.Hub.Listen(s.Store.QuestionChannel(config), l.hear)
		b.layers = append(b.layers, l)
	}
	for _, l := range b.layers {
		l.local.Attach(b.enqueue)
	}
	b.enqueue()
	s.Link.Tasks.Go(b.loop)
	if !slices.ContainsFunc(b.layers, func(l *layer) bool { return l.local.Offline() }) {
		ctx, cancel := context.WithTimeout(ctx, joinTimeout)
		defer cancel()
		_ = s.Hub.Barrier(ctx) // subscribe before the first status, since a Check expects an answer from each binding with one
		_ = b.await(ctx)
	}
	return b.do(ctx, b.applyFirst)
}

// applyFirst publishes the first struct. If that rejects the newest values, it tries those in the state directory.
func (b *Binding) applyFirst() error {
	refusal := b.apply()
	if refusal == nil {
		return nil
	}
	for _, l := range b.layers {
		l.taken = l.local.Accepted()
	}
	if slices.ContainsFunc(b.layers, func(l *layer) bool { return l.taken != nil }) && b.apply() == nil {
		return nil
	}
	return refusal
}

// schemasAlone returns the reports of a binding that could not start. They declare its keys, and have no status.
func (b *Binding) schemasAlone() (reports []store.Report) {
	states := b.currentStates()
	for i, l := range b.layers {
		reports = append(reports, store.Report{Config: l.config, Schema: model.NewSchema(b.decoder.declarationsIn(states, states, i))})
	}
	return reports
}

// declare sends reports with their schemas. With a state directory, an outage
// is no error: the reports are then sent when Redis is back.
func (b *Binding) declare(ctx context.Context, reports []store.Report) error {
	for i := range reports {
		reports[i].Declare = true
	}
	s := b.set
	err := s.Link.TryIf(ctx, s.HasStateDir, func(ctx context.Context) error { return s.Store.Report(ctx, s.Link.TTL, reports) })
	if errors.Is(err, link.ErrOutage) {
		b.reportSoon()
		return nil
	}
	return err
}
