package binder

import (
	"slices"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/config/rollout"
)

// refresh acts on the layers' newest states and canaries. The caller holds work.
func (b *Binding) refresh() {
	if b.life.Err() != nil {
		return
	}
	b.mu.Lock()
	for _, l := range b.layers {
		l.followCanary(l.newest)
	}
	b.mu.Unlock()
	if started := b.known != nil; started {
		_ = b.apply() // it has the last good values to fall back on
	}
}

// newestStates returns that of each layer. The caller holds work.
func (b *Binding) newestStates() []*model.Config {
	states := make([]*model.Config, len(b.layers))
	for i, l := range b.layers {
		states[i] = l.newest
	}
	return states
}

// offers returns what the layers have, and the keys that any of them marks as
// secret. The caller holds work.
func (b *Binding) offers() (offers []offer, secret map[string]bool) {
	secret = map[string]bool{}
	for _, l := range b.layers {
		o := offer{newest: l.newest.Lookup}
		if l.taken != nil && l.taken != l.newest {
			o.fallback = l.taken.Lookup
		}
		if l.canaryChange != nil {
			o.canary = l.canaryChange.Change
		}
		offers = append(offers, o)
		for _, f := range b.decoder.fields {
			if l.newest.IsSecret(f.Key) {
				secret[f.Key] = true
			}
		}
	}
	return offers, secret
}

// apply puts into effect what it can of the layers' newest states. It fails only
// if there is no valid struct at all. The caller holds work.
func (b *Binding) apply() error {
	offers, secret := b.offers()
	r := b.decoder.resolve(offers, secret, b.known)
	if r.stable.err != nil {
		return r.stable.err
	}
	b.known = append([]*snapshot{r.effective}, r.attempts...)
	b.retryForKey(r)

	taken := make([]*model.Config, len(b.layers))
	for i, l := range b.layers {
		if r.answers[i].refusal == nil {
			l.taken = l.newest
		}
		taken[i] = l.taken
	}
	for i, news := range b.commit(r, taken) {
		l := b.layers[i]
		l.logRefusals(news)
		if r.answers[i].refusal == nil {
			l.local.Accept(l.taken.WithSecrets(l.schema.SecretKeys()))
		}
	}
	b.reportSoon()
	return nil
}

// commit publishes a resolution. It returns, for each layer, the refusals that have not been logged yet.
func (b *Binding) commit(r resolution, taken []*model.Config) []answer {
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

	states := b.newestStates()
	news := make([]answer, len(b.layers))
	for i, l := range b.layers {
		a, newest := r.answers[i], positionOf(l.newest)
		retry = retry || newest.Tag != l.progress.Seen().Tag
		if a.refusal == nil || first {
			newlyTaken := l.progress.Seen().Tag != newest.Tag || l.progress.Refusal() != nil
			l.progress.Take(positionOf(l.taken), changed && newlyTaken)
		}
		if a.refusal != nil && l.progress.Refuse(newest, a.refusal) {
			news[i].refusal = a.refusal
		}

		var canary rollout.Canary
		if l.canaryChange != nil {
			canary = rollout.Canary{ID: l.canaryChange.ID, Taken: a.canaryRefusal == nil, Refusal: a.canaryRefusal}
		}
		if l.canaryOnOld = a.canaryOnOld; l.progress.SetCanary(canary, changed) {
			news[i].canaryRefusal = a.canaryRefusal
		}
		if keys := b.decoder.declarationsIn(taken, states, i); !slices.Equal(keys, l.schema.Keys) {
			l.schema = model.NewSchema(keys)
		}
	}
	if retry {
		b.retryObservers()
	}
	b.notify()
	return news
}

func positionOf(c *model.Config) rollout.Position {
	return rollout.Position{Revision: c.Revision, Epoch: c.Version.Epoch, Tag: c.Tag}
}

func (l *layer) logRefusals(news answer) {
	s := l.binding.set
	if news.refusal != nil {
		s.Rejected.Add(1)
		s.Link.Log.Warn("rollcall: rejected a revision; the last good one stays",
			"config", l.config, "revision", l.newest.Revision, "error", news.refusal)
	}
	if news.canaryRefusal != nil {
		s.Link.Log.Warn("rollcall: rejected a canary; the stable values stay",
			"config", l.config, "canary", l.canaryChange.ID, "error", news.canaryRefusal)
	}
}
