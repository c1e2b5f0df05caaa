package rollcallui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

// requestOf reads a draft's form. The names of a field's controls end in its key.
func requestOf(form url.Values, who user) (ops.Request, error) {
	req := ops.Request{Config: form.Get("config"), Author: who.Name, Comment: strings.TrimSpace(form.Get("comment"))}
	if form.Has("rollback") {
		revision, err := strconv.ParseInt(form.Get("rollback"), 10, 64)
		if err != nil {
			return req, failure(http.StatusBadRequest, "%s is not a revision's number", limits.Quote(form.Get("rollback")))
		}
		req.Edit = ops.Rollback(revision)
		return req, nil
	}
	set, unset := map[string]string{}, []string(nil)
	for _, key := range form["key"] {
		switch value := form.Get("value:" + key); {
		case form.Has("unset:" + key):
			unset = append(unset, key)
		case form.Has("crlf:" + key):
			set[key] = strings.ReplaceAll(value, "\n", "\r\n")
		case form.Has("value:" + key):
			set[key] = value
		case form.Get("secret:"+key) != "":
			set[key] = form.Get("secret:" + key)
		}
		if form.Has("mark:" + key) {
			req.Secrets = append(req.Secrets, key)
		}
	}
	req.Edit = ops.Assign(set, unset)
	return req, nil
}

// change reviews a draft, or writes one that has been reviewed, to all or to a canary.
func (c *console) change(ctx context.Context, form url.Values, who user) (outcome, error) {
	req, err := requestOf(form, who)
	if err != nil {
		return outcome{}, err
	}
	do := form.Get("do")
	if do != "write" && do != "canary" {
		return c.review(ctx, req, form, nil)
	}
	if req.IfVersion = form.Get("version"); req.IfVersion == "" {
		return outcome{}, failure(http.StatusBadRequest, "review the change first")
	}
	done, err := c.write(ctx, req, do == "canary", form.Get("target"))
	if errors.Is(err, rollcall.ErrConflict) || errors.Is(err, rollcall.ErrRejected) {
		return c.review(ctx, req, form, err)
	}
	done.Go = link("config", "name", req.Config)
	return done, err
}

func (c *console) write(ctx context.Context, req ops.Request, asCanary bool, target string) (outcome, error) {
	defer c.source.forgetUnmasked(req)
	if !asCanary {
		result, err := c.op.Write(ctx, req)
		if !result.Written {
			return outcome{Toast: "Done; no value changed."}, err
		}
		return outcome{Toast: fmt.Sprintf("Wrote revision %d.", result.Revision)}, err
	}
	parsed, err := ops.ParseTarget(target)
	if err == nil {
		_, err = c.op.StartCanary(ctx, req, parsed)
	}
	return outcome{Toast: "The canary has started."}, err
}

// A review is what a draft would do, and what the running processes say of it.
type review struct {
	Version   string   // that a write must still find
	Overtaken []string // keys that someone else has written since their fields were opened
	Changes   excerpt[difference]
	Secrets   []string // keys to be marked

	Refused                  bool
	Asked, Accepting, Silent int
	Refusals, Warnings       []remark
	CanaryRuns, EndsCanary   bool
}

// A remark is one text of the verdicts, with those who gave it.
type remark struct {
	Text  string
	Hosts []string
}

func noted(remarks []remark, text, host string) []remark {
	at := slices.IndexFunc(remarks, func(r remark) bool { return r.Text == text })
	if at < 0 {
		return append(remarks, remark{text, []string{host}})
	}
	remarks[at].Hosts = append(remarks[at].Hosts, host)
	return remarks
}

// review also follows a write that has failed with cause, against the config as it is now.
func (c *console) review(ctx context.Context, req ops.Request, form url.Values, cause error) (outcome, error) {
	state, err := c.rc.Config(req.Config).Read(ctx)
	if err != nil {
		return outcome{}, err
	}
	req.IfVersion = state.Version
	result, err := c.op.Preview(ctx, req)
	r := review{Version: state.Version, Secrets: req.Secrets, Refused: errors.Is(err, rollcall.ErrRejected)}
	if err != nil && !r.Refused {
		return outcome{}, err
	}
	r.Changes = differences(result.Changes, c.op.ConfigOf(state).Entries)
	for _, key := range form["key"] {
		if form.Get("seen:"+key) != strconv.FormatInt(state.Entries[key].Revision, 10) {
			r.Overtaken = append(r.Overtaken, key)
		}
	}
	r.tally(result.Verdicts)
	running, _ := c.rc.Config(req.Config).Canary(ctx) // only to leave out a button
	r.CanaryRuns, r.EndsCanary = running != nil, result.EndsCanary

	if r.Refused {
		err = failure(http.StatusUnprocessableEntity, "a running process refuses this change, so it cannot be written")
	} else if cause != nil {
		err = failure(statusOf(cause), "nothing was written, and your edit is kept: %s", message(cause))
	}
	return outcome{Review: string(execute("review", r))}, err
}

func (r *review) tally(verdicts []ops.Verdict) {
	r.Asked = len(verdicts)
	for _, v := range verdicts {
		host := cmp.Or(v.Host, v.BindingID)
		switch {
		case !v.Answered:
			r.Silent++
		case v.Error != "":
			r.Refusals = noted(r.Refusals, v.Error, host)
		default:
			r.Accepting++
		}
		for _, warning := range v.Warnings {
			r.Warnings = noted(r.Warnings, warning, host)
		}
	}
}

// steerCanary promotes, aborts or retargets the canary that the page showed, and no other.
func (c *console) steerCanary(ctx context.Context, form url.Values, _ user) (outcome, error) {
	name, id := form.Get("config"), form.Get("canary")
	if id == "" {
		return outcome{}, failure(http.StatusBadRequest, "name the canary")
	}
	switch form.Get("do") {
	case "promote":
		result, err := c.op.Promote(ctx, name, id)
		toast := fmt.Sprintf("Promoted, as revision %d.", result.Revision)
		if len(result.Lapsed) > 0 {
			toast += fmt.Sprintf(" %d of its targets had stopped reporting, and may have crashed.", len(result.Lapsed))
		}
		return outcome{Toast: toast}, err
	case "abort":
		return outcome{Toast: "Aborted: every process goes back to the stable values."}, c.op.Abort(ctx, name, id)
	}
	target, err := ops.ParseTarget(form.Get("target"))
	if err == nil {
		err = c.op.Retarget(ctx, name, id, target)
	}
	return outcome{Toast: "The canary now goes to " + target.String() + "."}, err
}
