package encryption

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/limits"
)

type pair struct{ private, public string }

func newPair(t testing.TB) pair {
	private, public, err := GenerateKey()
	require.NoError(t, err)
	return pair{private, public}
}

func recipientsOf(t testing.TB, pairs ...pair) Recipients {
	var list string
	for _, p := range pairs {
		list += p.public + "\n"
	}
	recipients, err := ParseRecipients(list)
	require.NoError(t, err)
	return recipients
}

func keyringOf(t testing.TB, content string) *Keyring {
	path := filepath.Join(t.TempDir(), "keys")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return &Keyring{Path: path}
}

func encrypt(t testing.TB, r Recipients, plain string) string {
	text, err := r.Encrypt("app", "pw", plain)
	require.NoError(t, err)
	return text
}

// flipped changes the character at an offset to another that hex and base64 both have.
func flipped(text string, at int) string {
	other := "0"
	if text[at] == '0' {
		other = "1"
	}
	return text[:at] + other + text[at+1:]
}

func TestEachRecipientDecryptsAnyBytes(t *testing.T) {
	a, b := newPair(t), newPair(t)
	for _, plain := range []string{"", "hunter2", " \xff\x00\r\n"} {
		text := encrypt(t, recipientsOf(t, a, b), plain)
		assert.NotEqual(t, text, encrypt(t, recipientsOf(t, a, b), plain))
		for _, p := range []pair{a, b} {
			got, err := keyringOf(t, p.private).Decrypt("app", "pw", text+"\r\n")
			require.NoError(t, err)
			assert.Equal(t, plain, got)
		}
	}
}

func TestTheLargestValueFitsWithTheMostRecipients(t *testing.T) {
	pairs := make([]pair, mostRecipients)
	for i := range pairs {
		pairs[i] = newPair(t)
	}
	text := encrypt(t, recipientsOf(t, pairs...), strings.Repeat("x", limits.ValueBytes))
	assert.True(t, limits.ValueFits(text))
	assert.NoError(t, recipientsOf(t, pairs...).Check(text))
}

func TestAKeyFileIsReadHoweverItWasSaved(t *testing.T) {
	p := newPair(t)
	text := encrypt(t, recipientsOf(t, p), "hunter2")
	for _, content := range []string{"\ufeff" + p.private + "\r\n", "# old\n" + newPair(t).private + "\n\n  " + p.private + " \n", "junk\n" + p.private} {
		_, err := keyringOf(t, content).Decrypt("app", "pw", text)
		assert.NoError(t, err)
	}
}

func TestAFailureToDecryptNamesItsCauseAndNoKey(t *testing.T) {
	p := newPair(t)
	text, right := encrypt(t, recipientsOf(t, p), "hunter2"), keyringOf(t, p.private)
	for name, c := range map[string]struct {
		keys        *Keyring
		place, text string
		cause       string
	}{
		"no file is named":     {&Keyring{Setting: "--keys"}, "app pw", text, "--keys is not set"},
		"the file is missing":  {&Keyring{Path: filepath.Join(t.TempDir(), "gone.key")}, "app pw", text, "gone.key"},
		"the key for its name": {&Keyring{Path: p.private}, "app pw", text, "not the key itself"},
		"an empty file":        {keyringOf(t, ""), "app pw", text, "has the keys: none"},
		"another key":          {keyringOf(t, newPair(t).private), "app pw", text, "no private key for the recipients (" + recipientsOf(t, p).Fingerprints()[0]},
		"the public key":       {keyringOf(t, p.public), "app pw", text, "is a public key"},
		"a damaged key":        {keyringOf(t, "\n"+flipped(p.private, 60)), "app pw", text, "line 2 of"},
		"a key cut short":      {keyringOf(t, p.private[:70]), "app pw", text, "is cut short"},
		"another config":       {right, "other pw", text, "made for another config or key"},
		"moved to another key": {right, "app greeting", text, "made for another config or key"},
		"a damaged value":      {right, "app pw", flipped(text, len(text)-5), "damaged"},
		"a value cut short":    {right, "app pw", text[:100], "cut short"},
		"a later version":      {right, "app pw", strings.Replace(text, ":1:", ":2:", 1), "of a version"},
	} {
		config, key, _ := strings.Cut(c.place, " ")
		_, err := c.keys.Decrypt(config, key, c.text)
		require.ErrorContains(t, err, c.cause, name)
		assert.NotContains(t, err.Error(), p.private[40:60], name)
	}
}

func TestBadRecipientsAreNamedAndNotQuoted(t *testing.T) {
	p := newPair(t)
	for text, cause := range map[string]string{
		" ":                              "empty",
		p.public + "," + p.private:       "recipient 2 is a private key",
		flipped(p.public, 60):            "wrong character",
		"orders.key":                     "is not a public key",
		strings.Repeat(p.public+" ", 33): "the limit is 32",
	} {
		_, err := ParseRecipients(text)
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), p.private[40:60])
	}
	assert.Equal(t, p.public, recipientsOf(t, p, p).String())
}

func TestSeal(t *testing.T) {
	p, other := newPair(t), newPair(t)
	ours, theirs := encrypt(t, recipientsOf(t, p), "hunter2"), encrypt(t, recipientsOf(t, other), "hunter2")
	configOf := func(fields ...string) *model.Config {
		hash := map[string]string{"s:pw": "1"}
		for i := 0; i < len(fields); i += 2 {
			hash[fields[i]] = fields[i+1]
		}
		config, err := model.FromHash(hash, time.Time{})
		require.NoError(t, err)
		return config
	}
	const mark, value = "s:" + recipientsKey, "k:" + recipientsKey
	plain, encrypted, decrypted, lost := configOf(), configOf(mark, "1", value, p.public), configOf(mark, "1", value, none), configOf(mark, "1")
	type set = map[string]string
	const sealed = "(hunter2, encrypted anew)"
	for name, c := range map[string]struct {
		config *model.Config
		change model.Change
		pw     string // as it is to be stored
		cause  string
	}{
		"a plain config":             {plain, model.Change{Set: set{"pw": "hunter2"}}, "hunter2", ""},
		"a decrypted config":         {decrypted, model.Change{Set: set{"pw": "hunter2"}}, "hunter2", ""},
		"an encrypted config":        {encrypted, model.Change{Set: set{"pw": "hunter2"}}, sealed, ""},
		"forced":                     {encrypted, model.Change{Set: set{"pw": "hunter2"}, Force: true}, sealed, ""},
		"recipients come with it":    {plain, model.Change{Set: set{"pw": "hunter2", recipientsKey: p.public}}, sealed, ""},
		"stored text":                {encrypted, model.Change{Set: set{"pw": ours, recipientsKey: p.public}}, ours, ""},
		"text for others":            {encrypted, model.Change{Set: set{"pw": theirs}}, "", "other recipients"},
		"text for others, forced":    {encrypted, model.Change{Set: set{"pw": theirs}, Force: true}, theirs, ""},
		"text in a plain config":     {plain, model.Change{Set: set{"pw": ours}}, "", "than the config's (none)"},
		"damaged text, forced":       {encrypted, model.Change{Set: set{"pw": ours[:60]}, Force: true}, "", "damaged"},
		"recipients lost, forced":    {lost, model.Change{Set: set{"pw": "hunter2"}, Force: true}, "", "is missing"},
		"recipients lost, no secret": {lost, model.Change{Set: set{"greeting": "hi"}}, "", ""},
		"an old list of recipients":  {encrypted, model.Change{Set: set{recipientsKey: other.public}}, "", "export it again"},
		"recipients unset, forced":   {encrypted, model.Change{Delete: []string{recipientsKey}, Force: true}, "", "changes only with"},
	} {
		got, err := Seal("app", c.change, c.config)
		if c.cause != "" {
			assert.ErrorIs(t, err, errs.ErrInvalid, name)
			assert.ErrorContains(t, err, c.cause, name)
			continue
		}
		require.NoError(t, err, name)
		pw := got.Set["pw"]
		if IsEncrypted(pw) {
			assert.Contains(t, got.Secrets, "pw", name)
		}
		if secret, err := keyringOf(t, p.private).Decrypt("app", "pw", pw); err == nil && secret == "hunter2" && pw != ours {
			pw = sealed
		}
		assert.Equal(t, c.pw, pw, name)
		assert.Equal(t, c.change.Set["greeting"], got.Set["greeting"], name)
	}
}

func FuzzStoredText(f *testing.F) {
	p := newPair(f)
	keys := keyringOf(f, p.private)
	f.Add(encrypt(f, recipientsOf(f, p), "hunter2"))
	f.Add(encrypt(f, recipientsOf(f, p, newPair(f)), "hunter2"))
	f.Add(version + "::")
	f.Fuzz(func(t *testing.T, text string) {
		if e, err := parseEnvelope(text); err == nil {
			again, err := parseEnvelope(e.String())
			require.NoError(t, err)
			require.Equal(t, e, again)
		}
		if plain, err := keys.Decrypt("app", "pw", text); err == nil {
			require.Equal(t, "hunter2", plain, "only what was encrypted decrypts")
		}
	})
}
