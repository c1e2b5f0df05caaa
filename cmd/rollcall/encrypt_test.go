package main

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

type login struct {
	Password string `config:"password,secret" default:""`
	PIN      int    `config:"pin,secret" default:"0"`
	Greeting string `config:"greeting" default:""`
}

type keyPair struct{ file, public string }

func (sh shell) keygen() keyPair {
	file := filepath.Join(sh.t.TempDir(), "app.key")
	return keyPair{file, strings.TrimSpace(sh.ok("keygen", file))}
}

// holding returns the options of a process that has the key.
func (k keyPair) holding() rollcall.Options {
	opts := testbed.Steady
	opts.DecryptionKeyFile = k.file
	return opts
}

func (k keyPair) add(t *testing.T, other keyPair) {
	var both []byte
	for _, file := range []string{k.file, other.file} {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		both = append(both, text...)
	}
	require.NoError(t, os.WriteFile(k.file, both, 0o600))
}

func TestKeygenWritesAPrivateFileAndReplacesNone(t *testing.T) {
	t.Parallel()
	sh := shell{t: t, url: "redis://" + redistest.Mini(t).Addr}
	key := sh.keygen()
	assert.Regexp(t, `^rollcall-public:1:[0-9a-f]{16}:[0-9a-f]{64}$`, key.public)
	info, err := os.Stat(key.file)
	require.NoError(t, err)
	if runtime.GOOS != "windows" {
		assert.EqualValues(t, 0o600, info.Mode().Perm())
	}
	sh.fails(exitFailure, "exists already", "keygen", key.file)
	sh.fails(exitUsage, "holds no private key", "serve", "--decryption-key-file", key.file)
	sh.fails(exitUsage, "--to takes a public key", "config", "encrypt", "app", "--to", "")
	sh.fails(exitFailure, "has no recipients", "config", "encrypt", "app")
}

func TestEncryptConvertsValuesAndHistoryAndDecryptUndoesThat(t *testing.T) {
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		key := sh.keygen()
		n := testbed.Join(t, s, key.holding())
		b := testbed.Bind[login](n, "app")
		n.Set("app", "password", "first", "greeting", "hi")
		n.Set("app", "password", "second")
		before := b.Get()
		assert.Contains(t, sh.run("config", "encrypt", "app", "--to", key.public, "--dry-run").stderr, "dry run")

		r := sh.run("config", "encrypt", "app", "--to", key.public)
		require.Zero(t, r.code, r.stderr)
		assert.Contains(t, r.stderr, "change these secrets, since backups and earlier copies have them in plain text: password")
		assert.Contains(t, r.stderr, "watchers, jobs and builds")
		require.NoError(t, n.Refresh(t.Context()))
		assert.EqualValues(t, 3, b.Revision())
		assert.Same(t, before, b.Get(), "no value has changed")
		assert.Contains(t, sh.run("config", "encrypt", "app").stderr, "no change")

		assert.Regexp(t, `password +<masked secret> +revision 3, encrypted`, sh.ok("config", "get", "app"))
		for _, command := range []string{"get", "export", "history"} {
			sh.fails(exitFailure, "--decryption-key-file is not set", "config", command, "app", "--show-secrets")
		}
		show := func(args ...string) string {
			return sh.ok(append(args, "--show-secrets", "--decryption-key-file", key.file)...)
		}
		assert.Equal(t, "second", show("config", "get", "app", "password", "--raw"))
		assert.Equal(t, "first\n", show("config", "get", "app", "password", "--revision", "1"))
		assert.Contains(t, show("config", "history", "app"), "second (was first)")

		sh.fails(exitFailure, "changes only with", "config", "unset", "app", "rollcall.recipients", "--force")
		sh.ok("config", "rollback", "app", "1", "--wait")
		assert.Equal(t, "first", b.Get().Password)
		assert.Contains(t, sh.ok("config", "export", "app"), key.public)

		sh.fails(exitFailure, "--decryption-key-file is not set", "config", "decrypt", "app")
		sh.ok("config", "decrypt", "app", "--decryption-key-file", key.file)
		sh.ok("config", "set", "app", "pin=7")
		stored := sh.ok("config", "history", "app", "--show-secrets", "--json") + sh.ok("config", "export", "app", "--show-secrets")
		assert.NotContains(t, stored, "rollcall-encrypted")
		assert.Contains(t, stored, `"second"`)
		assert.Contains(t, stored, `"rollcall.recipients": "none"`)
	})
}

func TestEncryptRefusesWhileABindingLacksTheKeyOrACanaryRuns(t *testing.T) {
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		key := sh.keygen()
		keyless := testbed.Bind[login](testbed.Join(t, s, testbed.Steady), "app")
		sh.fails(exitRejected, "Options.DecryptionKeyFile is not set", "config", "encrypt", "app", "--to", key.public)
		sh.ok("config", "set", "app", "password=plain", "--canary", "100%")
		sh.fails(exitFailure, "a canary is running", "config", "encrypt", "app", "--to", key.public, "--force")
		sh.ok("config", "abort", "app")
		require.NoError(t, keyless.Close())

		testbed.Bind[struct {
			Greeting string `config:"greeting" default:""`
		}](testbed.Join(t, s, testbed.Steady), "app")
		assert.Contains(t, sh.ok("config", "encrypt", "app", "--to", key.public, "--json"), `"written":true`, "one without secrets needs no key")
	})
}

func TestRotationNeedsNoRestartAndFailsNoBind(t *testing.T) {
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		old, next := sh.keygen(), sh.keygen()
		sh.ok("config", "encrypt", "app", "--to", old.public)
		n := testbed.Join(t, s, old.holding())
		b := testbed.Bind[login](n, "app")
		sh.ok("config", "set", "app", "password=first")
		sh.ok("config", "set", "app", "password=second")
		inGit := sh.ok("config", "export", "app")

		sh.fails(exitFailure, "--decryption-key-file is not set", "config", "encrypt", "app", "--to", next.public)
		rotate := []string{"config", "encrypt", "app", "--to", next.public, "--decryption-key-file", old.file}
		sh.fails(exitRejected, "there is no private key", rotate...)
		old.add(t, next)
		sh.ok(rotate...)

		fresh := testbed.Bind[login](testbed.Join(t, s, next.holding()), "app")
		assert.Equal(t, "second", fresh.Get().Password)
		sh.ok("config", "rollback", "app", "2", "--wait")
		assert.Equal(t, "first", b.Get().Password)
		assert.Equal(t, "first", fresh.Get().Password)
		assert.Zero(t, n.Stats().RejectedRevisions)
		sh.with(inGit).fails(exitFailure, "export it again", "config", "import", "app", "-")
	})
}

func TestEncryptedSecretsLiveInGitWithoutAPrivateKey(t *testing.T) {
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		key, other := sh.keygen(), sh.keygen()
		sh.ok("config", "encrypt", "app", "--to", key.public)
		b := testbed.Bind[login](testbed.Join(t, s, key.holding()), "app")
		sh.fails(exitFailure, "the secret value does not parse as int", "config", "set", "app", "pin=x")
		sh.ok("config", "set", "app", "password=hunter2", "pin=7")
		file := sh.ok("config", "export", "app", "--format", "yaml")
		assert.Equal(t, 2, strings.Count(file, "rollcall-encrypted:1:"))
		sh.with(file).ok("config", "diff", "app", "-", "--format", "yaml")

		sh.ok("config", "set", "app", "password=changed")
		sh.with(file).fails(exitDrift, "differs", "config", "diff", "app", "-", "--format", "yaml")
		sh.with(file).ok("config", "import", "app", "-", "--format", "yaml", "--prune", "--wait")
		assert.Equal(t, login{Password: "hunter2", PIN: 7}, *b.Get())
		sh.with(`{"password": "hunter2"}`).ok("config", "diff", "app", "-", "--decryption-key-file", key.file)

		sh.with(file).ok("-n", "rebuilt", "config", "import", "app", "-", "--format", "yaml")
		assert.Equal(t, file, sh.ok("-n", "rebuilt", "config", "export", "app", "--format", "yaml"))
		assert.Contains(t, sh.ok("-n", "rebuilt", "config", "get", "app", "password"), "masked")

		sh.ok("-n", "other", "config", "encrypt", "app", "--to", other.public)
		_, password, _ := strings.Cut(strings.Split(file, "\n")[0], ": ")
		sh.fails(exitFailure, "other recipients", "-n", "other", "config", "set", "app", "password="+password)
		sh.ok("-n", "other", "config", "set", "app", "password="+password, "--force")
		sh.fails(exitRejected, "made for another config or key", "config", "set", "app", "greeting="+password)

		sh.with(`{"greeting": "hi"}`).ok("config", "import", "app", "-", "--prune")
		assert.JSONEq(t, `{"greeting": "hi", "rollcall.recipients": "`+key.public+`"}`, sh.ok("config", "export", "app"))
	})
}

func TestStatusNamesASecretInPlainTextUntilItIsEncrypted(t *testing.T) {
	onEach(t, func(t *testing.T, sh shell, _ *redistest.Server) {
		sh.ok("config", "encrypt", "app", "--to", sh.keygen().public)
		sh.ok("config", "set", "app", "token=abc")
		assert.NotContains(t, sh.run("status").stdout, "plain text")
		assert.Contains(t, sh.run("config", "set", "app", "--secret", "token").stderr, "still stored in plain text: token")
		assert.Contains(t, sh.run("status").stdout, "has secrets in plain text: token")
		sh.ok("config", "encrypt", "app")
		assert.NotContains(t, sh.run("status").stdout, "plain text")
	})
}

func TestReplacingAPlainSecretSaysThatTheHistoryHasIt(t *testing.T) {
	onEach(t, func(t *testing.T, sh shell, _ *redistest.Server) {
		const left = "the history still has the old value in plain text: token"
		sh.ok("config", "set", "plain", "token=abc")
		assert.NotContains(t, sh.run("config", "set", "plain", "token=def", "--secret", "token").stderr, left)

		sh.ok("config", "encrypt", "app", "--to", sh.keygen().public)
		sh.ok("config", "set", "app", "token=abc")
		said := sh.run("config", "set", "app", "token=abc", "--secret", "token").stderr
		assert.Contains(t, said, "wrote revision 3")
		assert.Contains(t, said, left)
		assert.NotContains(t, sh.run("config", "set", "app", "token=def").stderr, left)
		assert.Contains(t, sh.run("config", "encrypt", "app").stderr, "have them in plain text: token")
	})
}

func TestADecryptedExportIsNotImportedWithItsSecretsInPlainText(t *testing.T) {
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		key := sh.keygen()
		sh.ok("config", "encrypt", "app", "--to", key.public)
		sh.ok("config", "set", "app", "password=hunter2", "greeting=hi", "--secret", "password")
		export := sh.run("config", "export", "app", "--show-secrets", "--decryption-key-file", key.file)
		assert.Contains(t, export.stderr, "name each with --secret: password")
		file := sh.with(export.stdout)

		file.fails(exitFailure, "name each with --secret", "-n", "empty", "config", "import", "app", "-")
		sh.fails(exitFailure, "there is no config", "-n", "empty", "config", "get", "app")
		sh.ok("-n", "empty", "config", "encrypt", "app", "--to", key.public)
		file.fails(exitFailure, "name each with --secret", "-n", "empty", "config", "import", "app", "-")

		// A process that has started on the empty Redis declares the keys, but knows no mark.
		opts := key.holding()
		opts.Namespace = "empty"
		testbed.Bind[struct {
			Password string `config:"password" default:""`
			Greeting string `config:"greeting" default:""`
		}](testbed.Join(t, s, opts), "app")
		file.fails(exitFailure, "name each with --secret", "-n", "empty", "config", "import", "app", "-")

		file.ok("-n", "empty", "config", "import", "app", "-", "--secret", "password")
		file.ok("config", "import", "app", "-") // this config knows its secret
		for _, namespace := range []string{"empty", "default"} {
			assert.Contains(t, sh.ok("-n", namespace, "config", "export", "app"), `"password": "rollcall-encrypted:1:`)
		}

		withoutSecrets := sh.with(`{"greeting": "hi", "rollcall.recipients": "` + key.public + `"}`)
		withoutSecrets.ok("-n", "git", "config", "import", "app", "-", "--force")
		withoutSecrets.ok("-n", "git", "config", "import", "app", "-") // it adds no key now
	})
}

func TestADecryptedExportAlsoNamesTheSecretsThatAreStoredInPlainText(t *testing.T) {
	t.Parallel()
	sh := shell{t: t, url: "redis://" + redistest.Mini(t).Addr}
	key := sh.keygen()
	sh.ok("config", "encrypt", "app", "--to", key.public)
	sh.ok("config", "set", "app", "password=hunter2", "token=abc", "greeting=hi", "--secret", "password")
	sh.ok("config", "set", "app", "--secret", "token")
	export := sh.run("config", "export", "app", "--show-secrets", "--decryption-key-file", key.file)
	assert.Contains(t, export.stderr, "name each with --secret: password, token\n")
}
