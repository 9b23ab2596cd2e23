package sidecar

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/config"

	"github.com/jetbridge/jetbridge/internal/support"
	"github.com/jetbridge/jetbridge/jetstream/index"
)

// connect returns a connection that keeps trying, whether or not NATS is there yet.
func connect(settings *config.Config, logger *slog.Logger, extra ...nats.Option) (*nats.Conn, error) {
	cfg := settings.NATS
	opts := []nats.Option{
		nats.Name("jetbridge"),
		nats.RetryOnFailedConnect(true),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250 * time.Millisecond),
		nats.ReconnectJitter(100*time.Millisecond, 250*time.Millisecond),
		// A server that comes back may refuse everyone until it has loaded its accounts.
		nats.IgnoreAuthErrorAbort(),
		// A publish that was answered with 503 must not be stored minutes later.
		nats.ReconnectBufSize(-1),
	}
	if cfg.InboxPrefix != "" {
		opts = append(opts, nats.CustomInboxPrefix(cfg.InboxPrefix))
	}
	if cfg.URL != "" {
		secure, err := securityOptions(cfg)
		if err != nil {
			return nil, err
		}
		opts = append(opts, secure...)
		opts = append(opts, logOptions(logger)...)
		// A link that goes silent is given up after four seconds. A blocked write
		// holds the lock that pings need, so it has a limit of its own.
		opts = append(opts, nats.PingInterval(time.Second), nats.MaxPingsOutstanding(3),
			nats.FlusherTimeout(3*time.Second), nats.ReconnectOnFlusherError())
	}
	errs, indexDenials := rate.Sometimes{First: 5, Interval: 10 * time.Second}, rate.Sometimes{Interval: time.Hour}
	streams := append([]config.Stream{settings.Stream}, settings.Streams...)
	opts = append(opts, nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
		if support.IsDenied(err) {
			logger.Warn("/admin/connections and /admin/explain cannot ask other bridges; see the NATS permissions in the manual", "error", err)
			return
		}
		if slices.ContainsFunc(streams, func(s config.Stream) bool { return index.IsDenied(err, s.Name) }) {
			indexDenials.Do(func() {
				logger.Warn("the subject index lacks a NATS permission; see those in the manual", "error", err)
			})
			return
		}
		errs.Do(func() { logger.Error("NATS reported an error", "error", err) })
	}))

	nc, err := nats.Connect(cfg.URL, append(opts, extra...)...)
	if _, ok := errors.AsType[*url.Error](err); ok {
		// The parser's error quotes the URL, password and all.
		return nil, errors.New("nats.url is not a list of URLs such as nats://host:4222; percent-encode a password in it, or use nats.password")
	}
	if err != nil {
		return nil, fmt.Errorf("nats.url: %w", err)
	}
	return nc, nil
}

// connectNowhere lets the NATS client validate the settings without reaching a server.
func connectNowhere(cfg *config.Config, logger *slog.Logger) (*nats.Conn, error) {
	return connect(cfg, logger, nats.SkipHostLookup(), nats.SetCustomDialer(noDialer{}))
}

type noDialer struct{}

func (noDialer) Dial(string, string) (net.Conn, error) { return nil, errors.ErrUnsupported }

// logOptions name servers by address alone, as a URL may hold a token.
func logOptions(logger *slog.Logger) []nats.Option {
	connected := func(nc *nats.Conn) {
		logger.Info("connected to NATS", "server", nc.ConnectedAddr(), "version", nc.ConnectedServerVersion())
	}
	// Refusals are rate-limited apart from other failures, which would otherwise hide the first one.
	refusals, failures := rate.Sometimes{Interval: 10 * time.Second}, rate.Sometimes{Interval: 10 * time.Second}
	return []nats.Option{
		nats.ConnectHandler(connected),
		nats.ReconnectHandler(connected),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				logger.Warn("lost the connection to NATS; reconnecting", "error", err)
			}
		}),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) {
			if errors.Is(err, nats.ErrAuthorization) || errors.Is(err, nats.ErrAuthExpired) || errors.Is(err, nats.ErrAuthRevoked) {
				refusals.Do(func() { logger.Error("NATS refuses the credentials; check the settings under nats", "error", err) })
				return
			}
			failures.Do(func() { logger.Warn("waiting for NATS at nats.url", "error", err) })
		}),
	}
}

// securityOptions read their files now, to refuse a bad one, and again at each
// reconnect, to pick up a renewed one.
func securityOptions(cfg config.NATS) ([]nats.Option, error) {
	var opts []nats.Option
	switch {
	case cfg.CredsFile != "":
		token := func() (string, error) { return loadUserJWT("nats.creds_file", cfg.CredsFile) }
		if _, err := token(); err != nil {
			return nil, err
		}
		if _, err := loadUserKey("nats.creds_file", cfg.CredsFile); err != nil {
			return nil, err
		}
		opts = append(opts, nats.UserJWT(token, signer("nats.creds_file", cfg.CredsFile)))
	case cfg.NKeyFile != "":
		key, err := loadUserKey("nats.nkey_file", cfg.NKeyFile)
		if err != nil {
			return nil, err
		}
		public, err := key.PublicKey()
		if err != nil {
			return nil, fmt.Errorf("nats.nkey_file: %w", err)
		}
		opts = append(opts, nats.Nkey(public, signer("nats.nkey_file", cfg.NKeyFile)))
	case cfg.Token != "":
		opts = append(opts, nats.Token(cfg.Token))
	case cfg.User != "":
		opts = append(opts, nats.UserInfo(cfg.User, cfg.Password))
	}

	var cert nats.TLSCertHandler
	var roots nats.RootCAsHandler
	if cfg.TLS.CertFile != "" {
		cert = func() (tls.Certificate, error) { return loadCertificate("nats.tls", cfg.TLS.CertFile, cfg.TLS.KeyFile) }
	}
	if cfg.TLS.CAFile != "" {
		roots = func() (*x509.CertPool, error) { return loadAuthorities("nats.tls.ca_file", cfg.TLS.CAFile) }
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
	text, err := readText(setting, path)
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
