//go:build linux

package postgres

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestATransactionAndATableLargerThanTheBridgesMemory(t *testing.T) {
	t.Parallel()
	const rows, rowBytes = 2000, 200_000
	a := newApp(t, sharedServer(t), issuesTable,
		settingsOf(`{name: issues, reach: published, table: {name: issues, subject: [tenant], columns: [id], where: "title is not null"}}`))
	a.migrate()
	b := a.bridge("")
	b.WithoutRace()
	b.Start()
	a.drain(b)
	a.exec(`insert into issues select n, 'a', repeat('x', $2) from generate_series(1, $1::int) n`, rows, rowBytes)
	b.WaitMetric("jetbridge_relay_published_total", rows)
	wantExit(t, a.launch("backfill", "issues"), 0, fmt.Sprint("published ", rows))

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", b.PID()))
	must(t, err)
	var peakKiB int
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(peak, &peakKiB)
	must(t, err)
	if t.Logf("the bridge took %d MiB for %d MiB of rows", peakKiB>>10, rows*rowBytes>>20); peakKiB<<10 > rows*rowBytes {
		t.Error("that is more than the rows")
	}
}

func TestLiveChangesPassALoad(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharedServer(t), issuesTable+`insert into issues select n, 't' || n % 50 from generate_series(1, 30000) n`, settingsOf(issuesTopic))
	a.migrate()
	b := a.serve("")
	s := follow(b, "issues:live")
	id := -1
	for ; !strings.Contains(b.Log(), "loaded a table"); id-- {
		var head struct{ Head uint64 }
		a.exec(`insert into issues values ($1, 'live')`, id)
		b.Get("/head").Decode(t, &head)
		if e := expect(t, s, fmt.Sprint("live insert ", id)); e.ID > head.Head+1001 {
			t.Fatalf("a committed change waited behind %d messages, which is more than one chunk", e.ID-head.Head-1)
		}
	}
	if a.wantTable(b, true); id > -4 {
		t.Error("the load met hardly any change")
	}
}
