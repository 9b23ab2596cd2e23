package auth

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/jetbridge/jetbridge/internal/access"
)

// TryKeySet fetches the identity provider's keys, for an operator. It counts those that can verify a
// token, and describes the others. An error gives the fix. The gate must have a key set.
func (g *Gate) TryKeySet(ctx context.Context) (usable int, unusable []string, err error) {
	set, err := g.tokens.provider.fetch(ctx)
	if err != nil {
		return 0, nil, fmt.Errorf("%w; set auth.jwt.jwks_url to the jwks_uri in the provider's /.well-known/openid-configuration, with no redirect", err)
	}
	keys, unusable := publicKeys(set)
	if len(keys) == 0 {
		err = errors.New("it has no public key for signatures; have the provider sign with a key pair, or put its shared secret in auth.jwt.secret")
	}
	return len(keys), unusable, err
}

// TryCallback tests the callback for an operator, by asking the app about a made-up cookie. It returns the
// status with which the app says that nobody is signed in. An error gives the fix. The gate must have a callback.
func (g *Gate) TryCallback(ctx context.Context) (status int, err error) {
	request := map[string]any{"action": "connect", "host": "localhost", "origin": nil, "remote_address": "127.0.0.1"}
	a, err := g.callback.post(ctx, &access.Login{Cookie: "jetbridge-check=1"}, request)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return 0, fmt.Errorf("no answer within %s; check auth.callback.url, or raise auth.callback.timeout", g.callback.Timeout)
	case err != nil:
		return 0, fmt.Errorf("%w; start the app, or correct auth.callback.url", err)
	case a.status == http.StatusNoContent || a.status == http.StatusUnauthorized || a.status == http.StatusForbidden:
		return a.status, nil
	case a.status == http.StatusOK:
		return 0, errors.New("it answered 200 to a visitor with no session; the route must answer 204 or 401 unless the cookie or Authorization header is valid")
	case a.status/100 == 3:
		return 0, fmt.Errorf("it answered %d, and no redirect is followed; give auth.callback.url the final address, and have the route answer 204 or 401 instead of sending a visitor to log in", a.status)
	}
	return 0, fmt.Errorf("it answered %d, not 204, 401 or 403; auth.callback.url must name a route that takes a POST of JSON with no CSRF token", a.status)
}
