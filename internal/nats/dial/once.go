package dial

import (
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
)

// Once is [Connect] with one attempt, for an operator who waits. An error gives the fix.
func Once(o Options) (*nats.Conn, error) {
	nc, err := Connect(o, nats.RetryOnFailedConnect(false), nats.NoReconnect())
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case err == nil:
		return nc, nil
	case isRefusal(err):
		return nil, fmt.Errorf("%w; correct the credentials: nats.creds_file, nats.nkey_file, nats.token, or nats.user and nats.password", err)
	case untrusted:
		return nil, fmt.Errorf("%w; put the server's certificate authority in nats.tls.ca_file, and use a host that its certificate names", err)
	}
	return nil, fmt.Errorf("%w; start NATS, or correct nats.url and nats.tls", err)
}

func isRefusal(err error) bool {
	return errors.Is(err, nats.ErrAuthorization) || errors.Is(err, nats.ErrAuthExpired) || errors.Is(err, nats.ErrAuthRevoked)
}
