package sidecar

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/task"
)

const (
	callTimeout     = 2 * time.Second // of a call to Redis, and of a check
	failuresToDrain = 2               // in a row, so that one lost packet moves no traffic
)

// A listing is the instance's state in the registry. One goroutine uses it at a time.
type listing struct {
	*Sidecar
	reg      *rollcall.Registration // nil until Redis has taken one
	failures int                    // checks in a row
	warned   bool                   // the log says that it cannot register
}

// register lists the instance as draining if it has yet to start or to pass a check.
func (l *listing) register(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	inst := l.Instance
	inst.Draining = l.Check != nil || l.Child != nil
	reg, err := l.Registry.Register(ctx, inst)
	if err != nil {
		return err
	}
	l.reg, l.warned = reg, false
	l.Log.Info("registered", "service", inst.Service, "id", reg.Instance().ID, "addr", reg.Instance().Addr)
	return nil
}

// keep follows the check until ctx ends. If a later registration takes the ID it
// gives up; but a child goes on running, and is listed again when the ID is free.
func (l *listing) keep(ctx context.Context) error {
	for {
		replaced := l.reg != nil && errors.Is(l.reg.Err(), rollcall.ErrConflict)
		switch {
		case replaced && l.Child == nil:
			return l.reg.Err()
		case replaced && l.idInUse(ctx): // wait for it
		case replaced || l.reg == nil:
			if err := l.register(ctx); err != nil && !l.warned && ctx.Err() == nil {
				l.warned = true
				l.Log.Warn("not listed yet; still trying", "error", err)
			}
		default:
			l.followCheck(ctx)
		}
		if task.Sleep(ctx, l.Interval) != nil {
			return nil
		}
	}
}

// idInUse is true when in doubt.
func (l *listing) idInUse(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	own := l.reg.Instance()
	lists, err := l.Registry.WatchAll(ctx, own.Service) // the ID may have gone to a lane's instance
	return err != nil || slices.ContainsFunc(<-lists, func(i rollcall.Instance) bool { return i.ID == own.ID })
}

func (l *listing) followCheck(ctx context.Context) {
	inst := l.reg.Instance()
	fault := l.Check.run(ctx, inst.Addr)
	if l.failures++; fault == nil {
		l.failures = 0
	}
	switch {
	case ctx.Err() != nil:
	case fault == nil && inst.Draining:
		if l.setDraining(ctx, false) {
			l.Log.Info("taking calls")
		}
	case l.failures >= failuresToDrain && !inst.Draining:
		if l.setDraining(ctx, true) {
			l.Log.Warn("the check fails; drained until it passes", "error", fault)
		}
	case l.failures == failuresToDrain:
		l.Log.Info("waiting for the check to pass", "error", fault)
	}
}

// setDraining leaves a failure to the next check, and its report to the client's heartbeat.
func (l *listing) setDraining(ctx context.Context, draining bool) (done bool) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return l.reg.Update(ctx, func(i *rollcall.Instance) { i.Draining = draining }) == nil
}

// drain returns when callers know, or when Redis cannot tell them.
func (l *listing) drain(ctx context.Context) error {
	if l.reg == nil {
		return nil
	}
	l.Log.Info("draining; a second signal skips the wait")
	// Drain has no bound on its write but ctx, which would also bound its wait.
	if !l.setDraining(ctx, true) && ctx.Err() == nil {
		l.Log.Warn("cannot tell callers of the drain; stopping without it")
		return nil
	}
	return l.reg.Drain(ctx)
}

func (l *listing) unregister() {
	if l.reg == nil {
		return
	}
	if err := l.reg.Unregister(); err != nil {
		l.Log.Warn("the instance stays listed until its lease lapses", "error", err)
	}
}
