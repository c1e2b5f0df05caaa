package rollcallui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

// change reviews a draft, or writes one that has been reviewed, to all or to a canary.
func (c *console) change(ctx context.Context, form submission) (outcome, error) {
	e, err := editOf(form)
	if err != nil {
		return outcome{}, err
	}
	do := form.Get("do")
	if do != "write" && do != "canary" {
		return c.review(ctx, e, form, nil)
	}
	version, mayEnd, _ := strings.Cut(form.Get("version"), endsCanary)
	if e.IfVersion = version; version == "" {
		return outcome{}, failure(http.StatusBadRequest, "review the change first")
	}
	defer c.source.forgetUnmasked(e.Request)
	done := outcome{Go: link("config", "name", e.Config)}
	if service := form.Get("service"); service != "" {
		done.Go = link("service", "name", service)
	}
	if do == "canary" {
		done.Toast, err = c.startCanary(ctx, e.Request, form.Get("target"))
	} else {
		done.Toast, err = c.write(ctx, e.Request, mayEnd)
	}
	if errors.Is(err, rollcall.ErrConflict) || errors.Is(err, rollcall.ErrRejected) {
		return c.review(ctx, e, form, err)
	}
	return done, err
}

// If a review says that the write ends a canary, the form's version is the config's version,
// then endsCanary, then the canary's ID. The write may end that canary and no other.
const endsCanary = ";ends="

func (c *console) write(ctx context.Context, req ops.Request, mayEnd string) (toast string, err error) {
	var result ops.Result
	err = c.tryWrite(ctx, func() (err error) {
		result, err = c.op.WriteReviewed(ctx, req, mayEnd)
		return err
	})
	if errors.Is(err, errUnanswered) {
		if revision, found := c.findWritten(ctx, req); found {
			return fmt.Sprintf("Redis's answer was lost, but this is written: revision %d has it.", revision), nil
		}
	}
	if !result.Written {
		return "Done; no value changed.", err
	}
	return fmt.Sprintf("Wrote revision %d.", result.Revision), err
}

// findWritten reads the config after a write whose answer was lost, to see whether it has all that
// req asks for. If it has not, the outcome stays unknown, since the write may still be on its way.
func (c *console) findWritten(ctx context.Context, req ops.Request) (revision int64, found bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	req.IfVersion, req.Force = "", true // so that no process is asked
	left, err := c.op.Preview(ctx, req)
	return left.Revision, err == nil && len(left.Changes)+len(req.Secrets) == 0
}

// A review is what a draft would do, and what the running processes say of it.
type review struct {
	Version    string   // of the config; the write fails if that has changed
	Overtaken  []string // keys that someone else has written since their fields were opened
	Undeclared []string // keys that a rollback leaves out
	Changes    excerpt[difference]
	Secrets    []string // keys that become secret

	Refused                  bool
	Asked, Accepting, Silent int
	Refusals, Warnings       []remark
	CanaryRuns, EndsCanary   bool
	MayTry                   bool // the user may start a canary

	IsRoutes  bool
	IgnoredBy []string // the callers that follow no routes
}

// A remark is one refusal or warning, with the hosts whose processes gave it.
type remark struct {
	Text  string
	Hosts []string
}

func withRemark(remarks []remark, text, host string) []remark {
	at := slices.IndexFunc(remarks, func(r remark) bool { return r.Text == text })
	if at < 0 {
		return append(remarks, remark{text, []string{host}})
	}
	remarks[at].Hosts = append(remarks[at].Hosts, host)
	return remarks
}

// review shows what an edit would do to the config as it is now. If the edit has just
// failed to be written, cause says why, and the user gets that with the new review.
func (c *console) review(ctx context.Context, e *edit, form submission, cause error) (outcome, error) {
	state, err := c.rc.Config(e.Config).Read(ctx)
	if err != nil {
		return outcome{}, err
	}
	e.IfVersion = state.Version
	result, err := c.op.Preview(ctx, e.Request)
	r := review{
		Version: state.Version, Undeclared: e.undeclared, Secrets: e.Secrets, Refused: errors.Is(err, rollcall.ErrRejected),
		CanaryRuns: result.RunningCanary() != "", EndsCanary: result.EndsCanary, MayTry: form.who.MayWriteConfig(e.Config),
		IsRoutes: e.Config == rollcall.RoutesConfig, IgnoredBy: result.IgnoredBy,
	}
	if err != nil && !r.Refused {
		return outcome{}, err
	}
	if r.EndsCanary {
		r.Version += endsCanary + result.RunningCanary()
	}
	r.Changes.Shown = differences(result.Changes, c.op.ConfigOf(state).Entries, inFull)
	r.Overtaken = where(e.open, func(key string) bool {
		return e.changes(key) && form.Get("seen:"+key) != strconv.FormatInt(state.Entries[key].Revision, 10)
	})
	r.addVerdicts(result.Verdicts)

	if r.Refused {
		err = failure(http.StatusUnprocessableEntity, "a running process refuses this change, so it cannot be written")
	} else if cause != nil {
		err = failure(statusOf(cause), "nothing was written, and your edit is kept: %s", message(cause))
	}
	return outcome{Review: string(execute("review", r))}, err
}

func (r *review) addVerdicts(verdicts []ops.Verdict) {
	r.Asked = len(verdicts)
	for _, v := range verdicts {
		host := cmp.Or(v.Host, v.BindingID)
		switch {
		case !v.Answered:
			r.Silent++
		case v.Error != "":
			r.Refusals = withRemark(r.Refusals, v.Error, host)
		default:
			r.Accepting++
		}
		for _, warning := range v.Warnings {
			r.Warnings = withRemark(r.Warnings, warning, host)
		}
	}
}
