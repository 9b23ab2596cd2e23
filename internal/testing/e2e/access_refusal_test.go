package e2e

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwa"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// wantTurnedAway tries both framings and HTTP, and returns all that the caller was told.
func wantTurnedAway(t *testing.T, b *rig.Bridge, query string, header []string, code int, reason string, status int) string {
	t.Helper()
	plain := b.Dial("topic=news"+query, append([]string{subprotocol, "jetbridge"}, header...)...).Next()
	kiosk := b.DialKiosk("topic=news"+query, header...).Next()
	if plain.Code != code || kiosk.Type != "disconnect" || kiosk.Reason != reason || kiosk.Reconnect != (reason == "unavailable") {
		t.Errorf("want %d and %s, got %s and %s", code, reason, plain.Raw, kiosk.Raw)
	}
	r := b.Get("/head?"+query, header...)
	r.WantProblem(t, status)
	return plain.Raw + kiosk.Raw + r.Body
}

func TestBadCredentialsAreRefusedAndNoSecretIsRepeated(t *testing.T) {
	t.Parallel()
	const password = "the-password-for-nats"
	natsURL := strings.Replace(rig.StartNATS(t, `authorization {user: bridge, password: "`+password+`"}`).URL, "//", "//bridge:"+password+"@", 1)
	app := startCookieApp(t)
	b := rig.StartBridge(t, natsURL, accessSettings("jwt: {issuer: app, audience: bridge, secret: "+accessSecret+"}, "+app.setting()))
	cookies := rig.StartBridge(t, natsURL, accessSettings("anonymous: true, "+app.setting()))
	public := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: orPanic(x509.MarshalPKIXPublicKey(newSigningKey().Public()))})
	keyed := rig.NewBridge(t, natsURL, accessSettings("anonymous: true, jwt: {public_key_file: key.pem}"))
	keyed.WriteFile("key.pem", string(public))
	keyed.Start()

	encode := func(v members) string { return base64.RawURLEncoding.EncodeToString(orPanic(json.Marshal(v))) }
	good, cookie := tokenOf("anna", members{"aud": "bridge"}), app.signIn(members{"identity": "anna"})
	foreign := append([]string{"Origin", "https://evil.example"}, cookie...)
	madeUp := append([]string{subprotocol, "bearer.a.made-up.token"}, foreign...)
	bound, misaddressed := asDPoP(claimsOf("anna", members{"aud": "bridge"}), "http://other.example/events")
	subscribedTo(b, "news", asBearer(good)...)
	subscribedTo(cookies, "inbox", cookie...)

	var told strings.Builder
	secrets := []string{password, accessSecret, rig.APIKey, good, cookie[1], misaddressed[3]}
	for name, c := range map[string]struct {
		bridge *rig.Bridge
		query  string
		header []string
		status int
	}{
		"alg none":                       {b, "", asBearer(encode(members{"alg": "none"}) + "." + encode(claimsOf("anna", nil)) + "."), 401},
		"the public key as a secret":     {keyed, "", asBearer(signJWT(jwa.HS256(), public, nil, claimsOf("anna", nil))), 401},
		"a wrong issuer":                 {b, "", asBearer(tokenOf("anna", members{"iss": "other", "aud": "bridge"})), 401},
		"a wrong audience":               {b, "", asBearer(tokenOf("anna", members{"aud": "other"})), 401},
		"no exp":                         {b, "", asBearer(tokenOf("anna", members{"exp": nil, "aud": "bridge"})), 401},
		"a token in the URL":             {b, "&token=" + good + "&access_token=" + good, nil, 401},
		"a bound token as Bearer":        {b, "", asBearer(bound), 401},
		"a misaddressed proof":           {b, "", misaddressed, 401},
		"an unknown cookie":              {cookies, "", []string{"Cookie", "sid=no-such-session"}, 401},
		"a foreign origin":               {b, "", foreign, 403},
		"a made-up token, judged by jwt": {b, "", madeUp, 401},
		"a made-up token, and no jwt":    {cookies, "", madeUp, 403},
	} {
		t.Run(name, func(t *testing.T) {
			told.WriteString(wantTurnedAway(t, c.bridge, c.query, c.header, 4401, "unauthorized", c.status))
			if len(c.header) > 0 && c.header[0] != "Origin" {
				secrets = append(secrets, strings.TrimPrefix(c.header[1], "Bearer "))
			}
		})
	}
	expired := tokenOf("anna", members{"exp": time.Now().Unix() - 1, "aud": "bridge"})
	told.WriteString(wantTurnedAway(t, b, "", asBearer(expired), 4408, "unauthorized", 401))
	wantDisconnect(t, b.DialKiosk("", subprotocol, "bearer."+expired), "token_expired", 4408)
	for _, route := range []string{"POST /admin/grant", "POST /admin/revoke", "GET /admin/rejected"} {
		method, path, _ := strings.Cut(route, " ")
		r := b.Do(method, path, `{"identity":"anna","topic":"orders"}`, asBearer(good)...)
		r.WantProblem(t, 401)
		told.WriteString(r.Body)
	}
	app.Close()
	told.WriteString(wantTurnedAway(t, b, "", cookie, 1013, "unavailable", 503))
	b.WaitLog("auth.callback failed")

	for _, each := range []*rig.Bridge{b, cookies, keyed} {
		told.WriteString(each.Keyed("GET", "/metrics", "").Body + each.Keyed("GET", "/admin/status", "").Body + each.Log())
	}
	for _, secret := range secrets {
		if strings.Contains(told.String(), secret) {
			t.Errorf("a log, a metric or an error holds %q", secret)
		}
	}
}

func TestAProofWorksOnceAcrossBridges(t *testing.T) {
	t.Parallel()
	natsURL := rig.StartNATS(t).URL
	settings := "public_url: https://app.example/realtime\nbase_path: /rt\n" + accessSettings(accessJWT)
	a, b := rig.StartBridge(t, natsURL, settings), rig.StartBridge(t, natsURL, settings)
	_, header := asDPoP(claimsOf("anna", nil), "wss://app.example/realtime/events")
	subscribedTo(a, "inbox", header...)
	a.Dial("topic=inbox", header...).ExpectClose(4401, "used before")
	b.Dial("topic=inbox", header...).ExpectClose(4401, "used before")
}

func TestAShortSecretIsASettingsError(t *testing.T) {
	t.Parallel()
	for setting, settings := range map[string]string{
		"auth.jwt.secret": accessSettings("jwt: {secret: " + strings.Repeat("s", 31) + "}"),
		"api_key":         "api_key: " + strings.Repeat("s", 15) + "\n" + accessSettings(accessJWT),
	} {
		b := rig.NewBridge(t, "", settings)
		b.Launch()
		if code := b.Wait(); code != 1 || !strings.Contains(b.Log(), setting) || strings.Contains(b.Log(), "sssss") {
			t.Errorf("%s: exit %d with %s", setting, code, b.Log())
		}
	}
}

func TestABrokenCallbackLetsNobodyIn(t *testing.T) {
	t.Parallel()
	app := startCookieApp(t)
	b := rig.StartBridge(t, "", accessSettings(`anonymous: true, callback: {timeout: 300ms, url: "`+app.URL+`"}`))
	cookie := app.signIn(members{"identity": "anna"})
	for name, broken := range map[string]http.HandlerFunc{
		"slow": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"a redirect": func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/" {
				http.Redirect(w, r, "/login", http.StatusFound)
			} else {
				_, _ = io.WriteString(w, `{"identity":"anna"}`)
			}
		},
		"a login page": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<!doctype html><form>") },
	} {
		t.Run(name, func(t *testing.T) {
			app.change(func() { app.instead = broken })
			wantTurnedAway(t, b, "", cookie, 1013, "unavailable", 503)
		})
	}
	app.Close()
	wantTurnedAway(t, b, "", cookie, 1013, "unavailable", 503)
	subscribedTo(b, "news")
	if n := b.Metric("jetbridge_callback_seconds_count"); n != 12 {
		t.Errorf("12 callers made %v requests", n)
	}
}

func TestCORSAndCachingFollowTheCredential(t *testing.T) {
	t.Parallel()
	app := startCookieApp(t)
	b := rig.StartBridge(t, "", "auth: {allowed_origins: [https://app.example], "+accessJWT+", "+app.setting()+"}\ntopics: [{name: orders, reach: consented, state: true}]")
	cookie, token := app.signIn(members{"identity": "anna", "grants": []string{"orders:42"}}), grantedTo("anna", "orders:42")
	for _, path := range []string{"/head", "/state/orders/42"} {
		for _, c := range []struct {
			origin            string
			header            []string
			status            int
			read, credentials string
		}{
			{"https://app.example", cookie, 200, "https://app.example", "true"},
			{"https://evil.example", cookie, 403, "", ""},
			{"https://other.example", token, 200, "https://other.example", ""},
		} {
			r := b.Get(path, append([]string{"Origin", c.origin}, c.header...)...)
			if r.Status != c.status || r.Header.Get("Access-Control-Allow-Origin") != c.read ||
				r.Header.Get("Access-Control-Allow-Credentials") != c.credentials || r.Header.Get("Cache-Control") != "private, no-store" {
				t.Errorf("%s from %s: got %d %v", path, c.origin, r.Status, r.Header)
			}
		}
	}
	b.Get("/state/orders", token...).WantProblem(t, 403)
	administer(t, b, "revoke", "anna", "orders", "42")
	b.Get("/state/orders/42", token...).WantProblem(t, 403)
}

func TestBadGrantRequestsChangeNothing(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", accessSettings(accessJWT))
	s := subscribedTo(b, "orders", grantedTo("anna", "orders")...)
	for _, c := range []struct {
		body   string
		status int
		names  string
	}{
		{`identity=anna`, 400, "not JSON"},
		{`{"identity":"anna","topic":"orders","topic":null}`, 400, "repeats"},
		{`["anna"]`, 422, "object"},
		{`{"topic":"orders"}`, 422, "identity"},
		{`{"identity":7,"topic":"orders"}`, 422, `"identity"`},
		{`{"identity":"` + strings.Repeat("x", 1025) + `","topic":"orders"}`, 422, "longer"},
		{`{"identity":"anna","topic":""}`, 422, "topic"},
		{`{"identity":"anna","subject":"42"}`, 422, "topic"},
		{`{"identity":"anna","topic":"orders","subjet":"42"}`, 422, `"subjet"`},
		{`{"identity":"anna","topic":"orders","subject":""}`, 422, "subject"},
		{`{"identity":"anna","topic":"orders","subject":"*"}`, 422, "wildcard"},
		{`{"identity":"anna","topic":"news"}`, 422, "consented"},
		{`{"identity":"anna","topic":"nope"}`, 404, "nope"},
		{strings.Repeat(" ", 17<<10), 413, "larger"},
	} {
		b.Keyed("POST", "/admin/grant", c.body).WantProblem(t, c.status, c.names)
		b.Keyed("POST", "/admin/revoke", c.body).WantProblem(t, c.status, c.names)
	}
	b.Keyed("POST", "/admin/grant", `{"identity":"anna"}`).WantProblem(t, 422, "topic")
	s.ExpectEvents(b.Publish("orders.42", accessEvent))
	if r := b.Keyed("POST", "/admin/revoke", "\uFEFF"+`{"identity":"anna","topic":"orders","subject":null}`+"\r\n"); r.Status != 204 {
		t.Fatalf("got %d %s", r.Status, r.Body)
	}
	wantWithdrawn(t, s)
}
