package ops

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/spelling"
	"github.com/rollcall/rollcall/internal/store"
)

// A Verdict is what one running binding said of a change before it was written.
type Verdict struct {
	BindingID string   `json:"id"`
	Host      string   `json:"host"`
	Answered  bool     `json:"answered"`
	Error     string   `json:"error,omitempty"`
	Warnings  []string `json:"warnings,omitempty"`
}

// Name tells the binding apart, for a person.
func (v Verdict) Name() string { return bindingName(v.Host, v.BindingID) }

func bindingName(host, id string) string { return fmt.Sprintf("%s (%s)", host, id) }

// ask is [rollcall.Config.Check], with an ErrRejected that gives each reason once.
func (o Operator) ask(ctx context.Context, config string, change rollcall.Change) (verdicts []Verdict, _ error) {
	answers, err := o.Client.Config(config).Check(ctx, change)
	for _, v := range answers {
		verdicts = append(verdicts, Verdict(v))
	}
	if errors.Is(err, rollcall.ErrRejected) {
		err = rejection(fmt.Sprintf("config %q: the change was rejected by", config), refusals(verdicts))
	}
	return verdicts, err
}

// check asks the running processes about a planned change, and keeps their verdicts in r.
func (o Operator) check(ctx context.Context, r *Result) (err error) {
	if err := r.checkSecrets(ctx); err != nil || r.change.Force {
		return err
	}
	asked := effective(r.before, r.change)
	asked.Delete = r.change.Delete // so that a misspelt key is refused, though it is not set
	r.Verdicts, err = o.ask(ctx, r.name, asked)
	r.Remarks = slices.DeleteFunc(slices.Clone(r.Verdicts), func(v Verdict) bool { return v.Answered && v.Error == "" && len(v.Warnings) == 0 })
	switch {
	case errors.Is(err, rollcall.ErrRejected) && len(r.change.Set)+len(r.change.Delete) == 0:
		// The change only marks secrets. So what they refuse is the current revision, and
		// that must not keep a key from being marked.
		return nil
	case store.Full(err) && r.freesMemory():
		// A full Redis 8.8 refuses the subscription on which the answers would come. That must not
		// stop the writes that make room, which are the only ones that it takes.
		r.Unchecked = true
		return nil
	case err != nil:
		return err
	}
	r.silent, err = silentOf(ctx, r.config, r.Verdicts)
	return err
}

func (r *Result) freesMemory() bool {
	freed := 0
	for _, d := range r.Changes {
		if old := r.before.Entries[d.Key]; old.IsSet {
			freed += len(old.Value)
		}
		freed -= len(r.change.Set[d.Key])
	}
	return freed > 0
}

// UncheckedNote is what to tell the operator of a Result that is Unchecked.
const UncheckedNote = "Redis is full and would not pass on the processes' answers, so nobody has checked this change; it frees memory"

// refusals has a line for each reason, so that a rare one shows among a thousand alike.
func refusals(verdicts []Verdict) (lines []string) {
	byReason := map[string][]Verdict{}
	for _, v := range verdicts {
		if v.Error != "" {
			byReason[v.Error] = append(byReason[v.Error], v)
		}
	}
	for reason, alike := range byReason {
		who := alike[0].Name()
		if len(alike) > 1 {
			who += fmt.Sprintf(" and %d more", len(alike)-1)
		}
		lines = append(lines, who+": "+reason)
	}
	return lines
}

// silentOf returns the IDs of the bindings that know how to answer a check and did not.
func silentOf(ctx context.Context, config *rollcall.Config, verdicts []Verdict) (map[string]bool, error) {
	silent := map[string]bool{}
	for _, v := range verdicts {
		if !v.Answered {
			silent[v.BindingID] = true
		}
	}
	if len(silent) == 0 {
		return nil, nil
	}
	statuses, err := config.Status(ctx)
	for _, s := range statuses {
		if knowsNoChecks := s.Process == ""; knowsNoChecks {
			delete(silent, s.ID)
		}
	}
	return silent, err
}

// checkSecrets refuses to mark a key that does not exist, even if the change is forced.
// Such a key is most likely misspelt, and the value that was meant would then be shown.
func (r *Result) checkSecrets(ctx context.Context) error {
	known := setOf(slices.Collect(maps.Keys(r.before.Entries)), model.Change(r.change).SetKeys())
	if r.running != nil {
		maps.Copy(known, setOf(model.Change(r.running.Change).SetKeys()))
	}
	unknown := func(key string) bool { return !known[key] }
	if !slices.ContainsFunc(r.change.Secrets, unknown) {
		return nil
	}
	history, err := r.config.History(ctx) // it shows the values of keys that are gone
	if err != nil {
		return err
	}
	for _, revision := range history {
		maps.Copy(known, setOf(keysOf(revision)))
	}
	if i := slices.IndexFunc(r.change.Secrets, unknown); i >= 0 {
		key := r.change.Secrets[i]
		return errs.New(rollcall.ErrInvalid, "there is no key %q to mark as secret%s", key, spelling.Hint(key, slices.Sorted(maps.Keys(known))))
	}
	return nil
}
