package auth

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jwk"

	"github.com/jetbridge/jetbridge/internal/refusal"
)

// holder has a key, and a token that is bound to it.
type holder struct {
	key   *ecdsa.PrivateKey
	token string
}

func newHolder() holder {
	key := newECKey()
	thumbprint := must(must(jwk.Import(key.Public())).Thumbprint(crypto.SHA256))
	return holder{key, annasToken(object{"cnf": object{"jkt": base64.RawURLEncoding.EncodeToString(thumbprint)}})}
}

func (h holder) proof(header, claims object) string {
	hash := sha256.Sum256([]byte(h.token))
	return sign(jwa.ES256(), h.key,
		with(object{"typ": "dpop+jwt", "jwk": must(jwk.Import(h.key.Public()))}, header),
		with(object{"jti": rand.Text(), "htm": "GET", "htu": "http://bridge.test/events", "iat": in(0), "ath": base64.RawURLEncoding.EncodeToString(hash[:])}, claims))
}

func (h holder) presents(proof string) *http.Request {
	return request("Authorization", "DPoP "+h.token, "DPoP", proof)
}

func TestDPoP(t *testing.T) {
	g, l := newGate(t, Options{JWT: &JWTOptions{Secret: secret}})
	h := newHolder()
	thief := holder{newECKey(), h.token}
	used := h.proof(nil, nil)
	judge(t, g, h.presents(used), accepted, "")

	for name, c := range map[string]struct {
		r      *http.Request
		reason string
	}{
		"replayed":             {h.presents(used), "used before"},
		"as Bearer":            {request("Authorization", "Bearer "+h.token, "DPoP", h.proof(nil, nil)), "bound to a key"},
		"as a subprotocol":     {request("Sec-WebSocket-Protocol", "bearer."+h.token), "bound to a key"},
		"an unbound token":     {holder{h.key, annasToken(nil)}.presents(h.proof(nil, nil)), "cnf.jkt"},
		"no proof":             {request("Authorization", "DPoP "+h.token), "exactly one"},
		"two proofs":           {request("Authorization", "DPoP "+h.token, "DPoP", h.proof(nil, nil), "DPoP", h.proof(nil, nil)), "exactly one"},
		"another key":          {h.presents(thief.proof(nil, nil)), "not the one"},
		"a borrowed jwk":       {h.presents(thief.proof(object{"jwk": must(jwk.Import(h.key.Public()))}, nil)), "signature"},
		"no jwk":               {h.presents(h.proof(object{"jwk": nil}, nil)), "no jwk"},
		"a private jwk":        {h.presents(h.proof(object{"jwk": must(jwk.Import(h.key))}, nil)), "proof"},
		"another typ":          {h.presents(h.proof(object{"typ": "JWT"}, nil)), "typ"},
		"no jti":               {h.presents(h.proof(nil, object{"jti": nil})), "jti"},
		"another method":       {h.presents(h.proof(nil, object{"htm": "POST"})), "htm"},
		"old":                  {h.presents(h.proof(nil, object{"iat": in(-90 * time.Second)})), "iat"},
		"made for later":       {h.presents(h.proof(nil, object{"iat": in(5 * time.Minute)})), "iat"},
		"for no token":         {h.presents(h.proof(nil, object{"ath": nil})), "ath"},
		"for another token":    {h.presents(holder{h.key, annasToken(nil)}.proof(nil, nil)), "ath"},
		"not a JWT in the end": {h.presents("a.b.c"), "not a signed JWT"},
	} {
		t.Run(name, func(t *testing.T) { judge(t, g, c.r, refusal.Unauthorized, c.reason) })
	}
	if len(l.spent) != 1 {
		t.Errorf("refused proofs reached the store: %v", l.spent)
	}
	l.spendErr = errors.New("timeout")
	judge(t, g, h.presents(h.proof(nil, nil)), refusal.Unavailable, "")

	strict, _ := newGate(t, Options{JWT: &JWTOptions{Secret: secret, RequireDPoP: true}})
	judge(t, strict, bearing(annasToken(nil)), refusal.Unauthorized, "DPoP")
	judge(t, strict, h.presents(h.proof(nil, nil)), accepted, "")
}

func TestAProofNamesTheAddressThatTheClientUsed(t *testing.T) {
	h := newHolder()
	for _, c := range []struct {
		public, base, arrives string
		good, bad             []string
	}{{
		arrives: "http://bridge.test/events?topic=orders",
		good:    []string{"http://bridge.test/events", "ws://bridge.test/events", "HTTP://Bridge.Test:80/events?since=1#x"},
		bad:     []string{"https://bridge.test/events", "http://other.test/events", "http://bridge.test:81/events", "http://bridge.test/head", "/events", ""},
	}, {
		base: "/rt", arrives: "https://bridge.test:8443/rt/state/orders/caf%C3%A9",
		good: []string{"https://bridge.test:8443/rt/state/orders/caf%c3%a9"},
		bad:  []string{"http://bridge.test:8443/rt/state/orders/caf%C3%A9", "https://bridge.test:8443/state/orders/caf%C3%A9"},
	}, {
		public: "https://app.test/realtime/", base: "/rt", arrives: "http://127.0.0.1:8080/rt/events",
		good: []string{"https://app.test/realtime/events", "wss://app.test:443/realtime/events"},
		bad:  []string{"http://127.0.0.1:8080/rt/events", "ws://app.test/realtime/events", "https://app.test/rt/events"},
	}} {
		g, _ := newGate(t, Options{PublicURL: c.public, BasePath: c.base, JWT: &JWTOptions{Secret: secret}})
		addressed := func(htu string) *http.Request {
			return requestTo(c.arrives, "Authorization", "DPoP "+h.token, "DPoP", h.proof(nil, object{"htu": htu}))
		}
		for _, htu := range c.good {
			t.Run(htu, func(t *testing.T) { judge(t, g, addressed(htu), accepted, "") })
		}
		for _, htu := range c.bad {
			t.Run(htu, func(t *testing.T) { judge(t, g, addressed(htu), refusal.Unauthorized, "htu") })
		}
	}
}
