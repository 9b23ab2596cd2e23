//go:build linux

package postgres

import (
	"archive/zip"
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/pgtest"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

var write = flag.String("write", "", "write a database and its NATS data with this build, as testdata/`NAME`.zip")

// A fixture is a dump and the data of an embedded NATS. The topic chat has been sent the numbers from 1 to 6, of
// which the last are still queued, and one message that is parked. The table has rows that the stream lacks, and
// one that is parked for its size. In outbox-1, the relay was killed with a batch stored and its rows not yet deleted.
const storedSettings = `
auth: {anonymous: true}
nats: {embedded: {data_dir: data}}
stream: {max_age: 36500d}
limits: {max_event_bytes: 2000}
topics:
  - ` + issuesTopic + `
  - {name: chat, reach: published, payload_schema: {}}
`

func TestWriteStoredData(t *testing.T) {
	if *write == "" {
		t.Skip("run with -write NAME when the format changes")
	}
	a, b := start(t, issuesTable+someIssues, storedSettings)
	a.exec(`select jetbridge.publish('chat', 'room', to_jsonb(n)) from generate_series(1, 4) n;
		select jetbridge.publish('chat', 'room.*', '"parked"'); update issues set title = repeat('x', 3000) where id = 1`)
	a.drain(b)
	b.Stop()
	a.exec(`delete from jetbridge.followed; delete from issues where id = 2; update issues set tenant = 'moved' where id = 3;
		select jetbridge.publish('chat', 'room', to_jsonb(n)) from generate_series(5, 6) n`)

	pgDump, err := pgtest.Program("pg_dump")
	must(t, err)
	dump, err := rig.Output(exec.Command(pgDump, "--no-owner", a.url))
	must(t, err)
	kept := t.TempDir()
	must(t, os.WriteFile(filepath.Join(kept, "dump.sql"), dump, 0o600))
	must(t, os.Rename(filepath.Join(b.Dir, "data"), filepath.Join(kept, "data")))
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	must(t, w.AddFS(os.DirFS(kept)))
	must(t, w.Close())
	must(t, os.WriteFile("testdata/"+*write+".zip", archive.Bytes(), 0o644))
}

func TestWhatReleasesStoredInPostgresIsUpgradedWhole(t *testing.T) {
	t.Parallel()
	paths, _ := filepath.Glob("testdata/*.zip")
	if len(paths) == 0 {
		t.Fatal("found no fixture")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			archive, err := zip.OpenReader(path)
			must(t, err)
			defer archive.Close()
			dump, err := fs.ReadFile(archive, "dump.sql")
			must(t, err)
			a := newApp(t, sharedServer(t), "select", storedSettings)
			must(t, a.psql(string(dump)))

			// The app goes on writing between the migration and the start of the bridge.
			a.migrate()
			a.exec(`update issues set version = 9 where id in (3, 4); select jetbridge.publish('chat', 'room', '7')`)
			b := a.bridge("")
			must(t, os.CopyFS(b.Dir, archive))
			b.Start()
			a.drain(b)
			a.exec(`select jetbridge.publish('chat', 'room', '8')`)
			s := b.Dial("topic=chat:room&since=0")
			for n := 1; n <= 8; {
				if f := s.Next(); f.Type == "event" && string(f.Data) == fmt.Sprint(n) {
					n++
				} else if f.Type != "subscribed" {
					t.Fatalf("got %s, want message %d", f.Raw, n)
				}
			}

			const parked = `select string_agg(format('%s %s %s', topic, subject, length(message) > 3000), ', ' order by topic) from jetbridge.parked`
			if got := a.text(parked); got != "chat {room.*} f, issues {t1} t" {
				t.Errorf("the parked rows are %s", got)
			}
			if readState(t, b, "issues/t1").Complete || !readState(t, b, "issues/t2").Complete {
				t.Error("the parked row is not a loss on its own subject alone")
			}
			a.exec(`update issues set title = 'short' where id = 1`)
			a.wantTable(b, true)
			if left := a.text(`select count(*) + (select count(*) from jetbridge.outbox) from pg_trigger where not tgisinternal`); left != "0" {
				t.Errorf("%s triggers and queued rows are left", left)
			}
			a.migrate()
		})
	}
}
