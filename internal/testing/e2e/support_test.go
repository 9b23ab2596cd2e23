package e2e

import (
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/jetbridge/jetbridge/internal/support"
	"github.com/jetbridge/jetbridge/internal/testing/manual"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// startTwo starts two bridges that know each other. Clients use the first, and the operator asks the second.
func startTwo(t *testing.T, settings string) (server *rig.NATS, serving, asked *rig.Bridge) {
	t.Helper()
	server = rig.StartNATS(t)
	serving, asked = rig.StartBridge(t, server.URL, settings), rig.StartBridge(t, server.URL, settings)
	awaitConnections(t, asked, "", "both bridges to answer", func(p support.Page) bool { return len(p.Bridges) == 2 })
	return server, serving, asked
}

func awaitConnections(t *testing.T, b *rig.Bridge, query, what string, holds func(support.Page) bool) (page support.Page) {
	t.Helper()
	rig.Eventually(t, what, func() bool {
		page = support.Page{}
		b.Keyed("GET", "/admin/connections?"+query, "").Decode(t, &page)
		return holds(page)
	})
	return page
}

func awaitClosed(t *testing.T, b *rig.Bridge, identity string) support.Connection {
	t.Helper()
	return awaitConnections(t, b, "identity="+url.QueryEscape(identity), "a close of "+identity, func(p support.Page) bool { return len(p.Closed) > 0 }).Closed[0]
}

func explain(t *testing.T, b *rig.Bridge, identity, topic string, id uint64) (e support.Explanation) {
	t.Helper()
	b.Keyed("GET", fmt.Sprintf("/admin/explain?identity=%s&topic=%s&id=%d", url.QueryEscape(identity), topic, id), "").Decode(t, &e)
	return e
}

// wantVerdict asks again only while a write or a pong may be on its way.
func wantVerdict(t *testing.T, b *rig.Bridge, identity, topic string, id uint64, verdict string, parts ...string) (e support.Explanation) {
	t.Helper()
	for deadline := time.Now().Add(rig.Patience); time.Now().Before(deadline); {
		e = explain(t, b, identity, topic, id)
		if e.Verdict == verdict || e.Verdict != "pending" && (e.Verdict != "unconfirmed" || verdict != "sent") {
			break
		}
	}
	if e.Verdict != verdict || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(e.Detail, part) }) {
		t.Errorf("%s, %s %d: got %s (%s), want %s with %q", identity, topic, id, e.Verdict, e.Detail, verdict, parts)
	}
	return e
}

func TestEachVerdictComesFromTheOtherBridge(t *testing.T) {
	t.Parallel()
	server, serving, asked := startTwo(t, accessSettings(accessJWT))
	early := serving.Publish("orders.1", accessEvent)
	ann := subscribedTo(serving, "orders:1", grantedTo("ann", "orders:1")...)
	got, other := serving.Publish("orders.1", accessEvent), serving.Publish("orders.2", accessEvent)
	ann.ExpectEvents(got)
	asTab(ann)

	e := wantVerdict(t, asked, "ann", "orders", got, "sent")
	if len(e.Connections) != 1 || len(e.Missing) != 0 || e.Connections[0].Transport != "websocket" ||
		e.Connections[0].RemoteAddress != ann.Conn.LocalAddr().String() || e.Connections[0].Subscriptions[0].Cursor < got {
		t.Errorf("got %+v", e.Page)
	}
	wantVerdict(t, asked, "ann", "orders", early, "offline", fmt.Sprint("began after id ", early))
	wantVerdict(t, asked, "ann", "orders", other, "not_subscribed", `followed "orders:1"`)
	wantVerdict(t, asked, "bob", "orders", got, "offline")
	wantVerdict(t, asked, "ann", "mail", serving.Publish("mail", accessEvent, "Jetbridge-Audience", "bob"), "not_in_audience", `"bob"`)
	wantVerdict(t, asked, "ann", "inbox", serving.Publish("inbox.bob", accessEvent), "not_in_audience", `"bob"`)
	// Ann's cursor passes over these two, so it alone would say sent.
	wantVerdict(t, asked, "ann", "orders", serving.Publish("orders.1", "{"), "rejected", "JSON")
	wantVerdict(t, asked, "ann", "orders", serving.Publish("orders.1", accessEvent, "Jetbridge-Audience", "bob"), "not_in_audience")
	wantVerdict(t, asked, "ann", "news", got, "no_such_event", `"orders.1"`)
	wantVerdict(t, asked, "ann", "orders", 9999, "no_such_event", "newest id")
	wantVerdict(t, asked, "ann", "orders", 0, "no_such_event")
	orPanic(0, eventStream(t, server).DeleteMsg(t.Context(), other))
	wantVerdict(t, asked, "ann", "orders", other, "removed")

	ann.Close()
	if c := awaitClosed(t, asked, "ann"); c.Reason != "connection_lost" || c.Refused {
		t.Errorf("got %+v", c)
	}
	wantVerdict(t, asked, "ann", "orders", got, "sent")
	wantVerdict(t, asked, "ann", "orders", serving.Publish("orders.1", accessEvent), "offline", "connection_lost")

	serving.Dial("topic=orders:1", grantedTo("cy")...).ExpectClose(4403)
	awaitClosed(t, asked, "cy")
	wantVerdict(t, asked, "cy", "orders", got, "offline", "refused", "needs a grant")
	wantVerdict(t, asked, "cy", "orders", serving.Publish("orders.1", accessEvent), "refused", "needs a grant")
	serving.Dial("topic=orders:1", asBearer(tokenOf("di", members{"exp": time.Now().Unix() - 60}))...).ExpectClose(4408)
	wantVerdict(t, asked, "di", "orders", serving.Publish("orders.1", accessEvent), "refused", "token_expired")
}

func TestAnEventThatWasNotWrittenIsNeverSent(t *testing.T) {
	t.Parallel()
	_, serving, asked := startTwo(t, accessSettings(accessJWT)+"limits: {write_timeout: 10m}")
	administer(t, serving, "grant", "ann", "orders", "")
	ann := subscribedTo(serving, "orders", grantedTo("ann")...)
	orPanic(0, ann.Conn.NetConn().(*net.TCPConn).SetReadBuffer(128<<10))
	last := serving.Producer().PublishMany("orders.1", changeOf(100_000), 80)
	serving.WaitMetric("jetbridge_position", float64(last))
	wantVerdict(t, asked, "ann", "orders", last, "pending", "not reading")

	administer(t, asked, "revoke", "ann", "orders", "")
	serving.WaitMetric("jetbridge_subscriptions", 0)
	var read uint64
	for f := ann.Next(); f.Type == "event"; f = ann.Next() {
		read = f.ID
	}
	if c := awaitClosed(t, asked, "ann"); c.Reason != "forbidden" || c.Subscriptions[0].Cursor != read || read == 0 || read == last {
		t.Fatalf("ann read up to %d of %d, and the bridge says %+v", read, last, c)
	}
	wantVerdict(t, asked, "ann", "orders", read, "unconfirmed")
	wantVerdict(t, asked, "ann", "orders", read+1, "revoked", "withdrawn")
}

func TestAnIDOfAnotherEpochIsNeverSent(t *testing.T) {
	t.Parallel()
	server, serving, asked := startTwo(t, accessSettings(accessJWT))
	ann := serving.Listen("topic=news", "", grantedTo("ann")...)
	ann.Expect("subscribed")
	id := serving.Publish("news", accessEvent)
	ann.ExpectEvents(id)
	wantVerdict(t, asked, "ann", "news", id, "sent")
	ann.Close()
	if c := awaitClosed(t, asked, "ann"); c.Transport != "sse" || c.Reason != "client_closed" {
		t.Errorf("got %+v", c)
	}

	var old struct{ Epoch string }
	asked.Keyed("GET", "/admin/status", "").Decode(t, &old)
	// A stream that a bridge creates again would go on with higher ids.
	js, settings := rig.Connect(t, server.URL).JS, eventStream(t, server).CachedInfo().Config
	serving.Pause()
	asked.Pause()
	orPanic(0, js.DeleteStream(t.Context(), settings.Name))
	orPanic(js.CreateStream(t.Context(), settings))
	for _, b := range []*rig.Bridge{serving, asked} {
		b.Resume()
		b.WaitLog("the stream was replaced")
		b.WaitMetric("jetbridge_position", 0)
		b.WaitReady()
	}
	if again := serving.Publish("news", accessEvent); again != id {
		t.Fatalf("the new stream's first id is %d", again)
	}
	wantVerdict(t, asked, "ann", "news", id, "offline")
	var e support.Explanation
	if asked.Keyed("GET", "/admin/explain?identity=ann&topic=news&id=1&epoch="+old.Epoch, "").Decode(t, &e); e.Verdict != "removed" || !strings.Contains(e.Detail, "another epoch") {
		t.Errorf("got %+v", e)
	}
}

func TestABridgeThatRejectedAnEventDidNotSendIt(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t)
	const topics = "auth: {" + accessJWT + "}\nstreams: [{name: SECOND}]\ntopics: [{name: other, reach: published}, {name: news, reach: published, stream: SECOND%s}]"
	strict := rig.StartBridge(t, server.URL, fmt.Sprintf(topics, ", types: {story: {type: object}}"))
	open := rig.StartBridge(t, server.URL, fmt.Sprintf(topics, ""))
	awaitConnections(t, open, "", "both bridges to answer", func(p support.Page) bool { return len(p.Bridges) == 2 })
	subscribedTo(strict, "news", grantedTo("ann")...)
	bob := subscribedTo(open, "news", grantedTo("bob")...)
	open.Publish("other", accessEvent)
	id := open.Publish("news", accessEvent)
	bob.ExpectEvents(id)
	asTab(bob)
	strict.WaitMetric(`jetbridge_topic_rejected_total{topic="news"}`, 1)
	wantVerdict(t, open, "ann", "news", id, "rejected", "rejects the message")
	wantVerdict(t, strict, "bob", "news", id, "sent")
}

func TestABridgeThatDoesNotAnswerIsMissing(t *testing.T) {
	t.Parallel()
	server, serving, asked := startTwo(t, accessSettings(accessJWT))
	ann := subscribedTo(serving, "news", grantedTo("ann")...)
	id := serving.Publish("news", accessEvent)
	ann.ExpectEvents(id)
	asTab(ann)
	name := wantVerdict(t, asked, "ann", "news", id, "sent").Connections[0].Bridge
	wantMissing := func(b *rig.Bridge, reason string) {
		t.Helper()
		e := wantVerdict(t, b, "ann", "news", id, "unknown", "missing may have sent")
		if len(e.Missing) != 1 || e.Missing[0].Bridge != name || e.Missing[0].Reason != reason || e.Missing[0].LastSeen.IsZero() {
			t.Errorf("got %+v, want %s as %s", e.Missing, name, reason)
		}
	}

	serving.Pause()
	// This one has never heard the frozen bridge itself.
	late := rig.StartBridge(t, server.URL, accessSettings(accessJWT))
	wantMissing(late, "no_answer")
	serving.Resume()
	wantVerdict(t, late, "ann", "news", id, "sent")

	ann.Close()
	serving.Stop()
	wantMissing(asked, "stopped")
}

func TestTheManualsPermissionsLetBridgesAskAndProducersNot(t *testing.T) {
	t.Parallel()
	server, bridgeURL, shopURL := startWithUsers(t, manual.Block(t, "docs/nats.md", "$JS.API.STREAM.INFO"), manual.Block(t, "docs/nats.md", "_INBOX_shop"))
	serving, asked := rig.StartBridge(t, bridgeURL, accessSettings(accessJWT)), rig.StartBridge(t, bridgeURL, accessSettings(accessJWT))
	producer, heard := rig.Connect(t, shopURL, nats.CustomInboxPrefix("_INBOX_shop"), ignoreNATSErrors), make(chan *nats.Msg, 1)
	for _, subject := range []string{">", "_JETBRIDGE.JETBRIDGE.support.*", "_INBOX.>", "_INBOX_shop.>"} {
		orPanic(producer.Conn.ChanSubscribe(subject, heard))
	}
	orPanic(0, producer.Conn.Flush())
	subscribedTo(serving, "orders", grantedTo("ann", "orders")...)
	page := awaitConnections(t, asked, "identity=ann", "ann's connection", func(p support.Page) bool { return len(p.Connections) == 1 })
	if orPanic(0, producer.Conn.Flush()); len(heard) > 0 || len(page.Missing) > 0 {
		t.Errorf("the producer read %d messages, and %+v are missing", len(heard), page.Missing)
	}
	for line := range strings.Lines(server.Log()) {
		if strings.Contains(line, "Violation") && !strings.Contains(line, "shop") {
			t.Errorf("the manual lacks a permission: %s", line)
		}
	}
}

func TestWithoutThePermissionsABridgeAnswersForItself(t *testing.T) {
	t.Parallel()
	permissions := strings.ReplaceAll(manual.Block(t, "docs/nats.md", "$JS.API.STREAM.INFO"), `"_JETBRIDGE.JETBRIDGE.support.*",`, "")
	_, bridgeURL, _ := startWithUsers(t, permissions, "")
	b := rig.StartBridge(t, bridgeURL, accessSettings(accessJWT))
	b.WaitLog("cannot ask other bridges")
	ann := subscribedTo(b, "orders", grantedTo("ann", "orders")...)
	id := publishOverHTTP(t, b, "orders", accessEvent).IDs[0]
	ann.ExpectEvents(id)
	asTab(ann)
	if e := wantVerdict(t, b, "ann", "orders", id, "sent"); len(e.Missing) != 1 || e.Missing[0].Reason != "not_permitted" {
		t.Errorf("got %+v", e.Missing)
	}
	if ann.Close(); b.Stop() != 0 || strings.Contains(b.Log(), "level=ERROR") {
		t.Error("the bridge reports an error")
	}
}

func TestEveryBridgeForgetsAnErasedIdentity(t *testing.T) {
	t.Parallel()
	_, serving, asked := startTwo(t, accessSettings(accessJWT))
	open := subscribedTo(serving, "news", grantedTo("ann")...)
	for _, identity := range []string{"ann", "bob"} {
		subscribedTo(serving, "news", grantedTo(identity)...).Close()
		awaitClosed(t, asked, identity)
	}
	if r := asked.Keyed("POST", "/admin/erase", `{"identity":"ann"}`); r.Status >= 300 {
		t.Fatalf("got %d %s", r.Status, r.Body)
	}
	awaitConnections(t, asked, "identity=ann", "ann's close to be forgotten", func(p support.Page) bool { return len(p.Bridges) == 2 && len(p.Closed) == 0 })
	open.Close()
	page := awaitConnections(t, asked, "", "ann to leave", func(p support.Page) bool { return len(p.Bridges) == 2 && len(p.Connections) == 0 })
	if len(page.Closed) != 1 || page.Closed[0].Identity != "bob" {
		t.Errorf("got %+v", page.Closed)
	}
}

func TestASubscriptionThatEndsBehindAnEventWasInterrupted(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", accessSettings(accessJWT)+"limits: {write_timeout: 10m}")
	ann := subscribedTo(b, "news", grantedTo("ann")...)
	orPanic(0, ann.Conn.NetConn().(*net.TCPConn).SetReadBuffer(128<<10))
	last := b.Producer().PublishMany("news", changeOf(100_000), 80)
	b.WaitMetric("jetbridge_position", float64(last))
	ann.Close()
	awaitClosed(t, b, "ann")
	wantVerdict(t, b, "ann", "news", last, "interrupted", "connection_lost")
}
