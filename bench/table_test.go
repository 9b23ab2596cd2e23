//go:build linux

package main

import (
	"strings"
	"testing"
)

func (rs results) add(t trial, f figure, values ...float64) {
	for _, v := range values {
		rs[t] = append(rs[t], result{f.key: v})
	}
}

func checkTable(t *testing.T, rows []row, rs results, wantMissed int, want ...string) {
	t.Helper()
	text, missed := table(rows, rs)
	_, body, _ := strings.Cut(text, "|---|---|\n")
	if missed != wantMissed || body != strings.Join(want, "\n")+"\n" {
		t.Errorf("%d missed in\n%s", missed, text)
	}
}

func TestTableTakesMediansAndTheBetterPeer(t *testing.T) {
	o := options{rows: []string{"burst", "kiosk", "idle", "storm", "quiet"}}
	rs := results{}
	rs.add(o.trial(ours, "burst"), perCPUSecond, 9e6, 4e6, 1e6)
	rs.add(o.trial(ours, "kiosk"), perCPUSecond, 1e6, 1.4e6)
	rs.add(o.trial(peer, "burst"), perCPUSecond, 500e3)
	rs.add(o.trial(peerTuned, "burst"), perCPUSecond, 400e3)
	rs.add(o.trial(ours, "idle"), socketMemory, 10)
	rs.add(o.trial(peer, "idle"), socketMemory, 48)
	rs.add(o.trial(peerTuned, "idle"), socketMemory, 40)
	rs.add(o.trial(ours, "storm"), cpuSeconds, 0.2)
	rs.add(o.trial(peer, "storm"), cpuSeconds, 1)
	rs.add(o.trial(peerTuned, "storm"), cpuSeconds, 2)
	rs.add(o.trial(ours, "quiet"), wallSeconds, 1.2345)
	if got := len(trialsOf(o.comparison())); got != len(rs) {
		t.Errorf("%d trials, want %d", got, len(rs))
	}
	checkTable(t, o.comparison(), rs, 1,
		"| burst | 1000 | 2000 | deliveries per CPU-second | 4M | 500k (Centrifugo) | 8.00 | ≥ 8×: met | ≥ 15×: **missed** |",
		"| kiosk | 1000 | 2000 | deliveries per CPU-second | 1.2M | 500k (Centrifugo) | 2.40 | ≥ 6×: **missed** | ≥ 12×: **missed** |",
		"| idle | 9000 | 1 | KiB per socket | 10 | 40 (Centrifugo, tuned) | 0.25 | ≤ 11: met | ≤ 5: **missed** |",
		"| storm | 5000 | 100 | server CPU seconds | 0.2 | 1 (Centrifugo) | 0.20 | ≤ 0.5×: met | ≤ 0.25×: met |",
		"| quiet | 1 | 1000000 | seconds | 1.23 |  |  |  |  |")
}

func TestScalingJudgesGrowth(t *testing.T) {
	o := options{rows: []string{"burst"}}
	rs := results{}
	rs.add(trial{ours, "burst", 1000, 2000}, deliveryCost, 1)
	rs.add(trial{ours, "burst", 100, 2000}, deliveryCost, 0.8)
	rs.add(trial{ours, "burst", 1000, 200}, deliveryCost, 0.79)
	checkTable(t, o.scaling(), rs, 1,
		"| burst | 1000 | 2000 | CPU µs per delivery | 1 | 0.8 (100 sockets) | 1.25 | ≤ 1.25×: met |  |",
		"| burst | 1000 | 2000 | CPU µs per delivery | 1 | 0.79 (200 events) | 1.27 | ≤ 1.25×: **missed** |  |")
}
