package jetstream_test

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/jetstream"
)

func TestConsumersThatKeepFailingAreAnOutage(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	// The follower reaches JetStream through a relay, which ends each consumer at its first request.
	var mended atomic.Bool
	relay := server.Connect(t)
	_, err := relay.Subscribe("$JS.relay.API.>", func(m *nats.Msg) {
		if strings.Contains(m.Subject, "MSG.NEXT") && !mended.Load() {
			_ = m.RespondMsg(&nats.Msg{Header: nats.Header{"Status": {"409"}}})
			return
		}
		_ = relay.PublishRequest(strings.Replace(m.Subject, ".relay", "", 1), m.Reply, m.Data)
	})
	ok(t, err)
	ok(t, relay.Flush())
	r := follow(t, server.Connect(t), jetstream.Options{Domain: "relay"}, "t")
	r.await("the follower to detach", func() bool { return !r.attached && r.cause != nil && strings.Contains(r.cause.Error(), "409") })
	r.awaitLog("the consumer has ended")

	rig.Connect(t, server.URL()).Publish("t", "x")
	mended.Store(true)
	r.expect("1")
}
