package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/jetbridge/jetbridge/client"
	"github.com/jetbridge/jetbridge/internal/event"
)

// connectClient returns a client for the flags --url and --token. A command only watches,
// so it must not count as the token's user being online.
func connectClient(base, token string, logger *slog.Logger) (*client.Client, error) {
	address, err := bridgeURL(base)
	if err != nil {
		return nil, err
	}
	return client.Connect(address.String(), client.Options{Token: token, Observer: true, Logger: logger})
}

// bridgeURL returns the HTTP address that the flag --url stands for, with no slash at its end.
func bridgeURL(base string) (*url.URL, error) {
	if !strings.Contains(base, "://") {
		base = "http://" + base
	}
	schemes := map[string]string{"http": "http", "ws": "http", "https": "https", "wss": "https"}
	u, err := url.Parse(base)
	if err != nil || schemes[u.Scheme] == "" || u.Host == "" || u.User != nil || u.RawQuery != "" {
		return nil, errors.New("--url must be the bridge's HTTP address, such as http://127.0.0.1:8080, with no query or password")
	}
	u.Path = strings.TrimRight(u.Path, "/")
	// People paste the WebSocket URL, which ends in /events. In an HTTP URL, that ending
	// is a base path.
	if u.Scheme == "ws" || u.Scheme == "wss" {
		u.Path = strings.TrimSuffix(u.Path, "/events")
	}
	u.Scheme = schemes[u.Scheme]
	return u, nil
}

// cursorFlag reads a flag that holds an id, and may be empty.
func cursorFlag(name, text string) (client.Cursor, error) {
	if text == "" {
		return "", nil
	}
	id, err := strconv.ParseUint(text, 10, 64)
	if err != nil || id > event.MaxID {
		return "", fmt.Errorf("%s must be an event's id, or 0 for the stream's start", name)
	}
	return client.At(id), nil
}

// explainClientError rewords an error of the Go client, and names the flag that would fix it, if there is one.
func explainClientError(err error) error {
	refusal, refused := errors.AsType[*client.Error](err)
	_, unreachable := errors.AsType[net.Error](err)
	text := printable(err.Error())
	switch {
	// A refusal with no code is some other server's. A 404 for invalid_request means an unknown route.
	case unreachable, refused && (refusal.Code == "" || refusal.Code == "invalid_request" && refusal.Status == http.StatusNotFound):
		return fmt.Errorf("no bridge at that address: %s; start one (jetbridge dev), or give its address and base_path with --url", text)
	case !refused:
		return errors.New(text)
	case refusal.Code == "unauthorized", refusal.Code == "token_expired", refusal.Code == "revoked":
		return fmt.Errorf("%s; give a valid token with --token", text)
	}
	return fmt.Errorf("the bridge refuses %s: %s", cmp.Or(refusal.Target, "the request"), printable(refusal.Detail))
}
