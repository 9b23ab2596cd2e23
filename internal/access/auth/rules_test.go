package auth

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jws"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

// withClaims is a request whose token has further members, written as they are.
func withClaims(members string) *http.Request {
	payload := fmt.Appendf(nil, `{"sub":"anna","exp":%d,%s}`, in(time.Hour), members)
	return bearing(string(must(jws.Sign(payload, jws.WithKey(jwa.HS256(), []byte(secret))))))
}

func TestRequireAndRefuseMatchTheSameClaims(t *testing.T) {
	rules := ClaimRules{"/a/b": {"aal2", "True", "2", "9007199254740993"}}
	requiring, _ := newGate(t, Options{JWT: &JWTOptions{Secret: secret, Require: rules}})
	refusing, _ := newGate(t, Options{JWT: &JWTOptions{Secret: secret, Refuse: rules}})
	for _, value := range []string{`"aal2"`, `"aal\u0032"`, `["x","aal2"]`, `true`, `"True"`, `2`, `2.0`, `9007199254740993`} {
		r := withClaims(`"a":{"b":` + value + `}`)
		judge(t, requiring, r, accepted, "")
		judge(t, refusing, r, refusal.Unauthorized, "a/b has a value that auth.jwt.refuse lists")
	}
	for _, members := range []string{
		`"b":"aal2"`, `"a":"aal2"`, `"a":{"b":null}`, `"a":{"b":"AAL2"}`, `"a":{"b":[]}`, `"a":{"b":[["aal2"]]}`, `"a":{"b":{"aal2":true}}`,
		`"a":{"b":false}`, `"a":{"b":"2.0"}`, `"a":{"b":0}`, `"a":{"b":9007199254740992}`,
	} {
		judge(t, requiring, withClaims(members), refusal.Unauthorized, "a/b does not have a value that auth.jwt.require lists")
		judge(t, refusing, withClaims(members), accepted, "")
	}
	for _, ambiguous := range []string{`"a":{"b":"aal2","b":"x"}`, `"a":{"b":"x"},"a":{"b":"aal2"}`} {
		judge(t, requiring, withClaims(ambiguous), refusal.Unauthorized, "auth.jwt.require")
		judge(t, refusing, withClaims(ambiguous), refusal.Unauthorized, "appears twice")
	}

	both, _ := newGate(t, Options{JWT: &JWTOptions{Secret: secret, Require: ClaimRules{"/a": {"1"}, "/b": {"1"}}}})
	judge(t, both, withClaims(`"a":1,"b":1`), accepted, "")
	judge(t, both, withClaims(`"a":1`), refusal.Unauthorized, "token's b")
}

func TestATokenForAnAudienceNeedsThatSetting(t *testing.T) {
	var log bytes.Buffer
	g, _ := newGate(t, Options{JWT: &JWTOptions{Secret: secret}, Logger: slog.New(slog.NewJSONHandler(&log, nil))})
	judge(t, g, bearing(sign(jwa.HS256(), []byte(strings.Repeat("x", 32)), nil, anna(object{"aud": "unsigned"}))), refusal.Unauthorized, "signature")
	for _, aud := range []string{`"email-unsubscribe"`, `["api"]`, `[]`, `""`, `7`, `null,"aud":null`} {
		judge(t, g, withClaims(`"aud":`+aud), refusal.Unauthorized, "auth.jwt.audience is not set")
	}
	judge(t, g, withClaims(`"aud":null`), accepted, "")
	var logged struct{ Line string }
	if err := json.Unmarshal(log.Bytes(), &logged); err != nil || logged.Line != "audience: 'email-unsubscribe'" {
		t.Errorf("want one entry with the line to add, got %s", &log)
	}
}

func TestKeysComeOverPlainHTTPOnlyFromThisMachine(t *testing.T) {
	for url, allowed := range map[string]bool{
		"https://id.test/keys": true, "http://localhost:8080/keys": true, "http://127.0.0.1/keys": true, "http://[::1]:80/keys": true,
		"http://id.test/keys": false, "HTTP://id.test/keys": false, "http://192.0.2.1/keys": false,
		"http://localhost.id.test/keys": false, "http://127.0.0.1@id.test/keys": false, "id.test/keys": false,
	} {
		if _, err := newTokens(JWTOptions{JWKSURL: url, Issuer: "id", Audience: "bridge"}, nil); (err == nil) != allowed {
			t.Errorf("%s: got %v", url, err)
		}
	}
}

// firstEnding counts a lease once, however often it is ended.
type firstEnding struct {
	count *endings
	once  sync.Once
}

func (*firstEnding) DropWithdrawn()           {}
func (e *firstEnding) End(why *refusal.Error) { e.once.Do(func() { e.count.End(why) }) }

func TestARemovedKeyEndsItsSocketsAtARecheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, p := providedGate(t)
		removed, kept := newECKey(), newECKey()
		p.publish(kept.Public(), object{"kid": "kept"})
		p.publish(removed.Public(), object{"kid": "reused"})
		var ofRemoved, ofKept endings
		defer time.Sleep(time.Second) // A fetch in progress ends.
		for range 20 {
			defer must(g.guard.Open(t.Context(), judge(t, g, provided(jwa.ES256(), removed, "reused"), accepted, ""), &firstEnding{count: &ofRemoved})).Close()
			defer must(g.guard.Open(t.Context(), judge(t, g, provided(jwa.ES256(), kept, "kept"), accepted, ""), &ofKept)).Close()
		}
		p.change(func() { p.status = http.StatusBadGateway })
		const outage = 5 * time.Minute
		time.Sleep(outage)
		p.change(func() {
			if most := 1 + int(outage/(access.MaxRecheckEvery/2)); p.requests > most || ofRemoved.Load() > 0 {
				t.Errorf("the provider's outage took %d requests, and ended %d sockets", p.requests, ofRemoved.Load())
			}
			p.status, p.keys = http.StatusOK, p.keys[:1]
			p.publish(newECKey().Public(), object{"kid": "reused"})
		})
		time.Sleep(access.MaxRecheckEvery*3/2 + time.Second)
		if ofRemoved.Load() != 20 || ofKept.Load() != 0 {
			t.Errorf("%d sockets of the removed key ended, and %d of the other", ofRemoved.Load(), ofKept.Load())
		}
	})
}
