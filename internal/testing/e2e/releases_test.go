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

// These tests run against other releases of nats-server, which .ci/nats-releases builds.

const (
	nats211 = "2.11.17"
	nats212 = "2.12.15"
	// Later releases of 2.14 need a newer Go.
	nats214 = "2.14.10"
	// A restart of this release empties a stream that has first_seq.
	natsThatPurges = "2.11.0"
	// This release refuses a Nats-Msg-Id in an atomic batch.
	natsWithoutIDsInBatches = "2.12.0"
	// A batched Direct Get can hang this release.
	natsThatDeadlocks = "2.12.1"
)

func startRelease(t *testing.T, version string) *rig.NATS {
	t.Helper()
	server := rig.NewNATS(t)
	server.UseVersion(version)
	server.Start()
	if got := rig.Connect(t, server.URL).Conn.ConnectedServerVersion(); got != version {
		t.Fatalf("the server is %s, not %s", got, version)
	}
	return server
}

func eachRelease(t *testing.T, versions []string, test func(t *testing.T, server *rig.NATS, version string)) {
	t.Parallel()
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			test(t, startRelease(t, version), version)
		})
	}
}

// restartUnder restarts the server, and waits until the bridge follows the stream again.
func restartUnder(t *testing.T, b *rig.Bridge, server *rig.NATS) {
	t.Helper()
	server.Stop()
	b.WaitStatus("/readyz", 503)
	server.Start()
	b.WaitReady()
}

func eventStream(t *testing.T, server *rig.NATS) jetstream.Stream {
	t.Helper()
	return orPanic(rig.Connect(t, server.URL).JS.Stream(t.Context(), "JETBRIDGE"))
}

func wantCompleteState(t *testing.T, b *rig.Bridge, ids []uint64, header ...string) stateReply {
	t.Helper()
	state := readState(t, b, "orders", header...)
	if !state.Complete || !slices.Equal(state.ids(), ids) {
		t.Fatalf("the state has %v with complete: %v, want %v", state.ids(), state.Complete, ids)
	}
	return state
}

func TestReleasesPublishResumeKeepStateAndRevoke(t *testing.T) {
	eachRelease(t, []string{natsThatPurges, nats211, natsThatDeadlocks, nats212, nats214}, func(t *testing.T, server *rig.NATS, version string) {
		b := rig.StartBridge(t, server.URL, everyFeature+"stream: {first_id: clock}")
		ann, ben := bearerFor(t, b, "ann"), bearerFor(t, b, "ben")
		administer(t, b, "grant", "ann", "orders", "")
		administer(t, b, "grant", "ben", "orders", "")
		live, revoked := subscribedTo(b, "orders", ann...), subscribedTo(b, "orders", ben...)
		administer(t, b, "revoke", "ben", "orders", "")
		revoked.Expect("unsubscribed")

		large := rig.Insert("a", textOf(2000))
		ids := publishOverHTTP(t, b, "orders", large, "Idempotency-Key", "one").IDs
		if again := publishOverHTTP(t, b, "orders", large, "Idempotency-Key", "one"); !again.Duplicate || !slices.Equal(again.IDs, ids) {
			t.Fatalf("a retry of %v got %+v", ids, again)
		}
		array := publishArray(rig.Insert("b", "1"), rig.Insert("c", "1"))
		if strings.HasPrefix(version, "2.11.") {
			b.Keyed("POST", "/publish/orders", array).WantProblem(t, 422, version, "2.12")
		} else {
			ids = append(ids, publishOverHTTP(t, b, "orders", array, "Idempotency-Key", "two").IDs...)
			if !publishOverHTTP(t, b, "orders", array, "Idempotency-Key", "two").Duplicate {
				t.Fatal("an array was stored twice")
			}
		}
		live.ExpectEvents(ids...)

		restartUnder(t, b, server)
		ids = append(ids, b.Publish("orders", rig.Insert("d", textOf(2000))))
		live.ExpectEvents(ids[len(ids)-1])
		wantCompleteState(t, b, ids, ann...)

		b.Restart()
		resumed := b.Dial("topic=orders&since=0", ann...)
		if resumed.Expect("subscribed").Truncated {
			t.Error("a resume from the start is truncated")
		}
		resumed.ExpectEvents(ids...)
		if b.Metric("jetbridge_log_reads_total") == 0 {
			t.Error("the replay did not come from the stream")
		}
		wantCompleteState(t, b, ids, ann...)
		b.Get("/state/orders", ben...).WantProblem(t, 403)
		proof := boundBearer(t, b.URL+"/head")
		b.Get("/head", proof...).Decode(t, new(any))
		b.Get("/head", proof...).WantProblem(t, 401)
	})
}

func TestReleasesThatPurgeKeepAnEmptyStreamsFirstID(t *testing.T) {
	t.Parallel()
	server := startRelease(t, natsThatPurges)
	b := rig.StartBridge(t, server.URL, rig.Orders+"stream: {first_id: 1000}")
	server.Restart()
	if id := b.Publish("orders", accessEvent); id != 1000 {
		t.Fatalf("the first id is %d", id)
	}
	server.Restart()
	b.Restart()
	s := b.Dial("topic=orders&since=0")
	if s.Expect("subscribed").Truncated {
		t.Fatal("the restart removed the event")
	}
	s.ExpectEvents(1000)
}

func TestReleasesThatPurgeAreNamedForAnAdoptedStream(t *testing.T) {
	t.Parallel()
	server := startRelease(t, natsThatPurges)
	orPanic(rig.Connect(t, server.URL).JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "JETBRIDGE", Subjects: []string{"orders"}, AllowDirect: true, FirstSeq: 1000}))
	rig.StartBridge(t, server.URL, rig.Orders+"stream: {manage: false}").WaitLog("upgrade it to 2.11.2")
}

func TestReleasesThatDeadlockSurviveResumesBesidePublishing(t *testing.T) {
	t.Parallel()
	const events = 5000
	server := startRelease(t, natsThatDeadlocks)
	b := rig.StartBridge(t, server.URL, rig.Orders+"limits: {cache_bytes: 1KiB}")
	b.Producer().PublishMany("orders", accessEvent, events)
	stop := stateLoad(t, rig.Connect(t, server.URL))
	for range 5 {
		s := b.Dial("topic=orders&since=0")
		s.Expect("subscribed")
		if err := skimEvents(s, 1, events); err != nil {
			t.Fatal(err)
		}
		s.Close()
	}
	stop()
}

// stateWithExpiredEvents returns a bridge whose state has entities that the stream no longer holds.
func stateWithExpiredEvents(t *testing.T, server *rig.NATS) (b *rig.Bridge, ids []uint64, epoch string) {
	t.Helper()
	b = rig.StartBridge(t, server.URL, statefulOrders+"stream: {max_age: 2s}")
	for i := range 3 {
		ids = append(ids, b.Publish("orders", rig.Insert(fmt.Sprint(i), "1")))
	}
	epoch = wantCompleteState(t, b, ids).Epoch
	stream := eventStream(t, server)
	rig.Eventually(t, "the events to expire", func() bool { return orPanic(stream.Info(t.Context())).State.Msgs == 0 })
	b.WaitMetric(stateLagMetric, 0)
	return b, ids, epoch
}

func TestReleasesThatForgetCreatedKeepTheStateWhenATopicIsAdded(t *testing.T) {
	eachRelease(t, []string{nats211, nats212}, func(t *testing.T, server *rig.NATS, _ string) {
		b, ids, epoch := stateWithExpiredEvents(t, server)
		restartUnder(t, b, server)
		b.Kill()
		b.WriteFile("jetbridge.yaml", strings.Replace(statefulOrders, "topics: [", "topics: [{name: added, reach: published}, ", 1)+"stream: {max_age: 1h}")
		b.Start()
		ids = append(ids, b.Publish("orders", rig.Insert("between", "1")))
		wantCompleteState(t, b, ids)
		restartUnder(t, b, server)
		if wantCompleteState(t, b, ids).Epoch == epoch {
			t.Fatal("the server kept the stream's creation time, so this shows nothing")
		}
		ids = append(ids, b.Publish("orders", rig.Insert("after", "1")))
		b.Restart()
		wantCompleteState(t, b, ids)
	})
}

func TestReleasesThatForgetCreatedKeepTheStateWithNoBridgeRunning(t *testing.T) {
	eachRelease(t, []string{nats211, nats212}, func(t *testing.T, server *rig.NATS, _ string) {
		b, ids, epoch := stateWithExpiredEvents(t, server)
		b.Stop()
		server.Stop()
		server.Start()
		config := eventStream(t, server).CachedInfo().Config
		config.Subjects = append(config.Subjects, "added")
		orPanic(rig.Connect(t, server.URL).JS.UpdateStream(t.Context(), config))
		server.Stop()
		server.Start()
		b.Start()
		if wantCompleteState(t, b, ids).Epoch == epoch {
			t.Fatal("the server kept the stream's creation time, so this shows nothing")
		}
	})
}

func TestReleasesThatForgetCreatedStillNoticeACopiedStream(t *testing.T) {
	eachRelease(t, []string{nats211, nats212}, func(t *testing.T, server *rig.NATS, _ string) {
		b, ids, epoch := stateWithExpiredEvents(t, server)
		b.Stop()
		producer, config := b.Producer(), eventStream(t, server).CachedInfo().Config
		config.MaxAge = time.Hour
		orPanic(0, producer.JS.DeleteStream(t.Context(), config.Name))
		orPanic(producer.JS.CreateStream(t.Context(), config))
		last := producer.PublishMany("orders", rig.Insert("new", "1"), len(ids)+1)
		b.Env = append(b.Env, "JETBRIDGE_STREAM_MAX_AGE=1h")
		b.Start()
		if state := readState(t, b, "orders"); state.Epoch == epoch || state.Complete || !slices.Equal(state.ids(), []uint64{last}) {
			t.Fatalf("the new stream passed for the old one: %+v", state)
		}
	})
}

func TestReleasesOfTheHubDecideOnArraysNotTheLeafs(t *testing.T) {
	t.Parallel()
	array := publishArray(accessEvent, accessEvent, accessEvent)
	t.Run("old hub", func(t *testing.T) {
		t.Parallel()
		hub, leaf := hubAndLeaf(t)
		hub.UseVersion(nats211)
		b := startBehindLeaf(t, hub, leaf, rig.Orders)
		b.Keyed("POST", "/publish/orders", array, "Idempotency-Key", "k").WantProblem(t, 422, nats211)
		wantPublishedUpTo(t, b, 0)
		b.WaitLog("will refuse arrays")
	})
	t.Run("old leaf", func(t *testing.T) {
		t.Parallel()
		hub, leaf := hubAndLeaf(t)
		leaf.UseVersion(nats211)
		b := startBehindLeaf(t, hub, leaf, rig.Orders)
		for range 3 {
			publishOverHTTP(t, b, "orders", array, "Idempotency-Key", "k")
		}
		wantPublishedUpTo(t, b, 3)
	})
}

func TestReleasesKeepANewStreamWhenTheDiskHasLessRoomAtARestart(t *testing.T) {
	for _, version := range []string{"2.11.17", "2.12.1", "2.12.15", "2.14.10"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			server := rig.NewNATS(t)
			server.UseVersion(version)
			server.Start()
			b := rig.StartBridge(t, server.URL, rig.Orders)
			id := b.Publish("orders", rig.Insert("k", "1"))
			b.Stop()
			server.Stop()
			server.WriteFile("nats.conf", fmt.Sprintf("listen: %q\njetstream { store_dir: %q, max_file_store: 100MB }", server.Address, server.StoreDir))
			server.Start()
			if _, err := rig.Connect(t, server.URL).JS.Stream(t.Context(), "JETBRIDGE"); err != nil {
				t.Fatalf("the server did not load the stream: %v", err)
			}
			b.Start()
			replayFromStart(t, b).ExpectEvents(id)
		})
	}
}
