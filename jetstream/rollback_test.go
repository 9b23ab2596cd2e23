package jetstream_test

import (
	"bytes"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/jetstream"
)

// The consumer may sit on a replica that applies a write before the leader does.
func TestALeaderThatIsLateToApplyHasNotRolledBack(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	// The follower reaches JetStream through a relay, which makes some answers stale.
	var stale atomic.Int32
	relay := server.Connect(t)
	_, err := relay.Subscribe("$JS.relay.API.>", func(m *nats.Msg) {
		subject := strings.Replace(m.Subject, ".relay", "", 1)
		if !strings.Contains(subject, "STREAM.INFO") || stale.Load() == 0 {
			_ = relay.PublishRequest(subject, m.Reply, m.Data)
		} else if answer, err := relay.Request(subject, m.Data, rig.Patience); err == nil {
			stale.Add(-1)
			_ = m.Respond(bytes.Replace(answer.Data, []byte(`"last_seq":3`), []byte(`"last_seq":2`), 1))
		}
	})
	ok(t, err)
	ok(t, relay.Flush())
	r := follow(t, server.Connect(t), jetstream.Options{Domain: "relay"}, "t")
	r.awaitAttached()
	producer := rig.Connect(t, server.URL())
	producer.PublishMany("t", "x", 3)
	r.expect("1", "2", "3")

	// One for the poll that notices, and one for the first look after it.
	stale.Store(2)
	rig.Eventually(t, "the stale answers to be given", func() bool { return stale.Load() == 0 })
	producer.Publish("t", "x")
	r.expect("4")
}

func TestASecondRollbackIsNoticedWithNoMessageInBetween(t *testing.T) {
	server, producer, r := following(t, jetstream.Options{})
	backups := []string{t.TempDir(), t.TempDir()}
	publish := func(n int) func() {
		return func() { rig.Connect(t, server.URL()).PublishMany("t", "x", n) }
	}
	restore := func(backup string) func() {
		return func() {
			ok(t, os.RemoveAll(server.Dir()))
			ok(t, os.CopyFS(server.Dir(), os.DirFS(backup)))
		}
	}
	producer.Publish("t", "x")
	r.expect("1")
	for i, id := range []string{"2", "3"} {
		r.away(server, func() { ok(t, os.CopyFS(backups[i], os.DirFS(server.Dir()))) }, publish(1))
		r.expect(id)
	}

	r.away(server, restore(backups[1]), func() {})
	r.expect("rolled back to 2")
	r.away(server, restore(backups[0]), publish(2))
	r.expect("rolled back to 3")
}
