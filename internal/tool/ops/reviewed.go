package ops

import (
	"context"
	"errors"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/store"
)

var errUnreviewedCanary = errs.New(rollcall.ErrConflict, "a canary has started since the review")

// WriteReviewed is Write for a change whose review has said that it ends the canary
// mayEnd or, if that is empty, none. Starting a canary does not change a config's
// version, so Request.IfVersion alone would let the write end one unannounced.
func (o Operator) WriteReviewed(ctx context.Context, req Request, mayEnd string) (Result, error) {
	return o.commit(ctx, req, func(r *Result) error {
		if r.EndsCanary && r.RunningCanary() != mayEnd {
			return errUnreviewedCanary
		}
		// Another canary may have started since r was planned, which only the write itself can rule out.
		err := r.apply(store.IfNoOtherCanary(ctx, r.RunningCanary()))
		if errors.Is(err, store.ErrCanaryRunning) {
			return errUnreviewedCanary
		}
		return err
	})
}

// RunningCanary returns the ID of the canary that ran when r was planned, or "".
func (r Result) RunningCanary() string {
	if r.running == nil {
		return ""
	}
	return r.running.ID
}
