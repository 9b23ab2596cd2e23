package client

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
)

// Options configure a [Client]. The zero value reads anonymously.
type Options struct {
	// Token is a JWT or an API key.
	Token string
	// NewToken returns a fresh token. The client calls it when it has none, shortly before a JWT
	// expires, and when the bridge refuses one. Calls never overlap. An error is retried like a lost connection.
	NewToken func(context.Context) (string, error)
	// Observer is for a tool that only watches. Its subscriptions do not count as presence, and /admin/explain ignores them.
	Observer bool
	// HTTPClient defaults to [http.DefaultClient]. Subscriptions use a WebSocket, which takes this client's
	// cookies and, if its Transport is an [http.Transport], its proxy, dialer and TLS settings.
	HTTPClient *http.Client
	// Logger is told when a subscription connects or reconnects. It defaults to [slog.Default].
	Logger *slog.Logger
}

// Client talks to the bridges behind one address. It is safe for concurrent use, and needs no closing.
//
// Its methods name what they read or write by a target: a topic such as "orders", a
// subject of it such as "orders:42", or a pattern such as "orders:eu.>".
type Client struct {
	base       *url.URL
	opts       Options
	credential *credential
}

// Connect returns a client for a bridge's HTTP address, which includes its base_path.
// It sends nothing, so a service can start while the bridge is down.
func Connect(address string, opts Options) (*Client, error) {
	base, err := url.Parse(address)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" || base.User != nil || base.RawQuery != "" {
		return nil, errors.New("the bridge's address must be an HTTP URL, such as http://127.0.0.1:8080, with no query or password")
	}
	opts.HTTPClient = cmp.Or(opts.HTTPClient, http.DefaultClient)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	return &Client{base: base, opts: opts, credential: newCredential(opts)}, nil
}
