package auth

import (
	"net/http"
	"testing"

	"github.com/jetbridge/jetbridge/internal/refusal"
)

func TestWhichOriginsMayUseCookies(t *testing.T) {
	for _, c := range []struct {
		public, arrives string
		good, bad       []string
	}{{
		arrives: "http://bridge.test/events",
		good:    []string{"http://bridge.test", "https://bridge.test", "https://app.test", "capacitor://localhost"},
		bad: []string{"null", "", "https://evil.test", "http://app.test", "https://app.test:8443", "https://app.test.evil.test",
			"http://bridge.test:3000", "https://app.test@evil.test", "https://sub.app.test"},
	}, {
		arrives: "https://bridge.test/events", good: []string{"https://bridge.test"}, bad: []string{"http://bridge.test"},
	}, {
		public: "https://shop.test/rt", arrives: "http://shop.test/events", good: []string{"https://shop.test"}, bad: []string{"http://shop.test"},
	}, {
		public: "https://shop.test/rt", arrives: "http://127.0.0.1:8080/events", good: []string{"https://shop.test"},
	}} {
		g, _, a := appGate(t, Options{PublicURL: c.public, AllowedOrigins: []string{"https://App.test:443/", "capacitor://localhost"}})
		for _, origin := range c.bad {
			t.Run(origin, func(t *testing.T) {
				judge(t, g, requestTo(c.arrives, "Origin", origin, "Cookie", "sid=1"), refusal.BadOrigin, "")
				judge(t, g, requestTo(c.arrives, "Origin", origin, "Cookie", "sid=1", "Sec-WebSocket-Protocol", "bearer.made-up"), refusal.BadOrigin, "")
				a.wantAsked(t)
			})
		}
		for _, origin := range c.good {
			t.Run(origin, func(t *testing.T) {
				judge(t, g, requestTo(c.arrives, "Origin", origin, "Cookie", "sid=1"), accepted, "")
			})
		}
	}
}

func TestAForeignPage(t *testing.T) {
	jwt, listed := &JWTOptions{Secret: secret}, []string{"https://app.test"}
	token := []string{"Authorization", "Bearer " + annasToken(nil)}
	for name, c := range map[string]struct {
		opts            Options
		header          []string
		code            refusal.Code
		read, preflight bool
	}{
		"anonymous, no list":        {Options{Anonymous: true}, []string{"Cookie", "theme=dark"}, accepted, true, true},
		"anonymous, a list":         {Options{Anonymous: true, AllowedOrigins: listed}, nil, refusal.BadOrigin, false, false},
		"anonymous, an odd token":   {Options{Anonymous: true}, token, refusal.Unauthorized, true, true},
		"a token":                   {Options{JWT: jwt, AllowedOrigins: listed}, token, accepted, true, true},
		"no token where one is due": {Options{JWT: jwt, AllowedOrigins: listed}, nil, refusal.Unauthorized, false, true},
	} {
		t.Run(name, func(t *testing.T) {
			g, _ := newGate(t, c.opts)
			r := request(append([]string{"Origin", "https://evil.test"}, c.header...)...)
			judge(t, g, r, c.code, "")
			if read, credentials := g.CORS(r); read != c.read || credentials {
				t.Errorf("CORS gives read %v, credentials %v", read, credentials)
			}
			r = request("Origin", "https://evil.test")
			r.Method = http.MethodOptions
			if read, credentials := g.CORS(r); read != c.preflight || credentials {
				t.Errorf("the preflight gives read %v, credentials %v", read, credentials)
			}
		})
	}
}

func TestAWildcardOriginStandsForOneLabel(t *testing.T) {
	g, _, _ := appGate(t, Options{AllowedOrigins: []string{"https://*.App.test:443", "http://*.localhost:3000"}})
	for origin, code := range map[string]refusal.Code{
		"https://acme.app.test": accepted, "https://xn--caf-dma.app.test": accepted, "http://acme.localhost:3000": accepted,
		"https://app.test": refusal.BadOrigin, "https://.app.test": refusal.BadOrigin, "https://a.b.app.test": refusal.BadOrigin,
		"https://*.app.test": refusal.BadOrigin, "https://otherapp.test": refusal.BadOrigin, "https://acme.app.test.other.test": refusal.BadOrigin,
		"http://acme.app.test": refusal.BadOrigin, "https://acme.app.test:8443": refusal.BadOrigin, "http://acme.localhost": refusal.BadOrigin,
	} {
		t.Run(origin, func(t *testing.T) { judge(t, g, request("Origin", origin, "Cookie", "sid=1"), code, "") })
	}
	for _, entry := range []string{"*", "https://*", "https://*.test", "https://*app.test", "https://a*.app.test", "https://*.*.app.test", "https://a.*.test", "*.app.test"} {
		if got, ok := ParseAllowedOrigin(entry); ok {
			t.Errorf("%s was accepted as %s", entry, got)
		}
	}
}
