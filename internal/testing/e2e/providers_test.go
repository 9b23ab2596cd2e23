package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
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
	"Supabase": {`{"iss":"https://PROJECT.supabase.co/auth/v1","sub":"u1","aud":"authenticated","role":"authenticated","aal":"aal1",
		"amr":[{"method":"password","timestamp":1}],"app_metadata":{"provider":"email","roles":["staff"],"tenant":"t1"},
		"user_metadata":{"roles":["owner"],"tenant":"t2"},"is_anonymous":false}`, "/app_metadata/tenant", "aud"},
	"Clerk": {`{"iss":"https://FRONTEND_API","sub":"u1","azp":"https://YOUR_APP","fva":[3,-1],"sid":"sess_1","v":2,
		"o":{"id":"t1","slg":"acme","rol":"staff","per":"read","fpm":"1"}}`, "/o/id", "azp"},
}

func TestTheManualsSettingsAcceptEachProvidersToken(t *testing.T) {
	t.Parallel()
	key := orPanic(rsa.GenerateKey(rand.Reader, 2048))
	public := orPanic(jwk.Import(key.Public()))
	orPanic(0, public.Set("kid", "1"))
	keys := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(members{"keys": []any{public}})
	}))
	t.Cleanup(keys.Close)
	natsURL := rig.StartNATS(t).URL

	sections := regexp.MustCompile("(?s)## (\\w+)\n\n```yaml\n(.*?)```").FindAllStringSubmatch(filesText(t, "docs/providers.md"), -1)
	if len(sections) != len(providerTokens) {
		t.Fatalf("the manual has %d providers, and this test %d", len(sections), len(providerTokens))
	}
	for _, section := range sections {
		t.Run(section[1], func(t *testing.T) {
			p := providerTokens[section[1]]
			b := rig.StartBridge(t, natsURL, regexp.MustCompile(`jwks_url: \S+`).ReplaceAllString(section[2], "jwks_url: "+keys.URL)+`
topics:
  - {name: inbox, owner: subject}
  - {name: alerts, reach: role, roles: [staff]}
  - {name: billing, reach: role, roles: [owner]}
  - {name: issues, reach: consented, grant_from_claims: ["{`+p.tenant+`}"]}
`)
			var claims members
			orPanic(0, json.Unmarshal([]byte(p.claims), &claims))
			claims["iat"], claims["exp"] = time.Now().Unix(), time.Now().Add(time.Hour).Unix()
			header := asBearer(signJWT(jwa.RS256(), key, members{"kid": "1"}, claims))
			for _, topic := range []string{"inbox:u1", "alerts", "issues:t1"} {
				subscribedTo(b, topic, header...).Close()
			}
			for _, topic := range []string{"inbox:u2", "billing", "issues:t2", "issues"} {
				b.Dial("topic="+topic, header...).ExpectClose(4403)
			}
			claims[p.audience] = "another app"
			b.Get("/head", asBearer(signJWT(jwa.RS256(), key, members{"kid": "1"}, claims))...).WantProblem(t, 401, p.audience)
		})
	}
}
