package ws_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	"github.com/gorilla/websocket"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/jetstream"
	"github.com/jetbridge/jetbridge/ws"
)

// shops is the app's own access rule: each user reads the orders of one shop.
type shops map[string]string

func (s shops) Confirm(_ context.Context, c bridge.Caller) (bridge.Caller, error) {
	if s[c.Identity] == "" {
		return c, bridge.ErrUnauthorized
	}
	return c, nil
}

func (s shops) Allow(_ context.Context, c bridge.Caller, _, subject string) (bool, error) {
	return subject == s[c.Identity], nil
}

// A Go program mounts the socket in its own server, with its own login.
func Example() {
	natsURL, stopNATS := startNATS()
	defer stopNATS()
	nc := must(nats.Connect(natsURL, nats.MaxReconnects(-1)))
	defer nc.Close()

	stream := must(jetstream.New(nc, jetstream.Options{MaxAge: 72 * time.Hour}))
	b := must(bridge.New(stream, bridge.Options{
		Topics:     []bridge.Topic{{Name: "orders", Reach: bridge.Consented}},
		Authorizer: shops{"user-1": "42"},
	}))
	sessions := map[string]string{"a-session-id": "user-1"}
	events := must(ws.New(b, ws.Options{
		Authenticate: func(r *http.Request) (bridge.Caller, error) {
			if cookie, err := r.Cookie("session"); err == nil && sessions[cookie.Value] != "" {
				return bridge.Caller{Identity: sessions[cookie.Value]}, nil
			}
			return bridge.Caller{}, bridge.ErrUnauthorized
		},
	}))
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		if err := b.Run(ctx); err != nil {
			log.Fatal(err)
		}
	}()

	mux := http.NewServeMux()
	mux.Handle("GET /events", events)
	app := httptest.NewServer(mux)
	defer app.Close()
	for b.Ready() != nil {
		time.Sleep(10 * time.Millisecond)
	}

	// A producer publishes, and a browser that was away gets what it missed.
	must(nc.Request("orders.42", []byte(`{"headers":{"control":"reset"}}`), time.Minute))
	url := strings.Replace(app.URL, "http", "ws", 1) + "/events?topic=orders:42&since=0"
	browser, _, err := websocket.DefaultDialer.Dial(url, http.Header{"Cookie": {"session=a-session-id"}})
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		var frame map[string]any
		if err := browser.ReadJSON(&frame); err != nil {
			log.Fatal(err)
		}
		delete(frame, "occurred_at")
		fmt.Println(frame)
	}
	browser.Close()
	if err := events.Shutdown(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// map[head:1 subject:42 topic:orders truncated:false type:subscribed]
	// map[data:map[headers:map[control:reset]] id:1 subject:42 topic:orders]
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

// startNATS stands in for the NATS server that the program already has.
func startNATS() (url string, stop func()) {
	dir := must(os.MkdirTemp("", "example"))
	s := must(server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: dir, NoSigs: true}))
	s.Start()
	if !s.ReadyForConnections(time.Minute) {
		log.Fatal("NATS did not start")
	}
	return s.ClientURL(), func() {
		s.Shutdown()
		s.WaitForShutdown()
		os.RemoveAll(dir)
	}
}
