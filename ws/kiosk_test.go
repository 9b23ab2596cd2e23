package ws_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/ws"
)

// roundTrip returns once the server has answered, which shows that nothing else was due first.
func roundTrip(s *rig.Socket) {
	s.Send(rig.Command("unsubscribe", "nothing"))
	s.Expect("reject_subscription")
}

func TestTheConversation(t *testing.T) {
	f := start(t, options{})
	f.publish("orders.42", change, 2)
	s := f.DialKiosk("")
	s.Expect("welcome")
	id := `{ "since":1, "topic":"orders","subject":"42","channel":"KioskEvents","own":"<é>"}`
	s.Send(rig.Command("subscribe", id))
	for _, kind := range []string{"subscribed", "confirm_subscription", "event"} {
		if got := s.Expect(kind); got.Identifier != id {
			t.Fatalf("the identifier became %s", got.Identifier)
		}
	}

	s.Send(rig.Command("subscribe", id))
	s.Expect("confirm_subscription")
	whole := s.Subscribe(`"topic":"orders","subject":null,"since":null`)
	s.Expect("subscribed", "confirm_subscription")
	f.publish("orders.42", change, 1)
	if got := s.ExpectEvents(3, 3); got[0].Identifier == got[1].Identifier {
		t.Fatal("one subscription got the event twice")
	}

	s.Send(rig.Command("unsubscribe", id))
	roundTrip(s)
	f.publish("orders.42", change, 1)
	if got := s.ExpectEvents(4)[0]; got.Identifier != whole {
		t.Fatalf("delivered to %s", got.Identifier)
	}
	s.Send(rig.Command("unsubscribe", id))
	s.Expect("reject_subscription")
}

func TestURLSubscriptionsHaveIdentifiersAndFailAlone(t *testing.T) {
	f := start(t, options{})
	s := f.DialKiosk("topic=orders:,nope,orders.42,chat&since=0")
	s.Expect("welcome")
	for _, want := range [][2]string{
		{"reject_subscription", `"orders","subject":""`}, {"reject_subscription", `"nope"`},
		{"subscribed", `"orders","subject":"42"`}, {"confirm_subscription", `"orders","subject":"42"`},
		{"subscribed", `"chat"`}, {"confirm_subscription", `"chat"`},
	} {
		if got := s.Expect(want[0]).Identifier; got != `{"channel":"KioskEvents","topic":`+want[1]+`,"since":0}` {
			t.Fatalf("want %s, got %s", want[1], got)
		}
	}
	s.Send(rig.Command("unsubscribe", `{"channel":"KioskEvents","topic":"chat","since":0}`))
	roundTrip(s)
	f.publish("chat", change, 1)
	s.ExpectEvents(f.publish("orders.42", change, 1))

	s = f.DialKiosk("topic=orders&since=x")
	s.Expect("welcome", "reject_subscription")
	roundTrip(s)
}

func TestRejectionsSayWhy(t *testing.T) {
	f := start(t, options{})
	s := f.DialKiosk("")
	s.Expect("welcome")
	const on = `{"channel":"KioskEvents",`
	for identifier, names := range map[string]string{
		``:                                     "JSON",
		`null`:                                 "JSON",
		`{"channel":"Other","topic":"orders"}`: "channel",
		on + `"Topic":"orders"}`:               "topic",
		on + `"topic":"nope"}`:                 "nope",
		on + `"topic":"shops"}`:                "anonymous",
		on + `"topic":"orders","subject":42}`:  "subject",
		on + `"topic":"orders","subject":""}`:  "subject",
		on + `"topic":"orders","subject":">"}`: "wildcard",
		on + `"topic":"orders","since":1.5}`:   "since",
		on + `"topic":"orders","since":1e3}`:   "since",
		on + `"topic":"orders","since":true}`:  "since",
	} {
		for range 2 { // a rejection leaves nothing behind
			s.Send(rig.Command("subscribe", identifier))
			if got := s.Expect("reject_subscription"); got.Identifier != identifier || !strings.Contains(got.Reason, names) {
				t.Errorf("%s: got %s", identifier, got.Raw)
			}
		}
	}
}

func TestFramesThatEndTheSocket(t *testing.T) {
	f := start(t, options{ws: ws.Options{MaxFrameBytes: 100}})
	padded := func(n int) string { return fmt.Sprintf("%-*s", n, rig.Command("unsubscribe", "x")) }
	for frame, names := range map[string]string{
		`hello`:                   "object",
		`[]`:                      "object",
		`null`:                    "object",
		`{"command":"subscribe"}`: "identifier",
		`{"command":"subscribe","identifier":{}}`: "identifier",
		`{"command":"message","identifier":"x"}`:  "command",
		padded(101):                               "max_frame_bytes",
		padded(900_000):                           "max_frame_bytes",
	} {
		s := f.DialKiosk("")
		s.Send(padded(100))
		s.Expect("welcome", "reject_subscription")
		s.Send(frame)
		f.expectDisconnect(s, "invalid_request", false, 4400, names)
	}
	s := f.DialKiosk("")
	s.Expect("welcome")
	_, err := s.Conn.NetConn().Write([]byte{0x81, 0}) // a client's frame must be masked
	ok(t, err)
	f.expectDisconnect(s, "invalid_request", false, 4400, "protocol")
	f.expectDisconnect(f.DialKiosk("ping=61"), "invalid_request", false, 4400, "ping")
}

func TestRepeatsShareTheFirstConfirmationAndCommandsKeepTheirOrder(t *testing.T) {
	allow := make(gate)
	f := start(t, options{bridge: bridge.Options{Authorizer: allow}})
	s := f.DialKiosk("", "Who", "ann")
	s.Expect("welcome")
	id := s.Subscribe(`"topic":"shops"`)
	for _, command := range []string{"subscribe", "subscribe", "unsubscribe", "subscribe", "subscribe"} {
		s.Send(rig.Command(command, id))
	}
	// The pong shows that all of them have arrived before the first is allowed.
	s.Conn.SetPongHandler(func(string) error { close(allow); return nil })
	ok(t, s.Conn.WriteControl(websocket.PingMessage, nil, time.Time{}))
	s.Expect("subscribed", "confirm_subscription", "subscribed", "confirm_subscription")
	s.ExpectEvents(f.publish("shops", change, 1))
	roundTrip(s)

	ok(t, f.core.Revoke(t.Context(), "ann", "shops", ""))
	s.Expect("unsubscribed")
	s.Send(rig.Command("subscribe", id))
	s.Expect("subscribed", "confirm_subscription")
	ok(t, f.core.Revoke(t.Context(), "ann", "", ""))
	f.expectDisconnect(s, "revoked", false, 4401)
}

func TestASubscribeThatCannotBeJudgedInvitesTheClientBack(t *testing.T) {
	allow := make(gate, 1)
	f := start(t, options{bridge: bridge.Options{Authorizer: allow}})
	allow <- errors.New("the app is down")
	s := f.DialKiosk("", "Who", "ann")
	s.Expect("welcome")
	s.Subscribe(`"topic":"shops"`)
	f.expectDisconnect(s, "unavailable", true, 1013)
}

func TestPingsKeepAQuietCursorFresh(t *testing.T) {
	f := start(t, options{})
	s := f.DialKiosk("topic=orders&ping=1")
	s.Expect("welcome", "subscribed", "confirm_subscription")
	last := f.publish("chat", change, 5)
	for cursor := uint64(0); cursor != last; {
		frame, err := s.Read(rig.Patience)
		ok(t, err)
		var ping struct{ Message int64 }
		ok(t, json.Unmarshal([]byte(frame.Raw), &ping))
		if cursor = frame.Cursor; frame.Type != "ping" || cursor > last || time.Since(time.Unix(ping.Message, 0)) > rig.Patience {
			t.Fatalf("got %s", frame.Raw)
		}
	}
}

func TestAClientThatWritesButNeverReadsIsHeldBack(t *testing.T) {
	f := start(t, options{})
	s := f.DialKiosk("")
	frame := []byte(rig.Command("unsubscribe", strings.Repeat("x", 15<<10)))
	for range 5000 { // 75 MB of answers
		ok(t, s.Conn.SetWriteDeadline(time.Now().Add(time.Second)))
		if s.Conn.WriteMessage(websocket.TextMessage, frame) != nil {
			return
		}
	}
	t.Fatal("the server kept reading, so its answers are piling up")
}

func TestARepeatOfAURLSubscriptionSharesItsConfirmation(t *testing.T) {
	const subscriptions = 900 // so that setting them up takes longer than reading a frame
	sent, allow := make(chan struct{}), make(gate)
	f := start(t, options{
		bridge: bridge.Options{Authorizer: allow},
		ws: ws.Options{Authenticate: func(*http.Request) (bridge.Caller, error) {
			<-sent
			return bridge.Caller{Identity: "ann"}, nil
		}},
	})
	var query strings.Builder
	for i := range subscriptions {
		fmt.Fprintf(&query, "topic=orders:%d&", i)
	}
	for range 10 {
		s := f.DialKiosk(query.String() + "topic=shops")
		s.Send(rig.Command("subscribe", `{"channel":"KioskEvents","topic":"shops"}`))
		// The pong shows that the repeat was read before the first confirmation.
		s.Conn.SetPongHandler(func(string) error { allow <- nil; return nil })
		ok(t, s.Conn.WriteMessage(websocket.PingMessage, nil))
		sent <- struct{}{}
		s.Expect("welcome")
		for range subscriptions + 1 {
			s.Expect("subscribed", "confirm_subscription")
		}
		roundTrip(s)
		s.Close()
	}
}
