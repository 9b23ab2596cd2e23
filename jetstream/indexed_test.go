package jetstream_test

import (
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/jetstream"
)

const segmentIDs, shards = 16, 16

// indexed is a stream with an index, its follower, and a model of what it retains.
type indexed struct {
	*recorder
	server   *natstest.Server
	producer *rig.Producer
	opts     jetstream.Options
	subjects map[uint64]string
	head     uint64
}

func startIndexed(t *testing.T, opts jetstream.Options, tune ...func(*server.Options)) *indexed {
	t.Parallel()
	opts.Index = true
	x := &indexed{server: natstest.Start(t, tune...), opts: opts, subjects: map[uint64]string{}}
	x.producer = rig.Connect(t, x.server.URL())
	x.recorder = follow(t, x.server.Connect(t), opts, "t")
	x.awaitAttached()
	return x
}

// withNoBridge runs f between the end of one follower and the start of the next.
func (x *indexed) withNoBridge(f func()) {
	x.stop()
	f()
	x.recorder = follow(x.t, x.server.Connect(x.t), x.opts, "t")
	x.awaitAttached()
}

// publish stores n messages, to each of the subjects in turn.
func (x *indexed) publish(n int, subjects ...string) {
	for i := range n {
		x.head = x.producer.Publish("t."+subjects[i%len(subjects)], "body")
		x.subjects[x.head] = subjects[i%len(subjects)]
	}
}

func (x *indexed) stream(name string) natsjs.Stream {
	stream, err := x.producer.JS.Stream(x.t.Context(), name)
	ok(x.t, err)
	return stream
}

func (x *indexed) remove(id uint64) {
	ok(x.t, x.stream("JETBRIDGE").DeleteMsg(x.t.Context(), id))
	delete(x.subjects, id)
}

func (x *indexed) trim(below uint64) {
	ok(x.t, x.stream("JETBRIDGE").Purge(x.t.Context(), natsjs.WithPurgeSequence(below)))
	maps.DeleteFunc(x.subjects, func(id uint64, _ string) bool { return id < below })
}

// backUp copies the events, and not the index. Both it and restore need withNoBridge.
func (x *indexed) backUp() (restore func()) {
	events, backup := filepath.Join(x.server.Dir(), "jetstream/$G/streams/JETBRIDGE"), x.t.TempDir()
	whileStopped := func(to, from string) {
		x.producer.Conn.Close()
		x.server.Stop()
		ok(x.t, os.RemoveAll(to))
		ok(x.t, os.CopyFS(to, os.DirFS(from)))
		x.server.Restart()
		x.producer = rig.Connect(x.t, x.server.URL())
	}
	whileStopped(backup, events)
	subjects, head := maps.Clone(x.subjects), x.head
	return func() {
		whileStopped(events, backup)
		x.subjects, x.head = maps.Clone(subjects), head
	}
}

func (x *indexed) stats() jetstream.IndexStats { return x.log.(*jetstream.Stream).IndexStats() }

func (x *indexed) awaitIndex() {
	x.t.Helper()
	rig.Eventually(x.t, "the index to reach the head", func() bool { return x.stats().Through == x.head/segmentIDs*segmentIDs })
}

// check compares a read with the model, and reports whether the index helped.
func (x *indexed) check(subj string, after, through uint64, maxBytes int) (helped bool) {
	x.t.Helper()
	var want []uint64
	for id := after + 1; id <= through; id++ {
		if x.subjects[id] == subj {
			want = append(want, id)
		}
	}
	before := x.stats().Reads
	if got := x.readAll(subject.Filter{Topic: "t", Subject: subj}, after, through, maxBytes); !slices.Equal(got, want) {
		x.t.Fatalf("%s after %d through %d, in pages of %d bytes:\n got %v\nwant %v", subj, after, through, maxBytes, got, want)
	}
	return x.stats().Reads > before
}

// checkAll reads a subject from every cursor, and returns how many of those reads the index helped.
func (x *indexed) checkAll(subject string) (helped int) {
	x.t.Helper()
	for after := range x.head {
		if x.check(subject, after, x.head, 1<<20) {
			helped++
		}
	}
	return helped
}

func TestAnIndexedReadAsksNATSToSearchOnlyTheNewestIDs(t *testing.T) {
	x := startIndexed(t, jetstream.Options{})
	for range 3 {
		x.publish(1, "quiet")
		x.publish(40, "a", "b")
	}
	x.awaitIndex()
	spy := x.server.Connect(t)
	requests, err := spy.SubscribeSync("$JS.API.DIRECT.GET.JETBRIDGE")
	ok(t, err)
	ok(t, spy.Flush())
	page, err := x.log.ReadMatching(t.Context(), subject.Filter{Topic: "t", Subject: "quiet"}, 0, x.head, 1<<20)
	if ok(t, err); len(page.Messages) != 3 || page.Through != x.head {
		t.Errorf("the page has %d messages and ends at %d", len(page.Messages), page.Through)
	}
	for _, want := range []string{`{"seq":112}`, `{"seq":1}`, `{"seq":42}`, `{"seq":83}`, `{"seq":113,"next_by_subj":"t.quiet"`} {
		request, err := requests.NextMsg(rig.Patience)
		if ok(t, err); !strings.HasPrefix(string(request.Data), want) {
			t.Errorf("got the request %s, want %s", request.Data, want)
		}
	}
}

func TestIndexedReadsMatchTheModel(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			x := startIndexed(t, jetstream.Options{FirstID: 1 + seed*1001})
			subject := func() string { return fmt.Sprint("s", rng.IntN(1+rng.IntN(12))) }
			publish := func() {
				for range rng.IntN(60) {
					x.publish(1, subject())
				}
			}
			anyID := func() uint64 { return slices.Sorted(maps.Keys(x.subjects))[rng.IntN(len(x.subjects))] }
			x.publish(3*segmentIDs, "s0")
			x.awaitIndex() // NATS leaks goroutines if it stops while it creates a stream.
			var restore func()
			x.withNoBridge(func() { restore = x.backUp() })
			helped := 0
			for range 30 {
				switch rng.IntN(10) {
				case 0:
					x.remove(anyID())
				case 1:
					x.trim(min(anyID(), anyID(), x.head-3*segmentIDs+1))
				case 2:
					x.withNoBridge(func() { publish(); x.remove(anyID()); publish() })
				case 3:
					x.withNoBridge(func() { restore = x.backUp() })
				case 4:
					x.withNoBridge(func() { restore(); publish(); publish() })
				default:
					publish()
				}
				if rng.IntN(3) > 0 {
					x.awaitIndex()
				}
				for range 10 {
					after := anyID() - 1
					through := min(after+1+rng.Uint64N(300), x.head)
					if x.check(subject(), after, through, []int{1, 40, 1 << 20}[rng.IntN(3)]) {
						helped++
					}
				}
			}
			if helped < 100 {
				t.Errorf("the index helped only %d of 300 reads", helped)
			}
		})
	}
}

func TestAnIndexIsBuiltAgainAfterARollbackThatNoBridgeSaw(t *testing.T) {
	t.Parallel()
	for name, regrowth := range map[string]int{"shorter": 30, "longer": 90} {
		t.Run(name, func(t *testing.T) {
			x := startIndexed(t, jetstream.Options{})
			x.publish(20, "a")
			var restore func()
			x.withNoBridge(func() { restore = x.backUp() })
			x.publish(76, "a")
			x.awaitIndex()
			x.withNoBridge(func() { restore(); x.publish(regrowth, "b", "a") })
			x.awaitIndex()
			if helped, want := x.checkAll("b"), int(x.head/segmentIDs*segmentIDs); helped != want {
				t.Errorf("the index helped %d reads, want %d", helped, want)
			}
		})
	}
}

// With the last indexed message gone, the writer cannot tell, and adds to the stale index.
func TestAStaleIndexHidesNothing(t *testing.T) {
	x := startIndexed(t, jetstream.Options{})
	x.publish(20, "a")
	var restore func()
	x.withNoBridge(func() { restore = x.backUp() })
	x.publish(76, "a")
	x.awaitIndex()
	x.withNoBridge(func() {
		restore()
		x.publish(120, "b", "a")
		x.remove(96)
	})
	x.awaitIndex()
	if first := x.stream("JETBRIDGE_INDEX").CachedInfo().State.FirstSeq; first != 1 {
		t.Fatalf("the stale records are gone: the index begins at %d", first)
	}
	if helped := x.checkAll("b"); helped < 2*segmentIDs {
		t.Errorf("the new records helped only %d reads", helped)
	}
}

func TestAMessageThatABackupBringsBackIsRead(t *testing.T) {
	x := startIndexed(t, jetstream.Options{})
	var restore func()
	x.withNoBridge(func() {
		x.publish(64, "a", "b")
		restore = x.backUp()
		x.remove(21)
	})
	x.awaitIndex()
	x.withNoBridge(restore)
	x.awaitIndex()
	x.checkAll("a")
}

func TestSubjectsWithOneHashStayApart(t *testing.T) {
	x := startIndexed(t, jetstream.Options{})
	var twins []string
	for i, seen := 0, map[uint32]string{}; twins == nil; i++ {
		subject, hash := fmt.Sprintf("%x", uint64(i)*0x9e3779b97f4a7c15), fnv.New32a()
		hash.Write([]byte("t." + subject))
		if other, found := seen[hash.Sum32()]; found {
			twins = []string{other, subject}
		}
		seen[hash.Sum32()] = subject
	}
	x.publish(48, twins...)
	if x.awaitIndex(); !x.check(twins[0], 0, x.head, 1) {
		t.Error("the index was not used")
	}
}

func TestAnIndexedPageIsBounded(t *testing.T) {
	x := startIndexed(t, jetstream.Options{})
	x.publish(1, "quiet")
	x.producer.PublishMany("t.large", strings.Repeat("x", 1000), 9)
	x.head = x.producer.PublishMany("t.small", "body", 140*segmentIDs)
	x.awaitIndex()
	for _, c := range []struct {
		bound, subject     string
		maxBytes, messages int
		through            uint64
	}{
		{"bytes", "large", 3000, 3, 4},
		{"ids for its bytes", "small", 1280, 11, 21},
		{"ids", "small", 1 << 20, 1152, 1162},
		{"records", "quiet", 1 << 20, 1, 128 * segmentIDs},
	} {
		page, err := x.log.ReadMatching(t.Context(), subject.Filter{Topic: "t", Subject: c.subject}, 0, x.head, c.maxBytes)
		if ok(t, err); len(page.Messages) != c.messages || page.Through != c.through {
			t.Errorf("bounded by %s: %d messages, through %d", c.bound, len(page.Messages), page.Through)
		}
	}
}

// The follower cannot notice the rollback if the last message that it had is gone.
func TestARollbackUnderAFollowerIsNotIndexedWithTheOldSubjects(t *testing.T) {
	t.Parallel()
	for name, noticed := range map[string]bool{"noticed": true, "unnoticed": false} {
		t.Run(name, func(t *testing.T) {
			x := startIndexed(t, jetstream.Options{})
			x.publish(64, "a")
			var restore func()
			x.awaitIndex()
			x.withNoBridge(func() { restore = x.backUp() })
			x.publish(10, "a")
			x.await("the follower to catch up", func() bool { return x.at == x.head })
			x.hold.Lock()
			restore()
			x.publish(10, "b")
			if !noticed {
				x.remove(x.head)
			}
			x.hold.Unlock()
			x.awaitAttached()
			x.publish(6, "b")
			x.awaitIndex()
			x.checkAll("b")
		})
	}
}

func TestRemovedMessagesCostAnIndexedReadLittle(t *testing.T) {
	x := startIndexed(t, jetstream.Options{})
	x.publish(20*segmentIDs, "erased", "kept")
	x.awaitIndex()
	ok(t, x.stream("JETBRIDGE").Purge(t.Context(), natsjs.WithPurgeSubject("t.erased")))
	maps.DeleteFunc(x.subjects, func(_ uint64, subject string) bool { return subject == "erased" })
	spy := x.server.Connect(t)
	requests, err := spy.SubscribeSync("$JS.API.DIRECT.GET.JETBRIDGE")
	ok(t, err)
	ok(t, spy.Flush())
	x.check("erased", 1, x.head, 1<<20)
	ok(t, spy.Flush())
	if n, _, _ := requests.Pending(); n == 0 || n > 20 {
		t.Errorf("160 erased messages took %d requests", n)
	}
	x.remove(x.head)
	if !x.check("kept", 1, x.head, 1<<20) {
		t.Error("the index was given up for lack of its last message")
	}
	x.remove(100)
	page, err := x.log.ReadMatching(t.Context(), subject.Filter{Topic: "t", Subject: "kept"}, 90, 110, 1<<20)
	if ok(t, err); !slices.Equal(page.Absent, []uint64{100}) {
		t.Errorf("the page names %v as absent, not 100", page.Absent)
	}
}

func TestASilentReplicaIsWaitedForOnlyOnce(t *testing.T) {
	x := startIndexed(t, jetstream.Options{})
	x.publish(128, "a", "b")
	x.awaitIndex()
	disableDirectGet(t, x.server)
	silent := x.server.Connect(t)
	requests, err := silent.SubscribeSync("$JS.API.DIRECT.GET.JETBRIDGE")
	ok(t, err)
	ok(t, silent.Flush())
	x.check("a", 0, x.head, 1<<20)
	if n, _, _ := requests.Pending(); n != 2 {
		t.Errorf("it was asked %d times, want once for the index's last message and once for the events", n)
	}
}

func TestTheLeaderSuppliesWhatAReplicaOrAMirrorDoesNot(t *testing.T) {
	x := startIndexed(t, jetstream.Options{})
	x.publish(48, "a", "b")
	x.awaitIndex()
	x.remove(7)
	disableDirectGet(t, x.server)
	for name, header := range map[string]nats.Header{
		"a replica that is behind": {"Status": {"404"}},
		"a mirror":                 {"Nats-Stream": {"MIRROR"}, "Nats-Subject": {"other"}, "Nats-Sequence": {"3"}, "Nats-Time-Stamp": {"2026-01-01T00:00:00Z"}},
	} {
		standIn := x.server.Connect(t)
		_, err := standIn.Subscribe("$JS.API.DIRECT.GET.JETBRIDGE", func(m *nats.Msg) { _ = m.RespondMsg(&nats.Msg{Header: header}) })
		ok(t, err)
		ok(t, standIn.Flush())
		if !x.check("a", 0, x.head, 1<<20) {
			t.Errorf("with %s, the index was not used", name)
		}
		standIn.Close()
	}
}

func TestAnIndexIsMadeOnlyWhenItPaysAndFollowsRetention(t *testing.T) {
	x := startIndexed(t, jetstream.Options{MaxAge: time.Hour})
	x.publish(2*segmentIDs-1, "a")
	x.expect("1")
	x.checkAll("a")
	if _, err := x.producer.JS.Stream(t.Context(), "JETBRIDGE_INDEX"); err == nil {
		t.Fatal("a short stream has an index")
	}
	x.publish(4*segmentIDs, "a")
	x.trim(2*segmentIDs + 5)
	x.publish(segmentIDs+1, "a")
	x.awaitIndex()
	if info := x.stream("JETBRIDGE_INDEX").CachedInfo(); info.State.Msgs != 5*shards || info.Config.MaxAge != time.Hour || info.Config.MaxMsgs <= 0 {
		t.Errorf("the index has %d records, with %+v", info.State.Msgs, info.Config)
	}
	if !x.check("a", 0, x.head, 1<<20) {
		t.Error("the index did not help a cursor from before retention")
	}
	x.trim(x.head + 1)
	x.publish(segmentIDs, "a")
	x.awaitIndex()
	if records := x.stream("JETBRIDGE_INDEX").CachedInfo().State.Msgs; records != shards {
		t.Errorf("the index of one segment has %d records", records)
	}
}

func TestANewIndexReadsABoundedBacklog(t *testing.T) {
	x := startIndexed(t, jetstream.Options{})
	x.withNoBridge(func() { x.head = x.producer.PublishMany("t.a", "body", 300*segmentIDs) })
	x.awaitIndex()
	if records := x.stream("JETBRIDGE_INDEX").CachedInfo().State.Msgs; records != 257*shards {
		t.Errorf("the index has %d segments", records/shards)
	}
}

func TestBridgesWriteOneIndexTogether(t *testing.T) {
	x := startIndexed(t, jetstream.Options{})
	for range 2 {
		follow(t, x.server.Connect(t), x.opts, "t").awaitAttached()
	}
	x.publish(10*segmentIDs, "a", "b", "c")
	x.awaitIndex()
	if helped, records := x.checkAll("a"), x.stream("JETBRIDGE_INDEX").CachedInfo().State.LastSeq; helped != 10*segmentIDs || records != 10*shards {
		t.Errorf("%d records were written, and helped %d reads", records, helped)
	}
}

func TestADeletedOrDamagedIndexIsBuiltAgain(t *testing.T) {
	x := startIndexed(t, jetstream.Options{})
	x.publish(48, "a", "b")
	for _, harm := range []func(){
		func() { ok(t, x.producer.JS.DeleteStream(t.Context(), "JETBRIDGE_INDEX")) },
		func() { ok(t, x.stream("JETBRIDGE_INDEX").Purge(t.Context())) },
		func() {
			x.producer.Publish(x.stream("JETBRIDGE_INDEX").CachedInfo().Config.Subjects[0], "not a record")
		},
		func() {
			index := x.stream("JETBRIDGE_INDEX")
			ok(t, index.DeleteMsg(t.Context(), index.CachedInfo().State.LastSeq))
		},
	} {
		x.awaitIndex()
		harm()
		x.checkAll("a")
		x.publish(segmentIDs, "a", "b")
		if x.awaitIndex(); x.checkAll("a") != int(x.head) {
			t.Error("the index is not whole again")
		}
	}
}

func TestAnotherWritersStreamIsLeftAlone(t *testing.T) {
	t.Parallel()
	for cause, stored := range map[string][2]string{
		"belongs to something else": {"theirs", "text"},
		"a newer release":           {"_JETBRIDGE.JETBRIDGE.index.epoch", `{"v":2,"n":"new"}`},
	} {
		t.Run(cause, func(t *testing.T) {
			x := startIndexed(t, jetstream.Options{})
			_, err := x.producer.JS.CreateStream(t.Context(), natsjs.StreamConfig{Name: "JETBRIDGE_INDEX", Subjects: stored[:1]})
			ok(t, err)
			x.producer.Publish(stored[0], stored[1])
			x.publish(48, "a", "b")
			x.awaitLog(cause)
			if state := x.stream("JETBRIDGE_INDEX").CachedInfo().State; x.checkAll("a") > 0 || state.Msgs != 1 || state.LastSeq != 1 {
				t.Errorf("the stream was used: %+v", state)
			}
		})
	}
}
