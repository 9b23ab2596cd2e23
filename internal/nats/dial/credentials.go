package dial

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/jetbridge/jetbridge/internal/keyfile"
)

// securityOptions read their files now, to refuse a bad one, and again at each
// reconnect, to pick up a renewed one.
func securityOptions(o Options) ([]nats.Option, error) {
	var opts []nats.Option
	switch {
	case o.CredsFile != "":
		token := func() (string, error) { return loadUserJWT("nats.creds_file", o.CredsFile) }
		if _, err := token(); err != nil {
			return nil, err
		}
		if _, err := loadUserKey("nats.creds_file", o.CredsFile); err != nil {
			return nil, err
		}
		opts = append(opts, nats.UserJWT(token, signer("nats.creds_file", o.CredsFile)))
	case o.NKeyFile != "":
		key, err := loadUserKey("nats.nkey_file", o.NKeyFile)
		if err != nil {
			return nil, err
		}
		public, err := key.PublicKey()
		if err != nil {
			return nil, fmt.Errorf("nats.nkey_file: %w", err)
		}
		opts = append(opts, nats.Nkey(public, signer("nats.nkey_file", o.NKeyFile)))
	case o.Token != "":
		opts = append(opts, nats.Token(o.Token))
	case o.User != "":
		opts = append(opts, nats.UserInfo(o.User, o.Password))
	}

	var cert nats.TLSCertHandler
	var roots nats.RootCAsHandler
	if o.CertFile != "" {
		cert = func() (tls.Certificate, error) { return keyfile.Certificate("nats.tls", o.CertFile, o.KeyFile) }
	}
	if o.CAFile != "" {
		roots = func() (*x509.CertPool, error) { return keyfile.Authorities("nats.tls.ca_file", o.CAFile) }
	}
	if cert != nil || roots != nil {
		secure := nats.ClientTLSConfig(cert, roots)
		if err := secure(new(nats.Options)); err != nil {
			return nil, err
		}
		opts = append(opts, secure)
	}
	return opts, nil
}

func loadUserJWT(setting, path string) (string, error) {
	text, err := keyfile.Read(setting, path)
	if err != nil {
		return "", err
	}
	// Given a file with no JWT, the parser returns the seed, which must never be sent.
	token, err := nkeys.ParseDecoratedJWT(text)
	if err != nil || !strings.HasPrefix(token, "eyJ") {
		return "", fmt.Errorf("%s: %s holds no user JWT; a file with only a seed goes in nats.nkey_file", setting, path)
	}
	return token, nil
}

func signer(setting, path string) nats.SignatureHandler {
	return func(nonce []byte) ([]byte, error) {
		key, err := loadUserKey(setting, path)
		if err != nil {
			return nil, err
		}
		defer key.Wipe()
		return key.Sign(nonce)
	}
}

func loadUserKey(setting, path string) (nkeys.KeyPair, error) {
	text, err := keyfile.Read(setting, path)
	if err != nil {
		return nil, err
	}
	key, err := nkeys.ParseDecoratedUserNKey(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %s holds no user seed, which is a line that starts with SU: %w", setting, path, err)
	}
	return key, nil
}
