package binder

import (
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/config/model"
)

// Everything in this file runs on the binding's loop.

// started reports whether the first struct has been published.
func (b *Binding) started() bool { return b.known != nil }

// refresh acts on the layers' newest states and canaries.
func (b *Binding) refresh() {
	if b.life.Err() != nil {
		return
	}
	for i, l := range b.layers {
		l.followCanary(b.newest[i])
	}
	if b.started() {
		_ = b.apply() // it cannot fail, since it has the last good values to fall back on
	}
}

func (b *Binding) offers() []offer {
	offers := make([]offer, len(b.layers))
	for i, l := range b.layers {
		offers[i].newest = b.newest[i].Lookup
		if l.taken != nil && l.taken != b.newest[i] {
			offers[i].fallback = l.taken.Lookup
		}
		if l.canary != nil {
			offers[i].canary = l.canary.Change
		}
	}
	return offers
}

// keyRetryInterval is the longest that a private key which is added to the file goes unnoticed.
const keyRetryInterval = 2 * time.Second

// apply puts into effect what it can of the layers' newest states. It fails only
// if there is no valid struct at all.
func (b *Binding) apply() error {
	r := b.decoder.resolve(b.offers(), b.decoder.secretsOf(b.newest), b.known)
	if r.effective.err != nil {
		return r.effective.err
	}
	b.known, b.keyRetry = append([]*snapshot{r.effective}, r.candidates...), nil
	if slices.ContainsFunc(r.candidates, (*snapshot).lacksKey) {
		b.keyRetry = time.After(min(b.set.Link.RefreshInterval, keyRetryInterval))
	}
	for i, before := range b.commit(r) {
		l := b.layers[i]
		l.logRefusals(before)
		if l.refusal == nil {
			l.local.Accept(l.taken.WithSecrets(l.schema.SecretKeys()))
		}
	}
	b.reportSoon()
	return nil
}

// commit publishes a resolution, and returns the decisions that the layers had before it.
// In a closed binding it does nothing.
func (b *Binding) commit(r resolution) (before []decision) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil
	}
	first := b.current == nil
	changed := !first && r.effective.value != b.current.value
	// An observer that has failed is called again for each new revision. It is also called
	// again when a key has become secret, so that its error is redacted anew.
	retry := !first && len(r.effective.secrets) != len(b.current.secrets)
	b.current = r.effective
	b.publish(b.current.value)

	var taken []*model.Config
	for i, l := range b.layers {
		now := decision{seen: b.newest[i], taken: b.newest[i], outcome: r.outcomes[i]}
		if now.refusal != nil {
			now.taken = l.taken
		}
		if l.canary != nil {
			now.canaryID = l.canary.ID
		}
		before, taken, retry = append(before, l.decision), append(taken, now.taken), retry || now.isNewSince(l.decision)
		l.advance(now, changed)
	}
	for i, l := range b.layers {
		if keys := b.decoder.declarationsIn(taken, b.newest, i); !slices.Equal(keys, l.schema.Keys) {
			l.schema = model.NewSchema(keys)
		}
	}
	for _, o := range b.observers {
		o.retry = o.retry || retry
	}
	b.notify()
	return before
}

// logRefusals logs the layer's refusals, but not those that the decision before had too.
func (l *layer) logRefusals(before decision) {
	s := l.binding.set
	if l.refusal != nil && (before.refusal == nil || l.isNewSince(before)) {
		s.Rejected.Add(1)
		s.Link.Log.Warn("rollcall: rejected a revision; the last good one stays", "config", l.config, "revision", l.seen.Revision, "error", l.refusal)
	}
	if l.canaryRefusal != nil && (before.canaryRefusal == nil || l.canaryID != before.canaryID) {
		s.Link.Log.Warn("rollcall: rejected a canary; the stable values stay", "config", l.config, "canary", l.canaryID, "error", l.canaryRefusal)
	}
}
