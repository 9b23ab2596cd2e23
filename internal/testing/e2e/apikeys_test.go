package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func keyFor(name string) []string { return asBearer("the-secret-of-the-key-" + name) }

func keySettings(rights ...string) string {
	settings := "api_keys:\n"
	for _, right := range rights {
		settings += "  - {name: " + right + "-key, key: the-secret-of-the-key-" + right + ", may: [" + right + "]}\n"
	}
	return settings
}

func TestAKeyOpensOnlyTheRoutesOfItsRights(t *testing.T) {
	t.Parallel()
	rights := []string{"publish", "access", "inspect", "read", "erase", "metrics"}
	b := rig.StartBridge(t, "", keySettings(rights...)+accessSettings(accessJWT)+"  - {name: shops, reach: consented, state: true}\n")
	for _, route := range []struct{ right, method, path, body string }{
		{"publish", "POST", "/publish/orders/42", accessEvent},
		{"publish", "POST", "/admin/state/shops/complete", ""},
		{"access", "POST", "/admin/grant", `{"identity":"anna","topic":"orders"}`},
		{"access", "POST", "/admin/revoke", `{"identity":"anna"}`},
		{"erase", "POST", "/admin/erase", `{"identity":"anna"}`},
		{"inspect", "GET", "/admin/status", ""},
		{"inspect", "GET", "/admin/rejected", ""},
		{"inspect", "GET", "/admin/rejected/older", ""},
		{"inspect", "GET", "/admin/connections", ""},
		{"inspect", "GET", "/admin/grants?identity=anna", ""},
		{"inspect", "GET", "/admin/explain?identity=anna&topic=orders&id=1", ""},
		{"metrics", "GET", "/metrics", ""},
		{"read", "GET", "/head", ""},
		{"read", "GET", "/state/shops", ""},
	} {
		for _, right := range rights {
			switch r := b.Do(route.method, route.path, route.body, keyFor(right)...); {
			case right != route.right:
				r.WantProblem(t, http.StatusForbidden, right+"-key", "right "+route.right)
			case r.Status >= 300:
				t.Errorf("%s with its right: got %d %s", route.path, r.Status, r.Body)
			}
		}
		b.Do(route.method, route.path, route.body, keyFor("unknown")...).WantProblem(t, http.StatusUnauthorized)
		if r := b.Keyed(route.method, route.path, route.body); (r.Status == http.StatusForbidden) != (route.right == "read") {
			t.Errorf("%s with api_key: got %d %s", route.path, r.Status, r.Body)
		}
	}
	if strings.Contains(b.Log(), "the-secret-of-the-key") {
		t.Error("a key is in the log")
	}
}

func TestAKeyThatMayReadGetsEveryEvent(t *testing.T) {
	t.Parallel()
	for name, auth := range map[string]string{"with tokens": accessJWT, "with only anonymous clients": "anonymous: true"} {
		t.Run(name, func(t *testing.T) {
			b := rig.StartBridge(t, "", "api_key: \"\"\n"+keySettings("read", "metrics")+accessSettings(auth+", recheck_every: 10ms"))
			publishAll := func() (ids []uint64) {
				for _, subject := range []string{"news", "mail", "inbox.ben", "orders.42", "alerts"} {
					ids = append(ids, b.Publish(subject, accessEvent, "Jetbridge-Audience", "ben"))
				}
				return ids
			}
			replayed := publishAll()
			s := b.Dial("topic=news,mail,inbox,orders,alerts&since=0", keyFor("read")...)
			s.Expect("subscribed", "subscribed", "subscribed", "subscribed", "subscribed")
			s.ExpectEvents(replayed...)
			s.ExpectEvents(publishAll()...)
			b.Dial("topic=news", keyFor("metrics")...).ExpectClose(4403, "right read")
		})
	}
}

func TestTheCallbackCanTellTenantsApart(t *testing.T) {
	t.Parallel()
	asked := make(chan members, 1)
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request members
		_ = json.NewDecoder(r.Body).Decode(&request)
		asked <- request
		_ = json.NewEncoder(w).Encode(members{"identity": "anna", "role": []string{"user", "staff"}})
	}))
	t.Cleanup(app.Close)
	b := rig.StartBridge(t, "", accessSettings(`allowed_origins: ["https://*.app.example"], callback: {timeout: 30s, url: "`+app.URL+`"}`))

	subscribedTo(b, "alerts", "Cookie", "sid=1", "Host", "live.app.example", "Origin", "https://acme.app.example").Close()
	if r := <-asked; r["action"] != "connect" || r["host"] != "live.app.example" || r["origin"] != "https://acme.app.example" || r["remote_address"] != "127.0.0.1" {
		t.Errorf("the app was asked %v", r)
	}
	b.Dial("topic=alerts", "Cookie", "sid=1", "Origin", "https://acme.other.example").ExpectClose(4401, "origin")
}
