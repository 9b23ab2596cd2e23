package bridge_test

import (
	"context"
	"errors"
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

// A server-rendered page starts from the head, so it misses nothing that happens while it loads.
func ExampleBridge_Head() {
	b, publish, stop := runBridge()
	defer stop()
	publish("orders.42", `{"status":"placed"}`)

	head := must(b.Head(context.Background(), "orders"))
	// Query the database now, and put head.ID and head.Epoch in the page.
	fmt.Println("since:", head.ID)
	// Output: since: 1
}

// A worker resumes from a stored position, and hears when retention has passed it.
func ExampleBridge_Subscribe() {
	b, publish, stop := runBridge() // Its stream retains two messages.
	defer stop()
	ctx := context.Background()
	stored := must(b.Head(ctx, "orders"))
	for _, status := range []string{"placed", "paid", "shipped"} {
		publish("orders.42", `{"status":"`+status+`"}`)
	}

	sub := must(b.Subscribe(ctx, "orders", "42", &stored))
	defer sub.Close()
	for stored.ID < 3 {
		switch event, err := sub.Next(ctx); {
		case errors.Is(err, bridge.ErrTruncated):
			fmt.Println("truncated: read the order again")
		case err != nil:
			log.Fatal(err)
		default:
			fmt.Println(event.Position.ID, event.Subject, string(event.Data))
			stored = event.Position
		}
	}
	// Output:
	// truncated: read the order again
	// 2 42 {"status":"paid"}
	// 3 42 {"status":"shipped"}
}

// Logging a user out closes their sockets at once, instead of at the next recheck.
func ExampleBridge_Revoke() {
	b, _, stop := runBridge()
	defer stop()
	events := must(ws.New(b, ws.Options{
		Authenticate: func(*http.Request) (bridge.Caller, error) { return bridge.Caller{Identity: "user-1"}, nil },
	}))
	app := httptest.NewServer(events)
	defer app.Close()
	browser, _, err := websocket.DefaultDialer.Dial(strings.Replace(app.URL, "http", "ws", 1)+"?topic=orders", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer browser.Close()
	if _, _, err := browser.ReadMessage(); err != nil { // subscribed
		log.Fatal(err)
	}

	if err := b.Revoke(context.Background(), "user-1", "", ""); err != nil {
		log.Fatal(err)
	}
	_, _, err = browser.ReadMessage()
	fmt.Println(err)
	// Output: websocket: close 4401: the credential was revoked
}

// runBridge starts a NATS server, and a bridge with the topic orders.
func runBridge() (_ *bridge.Bridge, publish func(subject, body string), stop func()) {
	dir := must(os.MkdirTemp("", "example"))
	s := must(server.NewServer(&server.Options{DontListen: true, JetStream: true, StoreDir: dir, NoSigs: true}))
	s.Start()
	if !s.ReadyForConnections(time.Minute) {
		log.Fatal("NATS did not start")
	}
	nc := must(nats.Connect("", nats.InProcessServer(s)))
	b := must(bridge.New(must(jetstream.New(nc, jetstream.Options{MaxMsgs: 2, Logger: quiet})), bridge.Options{
		Topics: []bridge.Topic{{Name: "orders", Reach: bridge.Published, PayloadSchema: []byte(`{"type":"object"}`)}},
	}))
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- b.Run(ctx) }()
	for b.Ready() != nil {
		time.Sleep(10 * time.Millisecond)
	}
	publish = func(subject, body string) { must(nc.Request(subject, []byte(body), time.Minute)) }
	return b, publish, func() {
		cancel()
		<-stopped
		nc.Close()
		s.Shutdown()
		s.WaitForShutdown()
		os.RemoveAll(dir)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
