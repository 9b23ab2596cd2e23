package sidecar

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/seal"
)

// The patience of the HTTP server. A socket or a stream of events outlasts all of it.
const (
	headerTimeout  = 10 * time.Second
	requestTimeout = 30 * time.Second // headers and body
	answerTimeout  = time.Minute      // to the first byte; the router then renews it as bytes are taken
	idleTimeout    = 2 * time.Minute  // above the 60 s for which proxies reuse a connection
)

// certificateLife is how long a certificate is served before its files are read again.
const certificateLife = 10 * time.Second

func listen(cfg *config.Config, opts Options) (net.Listener, error) {
	secure, err := serverTLS(cfg.TLS, opts.Logger)
	if err != nil {
		return nil, err
	}
	tcp := net.ListenConfig{Control: boundUnsent}
	tcp.SetMultipathTCP(false) // whose sockets do not pass every option on
	ln, err := tcp.Listen(context.Background(), "tcp", cfg.Listen)
	if err != nil {
		return nil, listenError(err, cfg.Listen, opts.Dev)
	}
	ln = reserveDescriptors(ln, opts.Logger)
	if secure != nil {
		ln = seal.NewListener(ln, secure)
	}
	return ln, nil
}

func listenError(err error, address string, dev bool) error {
	knob := "the setting listen (JETBRIDGE_LISTEN)"
	if dev {
		knob = "--listen"
	}
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("the HTTP address %s is in use; stop what holds it, or choose another with %s", address, knob)
	}
	return fmt.Errorf("cannot serve HTTP: %w; choose another address with %s", err, knob)
}

// serverTLS returns nil if TLS is off. A renewed certificate is served without a restart.
func serverTLS(cfg config.TLS, logger *slog.Logger) (*tls.Config, error) {
	if cfg.CertFile == "" {
		return nil, nil
	}
	var current atomic.Pointer[tls.Certificate]
	load := func() error {
		cert, err := loadCertificate("tls", cfg.CertFile, cfg.KeyFile)
		if err == nil {
			current.Store(&cert)
		}
		return err
	}
	if err := load(); err != nil {
		return nil, err
	}
	reload := rate.Sometimes{Interval: certificateLife}
	return &tls.Config{NextProtos: []string{"h2", "http/1.1"}, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		reload.Do(func() {
			if err := load(); err != nil {
				logger.Warn("keeping the previous TLS certificate", "error", err)
			}
		})
		return current.Load(), nil
	}}, nil
}

func newServer(h http.Handler, writeTimeout time.Duration, logger *slog.Logger) *http.Server {
	return &http.Server{
		Handler:           h,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		WriteTimeout:      answerTimeout,
		IdleTimeout:       idleTimeout,
		HTTP2: &http.HTTP2Config{
			// The defaults let one connection hold 250 requests, and a frame of 1 MiB for good.
			MaxConcurrentStreams: 100,
			MaxReadFrameSize:     16 << 10,
			// A request's own deadline cannot end a write to a connection that takes no bytes.
			WriteByteTimeout: writeTimeout,
		},
		ErrorLog: log.New(&serverLog{logger: logger, limit: rate.NewLimiter(1, 10)}, "", 0),
	}
}

// serverLog takes net/http's complaints, which any caller can cause, at a bounded rate.
type serverLog struct {
	logger *slog.Logger
	limit  *rate.Limiter
}

func (l *serverLog) Write(line []byte) (int, error) {
	if l.limit.Allow() {
		l.logger.Warn("the HTTP server met an error", "error", strings.TrimSpace(string(line)))
	}
	return len(line), nil
}
