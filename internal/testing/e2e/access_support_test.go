package e2e

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jwk"
	"github.com/lestrrat-go/jwx/v3/jws"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

const (
	accessSecret = "the-secret-that-signs-access-tokens"
	accessJWT    = "jwt: {secret: " + accessSecret + "}"
	accessTopics = `
topics:
  - {name: news, reach: published}
  - {name: mail}
  - {name: inbox, owner: subject}
  - {name: orders, reach: consented}
  - {name: alerts, reach: role, roles: [staff]}
`
	subprotocol = "Sec-WebSocket-Protocol"
)

var accessEvent = rig.Insert("k", "1")

// accessSettings has a topic of every reach. auth is the inside of the auth section.
func accessSettings(auth string) string { return "auth: {" + auth + "}" + accessTopics }

// members are those of a JSON object.
type members = map[string]any

func orPanic[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// claimsOf returns the claims of a token issued now. A nil in changes removes one.
func claimsOf(identity string, changes members) members {
	claims := members{"sub": identity, "iss": "app", "iat": time.Now().Unix(), "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, v any) bool { return v == nil })
	return claims
}

func signJWT(algorithm jwa.SignatureAlgorithm, key any, header, claims members) string {
	protected := jws.NewHeaders()
	for name, value := range header {
		orPanic(0, protected.Set(name, value))
	}
	return string(orPanic(jws.Sign(orPanic(json.Marshal(claims)), jws.WithKey(algorithm, key, jws.WithProtectedHeaders(protected)))))
}

func tokenOf(identity string, changes members) string {
	return signJWT(jwa.HS256(), []byte(accessSecret), nil, claimsOf(identity, changes))
}

func asBearer(token string) []string { return []string{"Authorization", "Bearer " + token} }

func grantedTo(identity string, grants ...string) []string {
	return asBearer(tokenOf(identity, members{"grants": grants}))
}

func newSigningKey() *ecdsa.PrivateKey {
	return orPanic(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
}

// asDPoP binds a token to a new key, and returns it with the headers of one request to url.
func asDPoP(claims members, url string) (token string, header []string) {
	key, encode := newSigningKey(), base64.RawURLEncoding.EncodeToString
	public := orPanic(jwk.Import(key.Public()))
	claims = maps.Clone(claims)
	claims["cnf"] = members{"jkt": encode(orPanic(public.Thumbprint(crypto.SHA256)))}
	token = signJWT(jwa.HS256(), []byte(accessSecret), nil, claims)
	hash := sha256.Sum256([]byte(token))
	proof := signJWT(jwa.ES256(), key, members{"typ": "dpop+jwt", "jwk": public},
		members{"jti": rand.Text(), "htm": "GET", "htu": url, "iat": time.Now().Unix(), "ath": encode(hash[:])})
	return token, []string{"Authorization", "DPoP " + token, "DPoP", proof}
}

// cookieApp is an app with sessions, behind auth.callback.
type cookieApp struct {
	*httptest.Server

	mu       sync.Mutex
	sessions map[string]members // by Cookie or Authorization header
	allowed  map[string]bool    // by "identity topic:subject"
	instead  http.HandlerFunc
}

func startCookieApp(t *testing.T) *cookieApp {
	a := &cookieApp{sessions: map[string]members{}, allowed: map[string]bool{}}
	a.Server = httptest.NewServer(a)
	t.Cleanup(a.Close)
	return a
}

func (a *cookieApp) setting() string { return `callback: {url: "` + a.URL + `", timeout: 30s}` }

func (a *cookieApp) change(f func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	f()
}

// signIn returns the header of a new session.
func (a *cookieApp) signIn(user members) []string {
	cookie := "sid=" + rand.Text()
	a.change(func() { a.sessions[cookie] = user })
	return []string{"Cookie", cookie}
}

func (a *cookieApp) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var q struct{ Action, Identity, Topic, Subject string }
	_ = json.NewDecoder(r.Body).Decode(&q)
	a.mu.Lock()
	instead, user := a.instead, a.sessions[r.Header.Get("Cookie")+r.Header.Get("Authorization")]
	allow := a.allowed[q.Identity+" "+q.Topic+":"+q.Subject]
	a.mu.Unlock()
	switch {
	case instead != nil:
		instead(w, r)
	case q.Action == "subscribe":
		_ = json.NewEncoder(w).Encode(members{"allow": allow})
	case user == nil:
		w.WriteHeader(http.StatusUnauthorized)
	default:
		_ = json.NewEncoder(w).Encode(user)
	}
}

// administer posts a grant or a revocation. An empty topic or subject is left out.
func administer(t testing.TB, b *rig.Bridge, action, identity, topic, subject string) {
	t.Helper()
	body := members{"identity": identity, "topic": topic, "subject": subject}
	maps.DeleteFunc(body, func(_ string, v any) bool { return v == "" })
	if r := b.Keyed("POST", "/admin/"+action, string(orPanic(json.Marshal(body)))); r.Status != http.StatusNoContent {
		t.Fatalf("%s %v: got %d %s", action, body, r.Status, r.Body)
	}
}

// subscribedTo opens a plain socket whose one subscription must be accepted.
func subscribedTo(b *rig.Bridge, topic string, header ...string) *rig.Socket {
	s := b.Dial("topic="+topic, header...)
	s.Expect("subscribed")
	return s
}

func wantWithdrawn(t *testing.T, s *rig.Socket) {
	t.Helper()
	if f := s.Expect("unsubscribed"); f.Reason != "reach_revoked" {
		t.Errorf("got %s", f.Raw)
	}
	s.ExpectClose(4403)
}
