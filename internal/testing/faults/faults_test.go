package faults

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/suite"
)

var (
	seedList    = flag.String("seeds", "1", "the seeds of TestFaults, separated by commas")
	oldSeedList = flag.String("oldest", "", "further seeds, which run on -release")
	oldRelease  = flag.String("release", "2.11.0", "an old release of nats-server, of those in .ci/nats-releases")
	faultCount  = flag.Int("faults", len(faults), "how many faults TestFaults injects for each seed")
)

func needFaults(t *testing.T) {
	t.Helper()
	suite.Faults.Require(t)
}

func TestFaults(t *testing.T) {
	needFaults(t)
	t.Parallel()
	runSeeds(t, *seedList, "")
	runSeeds(t, *oldSeedList, *oldRelease)
}

func runSeeds(t *testing.T, list, release string) {
	for text := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		seed, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			t.Fatalf("-seeds and -oldest take numbers separated by commas, not %q", text)
		}
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			runFaults(t, seed, release)
		})
	}
}

func runFaults(t *testing.T, seed uint64, release string) {
	// Each stream's cache holds about two seconds of events, so a longer absence is served from the log.
	c := startClusterOf(t, linked, release)
	bridges := make([]*replica, 2)
	for i := range bridges {
		bridges[i] = c.newBridge("768KiB", vaultTopic, presenceTopic, secondStream)
		bridges[i].Env = append(bridges[i].Env, "JETBRIDGE_AUTH_JWT_SECRET="+jwtSecret)
		bridges[i].WithShortSegments()
	}
	// One bridge has NATS search the default stream. Both write the second stream's index.
	bridges[1].Env = append(bridges[1].Env, "JETBRIDGE_STREAM_INDEX=false")
	w := newWorld(c, seed, bridges...)
	t.Cleanup(w.saveLogs)
	reads := watchFilteredReads(slices.Concat(bridges[0].links, bridges[1].links)...)
	indexedPages := w.countIndexedPages()
	w.addMirror()
	steadyReaders := w.populate()
	second := w.onSecondStream(seed)
	secondReaders := second.populateLightly()
	visitors := w.addVisitors()
	w.mark(0, steadyReaders)
	visitors.awaitRight()

	var recoveries []time.Duration
	var slowestState, slowestPresence time.Duration
	for _, r := range plan(seed, *faultCount) {
		visitors.change()
		w.play(r)
		if r.settle {
			mended := time.Now()
			w.mark(0, steadyReaders)
			recoveries = append(recoveries, time.Since(mended).Round(time.Millisecond))
			second.mark(0, secondReaders)
			w.awaitState(stateFilters[0])
			second.awaitState(stateFilters[0])
			state := time.Since(mended)
			visitors.awaitRight()
			slowestState, slowestPresence = max(slowestState, state), max(slowestPresence, time.Since(mended))
			w.note("  live after %v, with state after %v", recoveries[len(recoveries)-1], state.Round(time.Millisecond))
		}
	}
	visitors.awaitRight()
	t.Logf("after a repair, state was served within %v and presence was right within %v", slowestState.Round(time.Millisecond), slowestPresence.Round(time.Millisecond))
	h, tally := w.judge()
	second.judgeUnharmed()
	if slices.Sort(recoveries); len(recoveries) > 0 {
		t.Logf("%d faults; steady readers were live again %v after a repair at the median, and %v at worst",
			*faultCount, recoveries[len(recoveries)/2], recoveries[len(recoveries)-1])
	}
	t.Logf("at least %d pages were read with the index", indexedPages.Load())
	if *faultCount >= len(faults) && !t.Failed() {
		if indexedPages.Load() == 0 {
			t.Error("the run is too blunt: the index was never used")
		}
		wantExercised(t, tally)
		wantPlantsCaught(t, h)
		reads.wantSkipCaught(t, h)
		wantPagePlantsCaught(t, h)
		wantLeaksCaught(t, h)
	}
}

// populate starts the clients, and returns the steady readers. Each bridge has some of its own.
func (w *world) populate() (steadyReaders []*reader) {
	// An event comes once for each Kiosk subscription that matches, so only cursors of their own may overlap.
	filters := map[framing][][]Filter{
		plainURL:    {{{Topic: "orders"}, {"orders", "a"}, {"chat", "b"}}, {{"orders", "a"}}},
		kioskURL:    {{{"orders", "a.deep"}, {"chat", "a"}}, {{Topic: "orders"}, {Topic: "chat"}}},
		kioskFrames: {{{Topic: "orders"}, {"orders", "b"}}, {{Topic: "chat"}, {"orders", "c"}}},
	}
	filters[sseURL], filters[ssePost] = filters[plainURL], filters[kioskFrames]
	for _, habit := range []habit{steady, slow, flighty, forgetful} {
		for _, framing := range []framing{plainURL, kioskURL, kioskFrames, sseURL, ssePost} {
			for i := range 2 {
				r := &reader{framing: framing, habit: habit, ping: 1, filters: filters[framing][i]}
				if habit == steady {
					steadyReaders = append(steadyReaders, r)
					if framing != kioskURL {
						r.bridges = w.bridges[i : i+1]
					}
				}
				w.addReader(r, int64(-i))
			}
		}
	}
	for range 3 {
		w.addProducer(30*time.Millisecond, 2000)
	}
	for _, b := range w.bridges {
		w.addStateReader(b)
		w.addPageReader(b)
	}
	w.addNarrowReaders()
	w.addMembers()
	return steadyReaders
}

// wantExercised fails a run that passed only because its checks had nothing to judge.
func wantExercised(t *testing.T, tally Tally) {
	for what, enough := range map[string]bool{
		"most events could not have been skipped":    tally.Owed > tally.Events/2,
		"many resumes could not have been truncated": tally.Intact > tally.Resumes/4,
		"a gap needed a notice":                      tally.Skipped > 0 && tally.Truncated > 0,
		"a ping came to a reader that was behind":    tally.Behind > 0,
		"a page of history was truncated":            tally.TruncatedPages > 0,
		"a loss needed a notice":                     tally.Losses > 0,
		"a loss made a state incomplete":             tally.LossyStates > 0,
		"state was compared":                         tally.Compared > 0,
	} {
		if !enough {
			t.Errorf("the run is too blunt: it is not true that %s", what)
		}
	}
}

// wantPlantsCaught spoils the recorded history, to show that the checker would have
// noticed in this very run. It uses frames that no removal could excuse.
func wantPlantsCaught(t *testing.T, h History) {
	removed := h.RemovalTimes()
	for _, s := range h.Subscriptions {
		for i := 1; i+1 < len(s.Steps); i++ {
			step := s.Steps[i]
			if step.Kind != Event || s.Steps[i-1].Kind != Event || s.Steps[i+1].Kind != Event || slices.Min(removed[s.Steps[i-1].ID:]) <= s.Steps[i+1].Received {
				continue
			}
			if slices.Contains(h.Log[s.Steps[i-1].ID:step.ID+1], nil) {
				continue // A message that nobody recorded may have been a loss.
			}
			for rule, planted := range map[Rule][]Step{
				NoGap:        nil,
				Ordered:      {step, step},
				NoFalseAlarm: {{Kind: Notice, Truncated: true, ID: step.ID, Received: step.Received}, step},
				HonestPing:   {{Kind: Ping, ID: step.ID, Received: step.Received}, step},
			} {
				spoiled := *s
				spoiled.Steps = slices.Concat(s.Steps[:i], planted, s.Steps[i+1:])
				wantRule(t, History{Log: h.Log, Removals: h.Removals, Subscriptions: []*Subscription{&spoiled}}, rule)
			}
			return
		}
	}
	t.Error("found no frame to spoil")
}

// saveLogs leaves the whole log of each process where `go test -artifacts` keeps it.
func (w *world) saveLogs() {
	logs := map[string]string{"clock": "0.000 is " + began.Format(time.RFC3339Nano) + "\n"}
	for i, n := range w.nodes {
		logs[nodeName(i)] = n.Log()
	}
	for i, b := range w.bridges {
		logs[fmt.Sprint("bridge", i)] = b.Log()
	}
	for name, log := range logs {
		must(w.t, os.WriteFile(filepath.Join(w.t.ArtifactDir(), name+".log"), []byte(log), 0o600))
	}
}
