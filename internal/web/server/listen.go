package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/internal/keyfile"
	"github.com/jetbridge/jetbridge/internal/seal"
)

// reloadInterval is how long a certificate is served before its files are read again.
const reloadInterval = 10 * time.Second

// Listen listens at address, with TLS unless secure is nil. An error names setting as the way to choose another address.
func Listen(address, setting string, secure *tls.Config, logger *slog.Logger) (net.Listener, error) {
	tcp := listenConfig()
	tcp.SetMultipathTCP(false) // A multipath listener does not pass every socket option on to its connections.
	ln, err := tcp.Listen(context.Background(), "tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("the HTTP address %s is in use; stop what holds it, or choose another with %s", address, setting)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot serve HTTP: %w; choose another address with %s", err, setting)
	}
	ln = reserveDescriptors(ln, logger)
	if secure != nil {
		ln = seal.NewListener(ln, secure)
	}
	return ln, nil
}

// TLS returns nil if TLS is off. A renewed certificate is served without a restart.
func TLS(certFile, keyFile string, logger *slog.Logger) (*tls.Config, error) {
	if certFile == "" {
		return nil, nil
	}
	var current atomic.Pointer[tls.Certificate]
	load := func() error {
		cert, err := keyfile.Certificate("tls", certFile, keyFile)
		if err == nil {
			current.Store(&cert)
		}
		return err
	}
	if err := load(); err != nil {
		return nil, err
	}
	reload := rate.Sometimes{Interval: reloadInterval}
	return &tls.Config{NextProtos: []string{"h2", "http/1.1"}, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		reload.Do(func() {
			if err := load(); err != nil {
				logger.Warn("keeping the previous TLS certificate", "error", err)
			}
		})
		return current.Load(), nil
	}}, nil
}
