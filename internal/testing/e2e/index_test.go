package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/testing/manual"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

const (
	indexPosition = `jetbridge_index_position{stream="JETBRIDGE"}`
	indexReads    = `jetbridge_index_reads_total{stream="JETBRIDGE"}`
)

// withQuietSubject starts a bridge that caches little, and fills four segments of 64 ids.
// It returns the ids of orders.quiet.
func withQuietSubject(t *testing.T, natsURL, settings string) (b *rig.Bridge, quiet []uint64) {
	t.Helper()
	b = rig.NewBridge(t, natsURL, rig.Orders+"limits: {cache_bytes: 1KiB}\n"+settings)
	b.WithShortSegments()
	b.Start()
	for range 3 {
		quiet = append(quiet, b.Publish("orders.quiet", accessEvent))
		b.Producer().PublishMany("orders.busy", accessEvent, 90)
	}
	b.WaitMetric("jetbridge_position", 273)
	return b, quiet
}

func resumeQuiet(t *testing.T, b *rig.Bridge, quiet []uint64) {
	t.Helper()
	s := b.Dial("topic=orders:quiet&since=0")
	if s.Expect("subscribed").Truncated {
		t.Error("the resume is truncated")
	}
	s.ExpectEvents(quiet...)
}

// wantIndexUsed checks that a resume and a page of history are right, and that the index served each.
func wantIndexUsed(t *testing.T, b *rig.Bridge, quiet []uint64) {
	t.Helper()
	b.WaitMetric(indexPosition, 256)
	for _, read := range []func(){
		func() { resumeQuiet(t, b, quiet) },
		func() {
			var page struct{ Events []rig.Frame }
			b.Get("/history/orders/quiet?limit=2").Decode(t, &page)
			if len(page.Events) != 2 || page.Events[0].ID != quiet[1] || page.Events[1].ID != quiet[2] {
				t.Errorf("the history has %+v", page.Events)
			}
		},
	} {
		b.Restart()
		b.WaitMetric(indexPosition, 256)
		if read(); b.Metric(indexReads) == 0 {
			t.Error("the index was not used")
		}
	}
}

func TestTheIndexFindsALossOfTheWholeTopic(t *testing.T) {
	t.Parallel()
	b, quiet := withQuietSubject(t, "", "")
	b.Publish("orders", "", "Jetbridge-Lost", "the outbox was lost")
	last := b.Publish("orders.quiet", accessEvent)
	b.Producer().PublishMany("orders.busy", accessEvent, 90)
	b.WaitMetric(indexPosition, 320)
	b.Restart()
	b.WaitMetric(indexPosition, 320)
	var page struct {
		Events    []rig.Frame
		Truncated bool
	}
	b.Get(fmt.Sprint("/history/orders/quiet?since=", quiet[2])).Decode(t, &page)
	if !page.Truncated || len(page.Events) != 1 || page.Events[0].ID != last || b.Metric(indexReads) == 0 {
		t.Errorf("got %+v, after %v reads with the index", page, b.Metric(indexReads))
	}
}

func TestTheIndexOnServersWithLimits(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ conf, settings string }{
		"the manual's permissions": {conf: "authorization { users: [{\nuser: u, password: p\n" + manual.Block(t, "docs/nats.md", "permissions {") + "}] }"},
		"max_bytes_required": {
			"accounts { A { jetstream { max_mem: 0, max_file: 32M, max_bytes_required: true }, users: [{user: u, password: p}] } }",
			"stream: {max_bytes: 16MB}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := rig.StartNATS(t, c.conf)
			b, quiet := withQuietSubject(t, "nats://u:p@"+server.Address, c.settings)
			if wantIndexUsed(t, b, quiet); strings.Contains(server.Log(), "Violation") {
				t.Error("the index needed a permission that the manual lacks")
			}
		})
	}
}

func TestReleasesKeepAnIndex(t *testing.T) {
	eachRelease(t, []string{natsThatPurges, natsThatDeadlocks, nats214}, func(t *testing.T, server *rig.NATS, _ string) {
		b, quiet := withQuietSubject(t, server.URL, "")
		wantIndexUsed(t, b, quiet)
	})
}

func TestAResumeNeedsNoPermissionForTheIndex(t *testing.T) {
	t.Parallel()
	permissions := regexp.MustCompile(`"[^"\s]*(_INDEX|\.index\.\*)",`).ReplaceAllString(manual.Block(t, "docs/nats.md", "permissions {"), "")
	_, bridgeURL, _ := startWithUsers(t, permissions, "")
	b, quiet := withQuietSubject(t, bridgeURL, "")
	resumeQuiet(t, b, quiet)
	b.WaitLog("STREAM.INFO.JETBRIDGE_INDEX")
	b.WaitLog("cannot write the subject index")
	if b.Metric(indexPosition) != 0 || strings.Contains(b.Log(), "level=ERROR") {
		t.Error("the bridge has an index, or reports an error")
	}
}

func TestTheIndexCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	b, quiet := withQuietSubject(t, "", "stream: {index: false}")
	resumeQuiet(t, b, quiet)
	if _, err := b.Producer().JS.Stream(t.Context(), "JETBRIDGE_INDEX"); !errors.Is(err, jetstream.ErrStreamNotFound) {
		t.Errorf("asking for the index gave %v", err)
	}
}

// With the smaller max_payload, the busy subject's records do not fit, and must not hold up the others.
func TestABusySubjectIsReadWithoutTheIndex(t *testing.T) {
	t.Parallel()
	const events = 2 * 32768
	for _, maxPayload := range []string{"1MB", "32768"} {
		b := rig.StartBridge(t, rig.StartNATS(t, "max_payload: "+maxPayload).URL, rig.Orders+"limits: {cache_bytes: 1KiB}")
		quiet := b.Publish("orders.quiet", accessEvent)
		b.Producer().PublishMany("orders.busy", accessEvent, events-1)
		b.WaitMetric(indexPosition, events)
		s := b.Dial("topic=orders:busy&since=0")
		s.Expect("subscribed")
		if err := skimEvents(s, 2, 2000); err != nil || b.Metric(indexReads) != 0 {
			t.Errorf("%v pages were read with the index (%v)", b.Metric(indexReads), err)
		}
		resumeQuiet(t, b, []uint64{quiet})
		if b.Metric(indexReads) == 0 {
			t.Error("the quiet subject was read without the index")
		}
		b.Stop()
	}
}

func TestTheIndexLeavesTheEventsTheirRoom(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t, "accounts { A { jetstream { max_mem: 0, max_file: 102000 }, users: [{user: u, password: p}] } }")
	b, _ := withQuietSubject(t, "nats://u:p@"+server.Address, "stream: {max_bytes: 100000}")
	b.WaitLog("cannot write the subject index")
	for range 2000 {
		b.Publish("orders.busy", accessEvent)
	}
}

func TestStreamsOfOneNameInTwoDomainsKeepTheirOwnIndexes(t *testing.T) {
	t.Parallel()
	hub, leaf := rig.NewNATS(t), rig.NewNATS(t)
	link := rig.FreeAddress(t)
	hub.WriteFile("nats.conf", fmt.Sprintf("listen: %q\njetstream { store_dir: store, domain: hub }\nleafnodes { listen: %q }", hub.Address, link))
	leaf.WriteFile("nats.conf", fmt.Sprintf("listen: %q\njetstream { store_dir: store, domain: edge }\nleafnodes { remotes: [{url: %q}] }", leaf.Address, "nats://"+link))
	hub.Start()
	leaf.Start()
	leaf.WaitLog("JetStream using domains")
	bridges := map[string]*rig.Bridge{}
	for prefix, server := range map[string]*rig.NATS{"hub": hub, "edge": leaf} {
		b := rig.NewBridge(t, server.URL, rig.Orders+"stream: {subject_prefix: "+prefix+"}")
		b.WithShortSegments()
		b.Start()
		b.Producer().PublishMany(prefix+".orders.1", accessEvent, 256)
		b.WaitMetric(indexPosition, 256)
		bridges[prefix] = b
	}
	// Both indexes end at the same sequence now, so each would accept the other's next record.
	bridges["hub"].Producer().PublishMany("hub.orders.1", accessEvent, 64)
	bridges["hub"].WaitMetric(indexPosition, 320)
	for prefix, segments := range map[string]uint64{"hub": 5, "edge": 4} {
		if records := orPanic(bridges[prefix].Producer().JS.Stream(t.Context(), "JETBRIDGE_INDEX")).CachedInfo().State.LastSeq; records != segments*16 {
			t.Errorf("%s stored %d records for %d segments", prefix, records, segments)
		}
	}
}
