package auth

import (
	"crypto"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// proofWindow is how far a proof's iat may lie from now, either way. The store
// must remember a proof for longer than both sides together.
const proofWindow = time.Minute

// checkBinding holds a token to the way it must be presented (RFC 9449). For a
// bound token it returns the name of its proof, which has yet to be spent.
func (g *Gate) checkBinding(r *http.Request, token token, c *claims) (string, error) {
	bound := c.Confirmation != nil
	switch {
	case bound && c.Confirmation.Thumbprint == "":
		return "", unauthorized("the token's cnf has no jkt, the only binding that the bridge can check")
	case bound && token.scheme != dpop:
		return "", unauthorized("the token is bound to a key; send it as Authorization: DPoP with a proof")
	case !bound && (token.scheme == dpop || g.tokens.RequireDPoP):
		return "", unauthorized("DPoP needs a token that is bound to a key by cnf.jkt")
	case !bound:
		return "", nil
	}

	proofs := r.Header.Values("DPoP")
	if len(proofs) != 1 {
		return "", unauthorized("the request needs exactly one DPoP header")
	}
	p, err := verifyProof(proofs[0], c.Confirmation.Thumbprint)
	if err != nil {
		return "", err
	}
	hash := sha256.Sum256([]byte(token.text))
	switch at, path := g.site.address(r); {
	case p.ID == "":
		return "", unauthorized("the DPoP proof has no jti")
	case p.Method != r.Method:
		return "", unauthorized("the DPoP proof's htm is not the request's method")
	case !p.addresses(at, path):
		return "", unauthorized("the DPoP proof's htu is not this address; behind a proxy, set public_url")
	case time.Since(p.IssuedAt.time()).Abs() > proofWindow:
		return "", unauthorized("the DPoP proof's iat is more than a minute from now")
	case p.TokenHash != base64.RawURLEncoding.EncodeToString(hash[:]):
		return "", unauthorized("the DPoP proof's ath is not the token's hash")
	}
	return c.Confirmation.Thumbprint + "." + p.ID, nil
}

// proof is the claims of a DPoP proof.
type proof struct {
	ID        string      `json:"jti"`
	Method    string      `json:"htm"`
	URL       string      `json:"htu"`
	IssuedAt  numericDate `json:"iat"`
	TokenHash string      `json:"ath"`
}

func (p *proof) addresses(at origin, path string) bool {
	u, err := url.Parse(p.URL)
	if err != nil {
		return false
	}
	o, ok := originOf(u)
	return ok && o == at && u.Path == path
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
	holder, ok := header.JWK()
	if !ok {
		return nil, unauthorized("the DPoP proof has no jwk")
	}
	k, err := publicKey(holder)
	if err != nil {
		return nil, unauthorized("the DPoP proof's jwk is not a public key for signatures")
	}
	if sum, err := holder.Thumbprint(crypto.SHA256); err != nil || base64.RawURLEncoding.EncodeToString(sum) != thumbprint {
		return nil, unauthorized("the DPoP proof's key is not the one that the token is bound to")
	}
	payload, ok := verifySignature(text, header, []key{k})
	if !ok {
		return nil, unauthorized("the DPoP proof's signature does not match its key")
	}
	var p proof
	if err := json.Unmarshal(payload, &p); err != nil {
		return nil, unauthorized("the DPoP proof's claims are not valid: %s", jsonFault(err))
	}
	return &p, nil
}
