package interop

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cloudflare/circl/hpke"
	"github.com/cloudflare/circl/kem"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/config/encryption"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// All but the making of keys follows docs/storage.md, and uses none of rollcall's code.
var (
	suite  = hpke.NewSuite(0x0020, 0x0001, 0x0002)
	scheme = hpke.KEM(0x0020).Scheme()
	info   = []byte("rollcall-encrypted:1:" + "订单" + "\n" + "db.password")
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func keyBytes(text string) []byte { return must(hex.DecodeString(strings.Split(text, ":")[3])) }

func fingerprint(key kem.PublicKey) string {
	sum := sha256.Sum256(must(key.MarshalBinary()))
	return hex.EncodeToString(sum[:8])
}

func gcm(dataKey []byte) cipher.AEAD { return must(cipher.NewGCM(must(aes.NewCipher(dataKey)))) }

func decrypt(private kem.PrivateKey, text string) string {
	parts := strings.Split(text, ":")
	sealed := must(base64.RawURLEncoding.DecodeString(parts[slices.Index(parts, fingerprint(private.Public()))+1]))
	opener := must(must(suite.NewReceiver(private, info)).Setup(sealed[:32]))
	body := must(base64.RawURLEncoding.DecodeString(parts[len(parts)-1]))
	return string(must(gcm(must(opener.Open(sealed[32:], nil))).Open(nil, body[:12], body[12:], info)))
}

func encrypt(public kem.PublicKey, plain string) string {
	dataKey, nonce := make([]byte, 32), make([]byte, 12)
	rand.Read(dataKey)
	rand.Read(nonce)
	encapsulated, sealer, err := must(suite.NewSender(public, info)).Setup(rand.Reader)
	sealed := slices.Concat(must(encapsulated, err), must(sealer.Seal(dataKey, nil)))
	body := gcm(dataKey).Seal(nonce, nonce, []byte(plain), info)
	return "rollcall-encrypted:1:" + fingerprint(public) + ":" + base64.RawURLEncoding.EncodeToString(sealed) + ":" + base64.RawURLEncoding.EncodeToString(body)
}

type database struct {
	Password string `config:"db.password,secret" default:""`
}

func TestAnotherImplementationDecryptsWhatRedisHolds(t *testing.T) {
	private, public, err := encryption.GenerateKey()
	require.NoError(t, err)
	_, spare, err := encryption.GenerateKey()
	require.NoError(t, err)
	s := redistest.Mini(t)
	n := testbed.Join(t, s, testbed.Steady)
	testbed.Bind[database](n, "订单")
	n.Set("订单", "rollcall.recipients", spare+","+public, "db.password", "hunter2 \xff")

	stored := must(s.Admin.HGet(t.Context(), "rollcall:{default}:config:订单", "k:db.password").Result())
	assert.Equal(t, "hunter2 \xff", decrypt(must(scheme.UnmarshalBinaryPrivateKey(keyBytes(private))), stored))
}

func TestABindingDecryptsWhatAnotherImplementationEncrypts(t *testing.T) {
	public, private, err := scheme.GenerateKeyPair()
	require.NoError(t, err)
	textOf := func(kind string, key []byte) string {
		return "rollcall-" + kind + ":1:" + fingerprint(public) + ":" + hex.EncodeToString(key)
	}
	opts := testbed.Steady
	opts.DecryptionKeyFile = filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(opts.DecryptionKeyFile, []byte(textOf("private", must(private.MarshalBinary()))), 0o600))
	n := testbed.Join(t, redistest.Mini(t), opts)
	n.Set("订单", "rollcall.recipients", textOf("public", must(public.MarshalBinary())), "db.password", encrypt(public, "hunter2"))
	assert.Equal(t, "hunter2", testbed.Bind[database](n, "订单").Get().Password)
}
