package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestASitesOwnLoginIsNotACredential(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", accessSettings("anonymous: true, "+accessJWT))
	for _, login := range []string{"Basic eDp5", "basic eDp5", `Digest username="x"`, "Negotiate YIIB", "NTLM TlRM"} {
		subscribedTo(b, "news", "Authorization", login)
		b.Dial("topic=inbox", "Authorization", login).ExpectClose(4403, "anonymous")
		subscribedTo(b, "inbox", "Authorization", login, subprotocol, "jetbridge", subprotocol, "bearer."+tokenOf("anna", nil))
		if r := b.Get("/head", "Authorization", login); r.Status != http.StatusOK {
			t.Errorf("%s: got %d %s", login, r.Status, r.Body)
		}
	}
	// A page sends any other scheme on purpose, and must learn that it has no effect.
	b.Dial("topic=news", "Authorization", "Token abc").ExpectClose(4401)
}

func TestA401NamesTheSchemeThatWouldWork(t *testing.T) {
	t.Parallel()
	natsURL := rig.StartNATS(t).URL
	b := rig.StartBridge(t, natsURL, accessSettings(accessJWT))
	strict := rig.StartBridge(t, natsURL, accessSettings("jwt: {require_dpop: true, secret: "+accessSecret+"}"))
	bound, misaddressed := asDPoP(claimsOf("anna", nil), "http://other.example/head")
	_, expired := asDPoP(claimsOf("anna", members{"exp": time.Now().Unix() - 1}), b.URL+"/head")
	_, used := asDPoP(claimsOf("anna", nil), b.URL+"/head")
	b.Get("/head", used...).Decode(t, new(any))

	for name, c := range map[string]struct {
		bridge *rig.Bridge
		header []string
		want   string
	}{
		"no token":                  {b, nil, "Bearer"},
		"a bad bearer token":        {b, asBearer("a.b.c"), "Bearer"},
		"a misaddressed proof":      {b, misaddressed, `DPoP error="invalid_dpop_proof", algs="ES256 `},
		"a proof used twice":        {b, used, `DPoP error="invalid_dpop_proof"`},
		"an expired bound token":    {b, expired, `DPoP error="invalid_token"`},
		"a bound token as Bearer":   {b, asBearer(bound), `DPoP error="invalid_token"`},
		"no token, DPoP required":   {strict, nil, `DPoP algs="`},
		"a bearer token, DPoP only": {strict, asBearer(tokenOf("anna", nil)), `DPoP error="invalid_token"`},
	} {
		r := c.bridge.Get("/head", c.header...)
		if got := r.Header.Get("WWW-Authenticate"); r.Status != http.StatusUnauthorized || !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %d with %q, want %q", name, r.Status, got, c.want)
		}
	}
}
