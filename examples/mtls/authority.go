package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"time"
)

// An authority stands in for cert-manager, Vault or whatever issues your certificates.
type authority struct {
	own   tls.Certificate
	roots *x509.CertPool
}

func newAuthority() (*authority, error) {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "shop"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	own, err := sign(template, nil)
	if err != nil {
		return nil, err
	}
	a := &authority{own, x509.NewCertPool()}
	a.roots.AddCert(own.Leaf)
	return a, nil
}

// issue makes a service's certificate, with which it both answers and calls.
func (a *authority) issue(service string) (tls.Certificate, error) {
	usages := []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	return sign(&x509.Certificate{DNSNames: []string{service}, ExtKeyUsage: usages}, &a.own)
}

// sign gives template a new key. Without an issuer it signs itself.
func sign(template *x509.Certificate, issuer *tls.Certificate) (tls.Certificate, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return tls.Certificate{}, err
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: private}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Minute), time.Now().Add(time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, public, issuer.PrivateKey)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private, Leaf: leaf}, err
}
