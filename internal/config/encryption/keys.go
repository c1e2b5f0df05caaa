// Package encryption encrypts a config's secrets to public keys, and decrypts them.
// All cryptography is the standard library's: HPKE seals a data key to each recipient,
// and AES-GCM encrypts the value with it. docs/storage.md gives the format.
package encryption

import (
	"crypto/ecdh"
	"crypto/hpke"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

const (
	publicPrefix  = "rollcall-public:1:"
	privatePrefix = "rollcall-private:1:"

	// mostRecipients bounds what the sealed data keys add to a value.
	mostRecipients = 32
)

func kem() hpke.KEM { return hpke.DHKEM(ecdh.X25519()) }

// fingerprintOf names a key pair. In a key's text it also catches a slip in copying.
func fingerprintOf(key hpke.PublicKey) string {
	sum := sha256.Sum256(key.Bytes())
	return hex.EncodeToString(sum[:8])
}

func formatPublic(key hpke.PublicKey) string {
	return fmt.Sprintf("%s%s:%x", publicPrefix, fingerprintOf(key), key.Bytes())
}

// GenerateKey returns the texts of a new key pair.
func GenerateKey() (private, public string, err error) {
	key, err := kem().GenerateKey()
	if err != nil {
		return "", "", err
	}
	secret, err := key.Bytes()
	return fmt.Sprintf("%s%s:%x", privatePrefix, fingerprintOf(key.PublicKey()), secret), formatPublic(key.PublicKey()), err
}

// splitKey reads "FINGERPRINT:HEX". If the digits are damaged it returns no bytes, which no parser takes.
func splitKey(text string) (fingerprint string, key []byte) {
	fingerprint, digits, _ := strings.Cut(text, ":")
	key, err := hex.DecodeString(digits)
	if err != nil {
		return fingerprint, nil
	}
	return fingerprint, key
}

// The errors of both parsers never quote the text. They have no subject, since the caller adds one: "line 3 of FILE is ...".
var errDamagedKey = errors.New("is cut short or has a wrong character; copy it again")

func parsePublic(text string) (hpke.PublicKey, error) {
	rest, isPublic := strings.CutPrefix(text, publicPrefix)
	switch {
	case strings.HasPrefix(text, privatePrefix):
		return nil, errors.New("is a private key; give the public key that rollcall keygen printed")
	case !isPublic:
		return nil, errors.New("is not a public key, as rollcall keygen prints one")
	}
	fingerprint, bytes := splitKey(rest)
	key, err := kem().NewPublicKey(bytes)
	if err != nil || fingerprintOf(key) != fingerprint {
		return nil, errDamagedKey
	}
	return key, nil
}

func parsePrivate(text string) (hpke.PrivateKey, error) {
	rest, isPrivate := strings.CutPrefix(text, privatePrefix)
	switch {
	case strings.HasPrefix(text, publicPrefix):
		return nil, errors.New("is a public key, which cannot decrypt")
	case !isPrivate:
		return nil, errors.New("is not a private key in UTF-8, as rollcall keygen writes one")
	}
	fingerprint, bytes := splitKey(rest)
	key, err := kem().NewPrivateKey(bytes)
	if err != nil || fingerprintOf(key.PublicKey()) != fingerprint {
		return nil, errDamagedKey
	}
	return key, nil
}

// Recipients are the public keys to which a config's secrets are encrypted, sorted
// by fingerprint. With none, secrets are stored in plain text.
type Recipients []hpke.PublicKey

const none = "none"

// ParseRecipients reads "none", or public keys with commas or white space between them.
func ParseRecipients(text string) (Recipients, error) {
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == '\ufeff' || unicode.IsSpace(r) })
	switch {
	case slices.Equal(words, []string{none}):
		return nil, nil
	case len(words) == 0:
		return nil, errors.New("the list of recipients is empty")
	case len(words) > mostRecipients:
		return nil, fmt.Errorf("there are %d recipients; the limit is %d", len(words), mostRecipients)
	}
	var recipients Recipients
	for i, word := range words {
		key, err := parsePublic(word)
		if err != nil {
			return nil, fmt.Errorf("recipient %d %w", i+1, err)
		}
		recipients = append(recipients, key)
	}
	order := func(a, b hpke.PublicKey) int { return strings.Compare(fingerprintOf(a), fingerprintOf(b)) }
	slices.SortFunc(recipients, order)
	return slices.CompactFunc(recipients, func(a, b hpke.PublicKey) bool { return order(a, b) == 0 }), nil
}

// String gives what ParseRecipients reads. Equal recipients have equal texts.
func (r Recipients) String() string {
	if len(r) == 0 {
		return none
	}
	return strings.Join(r.each(formatPublic), ",")
}

// Fingerprints returns those of the keys, sorted.
func (r Recipients) Fingerprints() []string { return r.each(fingerprintOf) }

func (r Recipients) each(format func(hpke.PublicKey) string) (texts []string) {
	for _, key := range r {
		texts = append(texts, format(key))
	}
	return texts
}
