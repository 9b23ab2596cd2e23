package e2e

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwa"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// renewable opens a Kiosk socket with renew=1, and returns it with the welcome's who.
func renewable(t *testing.T, b *rig.Bridge, header ...string) (*rig.Socket, string) {
	t.Helper()
	s := b.DialKiosk("renew=1", header...)
	var welcome struct {
		Renew bool
		Who   string
	}
	if f := s.Expect("welcome"); json.Unmarshal([]byte(f.Raw), &welcome) != nil || !welcome.Renew {
		t.Fatalf("got %s", f.Raw)
	}
	return s, welcome.Who
}

func authenticate(s *rig.Socket, token string) {
	s.Send(`{"command":"authenticate","token":"` + token + `"}`)
}

func follow(s *rig.Socket, fields string) string {
	identifier := s.Subscribe(fields)
	s.Expect("subscribed", "confirm_subscription")
	return identifier
}

func wantDisconnect(t *testing.T, s *rig.Socket, reason string, code int) {
	t.Helper()
	if f := s.Expect("disconnect"); f.Reason != reason || f.Reconnect != (code == 4408) {
		t.Errorf("want %s, got %s", reason, f.Raw)
	}
	s.ExpectClose(code)
}

func TestARotatedSecretKeepsTokensAndWho(t *testing.T) {
	t.Parallel()
	const next = "the-secret-that-comes-after-the-first"
	natsURL := rig.StartNATS(t).URL
	before := rig.StartBridge(t, natsURL, accessSettings("anonymous: true, "+accessJWT))
	after := rig.StartBridge(t, natsURL, accessSettings("jwt: {secret: "+next+", previous_secrets: ["+accessSecret+"]}"))
	signed := func(secret string) []string {
		return asBearer(signJWT(jwa.HS256(), []byte(secret), nil, claimsOf("anna", nil)))
	}
	_, first := renewable(t, before, signed(accessSecret)...)
	_, old := renewable(t, after, signed(accessSecret)...)
	_, fresh := renewable(t, after, signed(next)...)
	_, ben := renewable(t, after, grantedTo("ben")...)
	_, anonymous := renewable(t, before)
	if first != old || first != fresh || first == ben || first == "" || anonymous != "" || strings.Contains(first, "anna") {
		t.Errorf("anna is %s, %s and %s; ben is %s, and an anonymous client %s", first, old, fresh, ben, anonymous)
	}
	after.Dial("topic=news", signed(strings.Repeat("x", 32))...).ExpectClose(4401, "signature")
	if f := after.DialKiosk("", signed(next)...).Next(); f.Raw != `{"type":"welcome"}` {
		t.Errorf("without renew=1, got %s", f.Raw)
	}
}

func TestAuthenticateReplacesTheTokenInPlace(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", accessSettings(accessJWT))
	s, _ := renewable(t, b, asBearer(tokenOf("anna", members{"role": "staff", "grants": []string{"orders:1", "orders:2"}}))...)
	follow(s, `"topic":"orders","subject":"1"`)
	lost := map[string]bool{follow(s, `"topic":"orders","subject":"2"`): true, follow(s, `"topic":"alerts"`): true}
	s.ExpectEvents(b.Publish("orders.2", accessEvent))

	// A subscribe right behind it is already authorized by the new token.
	authenticate(s, tokenOf("anna", members{"grants": []string{"orders:1", "orders:3"}}))
	s.Subscribe(`"topic":"orders","subject":"3"`)
	for range 2 {
		delete(lost, s.Expect("unsubscribed").Identifier)
	}
	if s.Expect("authenticated", "subscribed", "confirm_subscription"); len(lost) > 0 {
		t.Errorf("these subscriptions were not ended: %v", lost)
	}
	b.Publish("orders.2", accessEvent)
	b.Publish("alerts", accessEvent)
	s.ExpectEvents(b.Publish("orders.1", accessEvent), b.Publish("orders.3", accessEvent))

	administer(t, b, "revoke", "anna", "", "")
	wantDisconnect(t, s, "revoked", 4401)
}

func TestASocketEndsWithItsLatestToken(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", accessSettings(accessJWT))
	renewed, _ := renewable(t, b, grantedTo("anna")...)
	expires := time.Now().Add(500 * time.Millisecond).UnixMilli()
	short := tokenOf("anna", members{"exp": float64(expires) / 1000})
	authenticate(renewed, short)
	// On a busy machine the token may expire before it arrives, which must end the sockets in the same way.
	for _, s := range []*rig.Socket{renewed, b.Dial("topic=news", asBearer(short)...)} {
		f := s.Next()
		for f.Type == "authenticated" || f.Type == "subscribed" || f.Reason == "token_expired" && f.Reconnect {
			f = s.Next()
		}
		if f.Code != 4408 || time.Now().UnixMilli() < expires-1 {
			t.Errorf("got %s, %d ms after the expiry", f.Raw, time.Now().UnixMilli()-expires)
		}
	}
}

func TestABadTokenInAuthenticateClosesTheSocket(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", accessSettings("anonymous: true, "+accessJWT))
	bound, _ := asDPoP(claimsOf("anna", nil), b.URL+"/events")
	for name, c := range map[string]struct {
		token, reason string
		code          int
	}{
		"another identity": {tokenOf("ben", nil), "unauthorized", 4401},
		"a bad signature":  {tokenOf("anna", nil) + "AAAA", "unauthorized", 4401},
		"a bound token":    {bound, "unauthorized", 4401},
		"an expired token": {tokenOf("anna", members{"exp": time.Now().Unix() - 1}), "token_expired", 4408},
		"no token":         {"", "invalid_request", 4400},
	} {
		t.Run(name, func(t *testing.T) {
			s, _ := renewable(t, b, grantedTo("anna")...)
			authenticate(s, c.token)
			wantDisconnect(t, s, c.reason, c.code)
		})
	}
	anonymous, _ := renewable(t, b)
	authenticate(anonymous, tokenOf("anna", nil))
	wantDisconnect(t, anonymous, "unauthorized", 4401)
}

func TestAuthenticateCannotUndoARevocationWithAnOlderToken(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", accessSettings(accessJWT))
	old := tokenOf("anna", members{"grants": []string{"orders"}})
	s, _ := renewable(t, b, asBearer(old)...)
	follow(s, `"topic":"orders"`)
	administer(t, b, "revoke", "anna", "orders", "")
	s.Expect("unsubscribed")
	authenticate(s, old)
	s.Subscribe(`"topic":"orders"`)
	s.Expect("authenticated", "reject_subscription")
}

func TestARenewedCookieAsksForAReconnect(t *testing.T) {
	t.Parallel()
	app := startCookieApp(t)
	b := rig.StartBridge(t, "", accessSettings("recheck_every: 50ms, "+app.setting()))
	cookie := app.signIn(members{"identity": "anna"})
	kiosk, who := renewable(t, b, cookie...)
	plain, released := subscribedTo(b, "inbox&renew=1", cookie...), subscribedTo(b, "inbox", cookie...)

	next := app.signIn(members{"identity": "anna"})
	app.change(func() { delete(app.sessions, cookie[1]) })
	wantDisconnect(t, kiosk, "token_expired", 4408)
	plain.ExpectClose(4408)
	released.ExpectClose(4401)

	wantDisconnect(t, b.DialKiosk("renew=1", cookie...), "unauthorized", 4401)
	kiosk, again := renewable(t, b, next...)
	if again != who {
		t.Errorf("who changed from %s to %s", who, again)
	}
	administer(t, b, "revoke", "anna", "", "")
	wantDisconnect(t, kiosk, "revoked", 4401)
}

func TestAuthenticatePassesTheAppsOwnTokenToTheCallback(t *testing.T) {
	t.Parallel()
	app := startCookieApp(t)
	app.sessions["Bearer first"] = members{"identity": "anna"}
	app.sessions["Bearer second"] = members{"identity": "anna", "role": "staff"}
	b := rig.StartBridge(t, "", accessSettings("recheck_every: 20ms, "+app.setting()))
	s, _ := renewable(t, b, subprotocol, "bearer.first")
	authenticate(s, "second")
	s.Expect("authenticated")
	app.change(func() { delete(app.sessions, "Bearer first") })
	follow(s, `"topic":"alerts"`)

	// The rechecks now send the second token.
	app.change(func() { app.sessions["Bearer second"] = members{"identity": "anna"} })
	s.Expect("unsubscribed")
}
