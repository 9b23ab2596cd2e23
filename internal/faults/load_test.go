package faults

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/rig"
)

var framings = []framing{plainURL, kioskURL, kioskFrames}

func TestRollingRestart(t *testing.T) {
	rig.Long(t)
	const subscribers = 2000
	w := startWorld(t, 1, "64MiB")
	for i := range subscribers {
		w.addReader(&reader{framing: framings[i%3], habit: steady, ping: 3, filters: []Filter{subjects[i/3%len(subjects)]}}, 0)
	}
	for range 3 {
		w.addProducer(30*time.Millisecond, 200)
	}
	w.mark(0, w.readers)

	for _, b := range w.bridges {
		sockets, stopped := b.Metric("jetbridge_connections"), time.Now()
		if code := b.Stop(); code != 0 {
			t.Errorf("the bridge exited with %d", code)
		}
		exited := time.Since(stopped)
		b.Start()
		w.mark(0, w.readers)
		t.Logf("a bridge with %.0f sockets exited after %v; all were live again after %v", sockets, exited.Round(time.Millisecond), time.Since(stopped).Round(time.Millisecond))
	}
	// With no removal, the checker allows no gap and no truncated.
	if _, tally := w.judge(); tally.Subscriptions < 2*subscribers {
		t.Errorf("%d subscriptions: not every subscriber had to resume", tally.Subscriptions)
	}
}

func TestResumeStorm(t *testing.T) {
	rig.Long(t)
	// The smaller cache holds a tenth of the backlog, so its pages are read again and again.
	for _, cacheBytes := range []string{"64MiB", "1MiB"} {
		t.Run(cacheBytes, func(t *testing.T) { resumeStorm(t, cacheBytes) })
	}
}

func resumeStorm(t *testing.T, cacheBytes string) {
	const resumes, backlog, shops = 5000, 20000, 200
	w := startWorld(t, 1, cacheBytes)
	shop := func(i int) Filter { return Filter{"chat", fmt.Sprint("shop", i%shops)} }
	var filling sync.WaitGroup
	for i := range shops {
		filling.Go(func() {
			for range backlog / shops {
				w.publish(w.open, new(i%3), shop(i), "update", "k", 100, untilAcked)
			}
		})
	}
	filling.Wait()
	lastOf := map[Filter]uint64{}
	for i := range shops {
		lastOf[shop(i)] = w.mustPublish(0, shop(i))
	}
	// A new process has only the end of the backlog, and all resume from its older half.
	for _, b := range w.bridges {
		b.Restart()
	}

	for i := range 6 {
		w.addReader(&reader{framing: framings[i%3], habit: steady, filters: []Filter{{Topic: "orders"}}, bridges: w.bridges[i%2:][:1]}, int64(w.head()))
	}
	live := w.readers
	w.mark(0, live)
	quiet := now()
	w.addProducer(10*time.Millisecond, 200)
	rig.Eventually(t, "a baseline of live events", func() bool { return w.head() > backlog+shops+300 })

	total := func(series string) float64 { return w.bridges[0].Metric(series) + w.bridges[1].Metric(series) }
	cpu := total("process_cpu_seconds_total")
	began, rng := now(), w.newRand()
	for i := range resumes {
		w.addReader(&reader{framing: framings[i%3], habit: steady, filters: []Filter{shop(i)}}, 1+rng.Int64N(backlog/2))
	}
	consumers := 0
	rig.Eventually(t, "all to catch up", func() bool {
		_, info := w.leader()
		consumers = max(consumers, info.State.Consumers)
		return !slices.ContainsFunc(w.readers, func(r *reader) bool { return !r.passed(func(f []Filter) uint64 { return lastOf[f[0]] }) })
	})
	ended := now()
	pages, cpu := total("jetbridge_log_reads_total"), total("process_cpu_seconds_total")-cpu
	// The live readers share this process with the storm, so their lag includes its own.
	prompt, written := total(`jetbridge_delivery_lag_seconds_bucket{le="0.25"}`), total("jetbridge_delivery_lag_seconds_count")
	t.Logf("by the bridges' own measure, %.0f of %.0f live writes were over 0.25 s late", written-prompt, written)

	h, tally := w.judge()
	before, during := worstLag(t, h, live, quiet, began), worstLag(t, h, live, began, ended)
	t.Logf("%d resumes caught up in %v, with %.1f s of the bridges' CPU, %.0f pages read and at most %d consumers; the worst live lag was %v before and %v meanwhile",
		resumes, (ended - began).Round(time.Millisecond), cpu, pages, consumers, before, during)
	if pages == 0 || tally.Subscriptions != resumes+len(live) {
		t.Errorf("want each subscriber served from the log at its first attempt; %d subscriptions", tally.Subscriptions)
	}
	// One for each bridge, which may be replacing it.
	if consumers > 2*len(w.bridges) {
		t.Errorf("the stream had %d consumers", consumers)
	}
	if during > before+time.Second {
		t.Errorf("live lag rose from %v to %v", before, during)
	}
}

// worstLag is the longest time from publishing to receipt, among the events published in a period.
func worstLag(t *testing.T, h History, readers []*reader, from, to time.Duration) (worst time.Duration) {
	for _, r := range readers {
		for _, s := range r.history {
			for _, step := range s.Steps {
				if m := h.Log[step.ID]; step.Kind == Event && from <= m.Sent && m.Sent < to {
					worst = max(worst, step.Received-m.Sent)
				}
			}
		}
	}
	if worst == 0 {
		t.Error("no live event was published in the period")
	}
	return worst.Round(time.Millisecond)
}
