package auth

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"math/big"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"pgregory.net/rapid"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

func TestClaims(t *testing.T) {
	g, _ := newGate(t, Options{Anonymous: true, JWT: &JWTOptions{Secret: secret, Issuer: "app", Audience: "bridge"}})
	for name, c := range map[string]struct {
		changes object
		code    refusal.Code
		reason  string
	}{
		"plain":                    {},
		"an audience among others": {changes: object{"aud": []string{"api", "bridge"}}},
		"an issuer slightly ahead": {changes: object{"iat": in(10 * time.Second), "nbf": in(10 * time.Second)}},
		"a fractional exp":         {changes: object{"exp": float64(in(time.Hour)) + 0.5}},
		"an exp beyond any timer":  {changes: object{"exp": 1e300}},
		"the longest identity":     {changes: object{"sub": strings.Repeat("x", access.MaxIdentityBytes)}},
		"too long an identity":     {object{"sub": strings.Repeat("x", access.MaxIdentityBytes+1)}, refusal.Unauthorized, "longer"},
		"wrong issuer":             {object{"iss": "other"}, refusal.Unauthorized, "iss"},
		"no issuer":                {object{"iss": nil}, refusal.Unauthorized, "iss"},
		"wrong audience":           {object{"aud": []any{"api", object{}}}, refusal.Unauthorized, "aud"},
		"no audience":              {object{"aud": nil}, refusal.Unauthorized, "aud"},
		"no exp":                   {object{"exp": nil}, refusal.Unauthorized, "no exp"},
		"exp in another case":      {object{"exp": nil, "EXP": in(time.Hour)}, refusal.Unauthorized, "no exp"},
		"expired":                  {object{"exp": in(-time.Second)}, refusal.Expired, "expired"},
		"expired and foreign":      {object{"exp": in(-time.Second), "iss": "other"}, refusal.Unauthorized, "iss"},
		"not valid yet":            {object{"nbf": in(time.Minute)}, refusal.Unauthorized, "nbf"},
		"iat in milliseconds":      {object{"iat": time.Now().UnixMilli()}, refusal.Unauthorized, "iat"},
		"no sub":                   {object{"sub": nil}, refusal.Unauthorized, "sub"},
		"a number as sub":          {object{"sub": 42}, refusal.Unauthorized, `"sub" has the wrong JSON type`},
		"one string as grants":     {changes: object{"grants": "orders"}},
		"bound to a certificate":   {object{"cnf": object{"x5t#S256": "x"}}, refusal.Unauthorized, "jkt"},
	} {
		t.Run(name, func(t *testing.T) {
			token := sign(jwa.HS256(), []byte(secret), nil, with(anna(object{"iss": "app", "aud": "bridge"}), c.changes))
			caller := judge(t, g, bearing(token), c.code, c.reason)
			if c.code == accepted && (caller.Identity == "" || time.Until(caller.Expires) < 59*time.Minute) {
				t.Errorf("got %+v", caller)
			}
		})
	}
}

func TestWhereATokenIsRead(t *testing.T) {
	g, _ := newGate(t, Options{JWT: &JWTOptions{Secret: secret}})
	token, other := annasToken(nil), annasToken(object{"sub": "ben"})
	const protocol = "Sec-WebSocket-Protocol"
	for name, c := range map[string]struct {
		r    *http.Request
		code refusal.Code
	}{
		"a scheme in lower case":    {r: request("Authorization", "bearer  "+token)},
		"a subprotocol":             {r: request(protocol, "jetbridge, bearer."+token)},
		"on a second header line":   {r: request(protocol, "actioncable-v1-json", protocol, "anycable-token."+token)},
		"beside a proxy's Basic":    {r: request("Authorization", "Basic eDp5", protocol, "bearer."+token)},
		"twice":                     {r: request("Authorization", "Bearer "+token, protocol, "bearer."+token)},
		"two different":             {request("Authorization", "Bearer "+token, protocol, "bearer."+other), refusal.Unauthorized},
		"respelt in its spare bits": {bearing(token[:len(token)-1] + string(token[len(token)-1]+1)), refusal.Unauthorized},
		"empty":                     {request("Authorization", "Bearer"), refusal.Unauthorized},
		"in the URL":                {requestTo("/events?token=" + token + "&access_token=" + token + "&jid=" + token), refusal.Unauthorized},
		"in a cookie":               {request("Cookie", "token="+token), refusal.Unauthorized},
	} {
		t.Run(name, func(t *testing.T) {
			if caller := judge(t, g, c.r, c.code, ""); c.code == accepted && caller.Identity != "anna" {
				t.Errorf("got %+v", caller)
			}
		})
	}
}

func publicPEM(key crypto.Signer) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(key.Public()))})
}

func unsigned(algorithm string) string {
	encode := func(v object) string { return base64.RawURLEncoding.EncodeToString(must(json.Marshal(v))) }
	return encode(object{"alg": algorithm}) + "." + encode(anna(nil)) + "."
}

func TestTheKeyDecidesTheAlgorithm(t *testing.T) {
	_, edKey, _ := ed25519.GenerateKey(rand.Reader)
	rsaKey := must(rsa.GenerateKey(rand.Reader, 2048))
	for algorithm, key := range map[jwa.SignatureAlgorithm]crypto.Signer{
		jwa.RS256(): rsaKey, jwa.PS384(): rsaKey, jwa.ES256(): newECKey(), jwa.EdDSA(): edKey,
		jwa.ES512(): must(ecdsa.GenerateKey(elliptic.P521(), rand.Reader)),
	} {
		t.Run(algorithm.String(), func(t *testing.T) {
			public := publicPEM(key)
			g, _ := newGate(t, Options{Anonymous: true, JWT: &JWTOptions{PublicKey: public}})
			judge(t, g, bearing(sign(algorithm, key, nil, anna(nil))), accepted, "")
			for _, forged := range []string{
				unsigned("none"), unsigned("None"), unsigned(algorithm.String()),
				sign(jwa.HS256(), public, nil, anna(nil)),
				sign(jwa.HS256(), must(x509.MarshalPKIXPublicKey(key.Public())), nil, anna(nil)),
				sign(jwa.ES256(), newECKey(), nil, anna(nil)),
				sign(algorithm, key, object{"crit": []string{"x"}, "x": 1}, anna(nil)),
			} {
				judge(t, g, bearing(forged), refusal.Unauthorized, "")
			}
		})
	}
}

func TestKeyFilesAsPeopleSaveThem(t *testing.T) {
	key := newECKey()
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))})
	for name, file := range map[string]string{
		"CRLF and blank lines": "\r\n" + strings.ReplaceAll(string(publicPEM(key)), "\n", "\r\n") + "\r\n",
		"a certificate":        string(certificate),
		"after an older key":   string(publicPEM(newECKey())) + string(publicPEM(key)),
	} {
		t.Run(name, func(t *testing.T) {
			g, _ := newGate(t, Options{JWT: &JWTOptions{PublicKey: []byte(file)}})
			judge(t, g, bearing(sign(jwa.ES256(), key, nil, anna(nil))), accepted, "")
		})
	}
}

func TestBadOptionsNameTheSetting(t *testing.T) {
	private := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(newECKey()))})
	for _, c := range []struct {
		want string
		opts Options
	}{
		{"auth.anonymous", Options{}},
		{"at least 32 bytes", Options{JWT: &JWTOptions{Secret: secret[:31]}}},
		{"exactly one", Options{JWT: &JWTOptions{Secret: secret, JWKSURL: "https://id.test"}}},
		{"only public keys", Options{JWT: &JWTOptions{PublicKey: private}}},
		{"only public keys", Options{JWT: &JWTOptions{PublicKey: []byte("not PEM")}}},
		{"only public keys", Options{JWT: &JWTOptions{PublicKey: publicPEM(must(rsa.GenerateKey(rand.Reader, 1024)))}}},
		{"needs issuer and audience", Options{JWT: &JWTOptions{JWKSURL: "https://id.test"}}},
		{"auth.callback.url", Options{Callback: &CallbackOptions{URL: "localhost:3000"}}},
		{"auth.allowed_origins", Options{Anonymous: true, AllowedOrigins: []string{"https://app.*.test"}}},
		{"public_url", Options{Anonymous: true, PublicURL: "app.test"}},
	} {
		if _, err := New(c.opts); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), secret[:31]) {
			t.Errorf("want an error with %q, got %v", c.want, err)
		}
	}
}

func TestMintedTokensAreAcceptedAndAlteredOnesAreNot(t *testing.T) {
	gates := map[*JWTOptions]*guardedGate{}
	all := []*JWTOptions{{Secret: secret}, {Secret: secret, Issuer: "app", Audience: "bridge"}, {
		Secret: secret, Audience: "bridge", Claims: ClaimPointers{Identity: "/user/id", Roles: "/user/roles", Grants: "/a~1b", Audience: "/azp"},
	}}
	for _, opts := range all {
		gates[opts], _ = newGate(t, Options{Anonymous: true, JWT: opts})
	}
	rapid.Check(t, func(t *rapid.T) {
		opts := rapid.SampledFrom(all).Draw(t, "options")
		want := Claims{Identity: rapid.StringN(1, -1, 100).Draw(t, "sub"), Roles: rapid.SliceOf(rapid.String()).Draw(t, "roles"), Grants: []string{"orders:a:b"}, TTL: time.Hour}
		token, g := must(Mint(*opts, want)), gates[opts]
		c, err := g.Authenticate(bearing(token))
		if err != nil || c.Identity != want.Identity || !slices.Equal(rolesOf(c), want.Roles) || !must(g.Allow(t.Context(), c, "orders", "a:b")) {
			t.Fatalf("got %+v, %v", c, err)
		}
		altered := []byte(token)
		altered[rapid.IntRange(0, len(token)-1).Draw(t, "at")] ^= byte(rapid.IntRange(1, 255).Draw(t, "bits"))
		if c, err := g.Authenticate(bearing(string(altered))); err == nil {
			t.Fatalf("%q was accepted as %+v", altered, c)
		}
	})
}

func TestMintRefusesWhatTheBridgeWould(t *testing.T) {
	for want, c := range map[string]struct {
		opts   JWTOptions
		claims Claims
	}{
		"auth.jwt.secret": {JWTOptions{}, Claims{Identity: "anna", TTL: time.Hour}},
		"require_dpop":    {JWTOptions{Secret: secret, RequireDPoP: true}, Claims{Identity: "anna", TTL: time.Hour}},
		"lifetime":        {JWTOptions{Secret: secret}, Claims{Identity: "anna"}},
		"identity":        {JWTOptions{Secret: secret}, Claims{TTL: time.Hour}},
		"JSON object":     {JWTOptions{Secret: secret}, Claims{Identity: "anna", TTL: time.Hour, Extra: "org=1"}},
		"claim /sub":      {JWTOptions{Secret: secret}, Claims{Identity: "anna", TTL: time.Hour, Extra: `{"sub":"ben"}`}},
		"topic:subject":   {JWTOptions{Secret: secret}, Claims{Identity: "anna", TTL: time.Hour, Grants: []string{"orders:>.a"}}},
	} {
		if _, err := Mint(c.opts, c.claims); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}
