package faults

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// secondStream continues the list of topics in settings. Its topics are those of the
// first stream with a suffix, which the clients add and remove, so one checker serves both.
const secondStream = `
  - {name: orders2, stream: SECOND, reach: published, state: true}
  - {name: chat2, stream: SECOND, reach: published}
streams: [{name: SECOND, replicas: 3}, {name: PRESENCE, replicas: 3}]
`

// onSecondStream returns a world with the same nodes and bridges, whose clients use the second stream.
func (w *world) onSecondStream(seed uint64) *world {
	c := *w.cluster
	c.stream, c.suffix = "SECOND", "2"
	second := joinWorld(&c, w.bridges)
	second.seeds = rand.New(rand.NewPCG(seed, 2))
	return second
}

// populateLightly starts one reader of each habit and two more steady ones, and returns the steady readers.
func (w *world) populateLightly() (steadyReaders []*reader) {
	for i, habit := range []habit{steady, steady, steady, slow, flighty, forgetful} {
		r := &reader{framing: framings[i%3], habit: habit, ping: 1, filters: []Filter{{Topic: "orders"}, {"chat", "a"}}}
		if habit == steady {
			steadyReaders = append(steadyReaders, r)
		}
		w.addReader(r, 0)
	}
	w.addProducer(40*time.Millisecond, 2000)
	w.addStateReader(w.bridges[0])
	return steadyReaders
}

// judgeUnharmed judges a stream from which nothing was removed. So the checker allows
// truncated and incomplete state only for a loss, whatever happened to the other stream.
func (w *world) judgeUnharmed() {
	h, tally := w.judge()
	if w.t.Failed() {
		return
	}
	if len(h.Removals) > 0 || tally.Owed != tally.Events || tally.Intact == 0 || tally.Compared == 0 {
		w.t.Errorf("the run is too blunt on the second stream: %+v", tally)
	}
	wantPlantsCaught(w.t, h)
	wantUntoldLossCaught(w.t, h)
}

// A stream with one replica stops with its node. A bridge that took that for a fault of
// its own server would reconnect again and again, and interrupt the other stream each time.
// This stream is in memory, so it then returns empty, with its old epoch.
func TestOneStreamLosesItsNode(t *testing.T) {
	needFaults(t)
	t.Parallel()
	c := startCluster(t, linked)
	solo := c.create(jetstream.StreamConfig{Name: "SOLO", Subjects: []string{"solo"}, Storage: jetstream.MemoryStorage, AllowDirect: true})
	node := slices.Index([]string{nodeName(0), nodeName(1), nodeName(2)}, solo.CachedInfo().Cluster.Leader)
	other := (node + 1) % 3
	b := c.newBridge("1MiB", "  - {name: solo, stream: SOLO, reach: published}\nstreams: [{name: SOLO, manage: false}]\n")
	b.links[node].set(cut)
	w := newWorld(c, 1, b)
	w.addReader(&reader{framing: kioskURL, habit: steady, ping: 1, filters: []Filter{{Topic: "orders"}, {Topic: "chat"}}}, 0)
	s := b.Dial("topic=solo")
	s.Expect("subscribed")
	s.ExpectEvents(c.clients[other].Publish("solo", rig.Insert("lost", "1")))
	before := b.Get("/head?topic=solo").Body

	c.nodes[node].Pause()
	b.WaitMetric(`jetbridge_stream_ready{stream="SOLO"}`, 0)
	w.mark(other, w.readers)
	b.WaitMetric(`jetbridge_stream_ready{stream="JETBRIDGE"}`, 1)
	const reconnected = "trying another"
	reconnects := strings.Count(b.Log(), reconnected)
	// That is longer than a follower waits before it tries another server.
	for end := time.Now().Add(10 * time.Second); time.Now().Before(end); pause(w.open, 200*time.Millisecond) {
		w.mark(other, w.readers)
	}
	if r := b.Get("/readyz"); r.Status != http.StatusOK || !strings.Contains(r.Body, "stream SOLO is not being followed") {
		t.Errorf("/readyz answers %d %s", r.Status, r.Body)
	}
	if strings.Count(b.Log(), reconnected) > reconnects {
		t.Error("the bridge left a server that reaches its other stream")
	}

	c.nodes[node].Restart()
	if f := s.Expect("subscribed"); !f.Truncated {
		t.Errorf("a subscriber of the emptied stream got %s", f.Raw)
	}
	s.ExpectEvents(c.clients[other].Publish("solo", rig.Insert("new", "1")))
	if after := b.Get("/head?topic=solo").Body; after != before {
		t.Errorf("the manual says that the id and the epoch are used again, but %s became %s", before, after)
	}
	if _, tally := w.judge(); tally.Subscriptions != 1 {
		t.Errorf("the socket did not stay: %d subscriptions", tally.Subscriptions)
	}
}
