package rollcallui

import (
	"context"
	"fmt"
	"net/http"

	"github.com/rollcall/rollcall/internal/tool/ops"
)

func (c *console) startCanary(ctx context.Context, req ops.Request, typed string) (toast string, err error) {
	target, err := ops.ParseTarget(typed)
	if err != nil {
		return "", err
	}
	return "The canary has started, for " + target.String() + ".", c.tryWrite(ctx, func() error {
		_, err := c.op.StartCanary(ctx, req, target)
		return err
	})
}

// steerCanary promotes, aborts or retargets the canary that the page showed, and no other.
func (c *console) steerCanary(ctx context.Context, form submission) (outcome, error) {
	name, id := form.Get("config"), form.Get("canary")
	if id == "" {
		return outcome{}, failure(http.StatusBadRequest, "name the canary")
	}
	now, err := c.op.ConfigRollout(ctx, name)
	if err != nil {
		return outcome{}, err
	}
	if now.Canary == nil || now.Canary.ID != id {
		return outcome{}, failure(http.StatusConflict,
			"nothing was done, since that canary has ended: it was promoted or aborted, or one of its keys was written; the history shows a promotion")
	}
	switch form.Get("do") {
	case "promote":
		return c.promote(ctx, form, now)
	case "abort":
		err := c.tryWrite(ctx, func() error { return c.op.Abort(ctx, name, id) })
		return outcome{Toast: "Aborted: every process goes back to the stable values."}, err
	}
	return c.retarget(ctx, form, now)
}

func (c *console) promote(ctx context.Context, form submission, now ops.ConfigRollout) (outcome, error) {
	if len(now.Lapsed) > 0 {
		text := fmt.Sprintf("%s stopped reporting on this canary, and may have crashed of it. Give it to every process?", some(now.Lapsed))
		if err := form.confirm(text, "Promote all the same"); err != nil {
			return outcome{}, err
		}
	}
	var result ops.Result
	err := c.tryWrite(ctx, func() (err error) {
		result, err = c.op.Promote(ctx, now.Name, now.Canary.ID, false)
		return err
	})
	toast := fmt.Sprintf("Promoted, as revision %d.", result.Revision)
	if len(result.Lapsed) > 0 {
		toast += fmt.Sprintf(" %d of its targets had stopped reporting, and may have crashed.", len(result.Lapsed))
	}
	return outcome{Toast: toast}, err
}

func (c *console) retarget(ctx context.Context, form submission, now ops.ConfigRollout) (outcome, error) {
	target, err := ops.ParseTarget(form.Get("target"))
	if err == nil && !target.Covers(now.Canary.Target) {
		err = form.confirm(fmt.Sprintf("%s is not wider than %s: processes that have the canary may go back to the stable values.",
			visible(target.String()), visible(now.Canary.Target.String())), "Change the target")
	}
	if err == nil {
		err = c.tryWrite(ctx, func() error { return c.op.Retarget(ctx, now.Name, now.Canary.ID, target) })
	}
	return outcome{Toast: "The canary now goes to " + target.String() + "."}, err
}
