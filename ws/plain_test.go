package ws_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/ws"
)

func TestURLSubscriptionsAreMergedAndEachEventComesOnce(t *testing.T) {
	f := start(t, options{})
	publish := func() {
		for _, subject := range []string{"orders.eu", "chat", "orders.eu.42", "orders.a;b", "orders", "chat.1"} {
			f.publish(subject, change, 1)
		}
	}
	publish()
	s := f.Dial("topic=orders:eu,chat&topic=chat.1&topic=orders:a;b&topic=chat&since=1")
	for _, want := range []string{`"orders","subject":"eu"`, `"chat","subject":null`, `"chat","subject":"1"`, `"orders","subject":"a;b"`} {
		if got := s.Next().Raw; got != `{"type":"subscribed","topic":`+want+`,"head":6,"truncated":false}` {
			t.Fatalf("want %s, got %s", want, got)
		}
	}
	publish()
	s.ExpectEvents(2, 4, 6, 7, 8, 10, 12)
}

func TestFramesOfEverySize(t *testing.T) {
	t.Parallel()
	for _, link := range links {
		t.Run(string(link), func(t *testing.T) {
			f := start(t, options{link: link})
			s := f.Dial("topic=orders")
			s.Expect("subscribed")
			for n := 65300; n < 65440; n += 3 { // across the longest 16-bit length
				body := sized(n)
				if got := s.ExpectEvents(f.publish("orders", body, 1))[0]; string(got.Data) != body {
					t.Fatalf("a value of %d bytes was changed", n)
				}
			}
		})
	}
}

func TestCloseCodes(t *testing.T) {
	f := start(t, options{
		bridge: bridge.Options{MaxSubscriptions: 2},
		ws: ws.Options{Authenticate: func(r *http.Request) (bridge.Caller, error) {
			return bridge.Caller{}, map[string]error{
				"nobody": fmt.Errorf("look up: %w", bridge.ErrUnauthorized), "late": bridge.ErrExpired, "down": errors.New("secret"),
			}[r.URL.Query().Get("as")]
		}},
	})
	for query, want := range map[string]struct {
		code  int
		names string
	}{
		"":                                    {4400, "?topic="},
		"topic=":                              {4400, "topic is empty"},
		"topic=orders,":                       {4400, "topic is empty"},
		"topic=orders:":                       {4400, "subject is empty"},
		"topic=orders:*":                      {4400, "wildcard"},
		"topic=orders:a%20b":                  {4400, "whitespace"},
		"topic=orders:100%":                   {4400, "%25"},
		"topic=orders:1,orders:2,orders:3":    {4400, "max_subscriptions"},
		"topic=orders&since=-1":               {4400, "since"},
		"topic=orders&since=%2B1":             {4400, "since"},
		"topic=orders&since=1.0":              {4400, "since"},
		"topic=orders&since=undefined":        {4400, "since"},
		"topic=orders&since=9007199254740992": {4400, "since"},
		"topic=orders&since=1&since=2":        {4400, "more than once"},
		"topic=orders&ping=0":                 {4400, "ping"},
		"topic=orders,shops":                  {4403, "shops"},
		"topic=orders/42":                     {4404, "a subject follows"},
		"topic=orders,Chat":                   {4404, "Chat"},
		"topic=" + "%F0%9F%98%80%FF":          {4404, "no topic"},
		"topic=orders&as=nobody":              {4401, "credential"},
		"topic=orders&as=late":                {4408, "expired"},
		"topic=orders&as=down":                {1013, "try again"},
	} {
		t.Log(query)
		f.Dial(query).ExpectClose(want.code, want.names)
	}
	f.Dial("topic=orders", "Origin", "https://elsewhere.example").ExpectClose(4401, "origin")

	s := f.Dial("topic=orders:1,orders:2", "Origin", f.URL)
	s.Expect("subscribed", "subscribed")
	s.Send("hello")
	s.ExpectClose(4400, "no data frames")

	resp, err := http.Get(f.URL)
	ok(t, err)
	defer resp.Body.Close()
	if resp.StatusCode != 400 || resp.Header.Get("Content-Type") != "application/problem+json" {
		t.Errorf("a request that is no handshake got %s", resp.Status)
	}
}

func TestATokenIsSelectedOnlyForABrowserThatOffersNothingElse(t *testing.T) {
	f := start(t, options{})
	for offered, want := range map[string]string{
		"bearer.x": "", "bearer.x, jetbridge": "jetbridge", "jetbridge,actioncable-v1-json, bearer.x": rig.Kiosk,
	} {
		if got := f.Dial("topic=orders", "Sec-WebSocket-Protocol", offered).Conn.Subprotocol(); got != want {
			t.Errorf("offered %s, got %q", offered, got)
		}
		fromPage := f.Dial("topic=orders", "Sec-WebSocket-Protocol", offered, "Origin", f.URL)
		if got := fromPage.Conn.Subprotocol(); got != cmp.Or(want, offered) {
			t.Errorf("a page offered %s, and got %q", offered, got)
		}
	}
}

func TestWithdrawalClosesAPlainSocket(t *testing.T) {
	f := start(t, options{bridge: bridge.Options{Authorizer: openGate()}})
	s := f.Dial("topic=shops:1,shops,orders", "Who", "ann")
	s.Expect("subscribed", "subscribed", "subscribed")
	ok(t, f.core.Revoke(t.Context(), "ann", "shops", "1"))
	if got := s.Expect("unsubscribed", "unsubscribed").Raw; got != `{"type":"unsubscribed","topic":"shops","reason":"reach_revoked"}` {
		t.Error(got)
	}
	s.ExpectClose(4403, "shops")
}

func TestControlFrames(t *testing.T) {
	f := start(t, options{})
	s := f.Dial("topic=orders&ping=1")
	s.Expect("subscribed")
	var pong string
	s.Conn.SetPongHandler(func(data string) error { pong = data; return nil })
	s.Conn.SetPingHandler(func(string) error {
		return s.Conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(1000, ""), time.Time{})
	})
	ok(t, s.Conn.WriteControl(websocket.PingMessage, []byte("there?"), time.Time{}))
	if s.ExpectClose(1000); pong != "there?" {
		t.Errorf("the pong was %q", pong)
	}
	rig.Eventually(t, "the session to end", func() bool { return f.core.Stats().Connections == 0 })
}

func TestOnlyASocketThatTakesNothingIsClosed(t *testing.T) {
	t.Parallel()
	for _, link := range links {
		t.Run(string(link), func(t *testing.T) {
			f := start(t, options{link: link, ws: ws.Options{WriteTimeout: 3 * time.Second}})
			const events = 60
			f.publish("orders", sized(200<<10), events)
			stalled, slow := f.Dial("topic=orders&since=0"), f.Dial("topic=orders&since=0")
			slow.Expect("subscribed")
			for id := uint64(1); id <= events; id++ {
				if f.core.Stats().Connections == 2 {
					time.Sleep(150 * time.Millisecond) // this reader is meant to be slow
				}
				slow.ExpectEvents(id)
			}
			rig.Eventually(t, "the stalled socket to be closed", func() bool { return f.core.Stats().Connections == 1 })
			if n, _ := io.Copy(io.Discard, stalled.Conn.NetConn()); n >= events*200<<10 {
				t.Error("the socket never stalled")
			}
		})
	}
}

func TestShutdownSendsEveryoneAway(t *testing.T) {
	f := start(t, options{bridge: bridge.Options{Authorizer: make(gate)}})
	plain, kiosk, checking := f.Dial("topic=orders"), f.DialKiosk(""), f.Dial("topic=shops", "Who", "ann")
	plain.Expect("subscribed")
	kiosk.Expect("welcome")
	stalled := f.Dial("topic=chat")
	stalled.Expect("subscribed")
	f.publish("chat", sized(400<<10), 30)

	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	done := make(chan error)
	go func() { done <- f.handler.Shutdown(ctx) }()
	plain.ExpectClose(1012)
	checking.ExpectClose(1012)
	f.expectDisconnect(kiosk, "server_restart", true, 1012)
	f.Dial("topic=orders").ExpectClose(1012)
	giveUp()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Errorf("with a stalled socket left: %v", err)
	}
}
