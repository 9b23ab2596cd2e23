package faults

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/internal/testing/suite"
)

var framings = []framing{plainURL, kioskURL, kioskFrames}

func TestRollingRestart(t *testing.T) {
	suite.Long.Require(t)
	const subscribers = 2000
	w := startWorld(t, direct, 1, "64MiB")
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
	suite.Long.Require(t)
	// The smaller cache holds a tenth of the backlog, so its pages are read again and again.
	for _, cacheBytes := range []string{"64MiB", "1MiB"} {
		t.Run(cacheBytes, func(t *testing.T) { resumeStorm(t, cacheBytes) })
	}
}

func resumeStorm(t *testing.T, cacheBytes string) {
	const resumes, backlog, shops = 5000, 20000, 200
	w := startWorld(t, direct, 1, cacheBytes)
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
		b.Stop()
		b.Start()
	}

	probes := []probe{w.startProbe(w.bridges[0]), w.startProbe(w.bridges[1])}
	lags := func(from, to time.Time) []time.Duration {
		return slices.Sorted(slices.Values(slices.Concat(probes[0].lags(from, to), probes[1].lags(from, to))))
	}
	total := func(series string) float64 { return w.bridges[0].Metric(series) + w.bridges[1].Metric(series) }
	quiet := time.Now()
	rig.Eventually(t, "a baseline of live events", func() bool { return len(lags(quiet, time.Now())) > 200 })

	cpu, began, rng := total("process_cpu_seconds_total"), time.Now(), w.newRand()
	for i := range resumes {
		w.addReader(&reader{framing: framings[i%3], habit: steady, filters: []Filter{shop(i)}}, 1+rng.Int64N(backlog/2))
	}
	consumers := 0
	rig.Eventually(t, "all to catch up", func() bool {
		_, info := w.leader()
		consumers = max(consumers, info.State.Consumers)
		return !slices.ContainsFunc(w.readers, func(r *reader) bool { return !r.passed(func(f []Filter) uint64 { return lastOf[f[0]] }) })
	})
	ended := time.Now()
	pages, cpu := total("jetbridge_log_reads_total"), total("process_cpu_seconds_total")-cpu
	// An event that is still on its way would be the latest of all.
	rig.Eventually(t, "the probes to pass the storm", func() bool {
		return len(probes[0].lags(ended, time.Now())) > 0 && len(probes[1].lags(ended, time.Now())) > 0
	})
	probes[0].Kill()
	probes[1].Kill()
	before, during := lags(quiet, began), lags(began, ended)
	if len(during) < int(25*ended.Sub(began).Seconds()) {
		t.Fatalf("only %d live events were measured in %v", len(during), ended.Sub(began))
	}
	usual, worst := before[len(before)/2], during[len(during)-1]
	t.Logf("%d resumes caught up in %v, with %.1f s of the bridges' CPU, %.0f pages read and at most %d consumers",
		resumes, ended.Sub(began).Round(time.Millisecond), cpu, pages, consumers)
	t.Logf("live lag before: median %v, worst %v; meanwhile, of %d: median %v, worst %v", usual, before[len(before)-1], len(during), during[len(during)/2], worst)

	if _, tally := w.judge(); pages == 0 || tally.Subscriptions != resumes {
		t.Errorf("want each subscriber served once, from the log; %d subscriptions", tally.Subscriptions)
	}
	// One for each bridge, which may be replacing it.
	if consumers > 2*len(w.bridges) {
		t.Errorf("the stream had %d consumers", consumers)
	}
	if worst > usual+time.Second {
		t.Errorf("live lag rose from %v to %v", usual, worst)
	}
}
