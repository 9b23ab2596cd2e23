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
	// renewAhead is how long before its end a token is renewed, unless it has under twice that to live.
	renewAhead = time.Minute
	// minTokenAge keeps a source of nearly expired tokens, or a wrong clock, from causing a loop.
	minTokenAge = time.Second
)

// token is immutable, except that it may be marked as refused.
type token struct {
	text string
	// expires is zero unless the token is a JWT with an end.
	expires time.Time
	// renewAt is zero if the token is not renewed ahead of time.
	renewAt time.Time
	refused atomic.Bool
}

// credential holds the token that all of a client's requests share, and the identity behind it.
type credential struct {
	newToken func(context.Context) (string, error)
	// renewing has one slot. Unlike a mutex, a context can end the wait for it.
	renewing chan struct{}
	current  atomic.Pointer[token]
	who      atomic.Pointer[string]
}

func newCredential(opts Options) *credential {
	c := &credential{newToken: opts.NewToken, renewing: make(chan struct{}, 1)}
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

// explain names an expiry as such. In a socket's handshake, the bridge calls an expired token unauthorized.
func (t *token) explain(err error) error {
	if refusal, ok := errors.AsType[*Error](err); ok && refusal.Code == "unauthorized" && !t.expires.IsZero() && time.Now().After(t.expires) {
		refusal.Code = "token_expired"
	}
	return err
}

func (t *token) due() bool {
	return t.refused.Load() || !t.renewAt.IsZero() && !time.Now().Before(t.renewAt)
}

// get returns the token to send, which it renews first if that is due.
func (c *credential) get(ctx context.Context) (*token, error) {
	if t := c.current.Load(); c.newToken == nil || !t.due() {
		return t, nil
	}
	select {
	case c.renewing <- struct{}{}:
		defer func() { <-c.renewing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	old := c.current.Load()
	if !old.due() {
		return old, nil
	}
	text, err := c.newToken(ctx)
	switch {
	case err == nil:
		return c.set(text), nil
	case !old.refused.Load():
		return old, nil // It is good until the bridge says otherwise.
	}
	return nil, interruption{fmt.Errorf("NewToken failed: %w", err)}
}

// checkWho refuses an answer that was made for another identity than the first one was.
func (c *credential) checkWho(who string) error {
	if c.who.CompareAndSwap(nil, &who); *c.who.Load() != who {
		return ErrIdentityChanged
	}
	return nil
}
