package e2e

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jwk"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// providerTokens have the shape of each provider's access tokens. Each is for the
// identity u1 with the role staff, and tenant is the claim that holds t1.
var providerTokens = map[string]struct{ claims, tenant, audience string }{
	"Auth0": {`{"iss":"https://TENANT.auth0.com/","sub":"u1","aud":["API_IDENTIFIER","https://TENANT.auth0.com/userinfo"],
		"azp":"spa","scope":"openid profile","org_id":"t1","permissions":["read:issues","staff"]}`, "/org_id", "aud"},
	"Keycloak": {`{"iss":"https://HOST/realms/REALM","sub":"u1","aud":"account","azp":"CLIENT_ID","typ":"Bearer","organization":["t1"],
		"realm_access":{"roles":["offline_access","staff"]},"resource_access":{"account":{"roles":["view-profile"]}}}`, "/organization", "azp"},
	"Cognito": {`{"iss":"https://cognito-idp.REGION.amazonaws.com/POOL_ID","sub":"u1","client_id":"CLIENT_ID","token_use":"access",
		"cognito:groups":["staff","t1"],"scope":"openid","username":"ann","version":2}`, "/cognito:groups", "client_id"},
	"Entra": {`{"iss":"https://login.microsoftonline.com/TENANT_ID/v2.0","sub":"pairwise","oid":"u1","aud":"API_CLIENT_ID","azp":"spa",
		"tid":"TENANT_ID","groups":["t1"],"roles":["staff"],"scp":"access_as_user","ver":"2.0"}`, "/groups", "aud"},
	"Supabase": {`{"iss":"https://PROJECT.supabase.co/auth/v1","sub":"u1","aud":"authenticated","role":"authenticated","aal":"aal2",
		"amr":[{"method":"password","timestamp":1}],"app_metadata":{"provider":"email","roles":["staff"],"tenant":"t1"},
		"user_metadata":{"roles":["owner"],"tenant":"t2"},"is_anonymous":false}`, "/app_metadata/tenant", "aud"},
	"Clerk": {`{"iss":"https://FRONTEND_API","sub":"u1","azp":"https://YOUR_APP","fva":[3,-1],"sid":"sess_1","v":2,
		"o":{"id":"t1","slg":"acme","rol":"staff","per":"read","fpm":"1"}}`, "/o/id", "azp"},
}

// unfit holds, by provider, claims that make a token one that must not be admitted.
var unfit = map[string]members{
	"Keycloak": {"typ": "ID"},
	"Cognito":  {"token_use": "id"},
	"Supabase": {"aal": "aal1", "is_anonymous": true},
	"Clerk":    {"sts": "pending"},
}

// publishKeys serves a key set of a provider's shape, and returns its address and a function that signs as the provider does.
func publishKeys(t *testing.T, provider string) (url string, sign func(claims members) []string) {
	var key crypto.Signer = orPanic(rsa.GenerateKey(rand.Reader, 2048))
	algorithm := jwa.RS256()
	if provider == "Supabase" {
		key, algorithm = orPanic(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), jwa.ES256()
	}
	const kid = "a+key/id="
	published := func(extra members) (fields members) {
		orPanic(0, json.Unmarshal(orPanic(json.Marshal(orPanic(jwk.Import(key.Public())))), &fields))
		fields["kid"], fields["use"] = kid, "sig"
		maps.Copy(fields, extra)
		return fields
	}
	// The certificate expired long ago, which must not matter.
	chain := [][]byte{orPanic(x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key.Public(), key))}
	header, keys := members{"kid": kid, "typ": "JWT"}, []members{published(members{"alg": "RS256"})}
	switch provider {
	case "Auth0":
		header["typ"], keys = "at+jwt", []members{published(members{"alg": "RS256", "x5c": chain, "x5t": "dGh1bWI"})}
	case "Keycloak":
		keys = []members{
			published(members{"kid": "for-encryption", "use": "enc", "alg": "RSA-OAEP", "x5c": chain}),
			published(members{"alg": "RS256", "x5c": chain, "x5t": "dGh1bWI", "x5t#S256": "dGh1bWI"}),
		}
	case "Entra":
		keys = []members{published(members{"x5c": chain, "x5t": kid, "issuer": "https://login.microsoftonline.com/TENANT_ID/v2.0"})}
	case "Supabase":
		keys = []members{published(members{"alg": "ES256", "key_ops": []string{"verify"}, "ext": true})}
	case "Clerk":
		header["cat"] = "cl_category"
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(members{"keys": keys})
	}))
	t.Cleanup(server.Close)
	return server.URL, func(claims members) []string { return asBearer(signJWT(algorithm, key, header, claims)) }
}

func TestTheManualsSettingsAcceptEachProvidersToken(t *testing.T) {
	t.Parallel()
	natsURL := rig.StartNATS(t).URL

	sections := regexp.MustCompile("(?s)### (\\w+)\n\n```yaml\n(.*?)```").FindAllStringSubmatch(filesText(t, "docs/login.md"), -1)
	if len(sections) != len(providerTokens) {
		t.Fatalf("the manual has %d providers, and this test %d", len(sections), len(providerTokens))
	}
	for _, section := range sections {
		t.Run(section[1], func(t *testing.T) {
			p := providerTokens[section[1]]
			keys, sign := publishKeys(t, section[1])
			b := rig.StartBridge(t, natsURL, regexp.MustCompile(`jwks_url: \S+`).ReplaceAllString(section[2], "jwks_url: "+keys)+`
topics:
  - {name: inbox, owner: subject}
  - {name: alerts, reach: role, roles: [staff]}
  - {name: billing, reach: role, roles: [owner]}
  - {name: issues, reach: consented, grant_from_claims: ["{`+p.tenant+`}"]}
`)
			var claims members
			orPanic(0, json.Unmarshal([]byte(p.claims), &claims))
			claims["iat"], claims["exp"] = time.Now().Unix(), time.Now().Add(time.Hour).Unix()
			header := sign(claims)
			for _, topic := range []string{"inbox:u1", "alerts", "issues:t1"} {
				subscribedTo(b, topic, header...).Close()
			}
			for _, topic := range []string{"inbox:u2", "billing", "issues:t2", "issues"} {
				b.Dial("topic="+topic, header...).ExpectClose(4403)
			}
			for name, value := range unfit[section[1]] {
				changed := maps.Clone(claims)
				changed[name] = value
				b.Get("/head", sign(changed)...).WantProblem(t, 401, name)
			}
			claims[p.audience] = "another app"
			b.Get("/head", sign(claims)...).WantProblem(t, 401, p.audience)
		})
	}
}
