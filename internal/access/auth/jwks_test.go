package auth

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jwk"

	"github.com/jetbridge/jetbridge/internal/refusal"
)

// identityProvider stands in for the network, so that a test can run on a fake clock.
type identityProvider struct {
	mu       sync.Mutex
	keys     []any
	status   int
	requests int
}

// change is for a test in which rechecks fetch the keys in the background.
func (p *identityProvider) change(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

func (p *identityProvider) RoundTrip(*http.Request) (*http.Response, error) {
	time.Sleep(100 * time.Millisecond)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests++
	w := httptest.NewRecorder()
	w.WriteHeader(p.status)
	_, err := w.Write(must(json.Marshal(object{"keys": p.keys})))
	return w.Result(), err
}

func (p *identityProvider) publish(raw any, members object) {
	key := must(jwk.Import(raw))
	for name, value := range members {
		if err := key.Set(name, value); err != nil {
			panic(err)
		}
	}
	p.keys = append(p.keys, key)
}

func providedGate(t *testing.T) (*guardedGate, *identityProvider) {
	g, _ := newGate(t, Options{JWT: &JWTOptions{JWKSURL: "https://id.test/keys", Issuer: "id", Audience: "bridge"}})
	p := &identityProvider{status: http.StatusOK}
	g.tokens.provider.client.Transport = p
	return g, p
}

func provided(algorithm jwa.SignatureAlgorithm, key any, id string) *http.Request {
	return bearing(sign(algorithm, key, object{"kid": id}, anna(object{"iss": "id", "aud": "bridge"})))
}

func TestProviderKeysRotateAndOutliveAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, p := providedGate(t)
		first, second := newECKey(), newECKey()
		p.publish(first.Public(), object{"kid": "1"})

		p.status = http.StatusNotFound
		judge(t, g, provided(jwa.ES256(), first, "1"), refusal.Unavailable, "")
		p.status = http.StatusOK
		judge(t, g, provided(jwa.ES256(), first, "1"), accepted, "")
		judge(t, g, provided(jwa.ES256(), first, "1"), accepted, "")
		p.publish(second.Public(), object{"kid": "2"})
		judge(t, g, provided(jwa.ES256(), second, "2"), accepted, "")
		if p.requests != 3 {
			t.Errorf("want one request for the failure and one for each key, got %d", p.requests)
		}

		p.status = http.StatusBadGateway
		time.Sleep(24 * time.Hour)
		judge(t, g, provided(jwa.ES256(), first, "1"), accepted, "")
		judge(t, g, provided(jwa.ES256(), newECKey(), "3"), refusal.Unavailable, "")

		p.status, p.keys = http.StatusOK, p.keys[1:]
		time.Sleep(keysMaxAge + time.Second)
		judge(t, g, provided(jwa.ES256(), first, "1"), refusal.Unauthorized, "not among")
	})
}

func TestUnknownKeysCostTheProviderABoundedRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, p := providedGate(t)
		key := newECKey()
		p.publish(key.Public(), object{"kid": "1"})
		var crowd sync.WaitGroup
		for range 50 {
			crowd.Go(func() {
				if _, err := g.Authenticate(provided(jwa.ES256(), key, "1")); err != nil {
					t.Error(err)
				}
			})
		}
		if crowd.Wait(); p.requests != 1 {
			t.Fatalf("a crowd at start-up made %d requests", p.requests)
		}
		start := time.Now()
		for i := range 200 {
			before := p.requests
			_, err := g.Authenticate(provided(jwa.ES256(), key, "unknown"+strconv.Itoa(i)))
			if p.requests > before {
				wantCode(t, err, refusal.Unauthorized, "not among")
			} else {
				wantCode(t, err, refusal.Unavailable, "not known yet")
			}
			time.Sleep(300 * time.Millisecond)
		}
		if most := fetchBurst + int(time.Since(start)/fetchEvery); p.requests > most || p.requests < most/2 {
			t.Errorf("want about %d requests, got %d", most, p.requests)
		}
	})
}

func TestOnlyAProvidersPublicSigningKeysCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, p := providedGate(t)
		key := newECKey()
		p.keys = []any{object{"kty": "of the future"}}
		p.publish([]byte(secret), object{"kid": "secret"})
		p.publish(key, object{"kid": "private"})
		p.publish(key.Public(), object{"kid": "encrypts", "use": "enc"})
		p.publish(key.Public(), object{"kid": "other algorithm", "alg": "ES384"})
		p.publish(key.Public(), object{"kid": "good", "use": "sig", "alg": "ES256"})

		judge(t, g, provided(jwa.ES256(), key, "good"), accepted, "")
		judge(t, g, provided(jwa.HS256(), []byte(secret), "secret"), refusal.Unauthorized, "")
		for _, id := range []string{"private", "encrypts", "other algorithm"} {
			time.Sleep(fetchEvery)
			judge(t, g, provided(jwa.ES256(), key, id), refusal.Unauthorized, "")
		}
	})
}

func TestARotatedKeyIsNeverRefusedForGood(t *testing.T) {
	for name, id := range map[string]string{"with a kid": "2", "without one": ""} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g, p := providedGate(t)
				first, second := newECKey(), newECKey()
				p.publish(first.Public(), object{"kid": "1"})
				for range fetchBurst {
					judge(t, g, provided(jwa.ES256(), first, "typo"), refusal.Unauthorized, "not among")
				}
				p.publish(second.Public(), object{"kid": "2"})
				judge(t, g, provided(jwa.ES256(), second, id), refusal.Unavailable, "try again")
				judge(t, g, provided(jwa.ES256(), second, "1"), refusal.Unauthorized, "signature")
				time.Sleep(fetchEvery)
				judge(t, g, provided(jwa.ES256(), second, id), accepted, "")
			})
		})
	}
}

func TestUnusableKeysAreLoggedOnce(t *testing.T) {
	short := must(rsa.GenerateKey(rand.Reader, 1024))
	synctest.Test(t, func(t *testing.T) {
		g, p := providedGate(t)
		var log bytes.Buffer
		g.tokens.provider.log = slog.New(slog.NewTextHandler(&log, nil))
		key := newECKey()
		fetch := func() string {
			log.Reset()
			time.Sleep(keysMaxAge + time.Second)
			judge(t, g, provided(jwa.ES256(), key, "good"), accepted, "")
			return log.String()
		}
		p.publish(key.Public(), object{"kid": "good"})
		p.publish(key.Public(), object{"kid": "encrypts", "use": "enc"})
		if got := fetch(); got != "" {
			t.Errorf("a sound key set was logged: %s", got)
		}

		p.publish([]byte(secret), object{"kid": "symmetric"})
		p.publish(key.Public(), object{"kid": "mislabelled", "alg": "RS256"})
		p.keys = append(p.keys, object{"kid": "novel", "kty": "of the future"},
			object{"kid": "short", "kty": "RSA", "e": "AQAB", "n": base64.RawURLEncoding.EncodeToString(short.N.Bytes())})
		got := fetch()
		for _, want := range []string{"symmetric", "not a public", "mislabelled", "alg", "novel", "short", "1024"} {
			if !strings.Contains(got, want) {
				t.Errorf("the log lacks %q: %s", want, got)
			}
		}
		if again := fetch(); again != "" {
			t.Errorf("the same keys were logged again: %s", again)
		}
	})
}
