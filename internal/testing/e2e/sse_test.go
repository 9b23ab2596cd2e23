package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/internal/testing/suite"
)

const lastEventID = "Last-Event-ID"

// identifiers is the body of POST /events. Each argument is an identifier's fields after channel.
func identifiers(fields ...string) string {
	list := []string{}
	for _, f := range fields {
		list = append(list, `{"channel":"KioskEvents",`+f+`}`)
	}
	return string(orPanic(json.Marshal(list)))
}

func TestSSEResumesExactlyFromACutAfterAnyEvent(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", rig.Orders)
	const query = "topic=orders:a,orders:b"
	b.Publish("orders.a", accessEvent)

	// A reader from now has an id with its very first message.
	s := b.Listen(query, "")
	s.Expect("subscribed")
	s.Close()
	var ids []uint64
	for _, subject := range []string{"a", "b", "b", "a"} {
		ids = append(ids, b.Publish("orders."+subject, "{\r\n \"type\": \"t\", \"key\": \"k\",\n\n\"value\": \"x\\n\\ndata: y\", \"headers\": {\"operation\": \"insert\"}}\n"))
		b.Publish("orders.other", accessEvent)
	}
	for _, id := range ids {
		s = b.Listen(query+"&since=0&epoch=stale", "", lastEventID, s.LastID)
		if s.Expect("subscribed", "subscribed").Truncated {
			t.Fatal("the URL's epoch was used")
		}
		s.ExpectEvents(id)
		s.Close()
	}

	// Pings move the id past other subjects' events, so their removal is no loss.
	s = b.Listen(query+"&ping=1", "", lastEventID, s.LastID)
	s.Expect("subscribed", "subscribed", "ping")
	stream := orPanic(orPanic(natsjs.New(b.Producer().Conn)).Stream(t.Context(), "JETBRIDGE"))
	orPanic(0, stream.Purge(t.Context()))
	quiet := s.LastID
	if b.Listen(query, "", lastEventID, quiet).Expect("subscribed").Truncated {
		t.Error("a quiet reader was told truncated")
	}

	// Only the last subscription's notice passes a gap.
	b.Publish("orders.a", accessEvent)
	orPanic(0, stream.Purge(t.Context()))
	kept := b.Publish("orders.b", accessEvent)
	for _, from := range []string{quiet, "other:1", strings.Split(quiet, ":")[0] + ":999"} {
		s = b.Listen(query, "", lastEventID, from)
		if !s.Expect("subscribed").Truncated || s.LastID != from {
			t.Errorf("from %s: the first notice moved the id to %s, or was not truncated", from, s.LastID)
		}
		s.Expect("subscribed")
		s = b.Listen(query, "", lastEventID, s.LastID)
		if s.Expect("subscribed", "subscribed").Truncated {
			t.Errorf("from %s: the gap was reported again", from)
		}
		if from == quiet {
			s.ExpectEvents(kept)
		}
	}

	// The id takes the new epoch with the last notice too.
	before := s.LastID
	orPanic(0, orPanic(natsjs.New(b.Producer().Conn)).DeleteStream(t.Context(), "JETBRIDGE"))
	if !s.Expect("subscribed").Truncated || s.LastID != before {
		t.Errorf("the first notice of a new stream moved the id to %s", s.LastID)
	}
	s.Expect("subscribed")
	first := b.Publish("orders.a", accessEvent)
	s = b.Listen(query, "", lastEventID, s.LastID)
	s.Expect("subscribed", "subscribed")
	s.ExpectEvents(first)
}

func TestSSEByPostHasACursorForEachSubscription(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", accessSettings(accessJWT)+"limits: {max_subscriptions: 2}")
	ann := grantedTo("ann", "orders:1")
	old, newer := b.Publish("news", accessEvent), b.Publish("news", accessEvent)
	b.Publish("orders.1", accessEvent)

	news := fmt.Sprint(`"topic":"news","since":`, old)
	s := b.Listen("epoch=&renew=1&ping=1", identifiers(`"topic":"orders","subject":"2"`, `"topic":7`, `"topic":"orders","subject":"1"`, news, news), ann...)
	if welcome := s.Expect("welcome"); welcome.Epoch == "" || !strings.Contains(welcome.Raw, `"who"`) || strings.Contains(welcome.Raw, `"renew"`) {
		t.Errorf("got %s", welcome.Raw)
	}
	s.Expect("reject_subscription", "reject_subscription", "subscribed", "confirm_subscription", "subscribed", "confirm_subscription")
	s.ExpectEvents(newer)
	s.ExpectEvents(b.Publish("orders.1", accessEvent))
	administer(t, b, "revoke", "ann", "orders", "1")
	s.Expect("unsubscribed")
	s.ExpectEvents(b.Publish("news", accessEvent))
	s.Expect("ping")
	administer(t, b, "revoke", "ann", "", "")
	if f := s.Expect("disconnect"); f.Reason != "revoked" {
		t.Errorf("got %s", f.Raw)
	}
	s.Expect("close")

	bob := grantedTo("bob")
	if !b.Listen("epoch=other", identifiers(news), bob...).Expect("welcome", "subscribed").Truncated {
		t.Error("a cursor of another epoch was believed")
	}
	b.Listen("ping=1", "[]", bob...).Expect("welcome", "ping")
	for body, status := range map[string]int{
		"": 422, "null": 422, `[{"topic":"news"}]`: 422, "[] x": 422,
		`[` + strings.Repeat(`"",`, 102) + `""]`: 413, `["` + strings.Repeat("x", 17<<10) + `"]`: 413, `["` + strings.Repeat("x", 230<<10) + `"]`: 413,
	} {
		// With keep-alive, the server reads the rest of a body that it refuses. With
		// "Connection: close" it closes at once, which may reset a client that is still sending.
		head := fmt.Sprintf("POST /events HTTP/1.1\r\nHost: a\r\n%s: %s\r\nContent-Length: %d\r\n\r\n", bob[0], bob[1], len(body))
		answerOn(sendRaw(t, b, head+body), rig.Patience).WantProblem(t, status)
	}
}

func TestSSERefusals(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", accessSettings(accessJWT)+"limits: {max_connections_per_identity: 2}")
	ann := grantedTo("ann", "orders:1")
	get := func(query string, header ...string) rig.Response {
		return b.Get("/events?"+query, append(header, "Accept", "text/event-stream")...)
	}
	get("topic=news").WantProblem(t, 401)
	get("", ann...).WantProblem(t, 422, "name a subscription")
	get("topic=news&topic=nope", ann...).WantProblem(t, 404)
	get("topic=news&topic=orders:2", ann...).WantProblem(t, 403)
	get("topic=news", append(ann, lastEventID, "7")...).WantProblem(t, 422, lastEventID)
	get("topic=news", append(ann, "Sec-Fetch-Mode", "no-cors")...).WantProblem(t, 403, "no-cors")
	b.Get("/events").WantProblem(t, 400, "text/event-stream")
	const page = "https://app.example"
	if r := b.Do("OPTIONS", "/events", "", "Origin", page); r.Status != 204 || r.Header.Get("Access-Control-Allow-Origin") != page {
		t.Errorf("the preflight got %+v", r)
	}

	// The limit counts both transports. Reaching it is no reason for an EventSource to give up.
	b.WaitMetric("jetbridge_connections", 0)
	subscribedTo(b, "news", ann...)
	s := b.Listen("topic=news,orders:1", "", append(ann, "Origin", page)...)
	s.Expect("subscribed", "subscribed")
	if s.Header.Get("Access-Control-Allow-Origin") != page {
		t.Errorf("got the headers %v", s.Header)
	}
	b.WaitMetric("jetbridge_sse_connections", 1)
	full := b.Listen("topic=news", "", append(ann, lastEventID, s.LastID)...)
	if full.Expect("close"); full.Retry == "" || full.LastID != s.LastID || !strings.Contains(full.Comment, "max_connections_per_identity") {
		t.Errorf("got %+v", full)
	}
	b.WaitMetric(`jetbridge_refusals_total{reason="limit_reached"}`, 1)

	administer(t, b, "revoke", "ann", "orders", "1")
	s.Expect("unsubscribed", "close")
	get("topic=news,orders:1", ann...).WantProblem(t, 403)
	b.WaitMetric("jetbridge_sse_connections", 0)
}

func TestSSEOverBothVersionsOfHTTP(t *testing.T) {
	t.Parallel()
	for _, version := range []int{1, 2} {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			t.Parallel()
			settings, cert := rig.Orders+"limits: {write_timeout: 1s}\n", rig.NewCertificate(t)
			if version == 2 {
				settings += "tls: {cert_file: cert.pem, key_file: key.pem}"
			}
			b := rig.NewBridge(t, "", settings)
			b.WriteFile("cert.pem", cert.CertPEM)
			b.WriteFile("key.pem", cert.KeyPEM)
			b.TLS = cert.Trust
			b.Start()
			idle, socket := b.Listen("topic=orders:quiet", ""), subscribedTo(b, "orders:quiet")
			if idle.Expect("subscribed"); idle.ProtoMajor != version {
				t.Fatalf("got %s", idle.Proto)
			}

			// A reader that stalls is cut off. By then the idle one has outlived the timeout.
			b.Listen("topic=orders:busy", "").Expect("subscribed")
			b.Producer().PublishMany("orders.busy", changeOf(200_000), 60)
			b.WaitMetric("jetbridge_sse_connections", 1)
			if suite.Long.On() {
				time.Sleep(130 * time.Second) // past every timeout of the server
			}
			id := b.Publish("orders.quiet", accessEvent)
			idle.ExpectEvents(id)
			socket.ExpectEvents(id)

			// A drain gives a last cursor.
			posted := b.Listen("", identifiers(`"topic":"orders"`))
			posted.Expect("welcome", "subscribed", "confirm_subscription")
			id = b.Publish("orders.other", accessEvent)
			posted.ExpectEvents(id)
			socket.Conn.Close()
			b.Signal(syscall.SIGTERM)
			if idle.Expect("close"); rig.CursorOf(idle.LastID) != id || !strings.Contains(idle.Comment, "server_restart") {
				t.Errorf("ended with the id %s and the comment %s", idle.LastID, idle.Comment)
			}
			if f := posted.Expect("disconnect"); f.Reason != "server_restart" || f.Cursor != id {
				t.Errorf("got %s", f.Raw)
			}
			if code := b.Wait(); code != 0 || strings.Contains(b.Log(), "cut the") {
				t.Errorf("exit %d: %s", code, b.Log())
			}
		})
	}
}
