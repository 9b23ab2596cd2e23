package e2e

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/internal/testing/suite"
)

func TestEachOfTwoBridgesListsARejectedMessageOnce(t *testing.T) {
	t.Parallel()
	nats := rig.StartNATS(t)
	one, two := rig.StartBridge(t, nats.URL, rig.Orders), rig.StartBridge(t, nats.URL, rig.Orders)
	if r := one.Keyed("GET", "/admin/rejected", ""); strings.TrimSpace(r.Body) != `{"rejected":[]}` {
		t.Errorf("an empty list is %s", r.Body)
	}
	const text, binary = `{"hello":"<wörld>"}`, "\xff\xfe\x00"
	textID, binaryID := one.Publish("orders.a", text), one.Publish("orders.b", binary)
	last := one.Publish("orders", rig.Insert("k", "1"))

	check := func(b *rig.Bridge) {
		t.Helper()
		// Replays meet the messages again, and must not list them again.
		for range 2 {
			s := replayFromStart(t, b)
			s.ExpectTruncated()
			s.ExpectEvents(last)
		}
		list := rejectedAt(t, b)
		if len(list) != 2 {
			t.Fatalf("listed %+v, want two", list)
		}
		if r := list[0]; r.ID != binaryID || r.NATSSubject != "orders.b" || r.Body != nil || !slices.Equal(r.BodyBase64, []byte(binary)) {
			t.Errorf("the newest is %+v", r)
		}
		if r := list[1]; r.ID != textID || r.Body == nil || *r.Body != text || r.BodyBase64 != nil {
			t.Errorf("the oldest is %+v", r)
		}
	}
	check(one)
	check(two)
	two.Restart()
	check(two)
}

func TestAFloodOfRejectedMessagesLeavesEverythingBounded(t *testing.T) {
	t.Parallel()
	for name, n := range map[string]int{"five thousand": 5000, "a million": 1_000_000} {
		t.Run(name, func(t *testing.T) {
			if n > 5000 {
				suite.Long.Require(t)
			}
			nats := rig.StartNATS(t)
			b := rig.NewBridge(t, nats.URL, rig.Orders+"stream: {max_bytes: 16MiB}")
			b.WithoutRace()
			b.Start()
			for sent := 0; sent < n; sent += 5000 {
				b.Producer().PublishMany("orders.42", `{"not":"a change","padding":`+textOf(100)+`}`, 5000)
				// Or retention could remove some before the bridge has judged them.
				b.WaitMetric("jetbridge_rejected_total", float64(sent+5000))
			}

			list := rejectedAt(t, b)
			if len(list) != 1000 || list[0].ID != uint64(n) || list[999].ID != uint64(n-999) {
				t.Fatalf("%d are listed, from id %d, want the newest 1,000", len(list), list[0].ID)
			}
			stored, lines, peak := sizeOfTree(t, nats.StoreDir), strings.Count(b.Log(), "\n"), peakMemory(t, b)
			t.Logf("%d lines of log, %d MiB stored, peak memory %d MiB", lines, stored>>20, peak)
			// The stream frees its storage a file at a time, so it may be one of 8 MiB over.
			if lines > 500 || stored > 25<<20 || peak > 100 {
				t.Error("the log, storage or memory grew with the flood")
			}
		})
	}
}

func sizeOfTree(t *testing.T, dir string) (size int64) {
	t.Helper()
	err := filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if info, err := entry.Info(); err == nil { // retention may just have removed it
			size += info.Size()
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return size
}
