package encryption

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hpke"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/limits"
)

const (
	version = limits.EncryptedPrefix + "1:"

	dataKeyBytes   = 32
	sealedKeyBytes = 32 + dataKeyBytes + 16 // HPKE's encapsulated key, the data key, and its tag
	leastBodyBytes = 12 + 16                // GCM's nonce and tag
)

// IsEncrypted reports whether a stored text claims to be an encrypted value, of any version.
func IsEncrypted(text string) bool { return strings.HasPrefix(text, limits.EncryptedPrefix) }

// An envelope is an encrypted value, parsed.
type envelope struct {
	fingerprints []string
	sealedKeys   [][]byte // the data key, for each of the fingerprints
	body         []byte
}

var (
	encoding      = base64.RawURLEncoding.Strict()
	isFingerprint = regexp.MustCompile(`^[0-9a-f]{16}$`).MatchString

	errDamaged = errors.New("the encrypted text is cut short or damaged")
)

func (e envelope) String() string {
	var text strings.Builder
	text.WriteString(version)
	for i, fingerprint := range e.fingerprints {
		text.WriteString(fingerprint + ":" + encoding.EncodeToString(e.sealedKeys[i]) + ":")
	}
	text.WriteString(encoding.EncodeToString(e.body))
	return text.String()
}

// parseEnvelope allows white space at the end, as a file or a YAML block leaves it.
func parseEnvelope(text string) (e envelope, err error) {
	rest, known := strings.CutPrefix(strings.TrimSpace(text), version)
	if !known {
		return e, errors.New("the encrypted text is of a version that this release of rollcall does not know")
	}
	parts := strings.SplitN(rest, ":", 2*mostRecipients+1)
	last := len(parts) - 1
	if last == 0 || last%2 != 0 {
		return e, errDamaged
	}
	for pair := range slices.Chunk(parts[:last], 2) {
		sealed, err := encoding.DecodeString(pair[1])
		if err != nil || len(sealed) != sealedKeyBytes || !isFingerprint(pair[0]) {
			return e, errDamaged
		}
		e.fingerprints, e.sealedKeys = append(e.fingerprints, pair[0]), append(e.sealedKeys, sealed)
	}
	if e.body, err = encoding.DecodeString(parts[last]); err != nil || len(e.body) < leastBodyBytes {
		return e, errDamaged
	}
	return e, nil
}

// placeOf binds a value to its config and key. Neither name can hold a line break.
func placeOf(config, key string) []byte { return []byte(version + config + "\n" + key) }

func cipherOf(dataKey []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(dataKey)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// Encrypt returns the text to store for a key of a config. r must not be empty.
func (r Recipients) Encrypt(config, key, plain string) (string, error) {
	dataKey, place := make([]byte, dataKeyBytes), placeOf(config, key)
	rand.Read(dataKey)
	aead, err := cipherOf(dataKey)
	if err != nil {
		return "", err
	}
	e := envelope{fingerprints: r.Fingerprints(), body: aead.Seal(nil, nil, []byte(plain), place)}
	for _, recipient := range r {
		sealed, err := hpke.Seal(recipient, hpke.HKDFSHA256(), hpke.AES256GCM(), place, dataKey)
		if err != nil {
			return "", fmt.Errorf("cannot encrypt to %s: %w", fingerprintOf(recipient), err)
		}
		e.sealedKeys = append(e.sealedKeys, sealed)
	}
	return e.String(), nil
}

// open decrypts with the private key of the recipient at an index.
func (e envelope) open(index int, private hpke.PrivateKey, config, key string) (string, error) {
	place := placeOf(config, key)
	dataKey, err := hpke.Open(private, hpke.HKDFSHA256(), hpke.AES256GCM(), place, e.sealedKeys[index])
	if err != nil {
		return "", errors.New("the encrypted text was made for another config or key, or is damaged")
	}
	aead, err := cipherOf(dataKey)
	if err != nil {
		return "", err
	}
	plain, err := aead.Open(nil, nil, e.body, place)
	if err != nil {
		return "", errDamaged
	}
	return string(plain), nil
}

// errOtherRecipients is the fault of a text that is otherwise sound, as far as can be told without a private key.
var errOtherRecipients = errors.New("it is encrypted to other recipients")

// Check returns why an encrypted text is not one that r would have made.
func (r Recipients) Check(text string) error {
	e, err := parseEnvelope(text)
	if err != nil || slices.Equal(slices.Sorted(slices.Values(e.fingerprints)), r.Fingerprints()) {
		return err
	}
	return fmt.Errorf("%w (%s) than the config's (%s)", errOtherRecipients, listOf(e.fingerprints), listOf(r.Fingerprints()))
}

func listOf(fingerprints []string) string {
	if len(fingerprints) == 0 {
		return none
	}
	return strings.Join(fingerprints, ", ")
}
