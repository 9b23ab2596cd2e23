package e2e

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/support"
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

// wantVerdict asks again only while the verdict is pending, as a write is noted just after the client can read it.
func wantVerdict(t *testing.T, b *rig.Bridge, identity, topic string, id uint64, verdict string, parts ...string) (e support.Explanation) {
	t.Helper()
	rig.Eventually(t, "a verdict other than pending", func() bool {
		e = explain(t, b, identity, topic, id)
		return e.Verdict != "pending" || verdict == "pending"
	})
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

	e := wantVerdict(t, asked, "ann", "orders", got, "sent")
	if len(e.Connections) != 1 || len(e.Missing) != 0 || e.Connections[0].Transport != "websocket" ||
		e.Connections[0].RemoteAddress != ann.Conn.LocalAddr().String() || e.Connections[0].Subscriptions[0].Cursor < got {
		t.Errorf("got %+v", e.Page)
	}
	wantVerdict(t, asked, "ann", "orders", early, "unknown", fmt.Sprint("began after id ", early))
	wantVerdict(t, asked, "ann", "orders", other, "unknown", `covers "orders:2"`, `asked for "orders:1"`)
	wantVerdict(t, asked, "bob", "orders", got, "unknown", "remembers a connection")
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
	wantVerdict(t, asked, "ann", "orders", serving.Publish("orders.1", accessEvent), "unknown", "connection_lost")

	serving.Dial("topic=orders:1", grantedTo("cy")...).ExpectClose(4403)
	awaitClosed(t, asked, "cy")
	wantVerdict(t, asked, "cy", "orders", got, "unknown", "refused", "needs a grant")
	serving.Dial("topic=orders:1", asBearer(tokenOf("di", members{"exp": time.Now().Unix() - 60}))...).ExpectClose(4408)
	wantVerdict(t, asked, "di", "orders", got, "unknown", "token_expired")
}
