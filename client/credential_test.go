package client_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/client"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

const (
	ann = `"sub":"ann","grants":["shops"]`
	bob = `"sub":"bob","grants":["shops"]`
)

func TestARefusedTokenIsReplacedOnce(t *testing.T) {
	t.Parallel()
	b := startBridge(t)
	id := b.Publish("shops.1", anyEvent)
	good, forged := jwt(secret, time.Hour, ann), jwt(secret+"!", time.Hour, ann)
	expired, noGrant := jwt(secret, -time.Hour, ann), jwt(secret, time.Hour, `"sub":"ann"`)
	for name, c := range map[string]struct {
		tokens []string
		// refusal is empty if the event must arrive.
		refusal string
	}{
		"a rotated key":       {[]string{forged, good}, ""},
		"a new grant":         {[]string{noGrant, good}, ""},
		"expired a few times": {[]string{expired, expired, expired, good}, ""},
		"refused twice":       {[]string{forged, forged, good}, "unauthorized"},
		"forbidden twice":     {[]string{noGrant, noGrant, good}, "forbidden"},
	} {
		t.Run(name, func(t *testing.T) {
			l := subscribe(t, connect(t, b.URL, client.Options{NewToken: tokens(c.tokens...)}), client.Start, "shops")
			page, err := connect(t, b.URL, client.Options{NewToken: tokens(c.tokens...)}).History(t.Context(), "shops", client.Range{})
			if c.refusal == "" {
				l.expect(id)
				wantIDs(t, page.Events, id)
			} else if l.expect(c.refusal, ended); codeOf(err) != c.refusal {
				t.Errorf("History gave %v", err)
			}
		})
	}
	subscribe(t, connect(t, b.URL, client.Options{Token: expired}), "", "shops").expect("token_expired", ended)
}

func TestATokenIsRenewedBeforeItExpires(t *testing.T) {
	t.Parallel()
	b := startBridge(t)
	var calls atomic.Int64
	l := subscribe(t, connect(t, b.URL, client.Options{NewToken: func(context.Context) (string, error) {
		switch calls.Add(1) {
		case 1:
			return "", errors.New("the issuer is down")
		case 2:
			return jwt(secret, 4*time.Second, ann), nil
		}
		return jwt(secret, time.Hour, ann), nil
	}}), client.Start, "shops")
	l.expect(b.Publish("shops.1", anyEvent))
	rig.Eventually(t, "the renewal", func() bool { return calls.Load() == 3 })
	l.expect(b.Publish("shops.1", anyEvent))
	l.expect(b.Publish("shops.1", anyEvent))
	if expiries := b.Metric(`jetbridge_refusals_total{reason="token_expired"}`); expiries != 0 || calls.Load() != 3 {
		t.Errorf("%.0f tokens expired, and NewToken was called %d times", expiries, calls.Load())
	}
}

func TestAnotherIdentitysEventsAreNeverYielded(t *testing.T) {
	t.Parallel()
	b := startBridge(t)
	c := connect(t, b.URL, client.Options{NewToken: tokens(jwt(secret, 4*time.Second, ann), jwt(secret, time.Hour, bob))})
	forAnn := b.Publish("inbox", anyEvent, "Jetbridge-Audience", "ann")
	b.Publish("inbox", anyEvent, "Jetbridge-Audience", "bob")
	subscribe(t, c, client.Start, "inbox").expect(forAnn, client.ErrIdentityChanged, ended)
	page, errHistory := c.History(t.Context(), "inbox", client.Range{})
	_, errState := c.State(t.Context(), "orders", client.Query{})
	if !errors.Is(errHistory, client.ErrIdentityChanged) || !errors.Is(errState, client.ErrIdentityChanged) || page.Events != nil {
		t.Errorf("History gave %v, %v, and State %v", page, errHistory, errState)
	}
}

func TestARevocationEndsTheLoop(t *testing.T) {
	t.Parallel()
	b := startBridge(t)
	id := b.Publish("shops.1", anyEvent)
	for claims, c := range map[string]struct{ revocation, code string }{
		ann: {`{"identity":"ann"}`, "revoked"},
		bob: {`{"identity":"bob","topic":"shops"}`, "forbidden"},
	} {
		l := subscribe(t, connect(t, b.URL, client.Options{NewToken: tokens(jwt(secret, time.Hour, claims))}), client.Start, "shops")
		l.expect(id)
		b.Keyed("POST", "/admin/revoke", c.revocation)
		l.expect(c.code, ended)
	}
}
