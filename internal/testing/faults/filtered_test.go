package faults

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// narrowFilters are for readers that want so little of the stream that the bridge reads by subject.
var narrowFilters = []Filter{{"chat", "b"}, {"orders", "c"}}

// addNarrowReaders starts readers that often resume from far behind.
func (w *world) addNarrowReaders() {
	w.addReader(&reader{framing: plainURL, habit: forgetful, filters: narrowFilters[:1]}, 0)
	w.addReader(&reader{framing: kioskURL, habit: forgetful, ping: 1, filters: narrowFilters}, 0)
	w.addReader(&reader{framing: kioskFrames, habit: flighty, ping: 1, filters: narrowFilters}, 0)
}

// filteredRead is a batched Direct Get of one subject.
type filteredRead struct {
	Subject string `json:"next_by_subj"`
	From    uint64 `json:"seq"`
}

// filteredReads are those that crossed some links. One that two packets share is missed.
type filteredReads struct{ seen sync.Map }

var batchRequest = regexp.MustCompile(`\{[^{}]*"batch"[^{}]*\}`)

func watchFilteredReads(links ...*link) *filteredReads {
	reads := &filteredReads{}
	for _, l := range links {
		l.watch(func(sent []byte) {
			if !bytes.Contains(sent, []byte(`"batch"`)) {
				return // The pattern is too slow for all the events.
			}
			for _, request := range batchRequest.FindAll(sent, -1) {
				var r filteredRead
				if json.Unmarshal(request, &r) == nil && r.Subject != "" {
					reads.seen.Store(r, true)
				}
			}
		})
	}
	return reads
}

// began reports whether a narrow subject of the subscription was read from its cursor.
func (r *filteredReads) began(s *Subscription) bool {
	return s.Since != nil && slices.ContainsFunc(s.Filters, func(f Filter) bool {
		_, seen := r.seen.Load(filteredRead{f.Topic + "." + f.Subject, *s.Since + 1})
		return seen && slices.Contains(narrowFilters, f)
	})
}

// wantSkipCaught fails unless some resumes were read by subject. It takes the first event from one of them.
func (r *filteredReads) wantSkipCaught(t *testing.T, h History) {
	resumes := slices.DeleteFunc(slices.Clone(h.Subscriptions), func(s *Subscription) bool { return !r.began(s) })
	t.Logf("%d resumes were read by subject", len(resumes))
	removed := h.RemovalTimes()
	for _, s := range resumes {
		i := slices.IndexFunc(s.Steps, func(step Step) bool { return step.Kind == Event })
		if i < 0 || i+1 == len(s.Steps) || s.Steps[i+1].Kind != Event || h.Log[s.Steps[i].ID] == nil || removed[s.Steps[i].ID] <= s.Steps[i+1].Received {
			continue
		}
		spoiled := *s
		spoiled.Steps = slices.Concat(s.Steps[:i], s.Steps[i+1:])
		wantRule(t, History{Log: h.Log, Removals: h.Removals, Subscriptions: []*Subscription{&spoiled}}, NoGap)
		return
	}
	t.Error("the run is too blunt: no resume that was read by subject has an event to spoil")
}

// countIndexedPages adds up jetbridge_index_reads_total over the bridges' restarts. It misses the last second before each.
func (w *world) countIndexedPages() *atomic.Int64 {
	var total atomic.Int64
	series := regexp.MustCompile(`jetbridge_index_reads_total\{stream="` + w.stream + `"\} (\d+)`)
	for _, b := range w.bridges {
		w.producing.Go(func() {
			for last := 0; pause(w.calm, time.Second); {
				r, _ := b.Try("GET", "/metrics", "", "Authorization", "Bearer "+b.Key) // A bridge that is down has no match.
				if match := series.FindStringSubmatch(r.Body); match != nil {
					count, _ := strconv.Atoi(match[1])
					if count < last {
						last = 0
					}
					total.Add(int64(count - last))
					last = count
				}
			}
		})
	}
	return &total
}

// A follower that has lost its route to the leader goes on answering reads that come by the
// third node. It says "no more" of a subject whose later events it never got.
func TestFilteredReadsOnALaggingReplica(t *testing.T) {
	needFaults(t)
	t.Parallel()
	const leader, laggard, third = 0, 1, 2
	c := startCluster(t, linked)
	b := c.newBridge("64KiB")
	b.links[leader].set(cut)
	b.links[laggard].set(cut)
	w := newWorld(c, 1, b)

	toLaggard := []*link{w.routes[third][laggard], w.routes[laggard][third]}

	// The laggard soon forces an election, and may then catch up. Such an attempt proves nothing.
	var reads *filteredReads
	rig.Eventually(t, "a replica to lag while it answers a resume", func() bool {
		w.whole()
		w.moveLeader(leader)
		w.publishLarge(leader, 24)
		behind := w.head()
		w.setRoute(leader, laggard, frozen)
		defer w.setRoute(leader, laggard, healthy)
		w.publishLarge(leader, 48)

		reads = watchFilteredReads(toLaggard...)
		answered := false
		for i := uint64(0); i < 24 && !answered; i++ {
			// In falling order, a cursor does not find its page in the cache.
			since := behind - i
			r := &reader{framing: framings[i%3], habit: steady, ping: 1, filters: narrowFilters[i%2 : i%2+1]}
			w.addReader(r, int64(since))
			w.producing.Go(func() {
				w.awaitPage(b, Page{Filter: pageFilters[i%4], Since: &since, Limit: 100})
				w.awaitPage(b, Page{Filter: pageFilters[i%4], Before: new(since + 30), Limit: 10})
			})
			rig.Eventually(t, "the resume to begin", func() bool { return r.cursors[0].at.Load() > int64(since) })
			answered = reads.began(&Subscription{Filters: r.filters, Since: &since})
		}
		defer w.producing.Wait()
		return answered && w.copyOn(laggard).State.LastSeq <= behind
	})

	// A stop gives the readers in Kiosk framing a last cursor. The attempts may have needed none of them.
	w.addReader(&reader{framing: kioskURL, habit: steady, ping: 1, filters: narrowFilters}, 0)
	w.mark(leader, w.readers)
	b.Stop()
	b.Start()
	h, tally := w.judge()
	if tally.Forwards == 0 || tally.Backwards == 0 || tally.Disconnects == 0 {
		t.Errorf("the run is too blunt: %+v", tally)
	}
	reads.wantSkipCaught(t, h)
}

// publishLarge stores messages that soon push each other out of a small cache.
func (w *world) publishLarge(node, count int) {
	var publishing sync.WaitGroup
	for _, to := range subjects {
		publishing.Go(func() {
			via := node
			for range count / len(subjects) {
				w.publish(w.open, &via, to, "update", "k", 8000, untilAcked)
			}
		})
	}
	publishing.Wait()
}
