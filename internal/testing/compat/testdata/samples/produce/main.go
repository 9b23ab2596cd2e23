package main

import (
	"context"
	"fmt"
	"log"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func main() {
	nc, err := nats.Connect("nats://127.0.0.1:4222")
	if err != nil {
		log.Fatal(err)
	}
	defer nc.Close()
	js, err := jetstream.New(nc)
	if err != nil {
		log.Fatal(err)
	}

	change := `{"type":"order","key":"1001","value":{"status":"paid"},"headers":{"operation":"insert"}}`
	ack, err := js.Publish(context.Background(), "orders.42", []byte(change), jetstream.WithMsgID("order-1001-v1"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(ack.Sequence)
}
