package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// NATS as operators set it up: with mirrors, leaf nodes and limits.

func TestAResumeGetsEveryEventBesideAMirror(t *testing.T) {
	t.Parallel()
	const events = 20_000
	server := rig.StartNATS(t)
	b := rig.StartBridge(t, server.URL, rig.Orders+"limits: {cache_bytes: 1MiB}")
	producer := b.Producer()
	producer.PublishMany("orders.1", accessEvent, events)
	mirror := orPanic(producer.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "ARCHIVE", Mirror: &jetstream.StreamSource{
		Name: "JETBRIDGE", SubjectTransforms: []jetstream.SubjectTransformConfig{{Source: "orders.>", Destination: "archive.orders.>"}},
	}}))
	rig.Eventually(t, "the mirror to be full and to answer", func() bool {
		reply := orPanic(producer.Conn.Request("$JS.API.DIRECT.GET.JETBRIDGE", []byte(`{"seq":1}`), rig.Patience))
		return reply.Header.Get("Nats-Stream") == "ARCHIVE" && orPanic(mirror.Info(t.Context())).State.Msgs == events
	})
	b.WaitMetric("jetbridge_position", events)

	s := b.Dial("topic=orders&since=0")
	s.Expect("subscribed")
	if err := skimEvents(s, 1, events); err != nil {
		t.Fatal(err)
	}
	if pages := b.Metric("jetbridge_log_reads_total"); pages == 0 || pages > events/200 {
		t.Errorf("the resume took %v pages", pages)
	}
}

// hubAndLeaf returns two servers that have not started. The hub's JetStream has the domain hub.
func hubAndLeaf(t *testing.T) (hub, leaf *rig.NATS) {
	leafs := rig.FreeAddress(t)
	hub, leaf = rig.NewNATS(t), rig.NewNATS(t)
	hub.WriteFile("nats.conf", fmt.Sprintf("listen: %q\njetstream { store_dir: store, domain: hub }\nleafnodes { listen: %q }", hub.Address, leafs))
	leaf.WriteFile("nats.conf", fmt.Sprintf("listen: %q\njetstream { store_dir: store, domain: leaf }\nleafnodes { remotes: [{url: \"nats://%s\"}] }", leaf.Address, leafs))
	return hub, leaf
}

func startBehindLeaf(t *testing.T, hub, leaf *rig.NATS, settings string) *rig.Bridge {
	t.Helper()
	hub.Start()
	leaf.Start()
	return rig.StartBridge(t, leaf.URL, settings+"nats: {domain: hub}")
}

func TestALargeEventNeverDropsALeafConnection(t *testing.T) {
	t.Parallel()
	hub, leaf := hubAndLeaf(t)
	b := startBehindLeaf(t, hub, leaf, rig.Orders+"limits: {max_event_bytes: 1MiB, cache_bytes: 1KiB}\n")
	large := changeOf(900_000)
	wantLink := func(after string) {
		t.Helper()
		if strings.Contains(hub.Log()+leaf.Log(), "Leafnode connection closed") {
			t.Fatal("the leaf lost its hub at " + after)
		}
	}
	for range 3 {
		publishOverHTTP(t, b, "orders", accessEvent)
	}
	publishOverHTTP(t, b, "orders", large, "Idempotency-Key", "k")
	if again := publishOverHTTP(t, b, "orders", large, "Idempotency-Key", "k"); !again.Duplicate || !slices.Equal(again.IDs, []uint64{4}) {
		t.Fatalf("the retry got %+v", again)
	}
	b.Keyed("POST", "/publish/orders", changeOf(900_001), "Idempotency-Key", "k").WantProblem(t, 422, "another body")
	wantLink("a retry")

	// With a new consumer, the bridge looks at its last event again, in case the stream was rolled back.
	b.WaitMetric("jetbridge_position", 4)
	stream := eventStream(t, hub)
	for name := range stream.ConsumerNames(t.Context()).Name() {
		orPanic(0, stream.DeleteConsumer(t.Context(), name))
	}
	rig.Eventually(t, "a new consumer", func() bool {
		wantLink("the check for a rollback")
		return orPanic(stream.Info(t.Context())).State.Consumers == 1
	})

	// The leader must confirm the gap before the large event.
	orPanic(0, stream.DeleteMsg(t.Context(), 2))
	orPanic(0, stream.DeleteMsg(t.Context(), 3))
	b.Restart()
	s := b.Dial("topic=orders&since=1")
	if !s.Expect("subscribed").Truncated {
		t.Error("the gap was not told")
	}
	s.ExpectEvents(4)
	wantLink("a gap")
}

func TestAnAccountThatRequiresMaxBytes(t *testing.T) {
	t.Parallel()
	// The second is so small that the other streams must settle for less than they ask for.
	for storage, settings := range map[string]string{"1G": "", "32M": "stream: {max_bytes: 16MB}"} {
		t.Run(storage, func(t *testing.T) {
			t.Parallel()
			server := rig.StartNATS(t, "accounts { A { jetstream { max_mem: 0, max_file: "+storage+", max_bytes_required: true }, users: [{user: u, password: p}] } }")
			url := "nats://u:p@" + server.Address
			unlimited := rig.NewBridge(t, url, everyFeature+"stream: {max_bytes: 0}")
			unlimited.Launch()
			if unlimited.Wait() == 0 || !strings.Contains(unlimited.Log(), "stream.max_bytes to at most half") {
				t.Error("the advice leaves no room for the state and the grants")
			}
			useEveryFeature(t, rig.StartBridge(t, url, everyFeature+settings))
		})
	}
}

func TestTheServersLimitsOnRequestsAndDuplicates(t *testing.T) {
	t.Parallel()
	for _, window := range []string{"60s", "2m"} {
		t.Run(window, func(t *testing.T) {
			t.Parallel()
			server := rig.NewNATS(t)
			server.WriteFile("nats.conf", fmt.Sprintf("listen: %q\njetstream { store_dir: store, limits { max_request_batch: 1000, duplicate_window: %q } }", server.Address, window))
			server.Start()
			b := rig.StartBridge(t, server.URL, everyFeature)
			useEveryFeature(t, b)
			consumers := func() (names []string) {
				for name := range eventStream(t, server).ConsumerNames(t.Context()).Name() {
					names = append(names, name)
				}
				return names
			}
			before := consumers()
			b.WaitMetric("jetbridge_position", float64(b.Producer().PublishMany("orders.1", accessEvent, 2500)))
			for _, name := range consumers() {
				if !slices.Contains(before, name) {
					t.Error("the consumer did not last beyond one request")
				}
			}
		})
	}
}

func TestAnAdoptedStreamsConsumerLimits(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t)
	orPanic(rig.Connect(t, server.URL).JS.CreateStream(t.Context(), jetstream.StreamConfig{
		Name: "JETBRIDGE", Subjects: []string{"orders"}, AllowDirect: true,
		ConsumerLimits: jetstream.StreamConsumerLimits{InactiveThreshold: 10 * time.Second, MaxAckPending: 10},
	}))
	b := rig.StartBridge(t, server.URL, rig.Orders+"stream: {manage: false}")
	wantDelivery(t, b)
	b.WaitMetric("jetbridge_position", float64(b.Producer().PublishMany("orders", accessEvent, 100)))
}
