package main

import (
	"context"
	"log"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/jetstream"
	"github.com/jetbridge/jetbridge/ws"
)

func main() {
	nc, err := nats.Connect(nats.DefaultURL, nats.MaxReconnects(-1))
	check(err)
	stream, err := jetstream.New(nc, jetstream.Options{MaxAge: 72 * time.Hour, FirstIDFromClock: true})
	check(err)
	b, err := bridge.New(stream, bridge.Options{
		Topics: []bridge.Topic{{Name: "orders", Reach: bridge.Published}},
	})
	check(err)
	events, err := ws.New(b, ws.Options{
		// Look up your session here, and return its Identity or bridge.ErrUnauthorized.
		Authenticate: func(*http.Request) (bridge.Caller, error) { return bridge.Caller{}, nil },
	})
	check(err)
	go func() { check(b.Run(context.Background())) }()

	mux := http.NewServeMux()
	mux.Handle("GET /events", events)
	check(http.ListenAndServe("127.0.0.1:8080", mux))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
