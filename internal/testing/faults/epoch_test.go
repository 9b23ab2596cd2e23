package faults

import (
	"errors"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// changeCreated repeats the request that created the stream, restarts a follower, and makes it the
// leader. That takes another try if the node's log did not yet show the request as committed.
func (c *cluster) changeCreated() {
	c.t.Helper()
	_, before := c.leader()
	c.create(before.Config)
	rig.Eventually(c.t, "the stream's creation time to change", func() bool {
		c.whole()
		c.create(jetstream.StreamConfig{Name: "LATER"})
		leader, _ := c.leader()
		next := (leader + 1) % 3
		c.nodes[next].Restart()
		c.whole()
		c.moveLeader(next)
		_, after := c.leader()
		return !after.Created.Equal(before.Created)
	})
}

type stateOfOrders struct {
	Epoch    string
	Complete bool
	Events   []rig.Frame
}

func ordersOn(t *testing.T, b *replica) (state stateOfOrders) {
	t.Helper()
	b.WaitStatus("/state/orders", 200).Decode(t, &state)
	return state
}

func TestAnOldClusterKeepsTheEpochUntilTheStreamIsReplaced(t *testing.T) {
	needFaults(t)
	t.Parallel()
	c := startClusterOf(t, direct, *oldRelease)
	b := c.newBridge("1MiB")
	w := newWorld(c, 1, b)
	w.addReader(&reader{framing: kioskURL, habit: steady, ping: 1, filters: []Filter{{Topic: "orders"}}}, 0)
	w.mark(0, w.readers)
	epoch := ordersOn(t, b).Epoch

	c.changeCreated()
	w.mark(0, w.readers)
	b.Restart()
	w.judge()
	if got := ordersOn(t, b).Epoch; got != epoch {
		t.Fatalf("the epoch %s became %s", epoch, got)
	}

	b.Stop()
	_, info := c.leader()
	rig.Eventually(t, "the stream to be deleted", func() bool {
		err := c.ask(0, "STREAM.DELETE", nil, nil)
		return err == nil || errors.Is(err, jetstream.ErrStreamNotFound)
	})
	c.create(info.Config)
	b.Start()
	if state := ordersOn(t, b); state.Epoch == epoch || state.Complete {
		t.Fatalf("a stream with a copy of the configuration passed for the old one: %+v", state)
	}
}

func TestAnOldClusterKeepsAnAdoptedStreamsStateAndTakesAnOperatorsPin(t *testing.T) {
	needFaults(t)
	t.Parallel()
	c := startClusterOf(t, direct, *oldRelease)
	c.create(jetstream.StreamConfig{Name: c.stream, Subjects: []string{"orders.>", "chat.>"}, Replicas: 3, AllowDirect: true})
	b := c.newBridge("1MiB")
	b.Env = append(b.Env, "JETBRIDGE_STREAM_MANAGE=false")
	w := newWorld(c, 1, b)
	w.mark(0, nil)
	before := ordersOn(t, b)
	// Only the state has the entities now.
	b.WaitMetric(`jetbridge_state_lag{topic="orders"}`, 0)
	c.command("STREAM.PURGE", nil)

	// The bridge still answers with the old epoch until it notices the new one.
	stateAt := func(info *jetstream.StreamInfo) (state stateOfOrders) {
		rig.Eventually(t, "the state to have the stream's epoch", func() bool {
			state = ordersOn(t, b)
			return state.Epoch == natsio.Epoch(info)
		})
		return state
	}
	c.changeCreated()
	_, info := c.leader()
	after := stateAt(info)
	if after.Epoch == before.Epoch || !after.Complete || len(after.Events) != len(before.Events) {
		t.Fatalf("the state %+v became %+v", before, after)
	}

	pin := after.Epoch + " " + info.Cluster.RaftGroup
	if !strings.Contains(b.Log(), pin) {
		t.Fatalf("the log does not name the entry %q", pin)
	}
	info.Config.Metadata["jetbridge.epoch"] = pin
	c.command("STREAM.UPDATE", info.Config)
	c.changeCreated()
	if got := ordersOn(t, b); got.Epoch != after.Epoch || !got.Complete {
		t.Fatalf("with a pin, the state %+v became %+v", after, got)
	}
}
