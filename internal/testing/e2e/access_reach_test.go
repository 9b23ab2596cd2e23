package e2e

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jwk"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// accessCredential presents a user, as a token's claims or as the callback's answer.
type accessCredential struct {
	name   string
	bridge *rig.Bridge
	header func(user members) []string
}

func everyCredential(t *testing.T, natsURL string) []accessCredential {
	app, key := startCookieApp(t), newSigningKey()
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(members{"keys": []any{orPanic(jwk.Import(key.Public()))}})
	}))
	t.Cleanup(provider.Close)

	main := rig.StartBridge(t, natsURL, accessSettings("anonymous: true, "+accessJWT+", "+app.setting()))
	byJWKS := rig.StartBridge(t, natsURL, accessSettings(`jwt: {issuer: app, audience: bridge, jwks_url: "`+provider.URL+`"}`))
	byFile := rig.NewBridge(t, natsURL, accessSettings("jwt: {public_key_file: key.pem}"))
	byFile.WriteFile("key.pem", "\uFEFF"+string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: orPanic(x509.MarshalPKIXPublicKey(key.Public()))})))
	byFile.Start()

	claims := func(user members) members { return claimsOf(user["identity"].(string), user) }
	token := func(user members) string { return tokenOf(user["identity"].(string), user) }
	signed := func(user members) []string { return asBearer(signJWT(jwa.ES256(), key, nil, claims(user))) }
	return []accessCredential{
		{"anonymous", main, func(members) []string { return nil }},
		{"bearer", main, func(user members) []string { return asBearer(token(user)) }},
		{"subprotocol", main, func(user members) []string { return []string{subprotocol, "bearer." + token(user)} }},
		{"anycable", main, func(user members) []string { return []string{subprotocol, "anycable-token." + token(user)} }},
		{"public key", byFile, signed},
		{"jwks", byJWKS, func(user members) []string {
			user = maps.Clone(user)
			user["aud"] = "bridge"
			return signed(user)
		}},
		{"dpop", main, func(user members) []string {
			_, header := asDPoP(claims(user), main.URL+"/events")
			return header
		}},
		{"cookie", main, app.signIn},
		{"app's header", main, func(user members) []string {
			value := "Session " + user["identity"].(string)
			app.change(func() { app.sessions[value] = user })
			return []string{"Authorization", value}
		}},
	}
}

func TestEveryReachWithEveryCredential(t *testing.T) {
	t.Parallel()
	credentials := everyCredential(t, rig.StartNATS(t).URL)
	b := credentials[0].bridge
	users := map[string]members{
		"anna": {"identity": "anna", "role": "staff", "grants": []string{"orders:42"}},
		"ben":  {"identity": "ben", "role": "guest", "grants": []string{"orders"}},
	}
	// Each is a NATS subject and an audience.
	events := []string{
		"news", "news anna", "mail anna", "mail ben", "mail ben,anna", "mail annabel", "inbox.anna", "inbox.ben", "inbox.anna ben",
		"orders.42", "orders.42.x", "orders", "orders.42 ben", "orders.7 anna", "alerts", "alerts ben",
	}
	// What each reader gets. One who is absent is not allowed.
	reads := map[string]map[string][]string{
		"news":       {"anna": {"news", "news anna"}, "ben": {"news"}, "": {"news"}},
		"mail":       {"anna": {"mail anna", "mail ben,anna"}, "ben": {"mail ben", "mail ben,anna"}},
		"inbox":      {"anna": {"inbox.anna"}, "ben": {"inbox.ben"}},
		"inbox:anna": {"anna": {"inbox.anna"}},
		"orders:42":  {"anna": {"orders.42"}, "ben": {"orders.42", "orders.42 ben"}},
		"orders":     {"ben": {"orders.42", "orders.42.x", "orders", "orders.42 ben"}},
		"alerts":     {"anna": {"alerts"}},
	}
	ids := map[string][]uint64{}
	publishAll := func() {
		for _, e := range events {
			var header []string
			subject, audience, narrowed := strings.Cut(e, " ")
			if narrowed {
				header = []string{"Jetbridge-Audience", audience}
			}
			ids[e] = append(ids[e], b.Publish(subject, accessEvent, header...))
		}
	}

	publishAll()
	type reader struct {
		*rig.Socket
		name string
		gets []string
	}
	var readers []reader
	for _, c := range credentials {
		names := []string{"anna", "ben"}
		if c.name == "anonymous" {
			names = []string{""}
		}
		for _, user := range names {
			for topic, gets := range reads {
				for _, framing := range []string{"jetbridge", rig.Kiosk} {
					name := fmt.Sprint(c.name, " ", user, " ", topic, " ", framing)
					s := c.bridge.Dial("since=0&topic="+topic, append(c.header(users[user]), subprotocol, framing)...)
					if s.Conn.Subprotocol() != framing {
						t.Fatalf("%s: the server chose %q", name, s.Conn.Subprotocol())
					}
					if accepted(t, s) != (gets[user] != nil) {
						t.Fatalf("%s: want allowed to be %v", name, gets[user] != nil)
					}
					if gets[user] != nil {
						readers = append(readers, reader{s, name, gets[user]})
					}
				}
			}
		}
	}
	// The first round is replayed and the second is live. The third shows that nothing follows the second.
	for round := range 3 {
		for _, r := range readers {
			for _, e := range r.gets {
				if f := r.Next(); f.ID != ids[e][round] {
					t.Fatalf("%s, round %d: want %q, got %s", r.name, round, e, f.Raw)
				}
			}
		}
		publishAll()
	}
	t.Logf("%d subscriptions were allowed", len(readers))
}

// accepted reads the outcome of a socket's one URL subscription, which may only be acceptance or "not allowed".
func accepted(t *testing.T, s *rig.Socket) bool {
	t.Helper()
	kiosk := s.Conn.Subprotocol() == rig.Kiosk
	if kiosk {
		s.Expect("welcome")
	}
	f := s.Next()
	if f.Type != "subscribed" && f.Type != "reject_subscription" && f.Code != 4403 {
		t.Fatalf("got %s", f.Raw)
	}
	if f.Type == "subscribed" && kiosk {
		s.Expect("confirm_subscription")
	}
	return f.Type == "subscribed"
}

// accessModel decides by subject, with no notion of grants that cover or lift one another.
type accessModel struct {
	// mayRead holds "identity subject". The subject "other" is one that no change names.
	mayRead map[string]bool
	events  []modelEvent
}

type modelEvent struct {
	id                uint64
	subject, audience string
}

type modelReader struct {
	*rig.Socket
	identity, subject string
}

var modelSubjects = []string{"a", "b", "other"}

func subjectsIn(subject string) []string {
	if subject == "" {
		return modelSubjects
	}
	return []string{subject}
}

func (m *accessModel) allows(identity, subject string) bool {
	return !slices.ContainsFunc(subjectsIn(subject), func(s string) bool { return !m.mayRead[identity+" "+s] })
}

func (r modelReader) expect(e modelEvent) {
	if (r.subject == "" || r.subject == e.subject) && (e.audience == "" || e.audience == r.identity) {
		r.ExpectEvents(e.id)
	}
}

// Every socket is read frame by frame up to its close, so an event too many fails as surely as one too few.
func TestNobodyReadsTooMuchOrTooLittle(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			b := rig.StartBridge(t, rig.StartNATS(t).URL, accessSettings(accessJWT+", recheck_every: 1s"))
			rng := rand.New(rand.NewPCG(seed, 0))
			pick := func(from ...string) string { return from[rng.IntN(len(from))] }
			m := accessModel{mayRead: map[string]bool{}}
			identities := []string{"anna", "ben", "auth0|é *"}
			// These tokens are older than every revocation, so their grants count only until the first.
			tokens := map[string][]string{identities[0]: grantedTo(identities[0], "orders"), identities[1]: grantedTo(identities[1], "orders:a"), identities[2]: grantedTo(identities[2])}
			for _, held := range []string{"anna a", "anna b", "anna other", "ben a"} {
				m.mayRead[held] = true
			}

			var readers []modelReader
			seen := map[string]int{}
			for range 250 {
				identity, subject := pick(identities...), pick("", "a", "b")
				switch action := pick("grant", "grant", "revoke", "subscribe", "subscribe", "publish", "publish"); action {
				case "subscribe":
					r := modelReader{b.Dial("since=0&topic="+strings.TrimSuffix("orders:"+subject, ":"), tokens[identity]...), identity, subject}
					if want := m.allows(identity, subject); accepted(t, r.Socket) != want {
						t.Fatalf("%s reading %q with %v: want allowed to be %v", identity, subject, m.mayRead, want)
					} else if !want {
						seen["refused"]++
						continue
					}
					for _, e := range m.events {
						r.expect(e)
					}
					readers = append(readers, r)
				case "publish":
					e := modelEvent{subject: pick(modelSubjects...), audience: pick("", "", identity)}
					var header []string
					if e.audience != "" {
						header = []string{"Jetbridge-Audience", e.audience}
					}
					e.id = b.Publish("orders."+e.subject, accessEvent, header...)
					m.events = append(m.events, e)
					for _, r := range readers {
						r.expect(e)
					}
				default:
					administer(t, b, action, identity, "orders", subject)
					for _, s := range subjectsIn(subject) {
						m.mayRead[identity+" "+s] = action == "grant"
					}
					readers = slices.DeleteFunc(readers, func(r modelReader) bool {
						if m.allows(r.identity, r.subject) {
							return false
						}
						wantWithdrawn(t, r.Socket)
						seen["withdrawn"]++
						return true
					})
				}
			}
			for _, identity := range identities {
				administer(t, b, "revoke", identity, "", "")
			}
			for _, r := range readers {
				r.ExpectClose(4401)
			}
			if seen["refused"] < 5 || seen["withdrawn"] < 5 {
				t.Errorf("the run tried too little: %v", seen)
			}
		})
	}
}
