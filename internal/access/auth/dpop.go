package auth

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// proofWindow is how far a proof's iat may lie from now, either way. The store
// must remember a proof for more than twice this time.
const proofWindow = time.Minute

// checkBinding checks that a token is presented as RFC 9449 requires. For a bound
// token it returns the id of its proof, which the caller must record as used.
func (g *Gate) checkBinding(r *http.Request, token token, c *claims) (string, error) {
	switch {
	case c.bound && c.thumbprint == "":
		return "", unauthorized("the token's cnf has no jkt, the only binding that the bridge can check")
	case c.bound && token.scheme != dpop:
		return "", withChallenge(invalidToken, unauthorized("the token is bound to a key; send it as Authorization: DPoP with a proof"))
	case !c.bound && (token.scheme == dpop || g.tokens.RequireDPoP):
		return "", unauthorized("DPoP needs a token that is bound to a key by cnf.jkt")
	case !c.bound:
		return "", nil
	}
	id, err := g.checkProof(r, token, c.thumbprint)
	return id, withChallenge(invalidProof, err)
}

// checkProof checks the request's DPoP header, and returns the proof's id.
func (g *Gate) checkProof(r *http.Request, token token, thumbprint string) (string, error) {
	proofs := r.Header.Values("DPoP")
	if len(proofs) != 1 {
		return "", unauthorized("the request needs exactly one DPoP header")
	}
	p, err := verifyProof(proofs[0], thumbprint)
	if err != nil {
		return "", err
	}
	hash := sha256.Sum256([]byte(token.text))
	switch bridgeOrigin, path := g.site.address(r); {
	case p.ID == "":
		return "", unauthorized("the DPoP proof has no jti")
	case p.Method != r.Method:
		return "", unauthorized("the DPoP proof's htm is not the request's method")
	case !p.isFor(bridgeOrigin, path):
		return "", unauthorized("the DPoP proof's htu is not this address; behind a proxy, set public_url")
	case time.Since(p.IssuedAt.time()).Abs() > proofWindow:
		return "", unauthorized("the DPoP proof's iat is more than a minute from now")
	case p.TokenHash != base64.RawURLEncoding.EncodeToString(hash[:]):
		return "", unauthorized("the DPoP proof's ath is not the token's hash")
	}
	return thumbprint + "." + p.ID, nil
}

// proof is the claims of a DPoP proof.
type proof struct {
	ID        string      `json:"jti"`
	Method    string      `json:"htm"`
	URL       string      `json:"htu"`
	IssuedAt  numericDate `json:"iat"`
	TokenHash string      `json:"ath"`
}

// isFor reports whether the proof's htu is the address.
func (p *proof) isFor(bridgeOrigin origin, path string) bool {
	u, err := url.Parse(p.URL)
	if err != nil {
		return false
	}
	o, ok := originOf(u)
	return ok && o == bridgeOrigin && u.Path == path
}

// verifyProof returns the claims of a proof signed by the key with the thumbprint.
func verifyProof(text, thumbprint string) (*proof, error) {
	header, ok := protectedHeader(text)
	if !ok {
		return nil, unauthorized("the DPoP proof is not a signed JWT")
	}
	if typ, _ := header.Type(); !strings.EqualFold(typ, "dpop+jwt") {
		return nil, unauthorized("the DPoP proof's typ is not dpop+jwt")
	}
	holderKey, ok := header.JWK()
	if !ok {
		return nil, unauthorized("the DPoP proof has no jwk")
	}
	k, err := publicKey(holderKey)
	if err != nil {
		return nil, unauthorized("the DPoP proof's jwk is not a public key for signatures")
	}
	if k.thumbprint != thumbprint {
		return nil, unauthorized("the DPoP proof's key is not the one that the token is bound to")
	}
	payload, signedBy := verifySignature(text, header, []key{k})
	if signedBy == nil {
		return nil, unauthorized("the DPoP proof's signature does not match its key")
	}
	var p proof
	if err := json.Unmarshal(payload, &p); err != nil {
		return nil, unauthorized("the DPoP proof's claims are not valid: %s", describeJSONError(err))
	}
	return &p, nil
}

// The error parameters of a DPoP challenge. A request with no token gets no such parameter.
const (
	noToken      = ""
	invalidToken = `error="invalid_token", `
	invalidProof = `error="invalid_dpop_proof", `
)

// dpopRefusal is a refusal whose 401 asks for DPoP.
type dpopRefusal struct {
	error
	parameter string
}

func (r dpopRefusal) Unwrap() error { return r.error }

// Challenge returns the WWW-Authenticate header.
func (r dpopRefusal) Challenge() string {
	return "DPoP " + r.parameter + `algs="ES256 ES384 ES512 RS256 RS384 RS512 PS256 PS384 PS512 EdDSA"`
}

// withChallenge adds a DPoP challenge to a refusal, unless the refusal is nil or already has one.
func withChallenge(parameter string, refusal error) error {
	if _, has := errors.AsType[dpopRefusal](refusal); has || refusal == nil {
		return refusal
	}
	return dpopRefusal{refusal, parameter}
}
