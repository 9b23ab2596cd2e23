package compat

import (
	"archive/zip"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

var writeIndex = flag.String("write-index", "", "write a data directory with an index, as testdata/index-`NAME`.zip")

const (
	indexSettings = rig.Orders + "nats: {embedded: {data_dir: data, fsync: 1m}}\nstream: {max_age: 0}"
	indexPosition = `jetbridge_index_position{stream="JETBRIDGE"}`
	indexedIDs    = 65536
)

func TestWriteAnIndex(t *testing.T) {
	if *writeIndex == "" {
		t.Skip("run with -write-index NAME when the index's format changes")
	}
	b := rig.StartBridge(t, "", indexSettings)
	for range 4 {
		b.Publish("orders.quiet", rig.Insert("k", "1"))
		b.Producer().PublishMany("orders.x", "", indexedIDs/4-1)
	}
	b.WaitMetric(indexPosition, indexedIDs)
	writeFixture(t, b, t.TempDir(), "index-"+*writeIndex)
}

func TestAStoredIndexIsUsedAsItIs(t *testing.T) {
	t.Parallel()
	paths, _ := filepath.Glob("testdata/index-*.zip")
	if len(paths) == 0 {
		t.Fatal("found no fixture")
	}
	for _, path := range paths {
		archive, err := zip.OpenReader(path)
		must(t, err)
		defer archive.Close()
		b := rig.NewBridge(t, "", indexSettings)
		must(t, os.CopyFS(b.Dir, archive))
		b.Start()
		b.WaitMetric(indexPosition, indexedIDs)
		s := b.Dial("topic=orders:quiet&since=0")
		s.Expect("subscribed")
		s.ExpectEvents(1, 16385, 32769, 49153)
		stream, err := b.Producer().JS.Stream(t.Context(), "JETBRIDGE_INDEX")
		must(t, err)
		got := fmt.Sprint(b.Metric(`jetbridge_index_reads_total{stream="JETBRIDGE"}`), " read of ", stream.CachedInfo().State.LastSeq, " records")
		if got != "1 read of 32 records" {
			t.Errorf("%s: %s", path, got)
		}
	}
}
