// Package keyfile reads the keys and certificates that the settings name. Each error
// names the setting, and none repeats what the file holds.
package keyfile

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"github.com/jetbridge/jetbridge/internal/charset"
)

// Read reads the file that a setting names, and returns its text as UTF-8.
func Read(setting, path string) ([]byte, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting, err)
	}
	return charset.ToUTF8(raw), nil
}

// Certificate reads the cert_file and key_file of a section of the settings.
func Certificate(section, certFile, keyFile string) (tls.Certificate, error) {
	certPEM, err := Read(section+".cert_file", certFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	keyPEM, err := Read(section+".key_file", keyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	cert, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("%[1]s.cert_file and %[1]s.key_file must hold a PEM certificate and its unencrypted key: %w", section, err)
	}
	return cert, nil
}

// Authorities reads the certificates to trust.
func Authorities(setting, path string) (*x509.CertPool, error) {
	pem, err := Read(setting, path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s: %s holds no PEM certificate", setting, path)
	}
	return pool, nil
}
