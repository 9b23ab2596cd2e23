package faults

import (
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// NATS sends a third of the reads to the paused node. If each of those waited for its
// timeout and came back empty, readers beyond the cache would fall ever further behind.
func TestReadsGoAroundAStalledReplica(t *testing.T) {
	needFaults(t)
	t.Parallel()
	c := startCluster(t, direct)
	w := newWorld(c, 1, c.newBridge("1MiB"))
	w.mark(0, nil)
	w.whole()
	leader, _ := w.leader()
	follower := (leader + 1) % 3
	rig.Eventually(t, "the follower to take reads", func() bool {
		var reply struct {
			Data struct {
				List []struct{ Subject string } `json:"subscriptions_list"`
			}
		}
		const reads = "$JS.API.DIRECT.GET.JETBRIDGE"
		w.report(follower, "SUBSZ", `{"subscriptions":true,"account":"APP","test":"`+reads+`"}`, &reply)
		return slices.ContainsFunc(reply.Data.List, func(s struct{ Subject string }) bool { return s.Subject == reads })
	})
	w.nodes[follower].Pause()
	rig.Eventually(t, "the leader to miss the replica", func() bool {
		_, info := w.leader()
		return slices.ContainsFunc(info.Cluster.Replicas, func(p *jetstream.PeerInfo) bool { return p.Active > 3*time.Second })
	})

	stream := natsio.NewStream(w.clients[leader].JS, w.stream, rig.Patience)
	for i := range 30 {
		if batch, err := stream.Batch(t.Context(), natsio.Query{From: 1, Count: len(subjects)}); len(batch) != len(subjects) {
			t.Fatalf("read %d gave %d of %d messages: %v", i, len(batch), len(subjects), err)
		}
	}
}
