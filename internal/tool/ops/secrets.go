package ops

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/config/encryption"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/inside"
	"github.com/rollcall/rollcall/internal/reserved"
)

// shown returns a stored value of a key as the operator may see it. An encrypted one
// that no key decrypts is shown as it is stored.
func (o Operator) shown(config, key, text string, secret bool) string {
	switch {
	case key == reserved.Recipients: // public keys, though marked
		return text
	case !encryption.IsEncrypted(text):
		return o.masked(text, secret)
	case !o.ShowSecrets:
		return Mask
	}
	if plain, err := o.Keys.Decrypt(config, key, text); err == nil {
		return plain
	}
	return text
}

// Decrypted returns state with its encrypted values decrypted, if secrets are to be shown.
// An entry's Encrypted then tells how it is stored.
func (o Operator) Decrypted(config string, state rollcall.ConfigState) (_ rollcall.ConfigState, err error) {
	state.Entries = maps.Clone(state.Entries)
	for _, key := range slices.Sorted(maps.Keys(state.Entries)) {
		if state.Entries[key], err = o.decrypted(config, key, state.Entries[key]); err != nil {
			break
		}
	}
	return state, err
}

func (o Operator) decrypted(config, key string, e rollcall.Entry) (_ rollcall.Entry, err error) {
	e.Encrypted = e.IsSet && encryption.IsEncrypted(e.Value) // anew, since the value may be one from the history
	if e.Secret = e.Secret || e.Encrypted; e.Encrypted && o.ShowSecrets {
		if e.Value, err = o.Keys.Decrypt(config, key, e.Value); err != nil {
			err = errs.New(rollcall.ErrInvalid, "config %q: key %q: cannot decrypt it: %w", config, key, err)
		}
	}
	return e, err
}

// asStored returns set with the stored text in place of each secret that the config has
// already, as far as the operator's keys can tell. Encrypted anew, it would be a change.
func (o Operator) asStored(config string, set map[string]string, now rollcall.ConfigState) map[string]string {
	set = maps.Clone(set)
	for key, text := range set {
		if old := now.Entries[key]; old.Encrypted && o.Keys != nil {
			if plain, err := o.Keys.Decrypt(config, key, old.Value); err == nil && plain == text {
				set[key] = old.Value
			}
		}
	}
	return set
}

// LeftInHistory returns, sorted, the secrets of an encrypted config that were in plain text
// until this write replaced them. [Operator.Unprotected] no longer finds those.
func (r Result) LeftInHistory() (keys []string) {
	recipients, _ := encryption.ParseRecipients(r.before.Entries[reserved.Recipients].Value) // none if they are missing
	if !r.Written || len(recipients) == 0 {
		return nil
	}
	marked := setOf(r.change.Secrets)
	for _, key := range slices.Sorted(slices.Values(model.Change(r.change).Keys())) {
		if old := r.before.Entries[key]; old.IsSet && !old.Encrypted && (old.Secret || marked[key]) && key != reserved.Recipients {
			keys = append(keys, key)
		}
	}
	return keys
}

// Unprotected is what is amiss in a config whose secrets are meant to be encrypted.
type Unprotected struct {
	PlainSecrets []string // sorted; a released client has written them, or they were marked after their write
	Fault        error    // why no secret can be written: the recipients are missing or damaged
}

// Unprotected returns the zero value for a config that is not encrypted.
func (o Operator) Unprotected(ctx context.Context, name string) (u Unprotected, err error) {
	st := inside.Of(o.Client).Store
	if has, err := st.HasRecipientsKey(ctx, name); !has {
		return u, err
	}
	overview, err := st.ReadOverview(ctx, name, true)
	if err != nil {
		return u, err
	}
	recipients, fault := encryption.RecipientsOf(overview.Config)
	if u.Fault = fault; len(recipients) == 0 && fault == nil {
		return u, nil
	}
	for _, key := range overview.Config.SecretKeys() {
		if text, isSet := overview.Config.Lookup(key); isSet && key != reserved.Recipients && !encryption.IsEncrypted(text) {
			u.PlainSecrets = append(u.PlainSecrets, key)
		}
	}
	return u, nil
}

func (v Overview) unprotectedSecrets() (found []Finding) {
	for _, c := range v.Configs {
		if fault := c.Unprotected.Fault; fault != nil {
			found = append(found, Finding{Severity: Warning, Kind: "recipients", Config: c.Name, Text: "takes no secret: " + fault.Error()})
		}
		if keys := c.Unprotected.PlainSecrets; len(keys) > 0 {
			text := fmt.Sprintf("is encrypted, but has secrets in plain text: %.500s; run rollcall config encrypt on it again", strings.Join(keys, ", "))
			found = append(found, Finding{Severity: Warning, Kind: "plain secret", Config: c.Name, Text: text})
		}
	}
	return found
}
