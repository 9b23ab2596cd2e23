package auth

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

func wantAllowed(t *testing.T, g *guardedGate, c access.Caller, subject string, want bool) {
	t.Helper()
	if got, err := g.Allow(t.Context(), c, "orders", subject); got != want || err != nil {
		t.Errorf("orders:%s: want %v, got %v, %v", subject, want, got, err)
	}
}

func TestAGrantCoversExactlyWhatItNames(t *testing.T) {
	g, _ := newGate(t, Options{JWT: &JWTOptions{Secret: secret}})
	c := judge(t, g, bearing(annasToken(object{"grants": []string{"orders:eu", "orders:", "orders:*", "orders.7", "order", "orders_old", "chat:42", ""}})), accepted, "")
	for subject, want := range map[string]bool{"eu": true, "eu.42": false, "": false, "42": false, "7": false} {
		wantAllowed(t, g, c, subject, want)
	}
}

func TestOnlyATokenOfALaterSecondOutlivesARevocation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, l := newGate(t, Options{JWT: &JWTOptions{Secret: secret}})
		early := judge(t, g, bearing(annasToken(object{"iat": in(10 * time.Second)})), accepted, "")
		time.Sleep(time.Millisecond)
		at := time.Now()
		l.revoke("", "", at)
		time.Sleep(5 * time.Second)

		judge(t, g, bearing(annasToken(object{"iat": at.Unix() - 1})), refusal.Revoked, "later second")
		judge(t, g, bearing(annasToken(object{"iat": float64(at.Unix()) + 0.9})), refusal.Revoked, "later second")
		judge(t, g, bearing(annasToken(nil)), refusal.Revoked, "without iat")
		if c := judge(t, g, bearing(annasToken(object{"iat": at.Unix() + 1})), accepted, ""); !g.Spares(c, "", "") {
			t.Error("a revocation that arrives late would close a newer token's socket")
		}

		// Its issuer's clock was ahead, but it was here first.
		_, err := g.Confirm(t.Context(), early)
		if wantCode(t, err, refusal.Revoked, ""); g.Spares(early, "", "") {
			t.Error("a socket that was open before the revocation is spared")
		}
	})
}

func TestATokenLiftsTheRevocationsWhoseGrantItCarries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, l := newGate(t, Options{JWT: &JWTOptions{Secret: secret}})
		at := time.Now()
		l.revoke("orders", "42", at)
		time.Sleep(5 * time.Second)
		holding := func(iat any, grants ...string) access.Caller {
			return judge(t, g, bearing(annasToken(object{"iat": iat, "grants": grants})), accepted, "")
		}
		wantAllowed(t, g, holding(at.Unix(), "orders:42", "orders"), "42", false)
		wantAllowed(t, g, holding(at.Unix(), "orders"), "", false)
		wantAllowed(t, g, holding(at.Unix()+1, "orders:42"), "42", true)
		wantAllowed(t, g, holding(at.Unix()+1, "orders:42"), "", false)
		wantAllowed(t, g, holding(at.Unix()+1, "orders"), "", true)
		_, err := g.Allow(t.Context(), holding(nil, "orders"), "orders", "42")
		wantCode(t, err, refusal.Forbidden, "without iat")

		// An older stored grant covers the topic, and the token has to mend only the hole.
		l.granted = true
		wantAllowed(t, g, holding(at.Unix()+1, "orders:42"), "", true)
		wantAllowed(t, g, holding(at.Unix()+1, "orders:43"), "", false)
		if g.Spares(holding(at.Unix()+1, "orders:43"), "orders", "42") || !g.Spares(holding(at.Unix()+1, "orders"), "orders", "42") {
			t.Error("only a newer token that carries the grant is spared")
		}
	})
}

func TestOnlyAnAnswerAskedForAfterARevocationLiftsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, l, a := appGate(t, Options{})
		during := func(topic, subject, body string) http.HandlerFunc {
			return func(w http.ResponseWriter, r *http.Request) {
				time.Sleep(time.Millisecond)
				// The revoking replica's clock is behind, which must not matter.
				l.revoke(topic, subject, time.Now().Add(-time.Hour))
				time.Sleep(time.Millisecond)
				answering(200, body)(w, r)
			}
		}
		const granted, allow = `{"identity":"anna","grants":["orders"]}`, `{"allow":true}`

		a.connect = during("orders", "42", granted)
		c := judge(t, g, withCookie(), accepted, "")
		wantAllowed(t, g, c, "42", false)
		a.subscribe = during("orders", "42", allow)
		wantAllowed(t, g, c, "42", false)
		a.subscribe = answering(200, allow)
		wantAllowed(t, g, c, "42", true)

		a.connect, a.subscribe = answering(200, granted), answering(403, "")
		wantAllowed(t, g, c, "42", false)
		c = must(g.Confirm(t.Context(), c))
		wantAllowed(t, g, c, "42", true)

		a.connect = during("", "", granted)
		judge(t, g, withCookie(), refusal.Revoked, "")
		a.connect = answering(200, granted)
		_, err := g.Confirm(t.Context(), c)
		wantCode(t, err, refusal.Revoked, "")
		must(g.Confirm(t.Context(), judge(t, g, withCookie(), accepted, "")))
	})
}

func TestWithoutTheStoreOnlyNewIdentifiedCallersWait(t *testing.T) {
	g, l, a := appGate(t, Options{Anonymous: true, JWT: &JWTOptions{Secret: secret}})
	token := annasToken(object{"grants": []string{"orders"}})
	c := judge(t, g, bearing(token), accepted, "")
	l.down = true
	judge(t, g, bearing(token), refusal.Unavailable, "try again")
	judge(t, g, withCookie(), refusal.Unavailable, "try again")
	a.wantAsked(t)
	judge(t, g, request(), accepted, "")
	wantAllowed(t, g, must(g.Confirm(t.Context(), c)), "42", true)
}

func TestAnErasedGrantEndsItsReadsAtOnce(t *testing.T) {
	g, l := newGate(t, Options{JWT: &JWTOptions{Secret: secret}})
	l.granted = true
	lease := must(g.guard.Open(t.Context(), judge(t, g, bearing(annasToken(object{"grants": []string{"chat"}})), accepted, ""), new(stopRecorder)))
	defer lease.Close()
	stored, carried := must(lease.Authorize(t.Context(), subject.Filter{Topic: "orders"})), must(lease.Authorize(t.Context(), subject.Filter{Topic: "chat"}))
	l.granted = false
	if g.guard.Review("anna"); !stored.Withdrawn() || carried.Withdrawn() {
		t.Errorf("withdrawn: %v by the stored grant, %v by the token's", stored.Withdrawn(), carried.Withdrawn())
	}
}

func TestOnlyTheOperatorIsToldWhichClaimATemplateLacked(t *testing.T) {
	g, _ := newGate(t, Options{JWT: &JWTOptions{Secret: secret, GrantTemplates: []GrantTemplate{
		must(ParseGrantTemplate("orders", "{/org/id}.{/team}")), must(ParseGrantTemplate("chat", "{/room}")),
	}}})
	for want, claims := range map[string]object{
		"the token lacks the claim /org/id, which grant_from_claims needs":                                    {"team": "red"},
		"the token's claim /team, which grant_from_claims needs, has no value that is one token of a subject": {"org": object{"id": 1}, "team": "a.b"},
		"": {"org": object{"id": 2}, "team": "red"},
	} {
		c := judge(t, g, bearing(annasToken(claims)), accepted, "")
		err := g.guard.WithPermit(t.Context(), c, subject.Filter{Topic: "orders", Subject: "1.red"}, func(*access.Permit) error { return nil })
		if err == nil || err.Error() != "topic orders needs a grant that covers this subscription" || refusal.From(err).Detail != want {
			t.Errorf("want the detail %q, got %#v", want, err)
		}
	}
}
