package ws_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestClientsShareALimitOnMemory(t *testing.T) {
	f := start(t, options{bridge: bridge.Options{MaxClientBytes: 100_000}})
	padded := func(topic string, n int) string {
		return fmt.Sprintf(`"topic":%q,"n":%d,"x":"%s"`, topic, n, strings.Repeat("x", 10_000))
	}
	first, second := f.DialKiosk(""), f.DialKiosk("")
	first.Expect("welcome")
	second.Expect("welcome")
	// What is rejected or unsubscribed is given back.
	for n := range 30 {
		first.Subscribe(padded("unknown", n))
		first.Expect("reject_subscription")
		identifier := first.Subscribe(padded("orders", n))
		first.Expect("subscribed", "confirm_subscription")
		if n >= 8 {
			first.Send(rig.Command("unsubscribe", identifier))
			first.Send(rig.Command("unsubscribe", "nothing"))
			first.Expect("reject_subscription")
		}
	}
	for n := range 3 {
		second.Subscribe(padded("orders", n))
		second.Expect("subscribed", "confirm_subscription")
	}
	second.Subscribe(padded("orders", 3))
	f.expectDisconnect(second, "unavailable", true, 1013, "limits.max_client_bytes")

	// The copies of this event take several writes, and none is lost between them.
	ordinary := f.Dial("topic=orders")
	ordinary.Expect("subscribed")
	id := f.publish("orders", sized(40_000), 1)
	ordinary.ExpectEvents(id)
	first.ExpectEvents(id, id, id, id, id, id, id, id)

	first.Close()
	rig.Eventually(t, "the memory to be given back", func() bool { return f.core.Stats().ClientBytes == 0 })
}

func TestTheCopiesOfALargeEventKeepTheirOrder(t *testing.T) {
	f := start(t, options{})
	f.publish("orders.a", sized(100_000), 2)
	s := f.DialKiosk("topic=orders,orders:a&since=0")
	s.Expect("welcome", "subscribed", "confirm_subscription", "subscribed", "confirm_subscription")
	s.ExpectEvents(1, 1, 2, 2)
	f.publish("orders.a", sized(100_000), 2)
	s.ExpectEvents(3, 3, 4, 4)
}
