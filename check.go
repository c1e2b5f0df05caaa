package rollcall

import (
	"context"
	"slices"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/store"
)

// A Verdict is what one running [Binding] would make of a change. It holds no secret.
type Verdict struct {
	BindingID, Host string
	Answered        bool     // false for a dead process, or one of the first release
	Error           string   // why it would reject the change; empty if it would not
	Warnings        []string // what parses, but is probably not meant
}

// Check asks the running bindings about change, and writes nothing. Each parses and
// validates it on top of what it has; observers do not run. Check returns their
// verdicts, sorted by host and ID, when all have answered or about a second after
// the last that did. A change gets a second more for each MiB. A silent binding may be
// reconnecting, as after a restart of Redis, so unless another has refused the change
// it gets half its TTL to answer: at least 2 seconds, and at most 6.
//
// The error wraps [ErrRejected] if one refuses. Before anyone is asked, Check fails
// where [Config.Apply] would, and with [ErrInvalid] if change unsets a key that the
// newest build requires. Checks may run side by side, and beside a canary.
func (c *Config) Check(ctx context.Context, change Change) ([]Verdict, error) {
	var asked model.Change
	err := c.send(ctx, model.Change(change), func(stored model.Change, basis store.Basis) error {
		asked = stored
		return c.c.store.Try(ctx, c.name, stored, basis)
	})
	if err == nil && !change.Force {
		err = c.keepsRequired(ctx, change.Delete)
	}
	if err != nil {
		return nil, c.wrap(err)
	}
	answers, err := c.driver().Ask(ctx, &asked)
	var verdicts []Verdict
	for _, v := range answers {
		verdicts = append(verdicts, Verdict(v))
	}
	return verdicts, c.wrap(err)
}

// keepsRequired goes by the declarations, so it also protects a build that is not running.
func (c *Config) keepsRequired(ctx context.Context, unset []string) error {
	if len(unset) == 0 {
		return nil
	}
	overview, err := c.c.store.ReadOverview(ctx, c.name, false)
	if err != nil || len(overview.Schemas) == 0 {
		return err
	}
	unset = slices.Sorted(slices.Values(unset))
	for _, d := range overview.Schemas[0].Keys {
		if _, isUnset := slices.BinarySearch(unset, d.Key); isUnset && d.Required && overview.Config.Values[d.Key].IsSet {
			return errs.New(ErrInvalid, "key %q is required: it has no default, so no process could start without it", d.Key)
		}
	}
	return nil
}
