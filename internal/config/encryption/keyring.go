package encryption

import (
	"cmp"
	"crypto/hpke"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/errs"
)

// ErrNoKey is the kind of a failure that a private key, added to the file, would mend.
var ErrNoKey = errors.New("no private key")

// A Keyring is the private keys of a file. It reads the file whenever it lacks a key,
// so one can be added without a restart. It is safe for concurrent use.
type Keyring struct {
	Path    string // empty for no keys
	Setting string // what names the file, for the error if Path is empty

	Decrypted atomic.Uint64 // values

	mu   sync.Mutex
	keys map[string]hpke.PrivateKey // by fingerprint
}

// Decrypt returns the secret of an encrypted text that is stored under a key of a config.
func (k *Keyring) Decrypt(config, key, text string) (string, error) {
	e, err := parseEnvelope(text)
	if err != nil {
		return "", err
	}
	index, private, err := k.find(e.fingerprints)
	if err != nil {
		return "", err
	}
	k.Decrypted.Add(1)
	return e.open(index, private, config, key)
}

// CanDecrypt returns why the keyring could not decrypt what is encrypted to r.
func (k *Keyring) CanDecrypt(r Recipients) error {
	_, _, err := k.find(r.Fingerprints())
	return err
}

// find returns the first of the fingerprints whose key it has.
func (k *Keyring) find(fingerprints []string) (index int, _ hpke.PrivateKey, _ error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	has := func(fingerprint string) bool { return k.keys[fingerprint] != nil }
	var fault error
	if !slices.ContainsFunc(fingerprints, has) {
		fault = k.load()
	}
	if index = slices.IndexFunc(fingerprints, has); index >= 0 {
		return index, k.keys[fingerprints[index]], nil
	}
	lack := fmt.Errorf("%s has the keys: %s", k.Path, listOf(slices.Sorted(maps.Keys(k.keys))))
	return 0, nil, errs.New(ErrNoKey, "there is no private key for the recipients (%s): %w", listOf(fingerprints), cmp.Or(fault, lack))
}

// fileBytes is far more than a file of keys has, and bounds the read of a wrong one.
const fileBytes = 64 << 10

// load adds the file's keys, and returns its first fault. A bad line does not stop the others.
func (k *Keyring) load() (fault error) {
	if k.Path == "" {
		return fmt.Errorf("%s is not set", k.Setting)
	}
	if strings.Contains(k.Path, privatePrefix) { // the error of Open would print it
		return fmt.Errorf("%s takes the name of a file, not the key itself", k.Setting)
	}
	file, err := os.Open(k.Path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it was only read
	content, err := io.ReadAll(io.LimitReader(file, fileBytes))
	if err != nil {
		return err
	}
	if k.keys == nil {
		k.keys = map[string]hpke.PrivateKey{}
	}
	for i, line := range strings.Split(string(content), "\n") {
		if line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")); line == "" || line[0] == '#' {
			continue
		}
		if key, err := parsePrivate(line); err == nil {
			k.keys[fingerprintOf(key.PublicKey())] = key
		} else if fault == nil {
			fault = fmt.Errorf("line %d of %s %w", i+1, k.Path, err)
		}
	}
	return fault
}

// A Decrypter decrypts one state of a config after another, and each text only once.
// It belongs to one goroutine at a time.
type Decrypter struct {
	Keyring *Keyring
	Config  string

	state   *model.Config // the last one
	secrets map[string]string
}

// Decrypt returns, by key, the plain texts of those values of state that the keyring can decrypt.
func (d *Decrypter) Decrypt(state *model.Config) map[string]string {
	secrets := map[string]string{}
	for key, value := range state.Values {
		if !IsEncrypted(value.Text) {
			continue
		}
		if plain, isKnown := d.secrets[key]; isKnown && d.state.Values[key].Text == value.Text {
			secrets[key] = plain
		} else if plain, err := d.Keyring.Decrypt(d.Config, key, value.Text); err == nil {
			secrets[key] = plain
		}
	}
	d.state, d.secrets = state, secrets
	return secrets
}
