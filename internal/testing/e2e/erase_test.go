package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

const (
	// erasedText is in the erased subjects' names and values, and in the erased identity.
	erasedText    = "anna@example"
	eraseSettings = `
auth: {anonymous: true, ` + accessJWT + `}
topics:
  - {name: issues, reach: consented, state: true, wildcards: true}
  - {name: orders, reach: consented, state: true}
  - {name: news, reach: published}
`
)

var erasedValue = rig.Insert("k", `"`+erasedText+`"`)

func erase(t *testing.T, b *rig.Bridge, body string) {
	t.Helper()
	if r := b.Keyed("POST", "/admin/erase", body); r.Status != http.StatusNoContent {
		t.Fatalf("erasing %s: got %d %s", body, r.Status, r.Body)
	}
}

func eraseReader() []string { return grantedTo("reader", "issues", "orders") }

// streamsWithErasedText reads every message of every stream.
func streamsWithErasedText(t *testing.T, js jetstream.JetStream) (names []string) {
	t.Helper()
	for name := range js.StreamNames(t.Context()).Name() {
		stream := orPanic(js.Stream(t.Context(), name))
		for seq := uint64(1); ; {
			m, err := stream.GetMsg(t.Context(), seq, jetstream.WithGetMsgSubject(">"))
			if err == jetstream.ErrMsgNotFound { //nolint:errorlint // It is returned as it is.
				break
			}
			if seq = orPanic(m, err).Sequence + 1; strings.Contains(fmt.Sprint(m.Subject, m.Header, string(m.Data)), erasedText) {
				names = append(names, name)
				break
			}
		}
	}
	return names
}

// answersWithErasedText asks for everything that the bridge can tell. A replay of the stream must say truncated.
func answersWithErasedText(t *testing.T, b *rig.Bridge, wantTruncated bool) (routes []string) {
	t.Helper()
	answers := map[string]string{}
	for _, path := range []string{"/history/issues?since=0&limit=1000", "/history/issues?limit=1000", "/history/news", "/state/issues"} {
		r := b.Get(path, eraseReader()...)
		if answers[path] = r.Body; r.Status != http.StatusOK {
			t.Fatalf("%s: got %d %s", path, r.Status, r.Body)
		}
	}
	last, truncated := b.Publish("news.end", accessEvent), false
	s := b.Dial("topic=issues,news&since=0", eraseReader()...)
	defer s.Close()
	for f := s.Next(); f.ID != last; f = s.Next() {
		if truncated = truncated || f.Truncated; strings.Contains(f.Raw, erasedText) {
			answers["replay"] = f.Raw
		}
	}
	if truncated != wantTruncated {
		t.Errorf("a replay from the start said truncated: %v", truncated)
	}
	// The replay has shown that the bridge has read the rejected messages too.
	for _, path := range []string{"/admin/rejected", "/admin/rejected/older"} {
		answers[path] = b.Keyed("GET", path, "").Body
	}
	for route, body := range answers {
		if strings.Contains(body, erasedText) {
			routes = append(routes, route)
		}
	}
	return routes
}

func wantErased(t *testing.T, bridges ...*rig.Bridge) {
	t.Helper()
	for i, b := range bridges {
		if routes := answersWithErasedText(t, b, true); routes != nil {
			t.Errorf("bridge %d still has the text in %v", i, routes)
		}
	}
	if names := streamsWithErasedText(t, bridges[0].Producer().JS); names != nil {
		t.Errorf("the text is still in %v", names)
	}
}

func wantEntities(t *testing.T, b *rig.Bridge, path string, n int) {
	t.Helper()
	var state struct {
		Complete bool
		Events   []struct{}
	}
	if b.Get(path, eraseReader()...).Decode(t, &state); !state.Complete || len(state.Events) != n {
		t.Errorf("%s: want %d entities and complete, got %d and %v", path, n, len(state.Events), state.Complete)
	}
}

// publishUntilStopped adds a new entity to issues and to orders, again and again. stop returns how many each got.
func publishUntilStopped(t *testing.T, js jetstream.JetStream) (stop func() int) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	n := 0
	running.Go(func() {
		for ; ctx.Err() == nil && n < 5000; n++ {
			for _, subject := range []string{"issues.ben.1", "orders.1"} {
				if _, err := js.Publish(context.WithoutCancel(ctx), subject, []byte(rig.Insert(fmt.Sprint(n), "1"))); err != nil {
					t.Error(err)
				}
			}
			time.Sleep(2 * time.Millisecond)
		}
	})
	return func() int {
		cancel()
		running.Wait()
		return n
	}
}

func TestErasingUnderLoadWithOneBridgeDown(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t)
	down := rig.StartBridge(t, server.URL, eraseSettings)
	down.Publish("issues.ben.2", accessEvent)
	wantEntities(t, down, "/state/issues", 1) // It is the journal's writer when it is killed.
	a := rig.StartBridge(t, server.URL, eraseSettings)
	stop := publishUntilStopped(t, a.Producer().JS)
	for _, m := range [][2]string{
		{"1", erasedValue},
		{"2.deep", erasedValue},
		{"deleted", erasedValue},
		{"deleted", `{"type":"item","key":"k","headers":{"operation":"delete"}}`},
		{"snapshot", `{"headers":{"control":"snapshot-start"}}`},
		{"invalid", erasedText},
		{"lenient", `{"type":"item","key":"k","value":"` + erasedText + `","headers":{"operation":"upsert"}}`},
	} {
		a.Publish("issues."+erasedText+"."+m[0], m[1])
	}
	administer(t, a, "grant", erasedText, "issues", erasedText+".>")
	// The upsert is rejected, and so is a loss.
	if got := readState(t, down, "issues/"+erasedText+".%3E", eraseReader()...); got.Complete || len(got.Events) != 2 {
		t.Fatalf("before erasing, got %+v", got)
	}
	if routes := answersWithErasedText(t, down, true); len(routes) < 4 {
		t.Fatalf("before erasing, the text is only in %v", routes)
	}
	rig.Eventually(t, "the text to be in all three streams", func() bool { return len(streamsWithErasedText(t, a.Producer().JS)) == 3 })
	watcher := subscribedTo(a, "issues:"+erasedText+".1", eraseReader()...)
	down.Kill()

	erase(t, a, `{"topic":"issues","subject":"`+erasedText+`.>"}`)
	erase(t, a, `{"identity":"`+erasedText+`"}`)
	if f := watcher.Expect("event"); !strings.Contains(string(f.Data), `"reset"`) {
		t.Errorf("a connected reader got %s", f.Raw)
	}
	wantErased(t, a)
	n := stop()
	down.Start()
	wantErased(t, down)
	erase(t, down, `{"topic":"issues","subject":"`+erasedText+`.>"}`)
	wantErased(t, a, down)
	for _, b := range []*rig.Bridge{a, down} {
		wantEntities(t, b, "/state/issues", n+1)
		wantEntities(t, b, "/state/orders", n)
		b.Get("/state/issues/"+erasedText+".1", grantedTo(erasedText)...).WantProblem(t, http.StatusForbidden)
		b.WaitMetric(`jetbridge_erasures_total{kind="subject"}`, 1)
	}
	a.WaitMetric(`jetbridge_erasures_total{kind="identity"}`, 1)
}

// A purge of the oldest messages leaves no gap between others, so it looks like retention.
func TestErasingTheOldestEventsReachesOtherBridges(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t)
	settings := strings.ReplaceAll(eraseSettings, "{name: orders, reach: consented, state: true}", "{name: orders, reach: consented}")
	a, b := rig.StartBridge(t, server.URL, settings), rig.StartBridge(t, server.URL, settings)
	a.Publish("news.anna", erasedValue)
	a.Publish("news.anna", erasedText)
	if routes := answersWithErasedText(t, b, false); len(routes) < 3 {
		t.Fatalf("before erasing, the text is only in %v", routes)
	}
	erase(t, a, `{"topic":"news","subject":"anna"}`)
	rig.Eventually(t, "the other bridge to drop the rejected message", func() bool {
		return !strings.Contains(b.Keyed("GET", "/admin/rejected", "").Body, erasedText)
	})
	wantErased(t, b, a)
}

// awaitStopped waits for a paused bridge's threads, which on a busy machine run on for a moment. Only Linux shows them.
func awaitStopped(t *testing.T, b *rig.Bridge) {
	rig.Eventually(t, "every thread to stop", func() bool {
		return !slices.ContainsFunc(orPanic(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", b.PID()))), func(path string) bool {
			stat, _ := os.ReadFile(path)
			return !strings.Contains(string(stat), ") T ")
		})
	})
}

func TestAStalledBridgeDropsWhatWasErasedBeforeItServes(t *testing.T) {
	t.Parallel()
	t.Run("with few holes", func(t *testing.T) { testEraseDuringAStall(t, 0) })
	t.Run("with more holes than NATS can list", func(t *testing.T) { testEraseDuringAStall(t, bridge.MaxListedHoles+1) })
}

func testEraseDuringAStall(t *testing.T, earlierHoles int) {
	t.Parallel()
	server := rig.StartNATS(t)
	stalled := rig.StartBridge(t, server.URL, eraseSettings)
	stalled.Publish("news.ben", accessEvent)
	if js := stalled.Producer().JS; earlierHoles > 0 {
		for range earlierHoles {
			orPanic(js.PublishAsync("news.old", []byte(accessEvent), jetstream.WithStallWait(rig.Patience)))
		}
		<-js.PublishAsyncComplete()
		stalled.Publish("news.ben", accessEvent)
		erase(t, stalled, `{"topic":"news","subject":"old"}`)
	}
	stalled.Publish("issues.anna", erasedValue)
	stalled.Publish("issues.anna", erasedText)
	wantEntities(t, stalled, "/state/issues", 1)
	a := rig.StartBridge(t, server.URL, eraseSettings)
	live := subscribedTo(stalled, "news") // It is anonymous, so it is not held until the revocations are current.

	stalled.Pause()
	awaitStopped(t, stalled)
	paused := time.Now()
	// NATS sends these to the stalled bridge's connection, where they wait.
	a.Publish("news.anna", erasedValue)
	a.Publish("issues.anna", erasedValue)
	a.Publish("issues.ben", accessEvent)
	erase(t, a, `{"topic":"issues","subject":"anna"}`)
	erase(t, a, `{"topic":"news","subject":"anna"}`)
	time.Sleep(time.Until(paused.Add(3500 * time.Millisecond))) // The manual calls it a stall from 3 s on.
	stalled.Resume()

	if body := stalled.Keyed("GET", "/admin/rejected", "").Body; strings.Contains(body, erasedText) {
		t.Errorf("the first answer was %s", body)
	}
	if f := live.Next(); !f.Truncated {
		t.Errorf("an open socket got %s", f.Raw)
	}
	stalled.WaitReady()
	wantErased(t, stalled, a)
	wantEntities(t, stalled, "/state/issues", 1)
}

// The journal is far larger than one record, so each compaction takes several writes.
func TestTwoBridgesEraseAtOnceFromALargeIncompleteState(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t)
	a := rig.StartBridge(t, server.URL, eraseSettings)
	a.Stop()
	a.Publish("issues.lost", accessEvent)
	orPanic(0, orPanic(a.Producer().JS.Stream(t.Context(), "JETBRIDGE")).Purge(t.Context()))
	a.Start()
	bridges := []*rig.Bridge{a, rig.StartBridge(t, server.URL, eraseSettings)}
	a.Publish("issues.ben", `{"headers":{"control":"reset"}}`)
	for i := range 40 {
		a.Publish("issues.ben", rig.Insert(fmt.Sprint(i), `"`+strings.Repeat("x", 30_000)+`"`))
	}
	var erasing sync.WaitGroup
	for i, b := range bridges {
		a.Publish(fmt.Sprint("issues.", erasedText, i), erasedValue)
		erasing.Go(func() {
			r, err := b.Try("POST", "/admin/erase", fmt.Sprintf(`{"topic":"issues","subject":"%s%d"}`, erasedText, i), asBearer(b.Key)...)
			if err != nil || r.Status != http.StatusNoContent {
				t.Errorf("got %+v, %v", r, err)
			}
		})
	}
	erasing.Wait()
	wantErased(t, bridges...)
	if body := a.Get("/state/issues/lost", eraseReader()...).Body; !strings.Contains(body, `"complete":false`) {
		t.Errorf("the topic should be incomplete, but got %s", body)
	}
	a.Restart()
	wantEntities(t, a, "/state/issues/ben", 40)
}

func TestErasingRefusesWhatIsUnclearOrNotOurs(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t)
	b := rig.StartBridge(t, server.URL, eraseSettings)
	b.Publish("orders.1", accessEvent)
	for body, want := range map[string]string{
		`{}`:                                 "either topic and subject",
		`{"topic":"orders"}`:                 "either topic and subject",
		`{"topic":"orders","subject":null}`:  "either topic and subject",
		`{"identity":"a","topic":"orders"}`:  "either topic and subject",
		`{"topic":"orders","subject":""}`:    "the subject is empty",
		`{"topic":"orders","subject":">"}`:   "wildcards: true",
		`{"topic":"issues","subject":">.a"}`: "not its last token",
		`{"topic":"orders","subjects":"1"}`:  "subjects",
		`{"identity":""}`:                    "identity",
	} {
		b.Keyed("POST", "/admin/erase", body).WantProblem(t, http.StatusUnprocessableEntity, want)
	}
	b.Keyed("POST", "/admin/erase", `{"topic":"nope","subject":"1"}`).WantProblem(t, http.StatusNotFound)

	adopting := rig.StartBridge(t, server.URL, "stream: {manage: false}"+eraseSettings)
	adopting.Keyed("POST", "/admin/erase", `{"topic":"orders","subject":"1"}`).
		WantProblem(t, http.StatusUnprocessableEntity, "nats stream purge JETBRIDGE --subject 'orders.1'")
	wantEntities(t, b, "/state/orders", 1)
}

func TestErasingAnIdentityClearsWhatSupportKnowsOfIt(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t)
	a, b := rig.StartBridge(t, server.URL, eraseSettings), rig.StartBridge(t, server.URL, eraseSettings)
	administer(t, b, "grant", erasedText, "orders", "")
	subscribedTo(b, "orders", grantedTo(erasedText)...).Close()
	has := func(route, text string) bool {
		return strings.Contains(b.Keyed("GET", route+"?identity="+erasedText, "").Body, text)
	}
	rig.Eventually(t, "the closed connection to be listed", func() bool { return has("/admin/connections", "closed_at") && has("/admin/grants", erasedText) })
	erase(t, a, `{"identity":"`+erasedText+`"}`)
	rig.Eventually(t, "the other bridge to forget", func() bool { return !has("/admin/connections", erasedText) && !has("/admin/grants", erasedText) })
}
