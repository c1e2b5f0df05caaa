package binder

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/config/encryption"
	"github.com/rollcall/rollcall/internal/config/fields"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/reserved"
)

// isEncrypted is false for a default or the environment's value, whatever its text.
func (s source) isEncrypted() bool { return s.config != "" && encryption.IsEncrypted(s.text) }

// plainText returns the text to parse for a key.
func (d *decoder) plainText(key string, from source) (string, error) {
	if !from.isEncrypted() {
		return from.text, nil
	}
	plain, err := d.keyring.Decrypt(from.config, key, from.text)
	if err != nil {
		return "", fmt.Errorf("cannot decrypt it: %w", err)
	}
	return plain, nil
}

// lacksKey is the one failure that can pass while the texts stay the same.
func (p parsedField) lacksKey() bool { return errors.Is(p.err, encryption.ErrNoKey) }

// keyRetryInterval is the longest that a key which is added to the file goes unnoticed.
const keyRetryInterval = 2 * time.Second

// retryForKey has the layers decoded again soon, if a private key was lacking. The caller holds work.
func (b *Binding) retryForKey(r resolution) {
	if b.keyRetry != nil {
		b.keyRetry.Stop()
	}
	if slices.ContainsFunc(r.attempts, func(s *snapshot) bool { return slices.ContainsFunc(s.fields, parsedField.lacksKey) }) {
		b.keyRetry = time.AfterFunc(min(b.set.Link.RefreshInterval, keyRetryInterval), func() {
			if b.life.Err() == nil {
				b.enqueue()
			}
		})
	}
}

// checkRecipients returns why the binding could not decrypt its secrets after a change
// of the recipients. One that has no secret needs no key.
func (d *decoder) checkRecipients(change *model.Change, secret map[string]bool) error {
	recipients := encryption.RecipientsIn(*change)
	if recipients == nil || !slices.ContainsFunc(d.fields, func(f fields.Field) bool { return f.Secret || secret[f.Key] }) {
		return nil
	}
	return d.keyring.CanDecrypt(recipients)
}

// checkSealed refuses a secret in plain text while Redis has lost the recipients of state,
// and this process may not write them back. The writer cannot know that the config is encrypted.
func (d *decoder) checkSealed(change *model.Change, state *model.Config) error {
	if _, sets := change.Set[reserved.Recipients]; sets || !slices.Contains(state.Lacking, reserved.Recipients) {
		return nil
	}
	if recipients, _ := encryption.RecipientsOf(state); len(recipients) == 0 {
		return nil
	}
	for _, key := range change.SetKeys() {
		tagged := slices.ContainsFunc(d.fields, func(f fields.Field) bool { return f.Secret && f.Key == key })
		if (tagged || state.IsSecret(key) || slices.Contains(change.Secrets, key)) && !encryption.IsEncrypted(change.Set[key]) {
			return fmt.Errorf("key %q would be stored in plain text, since Redis has lost this config's recipients; "+
				"first run rollcall restore, or rollcall config encrypt", key)
		}
	}
	return nil
}
