package rollcall_test

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/config/encryption"
	"github.com/rollcall/rollcall/internal/inside"
	"github.com/rollcall/rollcall/internal/reserved"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

type credentials struct {
	Password string `config:"password,secret" default:""`
	Token    string `config:"token,secret" default:""`
	Greeting string `config:"greeting" default:""`
}

// newKey appends a private key to a file, and returns its public key.
func newKey(t *testing.T, file string) (public string) {
	private, public, err := encryption.GenerateKey()
	require.NoError(t, err)
	earlier, _ := os.ReadFile(file) // there may be none
	require.NoError(t, os.WriteFile(file, append(earlier, private+"\n"...), 0o600))
	return public
}

// withKey encrypts the config "app", and returns a process that has its key.
func withKey(t *testing.T, s *server) (n *testbed.Node, keyFile string) {
	opts := steady
	opts.DecryptionKeyFile = filepath.Join(t.TempDir(), "app.key")
	n = join(t, s, opts)
	n.Set("app", reserved.Recipients, newKey(t, opts.DecryptionKeyFile))
	return n, opts.DecryptionKeyFile
}

func TestBindAndWatchDecryptOnlyWhatChangedAndReadNothing(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n, _ := withKey(t, s)
		b, keyless := testbed.Bind[credentials](n, "app"), join(t, s, steady)
		n.Set("app", "password", "hunter2", "token", "t0ken")
		assert.Equal(t, credentials{Password: "hunter2", Token: "t0ken"}, *b.Get())
		stored := n.Read("app").Entries["password"]
		assert.True(t, stored.Encrypted && stored.Secret)
		assert.Equal(t, stored.Value, n.History("app")[0].Set["password"])

		blind, err := keyless.Config("app").Watch(t.Context())
		require.NoError(t, err)
		assert.Equal(t, rollcall.Entry{Value: stored.Value, IsSet: true, Secret: true, Revision: 2, Encrypted: true}, testbed.Receive(t, blind).Entries["password"])
		states, err := n.Config("app").Watch(t.Context())
		require.NoError(t, err)
		assert.Equal(t, rollcall.Entry{Value: "hunter2", IsSet: true, Secret: true, Revision: 2}, testbed.Receive(t, states).Entries["password"])

		decrypted := inside.Of(n.Client).Decryptions
		before := decrypted.Load()
		n.Set("app", "token", "next", "greeting", "hi")
		assert.Equal(t, "next", testbed.Receive(t, states).Entries["token"].Value)
		assert.Equal(t, before+2, decrypted.Load(), "once for the binding, and once for the watch")

		assert.True(t, encryption.IsEncrypted(startCanary(t, n.Config("app"), everyone, "token", "tried").Change.Set["token"]))
		assert.Equal(t, "tried", b.Get().Token)
		assert.ErrorContains(t, errOf(rollcall.Bind[credentials](t.Context(), keyless.Config("app"))), "Options.DecryptionKeyFile is not set")
	})
}

func TestAValueThatDoesNotDecryptLeavesTheLastGoodOnesUntilItsKeyIsAdded(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n, keyFile := withKey(t, s)
		b := testbed.Bind[credentials](n, "app")
		n.Set("app", "password", "hunter2")
		n.Set("app", "greeting", n.Read("app").Entries["password"].Value)
		require.ErrorIs(t, b.Err(), rollcall.ErrRejected)
		assert.ErrorContains(t, b.Err(), `key "greeting": cannot decrypt it: the encrypted text was made for another config or key`)
		unset(t, n, "app", "greeting")

		otherFile := filepath.Join(t.TempDir(), "other.key")
		force(t, n, reserved.Recipients, newKey(t, otherFile))
		n.Set("app", "password", "next")
		assert.ErrorContains(t, b.Err(), "there is no private key")
		assert.Equal(t, credentials{Password: "hunter2"}, *b.Get())
		require.NoError(t, os.Rename(otherFile, keyFile))
		until(t, "it takes the revision", func() bool { return b.Get().Password == "next" && b.Err() == nil })
	})
}

func TestAWriterThatKnewAConfigInPlainTextSendsNoSecretOnceItIsEncrypted(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		writer := join(t, s, eventsOnly)
		require.NoError(t, testbed.Bind[credentials](writer, "app").Close())
		writer.Set("app", "password", "old")
		withKey(t, s)
		writer.Link.Intercept(func(f redistest.Frame) {
			assert.NotContains(t, f.Text, "hunter2")
			f.Forward()
		})
		force(t, writer, "password", "hunter2")
		assert.True(t, writer.Read("app").Entries["password"].Encrypted)

		s.Do("FLUSHALL")
		assert.ErrorContains(t, writer.Config("app").Set(t.Context(), "password", "hunter2"), "Redis has lost that")
	})
}

func TestAWriteFailsIfTheRecipientsChangeMeanwhileAlsoWhenForced(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n, keyFile := withKey(t, s)
		writer, next := join(t, s, eventsOnly), newKey(t, keyFile)
		var once sync.Once
		writer.Link.Intercept(func(f redistest.Frame) {
			if f.Is("evalsha") && strings.Contains(f.Text, "rollcall-encrypted") {
				once.Do(func() {
					assert.NoError(t, errOf(n.Config("app").Apply(t.Context(), rollcall.Change{Set: map[string]string{reserved.Recipients: next}, Force: true})))
				})
			}
			f.Forward()
		})
		_, err := writer.Config("app").Apply(t.Context(), rollcall.Change{Set: map[string]string{"password": "hunter2"}, Secrets: []string{"password"}, Force: true})
		require.ErrorIs(t, err, rollcall.ErrConflict)
		assert.ErrorContains(t, err, "recipients changed")
		assert.NotContains(t, n.Read("app").Entries, "password")
	})
}
