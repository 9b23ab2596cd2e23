//go:build linux

package main

import (
	"strings"
	"testing"
)

func (rs results) set(t trial, f figure, values ...float64) {
	for round, v := range values {
		rs.add(t, round, result{f.key: v}, 0)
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

func TestTablePairsRoundsAndTakesTheBetterPeer(t *testing.T) {
	o := options{rows: []string{"kiosk", "tls", "sse", "idle", "storm", "quiet"}}
	rs := results{}
	rs.set(o.trial(ours, "kiosk"), perCPUSecond, 1e6, 4e6, 9e6)
	rs.set(o.trial(peer, "burst"), perCPUSecond, 500e3, 250e3, 900e3)
	rs.set(o.trial(peerTuned, "burst"), perCPUSecond, 300e3, 300e3)
	rs.set(o.trial(ours, "tls"), perCPUSecond, 1e6)
	rs[o.trial(peer, "tls")] = record{failed: true}
	rs.set(o.trial(ours, "idle"), socketMemory, 10, 10.1, 9.9)
	rs.set(o.trial(peer, "idle"), socketMemory, 48, 48)
	rs.set(o.trial(peerTuned, "idle"), socketMemory, 40, 40, 40)
	rs.set(o.trial(ours, "storm"), cpuSeconds, 0.2)
	rs.set(o.trial(peer, "storm"), cpuSeconds, 1)
	rs.set(o.trial(peerTuned, "storm"), cpuSeconds, 2)
	rs.set(o.trial(ours, "quiet"), wallSeconds, 1.2345)
	checkTable(t, o.comparison(), rs, 3,
		"| kiosk | 1000 | 2000 | deliveries per CPU-second | 4M | 500k (Centrifugo) | 10 | 2–16 | 3, unsteady | ≥ 8×: met | ≥ 12×: **missed** |",
		"| tls | 1000 | 2000 | deliveries per CPU-second | **failed** |  |  |  |  |  |  |",
		"| sse | 1000 | 2000 | deliveries per CPU-second | **not run** |  |  |  |  |  |  |",
		"| idle | 9000 | 1 | KiB per socket | 10 | 40 (Centrifugo, tuned) | 0.25 | 9.9–10.1 | 3 | ≤ 8: **missed** | ≤ 4: **missed** |",
		"| storm | 5000 | 100 | server CPU seconds | 0.2 | 1 (Centrifugo) | 0.2 |  | 1, unsteady | ≤ 0.38×: met | ≤ 0.25×: met |",
		"| quiet | 1 | 1000000 | seconds | 1.23 |  |  |  | 1, unsteady |  |  |")
}

func TestAgainstAllowsATenth(t *testing.T) {
	o := options{rows: []string{"burst", "storm", "kiosk-commits"}, against: "v1"}
	rs := results{}
	rs.set(o.trial(ours, "burst"), perCPUSecond, 91)
	rs.set(o.trial(atCommit+"v1", "burst"), perCPUSecond, 100)
	rs.set(o.trial(ours, "storm"), cpuSeconds, 111)
	rs.set(o.trial(atCommit+"v1", "storm"), cpuSeconds, 100)
	checkTable(t, o.regressions(), rs, 1,
		"| burst | 1000 | 2000 | deliveries per CPU-second | 91 | 100 (v1) | 0.91 |  | 1, unsteady | ≥ 0.9×: met |  |",
		"| storm | 5000 | 100 | server CPU seconds | 111 | 100 (v1) | 1.11 |  | 1, unsteady | ≤ 1.1×: **missed** |  |")
}

func TestScalingJudgesGrowth(t *testing.T) {
	o := options{rows: []string{"burst"}}
	rs := results{}
	rs.set(trial{ours, "burst", 1000, 2000}, deliveryCost, 1)
	rs.set(trial{ours, "burst", 100, 2000}, deliveryCost, 0.8)
	rs.set(trial{ours, "burst", 1000, 200}, deliveryCost, 0.79)
	checkTable(t, o.scaling(), rs, 1,
		"| burst | 1000 | 2000 | CPU µs per delivery | 1 | 0.8 (100 sockets) | 1.25 |  | 1, unsteady | ≤ 1.25×: met |  |",
		"| burst | 1000 | 2000 | CPU µs per delivery | 1 | 0.79 (200 events) | 1.27 |  | 1, unsteady | ≤ 1.25×: **missed** |  |")
}
