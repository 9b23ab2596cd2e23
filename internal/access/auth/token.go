package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/lestrrat-go/jwx/v3/jws"
	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

const (
	minSecretBytes = 32
	// clockSkew is how far ahead of ours an issuer's clock may run. It is short, because a token that
	// is dated in the future, and that no bridge has accepted yet, counts as newer than a revocation.
	clockSkew = 30 * time.Second
)

// JWTOptions say how tokens are verified. Exactly one of Secret, PublicKey and
// JWKSURL is set.
type JWTOptions struct {
	Secret string
	// PreviousSecrets are still accepted, so that a rotation refuses nobody.
	PreviousSecrets []string
	// PublicKey is a public key or a certificate in PEM.
	PublicKey []byte
	JWKSURL   string
	// Issuer and Audience, unless empty, must be the token's. Without Audience, a token must have no aud.
	Issuer, Audience string
	// A token must match every rule of Require, and none of Refuse.
	Require, Refuse ClaimRules
	// RequireDPoP refuses tokens that are not bound to a key.
	RequireDPoP bool
	Claims      ClaimPointers
	// GrantTemplates make further grants from a token's claims.
	GrantTemplates []GrantTemplate
}

// tokens verifies JWTs.
type tokens struct {
	JWTOptions
	fixedKeys        []key     // from the settings
	provider         *provider // with a JWKS URL, instead of fixedKeys
	log              *slog.Logger
	audienceWarnings rate.Sometimes
}

func newTokens(opts JWTOptions, log *slog.Logger) (*tokens, error) {
	opts.Claims = opts.Claims.withDefaults()
	t := &tokens{JWTOptions: opts, log: log, audienceWarnings: rate.Sometimes{Interval: time.Minute}}
	var err error
	switch secret, public, jwks := opts.Secret != "", opts.PublicKey != nil, opts.JWKSURL != ""; {
	case secret && !public && !jwks:
		t.fixedKeys = []key{secretKey(opts.Secret)}
		err = checkSecret("auth.jwt.secret", opts.Secret)
	case public && !secret && !jwks:
		t.fixedKeys, err = pemKeys(opts.PublicKey)
	case jwks && !secret && !public:
		t.provider, err = newProvider(opts, log)
	default:
		err = errors.New("auth.jwt needs exactly one of secret, public_key_file and jwks_url")
	}
	for _, secret := range opts.PreviousSecrets {
		t.fixedKeys = append(t.fixedKeys, secretKey(secret))
		err = cmp.Or(err, checkSecret("each of auth.jwt.previous_secrets", secret))
	}
	return t, err
}

func checkSecret(setting, secret string) error {
	if err := CheckSecret(secret); err != nil {
		return fmt.Errorf("%s %w", setting, err)
	}
	return nil
}

// claims are what the bridge takes from a verified token.
type claims struct {
	identity      string
	roles, grants []string
	unfilled      []access.UnfilledClaim
	info          access.Info
	issuedAt      numericDate
	expires       numericDate
	signer        access.Signer // nil for a key from the settings, which cannot be withdrawn without a restart
	// bound is set if the token has a cnf claim, which binds it to a key of its
	// holder. thumbprint is that key's, if the binding is DPoP's.
	bound      bool
	thumbprint string
}

// verify returns the claims of a token that has a valid signature, is meant for
// this bridge and has not expired.
func (t *tokens) verify(ctx context.Context, text string) (*claims, error) {
	header, ok := protectedHeader(text)
	if !ok {
		return nil, unauthorized("the token is not a signed JWT")
	}
	payload, signer, err := t.verifiedPayload(ctx, text, header)
	if err != nil {
		return nil, err
	}
	set, ok := parseClaimSet(payload)
	if !ok {
		return nil, unauthorized("the token's claims are not a JSON object")
	}
	c, err := t.validate(set)
	if err != nil {
		return nil, err
	}
	if c.grants, c.unfilled, err = grantsFromClaims(t.GrantTemplates, set); err != nil {
		return nil, err
	}
	if grants := set.at(t.Claims.Grants); grants.kind() == '[' {
		c.grants = append(c.grants, grants.asStrings()...)
	}
	c.signer = signer
	c.roles = set.at(t.Claims.Roles).asStrings()
	c.info = access.NewInfo(set.at("/info").text)
	c.bound = !set.at("/cnf").absent()
	c.thumbprint, _ = set.at("/cnf/jkt").asString()
	return c, nil
}

func (t *tokens) verifiedPayload(ctx context.Context, text string, header jws.Headers) ([]byte, access.Signer, error) {
	if t.provider != nil {
		return t.provider.verify(ctx, text, header)
	}
	payload, signedBy := verifySignature(text, header, t.fixedKeys)
	if signedBy == nil {
		return nil, nil, errSignature
	}
	return payload, nil, nil
}

// validate reads and checks the claims that can refuse a token.
func (t *tokens) validate(set claimSet) (_ *claims, err error) {
	var c claims
	var notBefore numericDate
	if err := cmp.Or(
		set.decode(t.Claims.Identity, &c.identity), set.decode("/exp", &c.expires),
		set.decode("/iat", &c.issuedAt), set.decode("/nbf", &notBefore),
	); err != nil {
		return nil, unauthorized("the token's claims are not valid: %v", err)
	}
	if err := access.CheckIdentity(c.identity); err != nil {
		return nil, unauthorized("the token's %.40s is not valid: %v", claimName(t.Claims.Identity), err)
	}
	defer func() { err = access.RefuseAs(c.identity, err) }()
	if err := t.checkIssuerAndAudience(set); err != nil {
		return nil, err
	}
	if err := t.checkRules(set); err != nil {
		return nil, err
	}
	now := time.Now()
	switch issuerNowAtMost := now.Add(clockSkew); {
	case c.expires == 0:
		return nil, unauthorized("the token has no exp")
	case notBefore.time().After(issuerNowAtMost):
		return nil, unauthorized("the token is not valid yet (nbf)")
	case c.issuedAt.time().After(issuerNowAtMost):
		return nil, unauthorized("the token's iat is in the future; it counts seconds")
	case !c.expires.time().After(now):
		return nil, refusal.New(refusal.Expired, "the token has expired")
	}
	return &c, nil
}

// checkIssuerAndAudience refuses a token that is from another issuer, or for another recipient.
func (t *tokens) checkIssuerAndAudience(set claimSet) error {
	issuer, _ := set.at("/iss").asString()
	switch audience := set.at(t.Claims.Audience); {
	case t.Issuer != "" && issuer != t.Issuer:
		return unauthorized("the token's iss is not auth.jwt.issuer")
	case t.Audience != "" && !slices.Contains(audience.asStrings(), t.Audience):
		return unauthorized("the token's %.40s does not name auth.jwt.audience", claimName(t.Claims.Audience))
	case t.Audience == "" && !audience.absent():
		// An app may sign other things with the same key, such as links in emails (RFC 7519, section 4.1.3).
		if names := audience.asStrings(); len(names) > 0 {
			t.audienceWarnings.Do(func() {
				t.log.Warn("refused a token that has aud, because auth.jwt.audience is not set; if such tokens are meant for the bridge, add this line under auth.jwt",
					"line", fmt.Sprintf("audience: '%.200s'", strings.ReplaceAll(names[0], "'", "''")))
			})
		}
		return unauthorized("the token has an aud, and auth.jwt.audience is not set")
	}
	return nil
}
