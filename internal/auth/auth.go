// Package auth says who is calling and what they have been granted: it judges
// tokens, DPoP proofs, origins and the app's callback, and weighs each
// credential against the revocations in force.
package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/port"
)

// MaxIdentityBytes bounds an identity, so that every accepted one can be revoked.
const MaxIdentityBytes = 1024

// Options say which credentials are accepted.
type Options struct {
	// Anonymous admits callers who bring no credential.
	Anonymous bool
	// AllowedOrigins are trusted like the bridge's own origin.
	AllowedOrigins []string
	// PublicURL, unless empty, is the address at which clients reach BasePath.
	PublicURL string
	BasePath  string

	JWT      *JWTOptions
	Callback *CallbackOptions
	// Store is required with JWT or Callback.
	Store Store

	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Store is what all replicas share. Its errors are meant for the caller.
type Store interface {
	// Fresh returns nil if Standing reflects what was stored up to a second ago.
	Fresh(ctx context.Context) error
	// Standing reports whether a stored grant covers the subject of the topic (all
	// of it, if subject is empty), and the revocations that touch it and that no
	// later grant has lifted. With no topic it gives the revocation of the identity
	// itself. It answers from memory.
	Standing(identity, topic, subject string) (granted bool, revoked []Revocation)
	// Spend reports whether this is the first use, on any replica, of a DPoP proof.
	// It remembers a proof for at least three minutes.
	Spend(ctx context.Context, identity, proof string) (bool, error)
}

// Revocation is a withdrawal of access. It is an alias so that a Store need not
// import this package.
type Revocation = struct {
	// Subject is the part of the topic in question, or empty for all of it.
	Subject string
	// At is when it was made, by the clock of the replica that made it.
	At time.Time
	// Learned is when this process first knew of it.
	Learned time.Time
}

// Gate authenticates requests, and is the bridge's Authorizer for the callers
// it accepted. It is safe for concurrent use.
type Gate struct {
	anonymous bool
	site      site
	tokens    *tokens   // nil without JWT
	callback  *callback // nil without Callback
	store     Store
}

var _ bridge.Authorizer = (*Gate)(nil)

// New checks the options. It does no I/O.
func New(opts Options) (*Gate, error) {
	log := cmp.Or(opts.Logger, slog.Default())
	g := &Gate{anonymous: opts.Anonymous, store: opts.Store}
	var err error
	if g.site, err = newSite(opts); err != nil {
		return nil, err
	}
	if opts.JWT != nil {
		if g.tokens, err = newTokens(*opts.JWT, log); err != nil {
			return nil, err
		}
	}
	if opts.Callback != nil {
		if g.callback, err = newCallback(*opts.Callback, log); err != nil {
			return nil, err
		}
	}
	switch identifies := g.tokens != nil || g.callback != nil; {
	case !identifies && !g.anonymous:
		return nil, errors.New("nobody could connect: set auth.jwt, auth.callback or auth.anonymous")
	case identifies && g.store == nil:
		return nil, errors.New("tokens and callbacks need a store of revocations")
	}
	return g, nil
}

// Close drops the idle connections to the app and the identity provider.
func (g *Gate) Close() {
	if g.callback != nil {
		g.callback.client.CloseIdleConnections()
	}
	if g.tokens != nil && g.tokens.provider != nil {
		g.tokens.provider.client.CloseIdleConnections()
	}
}

// CheckIdentity reports why s cannot be an identity.
func CheckIdentity(s string) error {
	switch {
	case s == "":
		return errors.New("the identity is missing or empty")
	case len(s) > MaxIdentityBytes:
		return fmt.Errorf("the identity is longer than %d bytes", MaxIdentityBytes)
	}
	return nil
}

// Authenticate says who is calling, and applies the origin rules. The zero Caller
// is anonymous. Every error is a *port.Refusal.
func (g *Gate) Authenticate(r *http.Request) (bridge.Caller, error) {
	token, err := presented(r)
	switch {
	case err != nil:
		return bridge.Caller{}, err
	case token.scheme != "" && g.tokens != nil:
		return g.byToken(r, token)
	}

	login := login{
		cookie:        strings.Join(r.Header.Values("Cookie"), "; "),
		authorization: r.Header.Get("Authorization"),
	}
	if token.scheme == bearer {
		// A browser can only send the app's own token as a subprotocol.
		login.authorization = "Bearer " + token.text
	}
	switch {
	case g.callback != nil && (login.cookie != "" || login.authorization != ""):
		if !g.site.trusts(r) {
			return bridge.Caller{}, errOrigin
		}
		return g.byCallback(r.Context(), login)
	case login.authorization != "":
		return bridge.Caller{}, unauthorized("this bridge does not accept that kind of credential")
	case !g.anonymous:
		return bridge.Caller{}, errNoCredential
	case !g.site.open() && !g.site.trusts(r):
		return bridge.Caller{}, errOrigin
	}
	return bridge.Caller{}, nil
}

var (
	errOrigin       = port.Refuse(port.BadOrigin, "this page's origin is not in auth.allowed_origins")
	errNoCredential = unauthorized("no credential was presented")
)

// unauthorized never quotes the credential: reasons reach logs and pages.
func unauthorized(format string, args ...any) error {
	return port.Refuse(port.Unauthorized, format, args...)
}

func (g *Gate) byToken(r *http.Request, token token) (bridge.Caller, error) {
	ctx := r.Context()
	claims, err := g.tokens.verify(ctx, token.text)
	if err != nil {
		return bridge.Caller{}, err
	}
	proof, err := g.checkBinding(r, token, claims)
	if err != nil {
		return bridge.Caller{}, err
	}
	if err := g.store.Fresh(ctx); err != nil {
		return bridge.Caller{}, port.AsRefusal(err)
	}
	cred := &credential{grants: claims.Grants, opened: time.Now(), issued: claims.issued()}
	if err := g.checkRevoked(claims.Subject, cred); err != nil {
		return bridge.Caller{}, err
	}
	if proof != "" {
		switch first, err := g.store.Spend(ctx, claims.Subject, proof); {
		case err != nil:
			return bridge.Caller{}, port.AsRefusal(err)
		case !first:
			return bridge.Caller{}, unauthorized("the DPoP proof was used before; make one for each request")
		}
	}
	return bridge.Caller{Identity: claims.Subject, Role: claims.Role, Expires: claims.Expires.time(), Credential: cred}, nil
}

func (g *Gate) byCallback(ctx context.Context, l login) (bridge.Caller, error) {
	// The store comes first: what it still had to load would otherwise count as
	// newer than the app's answer, and an outage would cost the app requests.
	if err := g.store.Fresh(ctx); err != nil {
		return bridge.Caller{}, port.AsRefusal(err)
	}
	who, asked, err := g.callback.connect(ctx, l)
	switch {
	case err != nil:
		return bridge.Caller{}, err
	case who == nil && g.anonymous:
		return bridge.Caller{}, nil
	case who == nil:
		return bridge.Caller{}, errNotSignedIn
	}
	cred := &credential{grants: who.Grants, opened: asked, session: &session{login: l, asked: asked}}
	cred.session.unconfirmed.Store(true)
	if err := g.checkRevoked(who.Identity, cred); err != nil {
		return bridge.Caller{}, err
	}
	return bridge.Caller{Identity: who.Identity, Role: who.Role, Credential: cred}, nil
}

// The schemes under which a token comes.
const (
	bearer = "bearer"
	dpop   = "dpop"
)

// token is a token as presented. The zero token is none.
type token struct{ scheme, text string }

// presented finds the request's token. It never looks at the URL, which proxies log.
func presented(r *http.Request) (token, error) {
	var found []token
	for _, value := range r.Header.Values("Authorization") {
		scheme, text, _ := strings.Cut(value, " ")
		if scheme = strings.ToLower(scheme); scheme == bearer || scheme == dpop {
			found = append(found, token{scheme, strings.TrimSpace(text)})
		}
	}
	for protocol := range strings.SplitSeq(strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), ","), ",") {
		for _, prefix := range []string{"bearer.", "anycable-token."} {
			if text, ok := strings.CutPrefix(strings.TrimSpace(protocol), prefix); ok {
				found = append(found, token{bearer, text})
			}
		}
	}
	if len(found) == 0 {
		return token{}, nil
	}
	for _, other := range found[1:] {
		if other != found[0] {
			return token{}, unauthorized("the request carries two different tokens; send one")
		}
	}
	return found[0], nil
}
