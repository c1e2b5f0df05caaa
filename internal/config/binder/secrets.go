package binder

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rollcall/rollcall/internal/config/encryption"
	"github.com/rollcall/rollcall/internal/config/fields"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/reserved"
)

// secretsOf returns the test of whether a key is secret to a binding with these states:
// its tag says so, or any of the states does.
func (d *decoder) secretsOf(states []*model.Config) func(key string) bool {
	return func(key string) bool {
		return d.taggedSecret[key] || slices.ContainsFunc(states, func(c *model.Config) bool { return c.IsSecret(key) })
	}
}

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

// lacksKey tells of the one failure that can end while the texts stay the same,
// since the private key may be added to the file.
func (p parsedField) lacksKey() bool { return errors.Is(p.err, encryption.ErrNoKey) }
func (s *snapshot) lacksKey() bool   { return slices.ContainsFunc(s.fields, parsedField.lacksKey) }

// checkEncryption refuses two kinds of change to a config that is in state:
//   - New recipients, if the binding has a secret and no private key for any of them.
//   - A secret in plain text, if Redis has lost the recipients and this process may not write
//     them back. The writer cannot know then that the config is encrypted.
func (d *decoder) checkEncryption(change *model.Change, state *model.Config, isSecret func(key string) bool) error {
	hasSecret := slices.ContainsFunc(d.fields, func(f fields.Field) bool { return isSecret(f.Key) })
	if recipients := encryption.RecipientsIn(*change); recipients != nil && hasSecret {
		return d.keyring.CanDecrypt(recipients)
	}
	_, setsRecipients := change.Set[reserved.Recipients]
	if recipients, _ := encryption.RecipientsOf(state); setsRecipients || recipients == nil || !slices.Contains(state.Lacking, reserved.Recipients) {
		return nil
	}
	for _, key := range change.SetKeys() {
		if isSecret(key) && !encryption.IsEncrypted(change.Set[key]) {
			return fmt.Errorf("key %q would be stored in plain text, since Redis has lost this config's recipients; "+
				"first run rollcall restore, or rollcall config encrypt", key)
		}
	}
	return nil
}

// rejection makes err match ErrRejected, and takes secrets out of its text.
func rejection(err error, secrets []string) error {
	if clean := fields.Redact(err.Error(), secrets); clean != err.Error() {
		err = &redactedError{clean, err}
	}
	return errs.Mark(errs.ErrRejected, err)
}

// A redactedError matches what its cause matches, but does not hand it out.
type redactedError struct {
	text  string
	cause error
}

func (e *redactedError) Error() string        { return e.text }
func (e *redactedError) Is(target error) bool { return errors.Is(e.cause, target) }
