// Package dial makes the bridge's connection to NATS.
package dial

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"
)

// Options are the settings under nats. Errors refer to them by their names in the settings.
type Options struct {
	// URL lists the servers. It is empty for the embedded one, which is reached through an extra option of [Connect].
	URL         string
	InboxPrefix string

	// At most one kind of credential is set.
	CredsFile, NKeyFile, Token, User, Password string
	// These are the files for TLS.
	CAFile, CertFile, KeyFile string

	// Optional, if set, says what stops working when NATS denies a permission that the bridge
	// can do without. For any other error it returns "".
	Optional func(error) string
	Logger   *slog.Logger
}

// Connect returns a connection that keeps trying, whether or not NATS is there yet.
func Connect(o Options, extra ...nats.Option) (*nats.Conn, error) {
	opts := []nats.Option{
		nats.Name("jetbridge"),
		nats.RetryOnFailedConnect(true),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250 * time.Millisecond),
		nats.ReconnectJitter(100*time.Millisecond, 250*time.Millisecond),
		// A server that comes back may refuse everyone until it has loaded its accounts.
		nats.IgnoreAuthErrorAbort(),
		// Nothing is buffered during an outage: a POST /publish that was answered with 503 must not be stored minutes later.
		nats.ReconnectBufSize(-1),
	}
	if o.InboxPrefix != "" {
		opts = append(opts, nats.CustomInboxPrefix(o.InboxPrefix))
	}
	if o.URL != "" {
		secure, err := securityOptions(o)
		if err != nil {
			return nil, err
		}
		opts = append(opts, secure...)
		opts = append(opts, logOptions(o.Logger)...)
		// A link that goes silent is given up after four seconds. A blocked write
		// holds the lock that pings need, so it has a limit of its own.
		opts = append(opts, nats.PingInterval(time.Second), nats.MaxPingsOutstanding(3),
			nats.FlusherTimeout(3*time.Second), nats.ReconnectOnFlusherError())
	}
	opts = append(opts, nats.ErrorHandler(logErrors(o)))

	nc, err := nats.Connect(o.URL, append(opts, extra...)...)
	if _, ok := errors.AsType[*url.Error](err); ok {
		// The parser's error quotes the URL, password and all.
		return nil, errors.New("nats.url is not a list of URLs such as nats://host:4222; percent-encode a password in it, or use nats.password")
	}
	if err != nil {
		return nil, fmt.Errorf("nats.url: %w", err)
	}
	return nc, nil
}

// Nowhere lets the NATS client validate the options without reaching a server.
func Nowhere(o Options) (*nats.Conn, error) {
	return Connect(o, nats.SkipHostLookup(), nats.SetCustomDialer(noDialer{}))
}

type noDialer struct{}

func (noDialer) Dial(string, string) (net.Conn, error) { return nil, errors.ErrUnsupported }

// logErrors logs what NATS reports, at a bounded rate.
func logErrors(o Options) nats.ErrHandler {
	failures := rate.Sometimes{First: 5, Interval: 10 * time.Second}
	denials := map[string]*rate.Sometimes{} // The client calls its handlers on one goroutine.
	return func(_ *nats.Conn, _ *nats.Subscription, err error) {
		var consequence string
		if o.Optional != nil {
			consequence = o.Optional(err)
		}
		if consequence == "" {
			failures.Do(func() { o.Logger.Error("NATS reported an error", "error", err) })
			return
		}
		if denials[consequence] == nil {
			denials[consequence] = &rate.Sometimes{Interval: time.Hour}
		}
		denials[consequence].Do(func() { o.Logger.Warn(consequence, "error", err) })
	}
}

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
			if isRefusal(err) {
				refusals.Do(func() { logger.Error("NATS refuses the credentials; check the settings under nats", "error", err) })
				return
			}
			failures.Do(func() { logger.Warn("waiting for NATS at nats.url", "error", err) })
		}),
	}
}
