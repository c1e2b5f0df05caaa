package redistest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A Certificate is self-signed, for 127.0.0.1 or for DNS names.
type Certificate struct {
	tls.Certificate
	Roots *x509.CertPool
	File  string // PEM, with the key
}

// NewCertificate makes one for the names or, without any, for 127.0.0.1.
func NewCertificate(t testing.TB, names ...string) Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{DNSNames: names, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	if len(names) == 0 {
		template.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1)}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})...)
	c := Certificate{
		Certificate: tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key},
		Roots:       x509.NewCertPool(), File: filepath.Join(t.TempDir(), "cert.pem"),
	}
	c.Roots.AppendCertsFromPEM(text)
	require.NoError(t, os.WriteFile(c.File, text, 0o600))
	return c
}

// RealTLS starts a real server that also listens for TLS, at addr.
func RealTLS(t testing.TB) (s *Server, addr string, cert Certificate) {
	port, cert := freePort(t), NewCertificate(t)
	s = Real(t, "tls-port "+port, "tls-auth-clients no", `tls-cert-file "`+cert.File+`"`, `tls-key-file "`+cert.File+`"`)
	return s, "127.0.0.1:" + port, cert
}
