package client

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// renewAhead is how long before its expiry a token is renewed. One with under twice that left is renewed halfway.
	renewAhead = time.Minute
	// minTokenAge is the shortest wait before such a renewal, so that nearly expired tokens or a wrong clock cause no busy loop.
	minTokenAge = time.Second
)

// token is immutable, except that it may be marked as refused.
type token struct {
	text string
	// expires is zero unless the token is a JWT with an exp claim.
	expires time.Time
	// renewAt is zero if the token is not renewed ahead of time.
	renewAt time.Time
	refused atomic.Bool
}

// credential holds the token that all of a client's requests share, and the identity behind it.
type credential struct {
	newToken func(context.Context) (string, error)
	// renewing is the lock around newToken. It is a channel, so that a context can end the wait for it.
	renewing chan struct{}
	current  atomic.Pointer[token]
	// who is the identity of the first answer, or nil before it. See checkWho.
	who atomic.Pointer[string]
}

func newCredential(opts Options) *credential {
	c := &credential{newToken: opts.NewToken, renewing: make(chan struct{}, 1)}
	// An absent token counts as refused, so that the first request calls newToken.
	c.set(opts.Token).refused.Store(opts.Token == "")
	return c
}

func (c *credential) set(text string) *token {
	t := &token{text: strings.TrimSpace(text)}
	t.expires = expiryOf(t.text)
	if left := time.Until(t.expires); left > 0 && c.newToken != nil {
		t.renewAt = time.Now().Add(max(left-renewAhead, left/2, minTokenAge))
	}
	c.current.Store(t)
	return t
}

// expiryOf returns a JWT's exp, or the zero time for any other token.
func expiryOf(text string) time.Time {
	parts := strings.Split(text, ".")
	if len(parts) != 3 {
		return time.Time{}
	}
	var claims struct{ Exp float64 }
	if payload, err := base64.RawURLEncoding.DecodeString(parts[1]); err != nil || json.Unmarshal(payload, &claims) != nil || claims.Exp == 0 {
		return time.Time{}
	}
	return time.Unix(int64(claims.Exp), 0)
}

// header returns the headers that present the token.
func (t *token) header() (http.Header, error) {
	switch {
	case t.text == "":
		return nil, nil
	case !isHeaderValue(t.text):
		return nil, errors.New("the token has a line break or another control character")
	}
	return http.Header{"Authorization": {"Bearer " + t.text}}, nil
}

// blameExpiry changes the code unauthorized to token_expired if the token has expired.
// In a socket's handshake, the bridge does not tell the two apart.
func (t *token) blameExpiry(err error) error {
	if refusal, ok := errors.AsType[*Error](err); ok && refusal.Code == "unauthorized" && !t.expires.IsZero() && time.Now().After(t.expires) {
		refusal.Code = "token_expired"
	}
	return err
}

func (t *token) needsRenewal() bool {
	return t.refused.Load() || !t.renewAt.IsZero() && !time.Now().Before(t.renewAt)
}

// get returns the token to send, which it renews first if that is due.
func (c *credential) get(ctx context.Context) (*token, error) {
	if t := c.current.Load(); c.newToken == nil || !t.needsRenewal() {
		return t, nil
	}
	select {
	case c.renewing <- struct{}{}:
		defer func() { <-c.renewing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	old := c.current.Load()
	if !old.needsRenewal() {
		return old, nil
	}
	text, err := c.newToken(ctx)
	switch {
	case err == nil:
		return c.set(text), nil
	case !old.refused.Load():
		return old, nil // The old token serves until the bridge refuses it.
	}
	return nil, interruption{fmt.Errorf("NewToken failed: %w", err)}
}

// checkWho takes an answer's "who", the bridge's opaque name for the identity that it answered.
// It remembers the first, and returns ErrIdentityChanged for any other.
func (c *credential) checkWho(who string) error {
	if c.who.CompareAndSwap(nil, &who); *c.who.Load() != who {
		return ErrIdentityChanged
	}
	return nil
}
