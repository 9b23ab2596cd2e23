package e2e

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

const (
	stateWriterMetric = `jetbridge_state_writer{topic="orders"}`
	stateLagMetric    = `jetbridge_state_lag{topic="orders"}`
)

// stateLoad publishes about 500 changes a second until it is stopped, which gives the history.
func stateLoad(t *testing.T, producer *rig.Producer) (stop func() []stateEvent) {
	ctx, cancel := context.WithCancel(t.Context())
	var history []stateEvent
	var wg sync.WaitGroup
	wg.Go(func() {
		rng := rand.New(rand.NewPCG(2, 0))
		for tick := time.Tick(2 * time.Millisecond); ctx.Err() == nil; <-tick {
			subject, e := randomStateChange(rng)
			ask, done := context.WithTimeout(context.Background(), rig.Patience)
			ack, err := producer.JS.Publish(ask, subject, e.Data)
			done()
			if err != nil {
				t.Error(err)
				return
			}
			e.ID = ack.Sequence
			history = append(history, e)
		}
	})
	stop = func() []stateEvent { cancel(); wg.Wait(); return history }
	t.Cleanup(func() { stop() })
	return stop
}

func TestStateSurvivesItsWriter(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ harm, heal func(*rig.Bridge) }{
		"killed": {(*rig.Bridge).Kill, (*rig.Bridge).Start},
		"paused": {(*rig.Bridge).Pause, (*rig.Bridge).Resume},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nats := rig.StartNATS(t)
			writer := rig.StartBridge(t, nats.URL, statefulOrders)
			other := rig.StartBridge(t, nats.URL, statefulOrders)
			stop := stateLoad(t, rig.Connect(t, nats.URL))
			var reads []stateReply
			readUntil := func(b *rig.Bridge, more uint64) {
				from := readState(t, b, "orders").Cursor
				rig.Eventually(t, "the load has gone on", func() bool {
					reads = append(reads, readState(t, b, "orders"))
					return reads[len(reads)-1].Cursor > from+more
				})
			}
			readUntil(other, 200)
			if other.Metric(stateWriterMetric) == 1 {
				writer, other = other, writer
			}

			c.harm(writer)
			harmed := time.Now()
			reads = append(reads, readState(t, other, "orders"))
			other.WaitMetric(stateWriterMetric, 1)
			if took := time.Since(harmed); took > 10*time.Second {
				t.Errorf("the other bridge took over after %v", took)
			} else {
				t.Logf("the other bridge took over after %v", took)
			}
			readUntil(other, 100)
			c.heal(writer)
			readUntil(writer, 200)

			history := stop()
			last := history[len(history)-1].ID
			// Checking each read against the whole history would take longer than it is worth.
			for i := 0; i < len(reads); i += len(reads)/10 + 1 {
				wantExactState(t, reads[i], history, "", 0)
			}
			for _, b := range []*rig.Bridge{writer, other} {
				wantExactState(t, readState(t, b, "orders"), history, "", last)
			}
			// What is stored must be right too, with no events left to mend it.
			other.WaitMetric(stateLagMetric, 0)
			writer.Kill()
			other.Kill()
			purgeEventsForState(t, other)
			other.Start()
			wantExactState(t, readState(t, other, "orders"), history, "", last)
		})
	}
}

func purgeEventsForState(t *testing.T, b *rig.Bridge) {
	t.Helper()
	stream, err := b.Producer().JS.Stream(t.Context(), "JETBRIDGE")
	if err == nil {
		err = stream.Purge(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestStateIsWholeAfterEveryEventHasExpired(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", statefulOrders+"stream: {max_age: 3s}\n")
	rng := rand.New(rand.NewPCG(3, 0))
	var history []stateEvent
	for range 100 {
		subject, e := randomStateChange(rng)
		e.ID = b.Publish(subject, string(e.Data))
		history = append(history, e)
	}
	last := b.Publish("chat", rig.Insert("the stream goes on without orders", "1"))
	rig.Eventually(t, "every event has expired", func() bool {
		stream, err := b.Producer().JS.Stream(t.Context(), "JETBRIDGE")
		return err == nil && stream.CachedInfo().State.Msgs == 0
	})
	b.WaitMetric(stateLagMetric, 0)
	b.Restart() // NATS is inside the bridge, so this restarts it too.
	got := readState(t, b, "orders")
	wantExactState(t, got, history, "", last)
	if len(got.Events) == 0 {
		t.Fatal("an empty state proves nothing")
	}
}

func TestStateAdmitsMissedEventsUntilItIsRepublished(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, rig.StartNATS(t).URL, statefulOrders)
	want := func(path string, complete bool, ids ...uint64) {
		t.Helper()
		if got := readState(t, b, path); got.Complete != complete || !slices.Equal(got.ids(), ids) {
			t.Fatalf("%s: got complete %v, ids %v; want %v, %v", path, got.Complete, got.ids(), complete, ids)
		}
	}
	want("orders", true)
	kept := b.Publish("orders.a", rig.Insert("kept", "1"))
	want("orders", true, kept)
	b.Stop()
	b.Publish("orders.b", rig.Insert("missed", "1"))
	purgeEventsForState(t, b)
	b.Start()
	want("orders/b", false)

	b.Publish("orders.b", stateControl("reset"))
	again := b.Publish("orders.b", rig.Insert("missed", "1"))
	want("orders/b", true, again)
	want("orders/a", false, kept)
	want("orders", false, kept, again)

	b.Do("POST", "/admin/state/orders/complete", "").WantProblem(t, 401)
	b.Keyed("POST", "/admin/state/chat/complete", "").WantProblem(t, 404)
	if r := b.Keyed("POST", "/admin/state/orders/complete", ""); r.Status != http.StatusNoContent {
		t.Fatalf("got %d %s", r.Status, r.Body)
	}
	b.Restart()
	want("orders", true, kept, again)
}

func TestStateFollowsAReplacedStream(t *testing.T) {
	t.Parallel()
	for _, running := range []bool{true, false} {
		b := rig.StartBridge(t, rig.StartNATS(t).URL, statefulOrders)
		b.Publish("chat", rig.Insert("0", "1"))
		old := b.Publish("orders", rig.Insert("old", "1"))
		before := readState(t, b, "orders")
		if !running {
			b.Stop()
		}
		if err := b.Producer().JS.DeleteStream(t.Context(), "JETBRIDGE"); err != nil {
			t.Fatal(err)
		}
		if !running {
			b.Start()
		}
		rig.Eventually(t, "the state has the new epoch", func() bool { return readState(t, b, "orders").Epoch != before.Epoch })
		want := []uint64{b.Publish("orders", rig.Insert("new", "1"))}
		if running { // It starts the new stream above the old ids, so the old entity can stay.
			want = slices.Insert(want, 0, old)
		}
		if got := readState(t, b, "orders"); got.Complete || !slices.Equal(got.ids(), want) || got.Cursor != want[len(want)-1] {
			t.Fatalf("running %v: got %+v; want the ids %v, incomplete", running, got, want)
		}
	}
}

func TestStateAfterNATSIsRestoredFromABackup(t *testing.T) {
	t.Parallel()
	nats := rig.StartNATS(t)
	bridges := []*rig.Bridge{rig.StartBridge(t, nats.URL, statefulOrders), rig.StartBridge(t, nats.URL, statefulOrders)}
	producer := rig.Connect(t, nats.URL)
	replaceDir := func(to, from string) {
		nats.Stop()
		if err := errors.Join(os.RemoveAll(to), os.CopyFS(to, os.DirFS(from))); err != nil {
			t.Fatal(err)
		}
		nats.Start()
		rig.Eventually(t, "the producer is back", func() bool { return producer.Conn.Flush() == nil })
	}
	kept, backup := producer.Publish("orders", rig.Insert("kept", "1")), t.TempDir()
	replaceDir(backup, nats.StoreDir)
	producer.PublishMany("orders", rig.Insert("lost", "1"), 5)
	for _, b := range bridges {
		readState(t, b, "orders")
		b.WaitMetric(stateLagMetric, 0)
	}
	replaceDir(nats.StoreDir, backup)
	for _, b := range bridges {
		rig.Eventually(t, "the rollback is admitted", func() bool { return !readState(t, b, "orders").Complete })
	}
	reused := producer.Publish("orders", rig.Insert("new", "1"))
	for _, b := range bridges {
		if got := readState(t, b, "orders"); got.Complete || got.Cursor != reused || !slices.Equal(got.ids(), []uint64{kept, reused}) {
			t.Fatalf("got %+v", got)
		}
	}
}

func TestStatePastItsLimitRefusesWhileEventsFlow(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", statefulOrders+"limits: {max_state_bytes: 64KiB}\n")
	socket := b.Dial("topic=orders")
	socket.Expect("subscribed")
	value := `"` + strings.Repeat("x", 40<<10) + `"`
	first := b.Publish("orders.a", rig.Insert("1", value))
	readState(t, b, "orders")
	second := b.Publish("orders.b", rig.Insert("2", value))
	b.Get("/state/orders/a").WantProblem(t, 503, "max_state_bytes")
	reset := b.Publish("orders.b", stateControl("reset"))
	socket.ExpectEvents(first, second, reset)
	if got := readState(t, b, "orders"); !got.Complete || len(got.Events) != 1 || string(got.Events[0].Data) != rig.Insert("1", value) {
		t.Fatalf("back under the limit: complete %v, ids %v", got.Complete, got.ids())
	}
}
