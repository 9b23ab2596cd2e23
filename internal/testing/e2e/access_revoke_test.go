package e2e

import (
	"net/http"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/internal/testing/suite"
)

func TestARevocationReachesTheOtherBridgeAndOutlivesRestarts(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t)
	a, b := rig.StartBridge(t, server.URL, accessSettings(accessJWT)), rig.StartBridge(t, server.URL, accessSettings(accessJWT))
	anna, ben := grantedTo("anna", "orders"), grantedTo("ben", "orders")
	// More than the buffers of a socket hold, so its replay cannot end unread.
	last := a.Producer().PublishMany("orders.42", rig.Insert("k", textOf(100<<10)), 200)
	live, replaying := subscribedTo(b, "orders:42", anna...), b.Dial("topic=orders&since=0", anna...)
	replaying.Expect("subscribed")
	replaying.ExpectEvents(1)
	kiosk := b.DialKiosk("topic=orders:42&topic=orders:7", anna...)
	kiosk.Expect("welcome", "subscribed", "confirm_subscription", "subscribed", "confirm_subscription")

	administer(t, a, "revoke", "anna", "orders", "42")
	answered := time.Now()
	wantWithdrawn(t, live)
	took := time.Since(answered)
	if t.Logf("the other bridge ended the subscription %v after the 204", took); took > time.Second {
		t.Error("that is more than a second")
	}
	f := replaying.Next()
	for ; f.Type == "event"; f = replaying.Next() {
		if f.ID == last {
			t.Fatal("the replay ran to its end")
		}
	}
	if replaying.ExpectClose(4403); f.Type != "unsubscribed" {
		t.Errorf("got %s", f.Raw)
	}
	kiosk.Expect("unsubscribed")
	a.Publish("orders.42", accessEvent)
	kiosk.ExpectEvents(a.Publish("orders.7", accessEvent))

	bens := b.DialKiosk("", ben...)
	bens.Expect("welcome")
	administer(t, a, "revoke", "ben", "", "")
	if f := bens.Expect("disconnect"); f.Reason != "revoked" || f.Reconnect {
		t.Errorf("got %s", f.Raw)
	}
	administer(t, a, "grant", "cleo", "orders", "42")

	a.Kill()
	b.Kill()
	server.Restart()
	for _, each := range []*rig.Bridge{a, b} {
		each.Start()
		each.Dial("topic=orders:42", anna...).ExpectClose(4403)
		each.Dial("topic=orders", anna...).ExpectClose(4403)
		subscribedTo(each, "orders:7", anna...)
		wantTurnedAway(t, each, "", ben, 4401, "revoked", 401)
		subscribedTo(each, "orders:42", grantedTo("cleo")...)
	}
}

func TestARevocationEndsATokenFromAClockThatIsAhead(t *testing.T) {
	t.Parallel()
	natsURL := rig.StartNATS(t).URL
	a, b := rig.StartBridge(t, natsURL, accessSettings(accessJWT)), rig.StartBridge(t, natsURL, accessSettings(accessJWT))
	ahead := func(identity string) []string {
		return asBearer(tokenOf(identity, members{"iat": time.Now().Unix() + 25, "grants": []string{"orders"}}))
	}
	anna, ben := ahead("anna"), ahead("ben")
	subscribedTo(a, "orders", anna...)
	subscribedTo(a, "orders", ben...)
	a.Kill() // The only bridge that saw the tokens.
	administer(t, b, "revoke", "anna", "", "")
	administer(t, b, "revoke", "ben", "orders", "42")
	b.Get("/head", anna...).WantProblem(t, 401, "revoked")
	b.Dial("topic=orders:42", ben...).ExpectClose(4403)
	subscribedTo(b, "orders:7", ben...)
}

func TestWhatLiftsARevocation(t *testing.T) {
	t.Parallel()
	app := startCookieApp(t)
	b := rig.StartBridge(t, "", accessSettings(accessJWT+", "+app.setting()))
	old := grantedTo("anna", "orders")
	undated := asBearer(tokenOf("anna", members{"iat": nil, "grants": []string{"orders"}}))
	ahead := 10 * time.Second // The issuer's clock.
	newer := func(grants ...string) []string {
		return asBearer(tokenOf("anna", members{"iat": time.Now().Add(ahead).Unix(), "grants": grants}))
	}
	administer(t, b, "revoke", "anna", "orders", "")
	b.Dial("topic=orders:42", old...).ExpectClose(4403)
	b.Dial("topic=orders:42", undated...).ExpectClose(4403, "without iat")
	b.Dial("topic=orders:42", newer("orders:7")...).ExpectClose(4403)
	accepted := newer("orders:42")
	byToken := subscribedTo(b, "orders:42", accepted...)
	byConnect := subscribedTo(b, "orders:42", app.signIn(members{"identity": "anna", "grants": []string{"orders"}})...)
	cookie := app.signIn(members{"identity": "anna"})
	b.Dial("topic=orders:42", cookie...).ExpectClose(4403)
	app.change(func() { app.allowed["anna orders:42"] = true })
	bySubscribe := subscribedTo(b, "orders:42", cookie...)
	app.change(func() { clear(app.allowed) })
	b.Dial("topic=orders:42", old...).ExpectClose(4403)

	administer(t, b, "grant", "anna", "orders", "42")
	byGrant := subscribedTo(b, "orders:42", old...)
	b.Dial("topic=orders", old...).ExpectClose(4403)

	// The newer token's iat still lies ahead, which must not spare its socket.
	administer(t, b, "revoke", "anna", "", "")
	for _, s := range []*rig.Socket{byToken, byConnect, bySubscribe, byGrant} {
		s.ExpectClose(4401, "revoked")
	}
	b.Dial("topic=news", old...).ExpectClose(4401, "revoked")
	b.Dial("topic=news", undated...).ExpectClose(4401, "without iat")
	b.Dial("topic=news", accepted...).ExpectClose(4401, "revoked")
	ahead += time.Second
	subscribedTo(b, "orders:42", newer()...)
	subscribedTo(b, "orders:42", cookie...)
}

func TestRechecksFollowTheApp(t *testing.T) {
	t.Parallel()
	app := startCookieApp(t)
	b := rig.StartBridge(t, "", accessSettings("recheck_every: 50ms, "+app.setting()))
	cookie := app.signIn(members{"identity": "anna", "role": "staff"})
	app.change(func() { app.allowed["anna orders:42"] = true })
	alerts, orders, inbox := subscribedTo(b, "alerts", cookie...), subscribedTo(b, "orders:42", cookie...), subscribedTo(b, "inbox", cookie...)

	app.change(func() { app.sessions[cookie[1]] = members{"identity": "anna"} })
	wantWithdrawn(t, alerts)
	app.change(func() { clear(app.allowed) })
	wantWithdrawn(t, orders)

	failed := b.Metric("jetbridge_callback_seconds_count") + 2
	app.change(func() { app.instead = http.NotFound })
	rig.Eventually(t, "a recheck to fail", func() bool { return b.Metric("jetbridge_callback_seconds_count") >= failed })
	inbox.ExpectEvents(b.Publish("inbox.anna", accessEvent))
	app.change(func() { app.instead = nil; clear(app.sessions) })
	inbox.ExpectClose(4401)
}

func TestConnectingAsksTheAppOnce(t *testing.T) {
	t.Parallel()
	app := startCookieApp(t)
	b := rig.StartBridge(t, "", accessSettings(app.setting()))
	subscribedTo(b, "orders", app.signIn(members{"identity": "anna", "grants": []string{"orders"}})...)
	if n := b.Metric("jetbridge_callback_seconds_count"); n != 1 {
		t.Errorf("the app was asked %v times", n)
	}
}

func TestRevocationsAreLoadedBeforeDeliveryResumes(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t)
	b := rig.StartBridge(t, server.URL, accessSettings("anonymous: true, "+accessJWT))
	anna, ben := subscribedTo(b, "orders", grantedTo("anna", "orders")...), subscribedTo(b, "orders", grantedTo("ben", "orders")...)
	server.Kill()
	b.WaitStatus("/readyz", 503)
	wantTurnedAway(t, b, "", grantedTo("cleo"), 1013, "unavailable", 503)
	b.Keyed("POST", "/admin/revoke", `{"identity":"ben"}`).WantProblem(t, 503)

	// The store comes back where only another bridge can reach it, and then at its old address.
	elsewhere := rig.NewNATS(t)
	orPanic(0, os.Rename(server.StoreDir, elsewhere.StoreDir))
	elsewhere.Start()
	other := rig.StartBridge(t, elsewhere.URL, accessSettings(accessJWT))
	administer(t, other, "revoke", "anna", "orders", "")
	missed := other.Publish("orders.42", accessEvent)
	elsewhere.Stop()
	orPanic(0, os.Rename(elsewhere.StoreDir, server.StoreDir))
	server.Start()

	wantWithdrawn(t, anna)
	ben.ExpectEvents(missed)
}

func TestANATSThatComesBackEmptyIsLoggedAndRevokesNoLess(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t)
	b := rig.StartBridge(t, server.URL, accessSettings(accessJWT))
	anna := grantedTo("anna", "orders")
	administer(t, b, "revoke", "anna", "orders", "42")
	administer(t, b, "grant", "ben", "orders", "")
	server.Kill()
	orPanic(0, os.RemoveAll(server.StoreDir))
	b.WaitStatus("/readyz", 503)
	server.Start()
	b.WaitReady()
	for _, line := range []string{"ERROR", "grants=1 revocations=1", "op=revoke identity=anna topic=orders subject=42", "op=grant identity=ben"} {
		b.WaitLog(line)
	}
	b.Dial("topic=orders:42", anna...).ExpectClose(4403)
	b.Dial("topic=orders", grantedTo("ben")...).ExpectClose(4403)

	rig.Eventually(t, "the revocation to be written back", func() bool {
		stream, err := b.Producer().JS.Stream(t.Context(), "JETBRIDGE_ACCESS")
		return err == nil && stream.CachedInfo().State.Msgs == 2 // The other is the watermark of accepted tokens.
	})
	b.Kill()
	b.Start()
	b.Dial("topic=orders:42", anna...).ExpectClose(4403)
}

func TestIdentifiedSocketsGoAfterAMinuteWithoutNATS(t *testing.T) {
	suite.Long.Require(t)
	t.Parallel()
	server := rig.StartNATS(t)
	b := rig.StartBridge(t, server.URL, accessSettings("anonymous: true, "+accessJWT))
	anonymous, anna := subscribedTo(b, "news"), subscribedTo(b, "news", grantedTo("anna")...)
	// A pause leaves the connection open, so only the silence tells.
	server.Pause()
	paused := time.Now()
	anna.ExpectClose(1013, "60 s")
	took := time.Since(paused)
	if t.Logf("dismissed after %v", took); took < 55*time.Second || took > 65*time.Second {
		t.Error("want about 60 s")
	}
	server.Resume()
	b.WaitReady()
	anonymous.ExpectEvents(b.Publish("news", accessEvent))
}

func TestAnAnonymousBridgeStoresNoAccess(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", rig.Orders)
	b.Keyed("POST", "/admin/revoke", `{"identity":"anna"}`).WantProblem(t, 422, "anonymous")
	for name := range b.Producer().JS.StreamNames(t.Context()).Name() {
		if strings.HasSuffix(name, "_ACCESS") {
			t.Errorf("it made %s", name)
		}
	}
}

func TestRevocationsWorkBesideAnAdoptedStream(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t)
	js := rig.Connect(t, server.URL).JS
	before := orPanic(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "SHOP", Subjects: []string{"orders.>"}, AllowDirect: true})).CachedInfo().Config
	b := rig.StartBridge(t, server.URL, "stream: {name: SHOP, manage: false}\nauth: {"+accessJWT+"}\ntopics: [{name: orders, reach: consented, payload_schema: {}}]")
	s := subscribedTo(b, "orders:42", grantedTo("anna", "orders")...)
	s.ExpectEvents(b.Publish("orders.42", accessEvent))
	administer(t, b, "revoke", "anna", "orders", "")
	wantWithdrawn(t, s)
	if after := orPanic(js.Stream(t.Context(), "SHOP")).CachedInfo(); after.State.Msgs != 1 || !reflect.DeepEqual(after.Config, before) {
		t.Errorf("the adopted stream was changed: %+v", after)
	}
}
