package binder

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/config/rollout"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

const (
	// maxQuestions bounds the checks that wait for one layer. Those past it go unanswered.
	maxQuestions = 64
	// catchUpTimeout is how long an answer waits for the revision that the asker had.
	catchUpTimeout = 500 * time.Millisecond
	maxWarnings    = 20
)

// hear takes a message from the config's channel for checks. It does not block.
//
// An asker repeats its question while any binding is silent, so one that has been
// answered already is passed over.
func (l *layer) hear(message string) {
	q, ok := store.DecodeQuestion(message)
	b := l.binding
	b.mu.Lock()
	defer b.mu.Unlock()
	if !ok || l.answering >= maxQuestions || slices.Contains(l.questions, q.ID) {
		return
	}
	l.answering++
	l.questions = append(l.questions[max(len(l.questions)+1-maxQuestions, 0):], strings.Clone(q.ID))
	b.set.Link.Tasks.Go(func() {
		answered := l.answer(q)
		b.mu.Lock()
		defer b.mu.Unlock()
		if l.answering--; !answered {
			l.questions = slices.DeleteFunc(l.questions, func(id string) bool { return id == q.ID })
		}
	})
}

// answer reports whether it has sent a verdict. If not, the asker lists this binding as silent.
func (l *layer) answer(q store.Question) bool {
	b := l.binding
	ctx, cancel := context.WithTimeout(b.life, store.QuestionKept)
	defer cancel()
	change, err := b.set.Store.ReadChange(ctx, q)
	if err != nil {
		return false
	}
	// A check that follows a write at once may overtake it.
	for began := time.Now(); l.local.State().Revision < q.Revision && time.Since(began) < catchUpTimeout; {
		if task.Sleep(ctx, 5*time.Millisecond) != nil {
			return false
		}
	}
	verdict, ok := l.judge(change)
	return ok && b.set.Store.Answer(ctx, q, verdict) == nil
}

// judge says what the binding would do if change were written to this layer. It
// reports false if the binding has not started, or has closed.
func (l *layer) judge(change *model.Change) (store.Verdict, bool) {
	b := l.binding
	b.work.Lock()
	defer b.work.Unlock()
	if b.known == nil || b.life.Err() != nil {
		return store.Verdict{}, false
	}
	if l.local.State() != l.newest {
		b.enqueue() // the feed may not have told this binding yet
	}
	b.catchUp()
	offers, secret := b.offers()
	for _, key := range change.Secrets {
		secret[key] = true
	}
	index := slices.Index(b.layers, l)
	o := &offers[index]
	before := o.newest
	o.newest, o.fallback = change.Over(before), l.taken.Lookup
	if o.canary != nil && sharesAKey(*o.canary, change.Effective(before)) {
		o.canary = nil // the write would end it
	}

	verdict := store.Verdict{BindingID: b.id, Host: b.host, Process: b.set.ProcessID, Decrypts: true}
	a := b.decoder.resolve(offers, secret, b.known).answers[index]
	refusal := cmp.Or(b.decoder.checkRecipients(change, secret), b.decoder.checkSealed(change, l.newest), a.refusal)
	if refusal != nil && b.set.LanesOnly.Load() {
		verdict.Warnings = []string{"this process, which serves only lanes, would keep its old values: " + rollout.Brief(refusal)}
	} else if refusal != nil {
		verdict.Error = rollout.Brief(refusal)
	} else if a.canaryRefusal != nil && l.inCanary() {
		verdict.Warnings = []string{"this process would leave the canary: " + rollout.Brief(a.canaryRefusal)}
	}
	verdict.Warnings = append(verdict.Warnings, b.warnings(change, before, offers[:index], secret)...)
	return verdict, true
}

func sharesAKey(a, b model.Change) bool {
	keys := slices.Sorted(slices.Values(a.Keys()))
	return slices.ContainsFunc(b.Keys(), func(key string) bool { _, found := slices.BinarySearch(keys, key); return found })
}

func (l *layer) inCanary() bool {
	l.binding.mu.Lock()
	defer l.binding.mu.Unlock()
	return l.progress.Status(false).InCanary
}

// warnings names what is probably not meant in a change to a layer. before is that
// layer's values, and stronger are the layers that override it.
func (b *Binding) warnings(change *model.Change, before model.Lookup, stronger []offer, secret map[string]bool) (warnings []string) {
	d := b.decoder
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
			warnings = append(warnings, fmt.Sprintf("key %q has no effect here: config %q overrides it", f.Key, b.layers[at].config))
			continue
		}
		// Both are empty if they do not decrypt, which the verdict's error tells.
		config := d.configs[len(stronger)]
		next, _ := d.plainText(f.Key, source{text: text, config: config})
		current, _ := d.plainText(f.Key, source{text: d.sourceOf(f, []model.Lookup{before}).text, config: config})
		for _, warning := range f.Warnings(next, current, secret[f.Key] || next != text) {
			warnings = append(warnings, fmt.Sprintf("key %q: %.500s", f.Key, warning))
		}
	}
	if len(warnings) > maxWarnings {
		warnings = append(warnings[:maxWarnings], fmt.Sprint("and ", len(warnings)-maxWarnings, " more"))
	}
	return warnings
}
