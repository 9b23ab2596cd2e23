//go:build linux

package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// figure is something that a run measures.
type figure struct {
	key, label string
	moreIsBest bool
}

var (
	perCPUSecond = figure{"deliveries_per_cpu_s", "deliveries per CPU-second", true}
	perSecond    = figure{"deliveries_per_s", "deliveries per second", true}
	publishRate  = figure{perSecond.key, "publishes per second", true}
	deliveryCost = figure{"cpu_us_per_delivery", "CPU µs per delivery", false}
	cpuSeconds   = figure{"server_cpu_s", "server CPU seconds", false}
	wallSeconds  = figure{"wall_s", "seconds", false}
	p99          = figure{"p99_ms", "p99 latency, ms", false}
	socketMemory = figure{"rss_kib_per_socket", "KiB per socket", false}
)

// goal is a line of the table.
type goal struct {
	scenario string
	figure   figure
	// The figure is compared with the peer's in scenario peer, or ours in scenario own.
	peer, own string
	// Or it is compared with that of another server in the same scenario.
	against string
	// must and aim, unless zero, bound the ratio, or the figure itself if absolute.
	must, aim float64
	absolute  bool
}

var goals = []goal{
	{scenario: "burst", figure: perCPUSecond, peer: "burst", must: 10, aim: 15},
	{scenario: "burst", figure: perCPUSecond, against: natsSocket},
	{scenario: "burst", figure: perCPUSecond, against: bareLoop},
	{scenario: "kiosk-commits", figure: perCPUSecond, peer: "burst", must: 8, aim: 12},
	{scenario: "kiosk-commits", figure: deliveryCost, own: "kiosk", must: 1.15},
	{scenario: "kiosk", figure: perCPUSecond, peer: "burst", must: 8, aim: 12},
	{scenario: "tls", figure: perCPUSecond, peer: "tls", must: 6, aim: 8},
	{scenario: "tls-idle", figure: socketMemory, peer: "tls-idle", must: 0.6, aim: 0.33},
	{scenario: "sse", figure: perCPUSecond, peer: "sse", must: 3},
	{scenario: "compressed", figure: perCPUSecond, peer: "compressed", must: 3},
	{scenario: "sse-idle", figure: socketMemory, peer: "sse-idle"},
	{scenario: "idle", figure: socketMemory, peer: "idle", must: 8, aim: 4, absolute: true},
	{scenario: "storm", figure: cpuSeconds, peer: "storm", must: 0.38, aim: 0.25},
	{scenario: "paced", figure: cpuSeconds, peer: "paced", must: 1.05, aim: 0.8},
	{scenario: "paced", figure: p99, peer: "paced", must: 1.05, aim: 0.8},
	{scenario: "sparse", figure: perCPUSecond, peer: "sparse", must: 1.25, aim: 1.6},
	{scenario: "sparse", figure: perCPUSecond, against: natsSocket, aim: 1},
	{scenario: "sparse", figure: perCPUSecond, against: bareLoop},
	{scenario: "sparse-commits", figure: deliveryCost, own: "sparse-kiosk", must: 1.15},
	{scenario: "principal", figure: perCPUSecond, own: "sparse-5k", must: 0.9, aim: 1},
	{scenario: "tenants", figure: perCPUSecond, own: "sparse-5k", must: 0.85},
	{scenario: "types", figure: perCPUSecond, own: "sparse", must: 0.8, aim: 0.95},
	{scenario: "cold", figure: cpuSeconds, own: "storm"},
	{scenario: "far", figure: wallSeconds, against: atCommit + "ee31c31", must: 1, aim: 0.5},
	{scenario: "far", figure: liveLag, against: atCommit + "ee31c31", must: 1, aim: 0.5},
	{scenario: "state-load", figure: loadSeconds, against: atCommit + "6906160", must: 0.333, aim: 0.1},
	{scenario: "state-load", figure: loadMemory, against: atCommit + "6906160", must: 0.75, aim: 0.5},
	{scenario: "cluster-1", figure: natsCost, own: "one-node"},
	{scenario: "cluster-1", figure: bridgeCost, own: "one-node"},
	{scenario: "cluster-2", figure: natsCost, own: "cluster-1"},
	{scenario: "cluster-2", figure: bridgeCost, own: "cluster-1"},
	{scenario: "cluster-4", figure: natsCost, own: "cluster-1"},
	{scenario: "cluster-4", figure: bridgeCost, own: "cluster-1"},
	{scenario: "quiet", figure: wallSeconds},
	{scenario: "durable", figure: perSecond},
	{scenario: "producers", figure: publishRate, own: "one-producer", must: 3, aim: 8},
	{scenario: "one-quiet", figure: cpuSeconds, own: "bare-whole", must: 0.02, aim: 0.0033},
	{scenario: "one-quiet", figure: cpuSeconds, own: "one-quiet-100k", must: 3, aim: 1},
	{scenario: "scattered", figure: cpuSeconds, own: "bare-scattered", must: 1.5, aim: 1},
	{scenario: "deleted", figure: cpuSeconds, own: "scattered", must: 1.2},
	{scenario: "beside-crowd", figure: nearSeconds, own: "undisturbed", must: 10, aim: 2},
	{scenario: "beside-crowd", figure: stateSeconds, own: "undisturbed", must: 10, aim: 2},
	{scenario: "newest", figure: cpuSeconds, own: "bare-whole", must: 0.05, aim: 0.005},
	{scenario: "query", figure: answerSize, own: "read-all", must: 50, absolute: true},
	{scenario: "query", figure: cpuSeconds, own: "read-all", must: 0.5, aim: 0.1},
	{scenario: "query-1m", figure: cpuSeconds, own: "query", must: 12},
	{scenario: "beside-queries", figure: p99, own: "no-queries", must: 2},
	{scenario: "beside-queries", figure: stateSeconds, own: "no-queries", must: 10, aim: 2},
	{scenario: "relay", figure: perSecond, must: 20_000, aim: 50_000, absolute: true},
	{scenario: "commits", figure: p99, must: 25, absolute: true},
	{scenario: "commits", figure: perSecond, must: 490, absolute: true},
	{scenario: "load", figure: wallSeconds, own: "load-100k", must: 12},
	{scenario: "load", figure: cpuSeconds, own: "load-100k", must: 12},
	{scenario: "writes", figure: commitCost, own: "plain-writes", must: 1.11},
	{scenario: "writes", figure: contendedCost, own: "plain-writes", must: 1.11},
	{scenario: "writes", figure: bulkCost, own: "plain-writes", must: 1.11},
	{scenario: "relayed-writes", figure: commitCost, own: "plain-writes", aim: 1.11},
	{scenario: "relayed-writes", figure: contendedCost, own: "plain-writes", aim: 1.11},
}

// scaled are the scenarios whose cost, at the full size, may be maxGrowth times
// that at a tenth of it.
var scaled = []string{"burst", "kiosk", "idle", "storm", "sparse", "principal"}

const maxGrowth = 1.25

// row is a goal with the trials that decide it.
type row struct {
	goal
	trial  trial
	rivals []trial // the best of them counts
}

func (r row) trials() []trial { return append([]trial{r.trial}, r.rivals...) }

func (o *options) trial(server, scenario string) trial {
	sc := scenarios[scenario]
	return trial{server, scenario, cmp.Or(o.subs, sc.subs), cmp.Or(o.events, sc.events)}
}

func (o *options) chosen(scenario string) bool {
	return len(o.rows) == 0 || slices.Contains(o.rows, scenario)
}

func (o *options) comparison() (rows []row) {
	for _, g := range goals {
		if !o.chosen(g.scenario) {
			continue
		}
		r := row{goal: g, trial: o.trial(ours, g.scenario)}
		switch {
		case o.alone:
		case g.peer != "":
			r.rivals = []trial{o.trial(peer, g.peer), o.trial(peerTuned, g.peer)}
		case g.own != "":
			r.rivals = []trial{o.trial(ours, g.own)}
		case g.against != "":
			r.rivals = []trial{o.trial(g.against, g.scenario)}
		}
		if !o.alone || !hasFigure(rows, g) {
			rows = append(rows, r)
		}
	}
	return rows
}

// hasFigure says whether one of the rows shows the goal's figure for its scenario.
func hasFigure(rows []row, g goal) bool {
	return slices.ContainsFunc(rows, func(r row) bool { return r.scenario == g.scenario && r.figure == g.figure })
}

// regressions compares each figure with that of the commit o.against, and allows it to be a tenth worse.
// It leaves out commit frames, queries and Postgres, which the last release cannot run as these scenarios do.
func (o *options) regressions() (rows []row) {
	for _, g := range goals {
		s := scenarios[g.scenario].setup
		if !o.chosen(g.scenario) || hasFigure(rows, g) || s.commits || s.issues || s.table != noTable {
			continue
		}
		bound := goal{scenario: g.scenario, figure: g.figure, must: 1.1}
		if g.figure.moreIsBest {
			bound.must = 0.9
		}
		rows = append(rows, row{bound, o.trial(ours, g.scenario), []trial{o.trial(atCommit+o.against, g.scenario)}})
	}
	return rows
}

func (o *options) scaling() (rows []row) {
	for _, name := range scaled {
		if !o.chosen(name) {
			continue
		}
		full := o.trial(ours, name)
		fewerSubs, fewerEvents := full, full
		fewerSubs.subs, fewerEvents.events = max(full.subs/10, 1), max(full.events/10, 1)
		if name == "idle" {
			rows = append(rows, row{goal{scenario: name, figure: socketMemory, must: maxGrowth}, full, []trial{fewerSubs}})
			continue
		}
		g := goal{scenario: name, figure: deliveryCost, must: maxGrowth}
		rows = append(rows, row{g, full, []trial{fewerSubs}}, row{g, full, []trial{fewerEvents}})
	}
	return rows
}

// trialsOf lists what the rows need, each once, with rivals side by side.
func trialsOf(rows []row) (trials []trial) {
	for _, r := range rows {
		for _, t := range r.trials() {
			if !slices.Contains(trials, t) {
				trials = append(trials, t)
			}
		}
	}
	return trials
}

// nameOf says how a rival differs from the row's own trial.
func (r row) nameOf(rival trial) string {
	switch {
	case rival.server == peer:
		return "Centrifugo"
	case rival.server == peerTuned:
		return "Centrifugo, tuned"
	case rival.server == natsSocket:
		return "NATS's WebSocket"
	case rival.server == bareLoop:
		return "bare loop"
	case rival.server != ours:
		return strings.TrimPrefix(rival.server, atCommit)
	case rival.scenario != r.scenario:
		return "our " + rival.scenario
	case rival.subs != r.trial.subs:
		return fmt.Sprintf("%d sockets", rival.subs)
	default:
		return fmt.Sprintf("%d events", rival.events)
	}
}
