package sidecar

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"github.com/nats-io/nkeys"

	"github.com/jetbridge/jetbridge/internal/charset"
)

// readText reads the file that a setting names.
func readText(setting, path string) ([]byte, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting, err)
	}
	return charset.ToUTF8(raw), nil
}

// loadCertificate reads the cert_file and key_file of a section of the settings.
func loadCertificate(section, certFile, keyFile string) (tls.Certificate, error) {
	certPEM, err := readText(section+".cert_file", certFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	keyPEM, err := readText(section+".key_file", keyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	cert, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("%[1]s.cert_file and %[1]s.key_file must hold a PEM certificate and its unencrypted key: %w", section, err)
	}
	return cert, nil
}

func loadAuthorities(setting, path string) (*x509.CertPool, error) {
	pem, err := readText(setting, path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s: %s holds no PEM certificate", setting, path)
	}
	return pool, nil
}

func loadUserKey(setting, path string) (nkeys.KeyPair, error) {
	text, err := readText(setting, path)
	if err != nil {
		return nil, err
	}
	key, err := nkeys.ParseDecoratedUserNKey(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %s holds no user seed, which is a line that starts with SU: %w", setting, path, err)
	}
	return key, nil
}
