// Package auth says who is calling: it verifies tokens, DPoP proofs and origins, and
// asks the app's callback. What a caller may read is for package access.
package auth

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/access/apikey"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

// Options say which credentials are accepted.
type Options struct {
	// Anonymous admits callers who bring no credential.
	Anonymous bool
	// AllowedOrigins are trusted like the bridge's own origin.
	AllowedOrigins []string
	// PublicURL, unless empty, is the address at which clients reach BasePath.
	PublicURL string
	BasePath  string

	// Keys are the API keys that are recognized. One with the right to read may read every topic.
	Keys     apikey.Set
	JWT      *JWTOptions
	Callback *CallbackOptions
	// Store is required with JWT or Callback.
	Store Store

	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Store holds the facts about access that all bridges share. Its errors may be shown to clients.
type Store interface {
	access.Store
	// Accept makes sure that any later revocation of the identity ends a token with this iat.
	Accept(ctx context.Context, identity string, issuedAt int64) error
	// Spend reports whether this is the first use, on any bridge, of a DPoP proof.
	// It remembers a proof for at least three minutes.
	Spend(ctx context.Context, identity, proof string) (bool, error)
}

// Gate authenticates requests. It is safe for concurrent use.
type Gate struct {
	anonymous bool
	site      site
	keys      apikey.Set
	tokens    *tokens   // nil without JWT
	callback  *callback // nil without Callback
	store     Store
}

// New checks the options. It does no I/O.
func New(opts Options) (*Gate, error) {
	log := cmp.Or(opts.Logger, slog.Default())
	g := &Gate{anonymous: opts.Anonymous, keys: opts.Keys, store: opts.Store}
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

// Authenticate says who is calling, and applies the origin rules. The zero Caller
// is anonymous. Every error is, or wraps, a *refusal.Error.
func (g *Gate) Authenticate(r *http.Request) (access.Caller, error) {
	token, err := findToken(r)
	if err != nil {
		return access.Caller{}, err
	}
	caller, err := g.authenticate(r, token)
	// A refusal carries a DPoP challenge if the client used DPoP, or has to.
	switch {
	case g.tokens == nil || token.scheme != dpop && !g.tokens.RequireDPoP:
		return caller, err
	case token.scheme == "":
		return caller, withChallenge(noToken, err)
	}
	return caller, withChallenge(invalidToken, err)
}

func (g *Gate) authenticate(r *http.Request, token token) (access.Caller, error) {
	if token.scheme == bearer {
		if key, known := g.keys.Find(token.text); known {
			return byKey(key)
		}
	}
	if token.scheme != "" && g.tokens != nil {
		return g.byToken(r, token)
	}
	login := loginOf(r, token)
	switch {
	case g.callback != nil && (login.Cookie != "" || login.Authorization != ""):
		if !g.site.trusts(r) {
			return access.Caller{}, errOrigin
		}
		return g.byCallback(r.Context(), login)
	case login.Authorization != "" && !addedByBrowser(login.Authorization):
		return access.Caller{}, errWrongKind
	case !g.anonymous:
		return access.Caller{}, errNoCredential
	case !g.site.anonymousFromAnywhere() && !g.site.trusts(r):
		return access.Caller{}, errOrigin
	}
	return access.Caller{}, nil
}

// Reauthenticate authenticates a bearer token that the current caller sent on an open socket.
func (g *Gate) Reauthenticate(ctx context.Context, current access.Caller, text string) (access.Caller, error) {
	if key, known := g.keys.Find(text); known {
		return byKey(key)
	}
	if g.tokens != nil {
		// A frame has no DPoP header, so a token that is bound to a key is refused.
		return g.byToken(new(http.Request).WithContext(ctx), token{bearer, text})
	}
	// Only a socket that the callback accepted has passed the check of its origin.
	if cred, ok := current.Credential.(*access.Credential); ok && cred.Login != nil {
		login := *cred.Login
		login.Authorization = "Bearer " + text
		return g.byCallback(ctx, &login)
	}
	return access.Caller{}, errWrongKind
}

func byKey(key apikey.Key) (access.Caller, error) {
	if err := key.Require(apikey.Read); err != nil {
		return access.Caller{}, err
	}
	return access.Caller{Credential: &access.Credential{Operator: true}}, nil
}

var (
	errOrigin       = refusal.New(refusal.BadOrigin, "this page's origin is not in auth.allowed_origins")
	errWrongKind    = unauthorized("this bridge does not accept that kind of credential")
	errNoCredential = unauthorized("no credential was presented")
)

// unauthorized never quotes the credential: reasons reach logs and pages.
func unauthorized(format string, args ...any) error {
	return refusal.New(refusal.Unauthorized, format, args...)
}

func (g *Gate) byToken(r *http.Request, token token) (_ access.Caller, err error) {
	ctx := r.Context()
	claims, err := g.tokens.verify(ctx, token.text)
	if err != nil {
		return access.Caller{}, err
	}
	defer func() { err = access.RefuseAs(claims.identity, err) }()
	proofID, err := g.checkBinding(r, token, claims)
	if err != nil {
		return access.Caller{}, err
	}
	if err := g.store.AwaitCurrent(ctx); err != nil {
		return access.Caller{}, refusal.From(err)
	}
	caller := access.Caller{Identity: claims.identity, Expires: claims.expires.time(), Credential: &access.Credential{
		Roles: claims.roles, Grants: claims.grants, Unfilled: claims.unfilled, Info: claims.info,
		Presented: time.Now(), IsToken: true, IssuedAt: claims.issuedAt.time().Unix(), Signer: claims.signer,
	}}
	if err := access.CheckRevoked(g.store, caller); err != nil {
		return access.Caller{}, err
	}
	if err := g.store.Accept(ctx, claims.identity, claims.issuedAt.time().Unix()); err != nil {
		return access.Caller{}, refusal.From(err)
	}
	if proofID != "" {
		switch first, err := g.store.Spend(ctx, claims.identity, proofID); {
		case err != nil:
			return access.Caller{}, refusal.From(err)
		case !first:
			return access.Caller{}, withChallenge(invalidProof, unauthorized("the DPoP proof was used before; make one for each request"))
		}
	}
	return caller, nil
}

func (g *Gate) byCallback(ctx context.Context, l *access.Login) (access.Caller, error) {
	// Wait for the store before asking the app. Otherwise a revocation that the store had yet to load
	// would count as newer than the app's answer, and the app would be asked in vain during an outage.
	if err := g.store.AwaitCurrent(ctx); err != nil {
		return access.Caller{}, refusal.From(err)
	}
	caller, err := g.callback.connect(ctx, l)
	switch {
	case err != nil:
		return access.Caller{}, err
	case caller.Identity == "" && g.anonymous:
		return access.Caller{}, nil
	case caller.Identity == "":
		return access.Caller{}, errNotSignedIn
	}
	if err := access.CheckRevoked(g.store, caller); err != nil {
		return access.Caller{}, access.RefuseAs(caller.Identity, err)
	}
	return caller, nil
}
