package bridge_test

import (
	"context"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/jetstream"
)

func TestATopicCanHaveItsOwnNATSSubject(t *testing.T) {
	t.Parallel()
	nc := natstest.Start(t).Connect(t)
	f := start(t, nc, bridge.Options{Topics: []bridge.Topic{{Name: "orders", NATSSubject: "ORDERS", Reach: bridge.Published}}})
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	sub, err := f.bridge.Subscribe(ctx, "orders", "eu.42", nil)
	ok(t, err)
	defer sub.Close()
	_, err = f.js.Publish(ctx, "ORDERS.eu.42", []byte(change))
	ok(t, err)
	if e, err := sub.Next(ctx); err != nil || e.Topic != "orders" || e.Subject != "eu.42" {
		t.Errorf("got %+v, %v", e, err)
	}

	log, err := jetstream.New(nc, jetstream.Options{Name: "OTHER", FirstID: 1, Logger: quiet})
	ok(t, err)
	if _, err := bridge.New(log, bridge.Options{Topics: []bridge.Topic{{Name: "a", NATSSubject: "A.>"}}}); err == nil {
		t.Error("a wildcard was accepted")
	}
	b, err := bridge.New(log, bridge.Options{Topics: []bridge.Topic{{Name: "a"}, {Name: "b", NATSSubject: "a.b"}}, Logger: quiet})
	ok(t, err)
	if err := b.Run(ctx); err == nil || !strings.Contains(err.Error(), "overlaps") {
		t.Errorf("overlapping topics gave %v", err)
	}
}
