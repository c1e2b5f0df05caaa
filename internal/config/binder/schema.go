package binder

import (
	"slices"

	"github.com/rollcall/rollcall/internal/config/model"
)

// anyText is the declared type for which every release's writers take any value.
const anyText = "text"

// declarations returns the keys as the struct's tags have them.
func (d *decoder) declarations() []model.Declaration {
	keys := make([]model.Declaration, len(d.fields))
	for i, f := range d.fields {
		keys[i] = model.Declaration{Key: f.Key, Type: f.Type, Default: f.Default, Required: !f.HasDefault, Secret: f.Secret}
	}
	return keys
}

// declarationsIn returns what the struct asks of one of its configs, which depends
// on what the others and the environment set. configs are the states in effect, its
// own first. newest are the latest states: a key that another layer marks as secret is
// secret in this one too, even if the binding has rejected that revision.
func (d *decoder) declarationsIn(configs, newest []*model.Config, layer int) []model.Declaration {
	keys := d.declarations()
	stronger, weaker := configs[:layer], configs[layer+1:]
	for i := range keys {
		k := &keys[i]
		sets := func(c *model.Config) bool { return c.Values[k.Key].IsSet }
		marks := func(c *model.Config) bool { return c.IsSecret(k.Key) }
		_, overridden := d.overrides[k.Key]
		shared := layer > 0

		supplier := slices.IndexFunc(weaker, sets)
		if shared || overridden || supplier >= 0 {
			k.Required = false
		}
		if !shared && supplier >= 0 {
			k.From = d.configs[1+supplier]
		}
		// A value that a stronger layer hides is never parsed, so this binding must not refuse it.
		if shadowed := overridden || slices.ContainsFunc(stronger, sets); shared && shadowed {
			k.Type = anyText
		}
		if slices.ContainsFunc(newest[:layer], marks) || slices.ContainsFunc(newest[layer+1:], marks) {
			k.Secret = true
		}
	}
	return keys
}
