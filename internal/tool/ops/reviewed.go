package ops

import (
	"context"
	"slices"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/errs"
)

// WriteReviewed is Write for a change whose review has said that it ends the canary
// mayEnd or, if that is empty, none. Starting a canary does not change a config's
// version, so Request.IfVersion alone would let the write end one unannounced.
func (o Operator) WriteReviewed(ctx context.Context, req Request, mayEnd string) (Result, error) {
	return o.commit(ctx, req, func(r *Result) error {
		k, err := r.config.Canary(ctx) // again, since the processes may have taken a second to answer
		if err != nil {
			return err
		}
		isTried := func(d Difference) bool {
			_, isSet := k.Change.Set[d.Key]
			return isSet || slices.Contains(k.Change.Delete, d.Key)
		}
		if k != nil && k.ID != mayEnd && slices.ContainsFunc(r.Changes, isTried) {
			return errs.New(rollcall.ErrConflict, "a canary has started on one of these keys since the review")
		}
		return r.apply(ctx)
	})
}

// RunningCanary returns the ID of the canary that ran when r was planned, or "".
func (r Result) RunningCanary() string {
	if r.running == nil {
		return ""
	}
	return r.running.ID
}
