package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jws"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestStateHasTheSocketsEventsAndAccessRule(t *testing.T) {
	t.Parallel()
	const secret = "a-secret-that-is-long-enough-for-hs256"
	b := rig.StartBridge(t, "", `
auth: {anonymous: true, jwt: {secret: `+secret+`}}
topics:
  - {name: orders, reach: published, state: true}
  - {name: chat, reach: published}
  - {name: inbox, owner: subject, state: true}
  - {name: shops, reach: consented, state: true}
  - {name: alerts, reach: role, roles: [staff], state: true}
`)
	as := func(claims string) []string {
		token, err := jws.Sign(fmt.Appendf(nil, `{"exp":%d,%s}`, time.Now().Add(time.Hour).Unix(), claims), jws.WithKey(jwa.HS256(), []byte(secret)))
		if err != nil {
			t.Fatal(err)
		}
		return []string{"Authorization", "Bearer " + string(token)}
	}
	ann, staff := as(`"sub":"ann","grants":["shops:1"]`), as(`"sub":"bob","role":"staff","grants":["shops"]`)
	id := map[string]uint64{}
	for _, subject := range []string{"orders.a/b%", "orders.a", "orders.a.b", "inbox.ann", "inbox.bob", "shops.1", "shops.2", "alerts"} {
		id[subject] = b.Publish(subject, rig.Insert("k", `{"z":1.50,"a":"<\u00e9>"}`))
	}

	for _, c := range []struct {
		path   string
		header []string
		want   []uint64
	}{
		{"orders/a", nil, []uint64{id["orders.a"]}},
		{"orders/a/b%25", nil, []uint64{id["orders.a/b%"]}},
		{"orders/a%2Fb%25", nil, []uint64{id["orders.a/b%"]}},
		{"orders/nobody", nil, nil},
		{"inbox", ann, []uint64{id["inbox.ann"]}},
		{"inbox/bob", staff, []uint64{id["inbox.bob"]}},
		{"shops/1", ann, []uint64{id["shops.1"]}},
		{"shops", staff, []uint64{id["shops.1"], id["shops.2"]}},
		{"alerts", staff, []uint64{id["alerts"]}},
	} {
		if got := readState(t, b, c.path, c.header...); !slices.Equal(got.ids(), c.want) || got.Events == nil {
			t.Errorf("%s: got %v, want %v", c.path, got.ids(), c.want)
		}
	}
	for _, path := range []string{"inbox/bob", "shops", "shops/2", "alerts"} {
		b.Get("/state/"+path, ann...).WantProblem(t, 403)
	}
	b.Get("/state/inbox").WantProblem(t, 403)
	b.Get("/state/orders", "Authorization", "Bearer nonsense").WantProblem(t, 401)
	b.Get("/state/chat").WantProblem(t, 404, "state: true")
	b.Get("/state/nothing").WantProblem(t, 404)
	b.Get("/state/orders/*").WantProblem(t, 422, "wildcard")
	b.Get("/state/orders/").WantProblem(t, 422, "empty")
	if got := b.Get("/state/inbox", ann...).Header.Get("Cache-Control"); got != "private, no-store" {
		t.Errorf("Cache-Control is %q", got)
	}

	var raw struct{ Events []json.RawMessage }
	b.Get("/state/orders/a").Decode(t, &raw)
	if sent := b.Dial("topic=orders:a&since=0").Expect("subscribed", "event").Raw; string(raw.Events[0]) != sent {
		t.Errorf("the state has %s, and the socket %s", raw.Events[0], sent)
	}

	b.Keyed("POST", "/admin/revoke", `{"identity":"ann","topic":"shops","subject":"1"}`)
	rig.Eventually(t, "the revoked subject is refused", func() bool { return b.Get("/state/shops/1", ann...).Status == 403 })
	b.Keyed("POST", "/admin/revoke", `{"identity":"bob"}`)
	rig.Eventually(t, "the revoked token is refused", func() bool { return b.Get("/state/orders", staff...).Status == 401 })
}
