package e2e

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func configOf(t *testing.T, p *rig.Producer, name string) (config jetstream.StreamConfig) {
	t.Helper()
	rig.Eventually(t, "the stream "+name, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second) // During an election, nobody may answer.
		defer cancel()
		stream, err := p.JS.Stream(ctx, name)
		if err == nil {
			config = stream.CachedInfo().Config
		}
		return err == nil
	})
	return config
}

func TestOnlyAWrittenLimitChangesAnExistingStream(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t).URL()
	p := rig.Connect(t, url)
	want := func(when string, age time.Duration, bytes, msgs int64) {
		t.Helper()
		if c := configOf(t, p, "JETBRIDGE"); c.MaxAge != age || c.MaxBytes != bytes || c.MaxMsgs != msgs {
			t.Fatalf("%s, the limits are %v, %d bytes and %d messages", when, c.MaxAge, c.MaxBytes, c.MaxMsgs)
		}
	}
	rig.StartBridge(t, url, rig.Orders+"stream: {max_age: 90d, max_bytes: 1000000, max_msgs: 50}").Stop()

	b := rig.StartBridge(t, url, rig.Orders)
	want("with none written", 90*24*time.Hour, 1000000, 50)
	orPanic(0, p.JS.DeleteStream(t.Context(), "JETBRIDGE"))
	want("once the bridge has replaced the stream", 90*24*time.Hour, 1000000, 50)
	b.Stop()

	rig.StartBridge(t, url, rig.Orders+"stream: {max_age: 72h, max_msgs: 0}").Stop()
	want("with the default values written", 72*time.Hour, 1000000, -1)
	rig.StartBridge(t, url, rig.Orders+"stream: {max_age: 0, max_bytes: 0}").Stop()
	want("with zeros written", 0, -1, -1)
	rig.StartBridge(t, url, rig.Orders).WaitLog("set stream.max_bytes")
	want("with none written again", 0, -1, -1)
}

func TestEventsLeaveRoomForRevocationsAndState(t *testing.T) {
	t.Parallel()
	const store = 4 << 20
	for name, streams := range map[string]string{
		"one stream":  "topics: [{name: orders, reach: consented, state: true}, {name: news, reach: published}]",
		"two streams": "streams: [{name: NEWS}]\ntopics: [{name: orders, reach: consented, state: true}, {name: news, reach: published, stream: NEWS}]",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nats := natstest.Start(t, func(o *server.Options) { o.JetStreamMaxStore = store })
			b := rig.StartBridge(t, nats.URL(), "auth: {"+accessJWT+"}\n"+streams)
			p, anna := b.Producer(), grantedTo("anna", "orders")
			for stream := range p.JS.ListStreams(t.Context()).Info() {
				if c := stream.Config; !strings.Contains(c.Name, "_") && (c.MaxBytes < store/10 || c.MaxBytes > store/3 || c.MaxAge != 72*time.Hour) {
					t.Errorf("%s keeps %d of %d bytes for %v", c.Name, c.MaxBytes, store, c.MaxAge)
				}
			}
			for _, subject := range []string{"news", "orders.1"} {
				p.PublishMany(subject, rig.Insert("k", textOf(50_000)), 2*store/50_000)
			}
			last := p.Publish("orders.2", accessEvent)
			administer(t, b, "revoke", "anna", "orders", "")
			ben := grantedTo("ben", "orders")
			rig.Eventually(t, "the state to have the last event", func() bool { return len(readState(t, b, "orders/2", ben...).Events) == 1 })
			b.WaitMetric(stateLagMetric, 0)
			b.Restart()
			b.Dial("topic=orders:1", anna...).ExpectClose(4403)
			if ids := readState(t, b, "orders/2", ben...).ids(); len(ids) != 1 || ids[0] != last {
				t.Errorf("the state has %v, want %d", ids, last)
			}
		})
	}
}

func TestRevocationsAndStateHaveTheReplicasOfTheEvents(t *testing.T) {
	t.Parallel()
	url := rig.StartCluster(t)[2].URL
	p := rig.Connect(t, url)
	shop := jetstream.StreamConfig{Name: "SHOP", Subjects: []string{"orders.>"}, Replicas: 2, AllowDirect: true}
	rig.Eventually(t, "the cluster to take a stream", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		_, err := p.JS.CreateStream(ctx, shop)
		return err == nil
	})
	rig.StartBridge(t, url, everyFeature+"stream: {name: SHOP, manage: false}")
	companions := []string{"SHOP_ACCESS", "SHOP_STATE"}
	for _, name := range companions {
		if replicas := configOf(t, p, name).Replicas; replicas != 2 {
			t.Errorf("%s began with %d replicas", name, replicas)
		}
	}
	shop.Replicas = 3
	orPanic(p.JS.UpdateStream(t.Context(), shop))
	for _, name := range companions {
		rig.Eventually(t, name+" to have three replicas", func() bool { return configOf(t, p, name).Replicas == 3 })
	}
}

func TestClaimingAStreamDoesNotCostItsCreatorTheAnswer(t *testing.T) {
	t.Parallel()
	js := rig.Connect(t, rig.StartCluster(t)[2].URL).JS
	awaitCluster(t, js)
	for i := range 20 {
		name := fmt.Sprint("NEW", i)
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		var keepers sync.WaitGroup
		keepers.Go(func() { // One of these bridges finds the stream at the first moment.
			for n := 0; n < 200 && ctx.Err() == nil; n++ {
				c := natsio.Companion{Stream: natsio.NewStream(js, name, time.Second), Logger: slog.New(slog.DiscardHandler)}
				c.Claim.Roots = map[string]string{"orders": "orders"}
				keepers.Go(func() { _ = c.Keep(ctx) })
				time.Sleep(2 * time.Millisecond)
			}
		})
		_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: name, Replicas: 2})
		cancel()
		if keepers.Wait(); err != nil {
			t.Fatalf("create %s: %v", name, err)
		}
	}
}

func awaitCluster(t *testing.T, js jetstream.JetStream) {
	t.Helper()
	rig.Eventually(t, "the cluster to take a stream", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "ANY", Replicas: 3})
		return err == nil
	})
}

// A cluster hears only once a second what its nodes have reserved.
func TestAStreamGetsRoomThatWasJustGivenBack(t *testing.T) {
	t.Parallel()
	js := rig.Connect(t, rig.StartCluster(t)[0].URL).JS
	awaitCluster(t, js)

	config := jetstream.StreamConfig{Name: "FIRST", Replicas: 3, MaxBytes: 1 << 45, Metadata: map[string]string{}}
	first := orPanic(natsio.NewStream(js, config.Name, 10*time.Second).EnsurePartOfRoom(t.Context(), config, 3, func(all *jetstream.StreamConfig) error {
		time.Sleep(time.Second) // The cluster hears that nearly all the room is taken.
		natsio.TakePart(all)
		return nil
	}))
	config.Name, config.MaxBytes = "SECOND", first.Config.MaxBytes
	second := orPanic(natsio.NewStream(js, config.Name, 10*time.Second).EnsureWithinRoom(t.Context(), config, func(*jetstream.StreamConfig) error { return nil }))
	if second.Config.MaxBytes != first.Config.MaxBytes {
		t.Errorf("the second stream got %d bytes, and the first %d", second.Config.MaxBytes, first.Config.MaxBytes)
	}
}

func TestNoRoomIsReservedBeforeTheEventsHaveTheirs(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t, "accounts { A { jetstream { max_file: 32M, max_bytes_required: true }, users: [{user: u, password: p}] } }")
	js := rig.Connect(t, "nats://u:p@"+server.Address).JS
	share := natsio.Share{Events: natsio.NewStream(js, "EVENTS", 10*time.Second), Divisor: 2, MinBytes: 20 << 20}
	_, err := natsio.NewStream(js, "STATE", 10*time.Second).EnsureShare(t.Context(), jetstream.StreamConfig{Name: "STATE"}, share, func(*jetstream.StreamConfig) error { return nil })
	if err == nil || !strings.Contains(err.Error(), "EVENTS, which is not there yet") {
		t.Errorf("got %v", err)
	}
	orPanic(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "EVENTS", MaxBytes: 16 << 20}))
}
