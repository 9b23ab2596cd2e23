//go:build linux

package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// certificate is a self-signed one for loopback, which both servers present and every client trusts.
var certificate = newCertificate()

type loopbackCertificate struct {
	cert, key []byte // in PEM
	roots     *x509.CertPool
}

func newCertificate() loopbackCertificate {
	key, errKey := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{NotAfter: time.Now().Add(24 * time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, errCert := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, errPrivate := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(errKey, errCert, errPrivate); err != nil {
		panic(err) // The inputs are fixed.
	}
	c := loopbackCertificate{
		cert:  pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		key:   pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
		roots: x509.NewCertPool(),
	}
	c.roots.AppendCertsFromPEM(c.cert)
	return c
}

func (c loopbackCertificate) clientConfig() *tls.Config { return &tls.Config{RootCAs: c.roots} }

// write puts cert.pem and key.pem in a server's directory.
func (c loopbackCertificate) write(dir string) error {
	return errors.Join(os.WriteFile(filepath.Join(dir, "cert.pem"), c.cert, 0o600), os.WriteFile(filepath.Join(dir, "key.pem"), c.key, 0o600))
}

// scheme returns "http" or "ws" as the setup needs it, with its "://".
func (s setup) scheme(plain string) string {
	if s.tls {
		return plain + "s://"
	}
	return plain + "://"
}
