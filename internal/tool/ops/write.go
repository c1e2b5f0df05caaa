package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/store"
)

// A Request is a change that an operator asks for. With Force, no process is asked about it.
type Request struct {
	Config string
	rollcall.Change
	Edit Edit // nil unless the keys to write depend on what the config holds
}

// A Result is what a Request did, or would do.
type Result struct {
	Revision int64        `json:"revision"` // the new one if Written, else the current one
	Written  bool         `json:"written"`
	Changes  []Difference `json:"changes"`
	Verdicts []Verdict    `json:"-"`
	Remarks  []Verdict    `json:"verdicts,omitempty"` // those of Verdicts that are more than a plain yes
	Canary   *Canary      `json:"canary,omitempty"`   // the one that it started

	EndsCanary bool `json:"ends_canary,omitempty"` // it changes a key of the running one
	Unchecked  bool `json:"unchecked,omitempty"`   // see UncheckedNote

	IgnoredBy []string `json:"ignored_by,omitempty"` // of a change to routes, the callers that follow none

	Lapsed []string `json:"-"` // of a promotion, the names of the targets that had stopped reporting

	name    string
	config  *rollcall.Config
	before  rollcall.ConfigState
	change  rollcall.Change
	running *rollcall.Canary // before it; nil for none
	silent  map[string]bool  // by ID, the bindings that did not answer the check, and so were probably dead before the write

	judges judges // of StartSteps, which know how calls went before
}

// plan reads the config, and works out the change that the request makes to it.
func (o Operator) plan(ctx context.Context, req Request) (Result, error) {
	config := o.Client.Config(req.Config)
	before, err := config.Read(ctx)
	if err != nil {
		return Result{}, err
	}
	if req.IfVersion != "" && req.IfVersion != before.Version {
		return Result{}, errs.New(rollcall.ErrConflict, "config %q has changed since that version was read; it is at revision %d", req.Config, before.Revision)
	}
	change := req.Change
	if req.Edit != nil {
		if change, err = req.Edit(ctx, config, before, change); err != nil {
			return Result{}, err
		}
	}
	if err := model.Change(change).Validate(); err != nil { // before any work on its keys
		return Result{}, fmt.Errorf("config %q: %w", req.Config, err)
	}
	for _, key := range model.Change(req.Change).SetKeys() {
		if req.Set[key] == Mask {
			return Result{}, errs.New(rollcall.ErrInvalid, "the value for key %s is a mask, not the secret itself", limits.Quote(key))
		}
	}
	if req.Config == rollcall.RoutesConfig {
		change.Set = inUsualSpelling(change.Set, before)
	}
	change.Set = o.asStored(req.Config, change.Set, before)
	r := Result{Revision: before.Revision, Changes: o.differences(req.Config, before, change), name: req.Config, config: config, before: before, change: change}
	if req.Config == rollcall.RoutesConfig {
		r.IgnoredBy, err = o.ignoredBy(ctx, r.Changes)
		return r, err // routes take no canary
	}
	if r.running, err = config.Canary(ctx); r.running != nil {
		tried := setOf(model.Change(r.running.Change).Keys())
		r.EndsCanary = slices.ContainsFunc(r.Changes, func(d Difference) bool { return tried[d.Key] })
	}
	return r, err
}

// Preview plans a request and asks the running processes about it, and writes
// nothing. If one refuses, the error is ErrRejected and the Result has the verdicts.
func (o Operator) Preview(ctx context.Context, req Request) (Result, error) {
	r, err := o.plan(ctx, req)
	if err == nil {
		err = o.check(ctx, &r)
	}
	return r, err
}

// Write is Preview, and then makes the change one revision.
func (o Operator) Write(ctx context.Context, req Request) (Result, error) {
	return o.commit(ctx, req, func(r *Result) error { return r.apply(ctx) })
}

func (r *Result) apply(ctx context.Context) error {
	revision, err := r.config.Apply(ctx, r.change)
	if err == nil {
		r.Revision, r.Written = revision, revision != r.before.Revision
	}
	return err
}

// conflictTimeout is how long a write tries again while others get in first. It is
// longer than a default TTL, since every check is slow while a dead process is listed.
const conflictTimeout = 20 * time.Second

// commit is Preview and then write, which succeeds only if the config is still as Preview read it.
// That keeps the differences, the verdicts and an undo exact. If someone else has written
// meanwhile, commit starts again, unless the request or its Edit names a version.
func (o Operator) commit(ctx context.Context, req Request, write func(*Result) error) (Result, error) {
	for began := time.Now(); ; {
		r, err := o.Preview(ctx, req)
		if err != nil {
			return r, err
		}
		pinned := r.change.IfVersion != ""
		r.change.IfVersion = cmp.Or(r.change.IfVersion, r.before.Version)
		if err = write(&r); pinned || !errors.Is(err, rollcall.ErrConflict) || errors.Is(err, store.ErrCanaryRunning) {
			return r, err
		}
		if !req.Force && time.Since(began) > conflictTimeout {
			return r, errs.New(rollcall.ErrConflict,
				"config %q: nothing was written, since others write it faster than its processes can check a change; try again, or force it", req.Config)
		}
	}
}
