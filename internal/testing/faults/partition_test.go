package faults

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// startOnNodeZero returns a world whose one bridge has its connection and its
// consumer on node 0. Cut off there, a consumer goes silent, heartbeats and all.
func startOnNodeZero(t *testing.T, leader int) (*world, *replica) {
	c := startCluster(t, linked)
	b := c.newBridge("1MiB")
	b.links[1].set(cut)
	b.links[2].set(cut)
	w := newWorld(c, 1, b)
	w.whole()
	w.moveLeader(leader)
	rig.Eventually(t, "the consumer to be on node 0", func() bool {
		var list struct{ Consumers []jetstream.ConsumerInfo }
		if w.ask(0, "CONSUMER.LIST", nil, &list) != nil || len(list.Consumers) != 1 || list.Consumers[0].NumWaiting == 0 {
			return false
		}
		if list.Consumers[0].Cluster.Leader == nodeName(0) {
			return true
		}
		// NATS places the bridge's next one at random.
		_ = w.clients[0].JS.DeleteConsumer(t.Context(), w.stream, list.Consumers[0].Name)
		return false
	})
	w.addReader(&reader{framing: kioskURL, habit: steady, ping: 1, filters: []Filter{{Topic: "orders"}, {Topic: "chat"}}}, 0)
	w.mark(1, w.readers)
	return w, b
}

func TestBridgeLeavesAPartitionedNode(t *testing.T) {
	needFaults(t)
	t.Parallel()
	for name, leader := range map[string]int{"the leader": 0, "a follower": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, b := startOnNodeZero(t, leader)
			b.setLinks(healthy)
			w.isolate(0, frozen)
			partitioned := time.Now()
			w.mark(1, w.readers)
			t.Logf("delivery went on %v after the partition", time.Since(partitioned).Round(time.Millisecond))

			w.isolate(0, healthy)
			if _, tally := w.judge(); tally.Subscriptions != 1 {
				t.Errorf("the socket did not stay: %d subscriptions", tally.Subscriptions)
			}
		})
	}
}

// The deposed leader goes on answering with its old head. A bridge that believed it
// would tell a subscriber who comes from another bridge that its cursor is truncated.
func TestBridgeStrandedWithADeposedLeaderSaysSo(t *testing.T) {
	needFaults(t)
	t.Parallel()
	w, b := startOnNodeZero(t, 0)
	w.isolate(0, frozen)
	id := w.mustPublish(1, subjects[0])

	b.Dial(fmt.Sprint("topic=orders&since=", id)).ExpectClose(1013)
	b.Get("/state/orders").WantProblem(t, http.StatusServiceUnavailable)
	b.WaitStatus("/readyz", http.StatusServiceUnavailable)

	w.isolate(0, healthy)
	if _, tally := w.judge(); tally.Subscriptions != 1 {
		t.Errorf("the socket did not stay: %d subscriptions", tally.Subscriptions)
	}
}
