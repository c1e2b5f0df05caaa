package encryption

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/reserved"
)

const recipientsKey = reserved.Recipients

// RecipientsOf returns those of a config, which has none unless it is encrypted. It fails
// if the config has been encrypted, and no longer says to whom.
func RecipientsOf(config *model.Config) (Recipients, error) {
	text, isSet := config.Lookup(recipientsKey)
	switch {
	case !config.HasRecipientsKey():
		return nil, nil
	case !isSet:
		return nil, fmt.Errorf("its secrets are to be encrypted, but %s is missing; set it with rollcall config encrypt, or config decrypt", recipientsKey)
	}
	recipients, err := ParseRecipients(text)
	if err != nil {
		return nil, fmt.Errorf("its key %s is damaged: %w; set it with rollcall config encrypt", recipientsKey, err)
	}
	return recipients, nil
}

// RecipientsIn returns the recipients that change gives a config, or nil if it gives none.
func RecipientsIn(change model.Change) Recipients {
	recipients, _ := ParseRecipients(change.Set[recipientsKey]) // Seal has refused a bad list
	return recipients
}

// InChange reports whether change has an encrypted value or names the recipients.
func InChange(change model.Change) bool {
	for key, text := range change.Set {
		if key == recipientsKey || IsEncrypted(text) {
			return true
		}
	}
	return slices.Contains(change.Delete, recipientsKey) || slices.Contains(change.Secrets, recipientsKey)
}

// Seal returns change as it is to be written to config: with its secrets encrypted, if
// the config has recipients, and with every encrypted value marked as secret.
func Seal(name string, change model.Change, config *model.Config) (model.Change, error) {
	if !config.HasRecipientsKey() && !InChange(change) {
		return change, nil
	}
	sealed, config := change.Clone(), config.WithSecrets(change.Secrets)
	recipients, unusable := RecipientsOf(config) // a write without secrets does not need them
	switch text, isSet := change.Set[recipientsKey]; {
	case isSet:
		next, err := ParseRecipients(text)
		if err != nil {
			return change, errs.New(errs.ErrInvalid, "key %q: %w", recipientsKey, err)
		}
		// Without this, importing a file from before a key rotation would bring the old recipients back.
		if len(recipients) > 0 && next.String() != recipients.String() && !change.Force {
			return change, errs.New(errs.ErrInvalid, "key %q has other recipients (%s) than the config (%s); export it again, or change them with rollcall config encrypt",
				recipientsKey, listOf(next.Fingerprints()), listOf(recipients.Fingerprints()))
		}
		recipients, unusable = next, nil
		sealed.Set[recipientsKey], sealed.Secrets = next.String(), append(sealed.Secrets, recipientsKey)
	case slices.Contains(change.Delete, recipientsKey), slices.Contains(change.Secrets, recipientsKey) && !config.HasRecipientsKey():
		return change, errs.New(errs.ErrInvalid, "key %q changes only with rollcall config encrypt and config decrypt", recipientsKey)
	}

	for _, key := range change.SetKeys() {
		text := change.Set[key]
		var err error
		switch {
		case key == recipientsKey, !IsEncrypted(text) && !config.IsSecret(key):
			continue
		case unusable != nil:
			err = fmt.Errorf("a secret cannot be written to this config: %w", unusable)
		case IsEncrypted(text):
			if err = recipients.Check(text); change.Force && errors.Is(err, errOtherRecipients) {
				err = nil
			}
		case len(recipients) > 0:
			sealed.Set[key], err = recipients.Encrypt(name, key, text)
		}
		if err != nil {
			return change, errs.New(errs.ErrInvalid, "key %q: %w", key, err)
		}
		sealed.Secrets = append(sealed.Secrets, key)
	}
	return sealed.Normalized(), nil
}

// ForWriteBack is the [model.ConversionFor] that encrypts the secrets of a write-back.
// A copy from before the encryption has secrets in plain text.
func ForWriteBack(name string, merged *model.Config) model.Conversion {
	recipients, _ := RecipientsOf(merged) // without them, it is better to keep the values than to lose them
	if len(recipients) == 0 {
		return nil
	}
	return func(key, text string) (string, error) {
		if key == recipientsKey || IsEncrypted(text) || !merged.IsSecret(key) {
			return text, nil
		}
		return recipients.Encrypt(name, key, text)
	}
}
