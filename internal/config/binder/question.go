package binder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

const (
	// maxAnswering bounds the checks that wait for one layer, since each holds its change in memory.
	// One past it is ignored until the asker repeats it.
	maxAnswering = 64
	// catchUpTimeout is how long a binding waits for the revision that the asker had, before it answers without it.
	catchUpTimeout = 500 * time.Millisecond
	maxWarnings    = 20
)

// hear takes a message from the config's channel for checks. It does not block.
//
// An asker repeats its question while any binding is silent. A repeat is ignored,
// unless this binding has failed to answer.
func (l *layer) hear(message string) {
	q, ok := store.DecodeQuestion(message)
	if !ok || l.answering.Load() >= maxAnswering || !l.questions.add(strings.Clone(q.ID)) { // a clone, so as not to keep the whole message
		return
	}
	l.answering.Add(1)
	l.binding.set.Link.Tasks.Go(func() {
		defer l.answering.Add(-1)
		if l.answer(q) != nil {
			l.questions.remove(q.ID)
		}
	})
}

// answer sends a verdict. If that fails, the asker lists this binding as silent.
func (l *layer) answer(q store.Question) error {
	b := l.binding
	ctx, cancel := context.WithTimeout(b.life, store.QuestionKept)
	defer cancel()
	change, err := b.set.Store.ReadChange(ctx, q)
	// A question that is asked just after a write may arrive before that write does. Wait for the write.
	for began := time.Now(); err == nil && l.local.State().Revision < q.Revision && time.Since(began) < catchUpTimeout; {
		err = task.Sleep(ctx, 5*time.Millisecond)
	}
	if err != nil {
		return err
	}
	var verdict store.Verdict
	err = b.do(ctx, func() error {
		if !b.started() {
			return errors.New("the binding has not started")
		}
		b.enqueue() // the feed may have that revision, and not have told this binding yet
		b.catchUp()
		verdict = l.verdictOn(change)
		return nil
	})
	if err != nil {
		return err
	}
	return b.set.Store.Answer(ctx, q, verdict)
}

// verdictOn says what the binding would do if change were written to this layer. It runs on the loop.
func (l *layer) verdictOn(change *model.Change) store.Verdict {
	b, d := l.binding, l.binding.decoder
	index := slices.Index(b.layers, l)
	before := b.newest[index].WithSecrets(change.Secrets)
	offers, isSecret := b.offers(), d.secretsOf(append(slices.Clip(b.newest), before))
	o := &offers[index]
	o.newest, o.fallback = change.Over(before.Lookup), l.taken.Lookup
	if o.canary != nil && sharesAKey(*o.canary, change.Effective(before.Lookup)) {
		o.canary = nil // the write would end it
	}
	result := d.resolve(offers, isSecret, b.known).outcomes[index]

	verdict := store.Verdict{BindingID: b.id, Host: b.set.Labels["host"], Process: b.set.ProcessID, Decrypts: true}
	switch refusal := cmp.Or(d.checkEncryption(change, before, isSecret), result.refusal); {
	case refusal != nil && b.set.LanesOnly.Load():
		verdict.Warnings = []string{"this process, which serves only lanes, would keep its old values: " + brief(refusal)}
	case refusal != nil:
		verdict.Error = brief(refusal)
	case result.canaryRefusal != nil && l.inCanary():
		verdict.Warnings = []string{"this process would leave the canary: " + brief(result.canaryRefusal)}
	}
	verdict.Warnings = append(verdict.Warnings, d.warnings(change, offers[:index], before.Lookup, isSecret)...)
	return verdict
}

func sharesAKey(a, b model.Change) bool {
	keys := slices.Sorted(slices.Values(a.Keys()))
	return slices.ContainsFunc(b.Keys(), func(key string) bool { _, found := slices.BinarySearch(keys, key); return found })
}

// warnings names what is probably not meant in a change to a layer. stronger are the
// layers that override that one, and before is its values.
func (d *decoder) warnings(change *model.Change, stronger []offer, before model.Lookup, isSecret func(key string) bool) (warnings []string) {
	for i := range d.fields {
		f := &d.fields[i]
		text, isSet := change.Set[f.Key]
		if !isSet {
			continue
		}
		if o, overridden := d.overrides[f.Key]; overridden {
			warnings = append(warnings, fmt.Sprintf("key %q has no effect here: the environment variable %s overrides it", f.Key, o.variable))
			continue
		}
		if at := slices.IndexFunc(stronger, func(o offer) bool { _, sets := o.newest(f.Key); return sets }); at >= 0 {
			warnings = append(warnings, fmt.Sprintf("key %q has no effect here: config %q overrides it", f.Key, d.configs[at]))
			continue
		}
		// A text that does not decrypt counts as empty here. The verdict's error tells of it.
		config := d.configs[len(stronger)]
		next, _ := d.plainText(f.Key, source{text: text, config: config})
		current, _ := d.plainText(f.Key, source{text: d.sourceOf(f, []model.Lookup{before}).text, config: config})
		for _, warning := range f.Warnings(next, current, isSecret(f.Key) || next != text) {
			warnings = append(warnings, fmt.Sprintf("key %q: %.500s", f.Key, warning))
		}
	}
	if len(warnings) > maxWarnings {
		warnings = append(warnings[:maxWarnings], fmt.Sprint("and ", len(warnings)-maxWarnings, " more"))
	}
	return warnings
}
