package auth

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jws"

	"github.com/jetbridge/jetbridge/internal/port"
)

const (
	minSecretBytes = 32
	// clockSkew is how far ahead of ours an issuer's clock may run. It is short
	// because a token dated in the future outlives a revocation.
	clockSkew = 30 * time.Second
)

// JWTOptions say how tokens are verified. Exactly one of Secret, PublicKey and
// JWKSURL is set.
type JWTOptions struct {
	Secret string
	// PublicKey is a public key or a certificate in PEM.
	PublicKey []byte
	JWKSURL   string
	// Issuer and Audience, unless empty, must be the token's.
	Issuer, Audience string
	// RequireDPoP refuses tokens that are not bound to a key.
	RequireDPoP bool
}

// tokens verifies JWTs.
type tokens struct {
	JWTOptions
	fixed    []key
	provider *provider // instead of fixed
}

func newTokens(opts JWTOptions, log *slog.Logger) (*tokens, error) {
	t := &tokens{JWTOptions: opts}
	var err error
	switch secret, public, jwks := opts.Secret != "", opts.PublicKey != nil, opts.JWKSURL != ""; {
	case secret && !public && !jwks:
		t.fixed = []key{secretKey(opts.Secret)}
		err = checkSecret(opts.Secret)
	case public && !secret && !jwks:
		t.fixed, err = pemKeys(opts.PublicKey)
	case jwks && !secret && !public:
		t.provider, err = newProvider(opts, log)
	default:
		err = errors.New("auth.jwt needs exactly one of secret, public_key_file and jwks_url")
	}
	return t, err
}

func checkSecret(secret string) error {
	if err := CheckSecret(secret); err != nil {
		return fmt.Errorf("auth.jwt.secret %w", err)
	}
	return nil
}

// numericDate is seconds since 1970, or 0 if absent.
type numericDate float64

func (d numericDate) time() time.Time {
	// A century is as good as for ever, and keeps a timer's arithmetic from overflowing.
	const century = 100 * 365 * 24 * 3600
	return time.UnixMilli(int64(1000 * max(0, min(float64(d), float64(time.Now().Unix()+century)))))
}

// claims are the members of a token that the bridge reads.
type claims struct {
	Subject   string      `json:"sub"`
	Issuer    string      `json:"iss,omitzero"`
	Audience  any         `json:"aud,omitempty"`
	IssuedAt  numericDate `json:"iat,omitzero"`
	NotBefore numericDate `json:"nbf,omitzero"`
	Expires   numericDate `json:"exp"`
	Role      string      `json:"role,omitzero"`
	Grants    []string    `json:"grants,omitempty"`
	// Confirmation binds the token to a key of its holder.
	Confirmation *struct {
		Thumbprint string `json:"jkt"`
	} `json:"cnf,omitzero"`
}

func (c *claims) issued() int64 { return c.IssuedAt.time().Unix() }

func (c *claims) addressedTo(audience string) bool {
	list, _ := c.Audience.([]any)
	return c.Audience == any(audience) || slices.Contains(list, any(audience))
}

// verify returns the claims of a token that is genuine, ours and in date.
func (t *tokens) verify(ctx context.Context, text string) (*claims, error) {
	header, ok := protectedHeader(text)
	if !ok {
		return nil, unauthorized("the token is not a signed JWT")
	}
	payload, err := t.verifiedPayload(ctx, text, header)
	if err != nil {
		return nil, err
	}
	var c claims
	if err := json.Unmarshal(payload, &c); err != nil {
		return nil, unauthorized("the token's claims are not valid: %s", jsonFault(err))
	}
	if err := CheckIdentity(c.Subject); err != nil {
		return nil, unauthorized("the token's sub is not valid: %v", err)
	}
	now := time.Now()
	switch soon := now.Add(clockSkew); {
	case t.Issuer != "" && c.Issuer != t.Issuer:
		return nil, unauthorized("the token's iss is not auth.jwt.issuer")
	case t.Audience != "" && !c.addressedTo(t.Audience):
		return nil, unauthorized("the token's aud does not name auth.jwt.audience")
	case c.Expires == 0:
		return nil, unauthorized("the token has no exp")
	case c.NotBefore.time().After(soon):
		return nil, unauthorized("the token is not valid yet (nbf)")
	case c.IssuedAt.time().After(soon):
		return nil, unauthorized("the token's iat is in the future; it counts seconds")
	case !c.Expires.time().After(now):
		return nil, port.Refuse(port.Expired, "the token has expired")
	}
	return &c, nil
}

func (t *tokens) verifiedPayload(ctx context.Context, text string, header jws.Headers) ([]byte, error) {
	if t.provider != nil {
		return t.provider.verify(ctx, text, header)
	}
	payload, ok := verifySignature(text, header, t.fixed)
	if !ok {
		return nil, errSignature
	}
	return payload, nil
}

// jsonFault names the member at fault but not its value, which the library's own
// message may quote.
func jsonFault(err error) string {
	if e, ok := errors.AsType[*json.SemanticError](err); ok && e.JSONPointer != "" {
		return fmt.Sprintf("%.40q has the wrong JSON type", e.JSONPointer[1:])
	}
	return "it is not a JSON object"
}

// Claims are what [Mint] puts in a token.
type Claims struct {
	Subject string
	Role    string
	// Grants are each topic or topic:subject.
	Grants []string
	TTL    time.Duration
}

// Mint signs a token that a Gate with the same options accepts.
func Mint(opts JWTOptions, c Claims) (string, error) {
	switch {
	case opts.Secret == "":
		return "", errors.New("minting a token needs auth.jwt.secret")
	case opts.RequireDPoP:
		return "", errors.New("auth.jwt.require_dpop is on, so the bridge would refuse a token that is bound to no key")
	case c.TTL < time.Second:
		return "", errors.New("the token's lifetime must be at least 1s")
	}
	for _, err := range []error{checkSecret(opts.Secret), CheckIdentity(c.Subject), checkGrants(c.Grants)} {
		if err != nil {
			return "", err
		}
	}
	now := time.Now()
	payload, err := json.Marshal(claims{
		Subject: c.Subject, Role: c.Role, Grants: c.Grants, Issuer: opts.Issuer, Audience: opts.Audience,
		IssuedAt: numericDate(now.Unix()), Expires: numericDate(now.Add(c.TTL).Unix()),
	})
	if err != nil {
		return "", fmt.Errorf("encode the claims: %w", err)
	}
	header := jws.NewHeaders()
	if err := header.Set(jws.TypeKey, "JWT"); err != nil {
		return "", err
	}
	signed, err := jws.Sign(payload, jws.WithKey(jwa.HS256(), []byte(opts.Secret), jws.WithProtectedHeaders(header)))
	return string(signed), err
}

func checkGrants(grants []string) error {
	for _, grant := range grants {
		topic, subject, narrowed := strings.Cut(grant, ":")
		err := port.CheckTopic(topic)
		if err == nil && narrowed {
			err = port.CheckSubject(subject)
		}
		if err != nil {
			return fmt.Errorf("the grant %.60q is not topic or topic:subject: %w", grant, err)
		}
	}
	return nil
}
